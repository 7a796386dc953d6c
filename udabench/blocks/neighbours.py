"""The graph of a domain's nearest neighbours."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

_BLOCK = 10_000  # rows, among which neighbours are sought
_ROWS_AT_ONCE = 1024


class NeighbourGraph:
    """Links each row to its nearest others by cosine, both ways, in time and memory that grow with the rows.

    `mean(values)` gives each row the mean of its links' values. `smooth(probs)` makes ten steps of label
    propagation, f <- 0.2 p + 0.8 mean(f). Both take and give tensors of shape (n, k).

    Parameters
    ----------
    rows : Tensor of shape (n, d)
        Beyond 10,000 rows, links stay within blocks of rows that follow each other, so shuffle them.
    neighbours : int

    Examples
    --------
    >>> rows = torch.tensor([[1.0, 0.0], [1.0, 0.1], [0.0, 1.0], [0.1, 1.0]])
    >>> blocks.NeighbourGraph(rows, 1).mean(torch.tensor([[1.0], [2.0], [3.0], [4.0]])).T
    tensor([[2., 1., 4., 3.]])
    """

    def __init__(self, rows: Tensor, neighbours: int) -> None:
        blocks = normalize(rows).tensor_split(math.ceil(len(rows) / _BLOCK))
        count, start, nearest = min(neighbours + 1, len(blocks[-1])), 0, []
        for block in blocks:
            nearest += [start + (part @ block.T).topk(count).indices for part in block.split(_ROWS_AT_ONCE)]
            start += len(block)
        self._nearest = torch.cat(nearest)[:, min(1, count - 1) :]  # the first is the row itself
        self._degrees = self._sum(rows.new_ones(len(rows), 1))

    def mean(self, values: Tensor) -> Tensor:
        return self._sum(values) / self._degrees

    def smooth(self, probs: Tensor) -> Tensor:
        smoothed = probs
        for _ in range(10):
            smoothed = probs.lerp(self.mean(smoothed), 0.8)
        return smoothed

    def _sum(self, values: Tensor) -> Tensor:
        total = torch.zeros_like(values)
        for others in self._nearest.T:
            total.add_(values[others]).index_add_(0, others, values)
        return total
