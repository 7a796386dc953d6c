"""The graph of a domain's nearest neighbours."""

import math
from typing import ClassVar, Self

import torch
from torch import Tensor, nn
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


class NeighbourBank(nn.Module):
    """Keeps rows with a value each. A call gives any rows the summed values of their nearest, by cosine.

    `NeighbourBank.of(rows, values, neighbours)` makes one, and `nearest(rows)` gives the neighbours' numbers.
    A row that is in the bank is not its own neighbour, but its copies are.

    `NeighbourBank.settled(rows, logits, neighbours)` makes one whose values are LAME's Z, the fixed point of
    Z <- softmax(logits + the sum of Z over the neighbours). It takes fewer neighbours if the rows are few.

    Parameters
    ----------
    rows, values : Tensor of shapes (n, d) and (n, k)
        The rows have unit length.
    neighbours : integer Tensor of shape ()

    Attributes
    ----------
    MOST_ROWS : int
        The most that a bank should keep, since every call compares each row with them all.

    Examples
    --------
    >>> rows = torch.tensor([[1.0, 0.0], [1.0, 0.1], [0.0, 1.0]])
    >>> blocks.NeighbourBank.of(rows, torch.tensor([[1.0], [2.0], [3.0]]), 1)(rows).T
    tensor([[2., 1., 2.]])
    """

    MOST_ROWS: ClassVar[int] = _BLOCK
    rows: Tensor
    values: Tensor
    neighbours: Tensor

    def __init__(self, rows: Tensor, values: Tensor, neighbours: Tensor) -> None:
        super().__init__()
        self.register_buffer("rows", rows)
        self.register_buffer("values", values)
        self.register_buffer("neighbours", neighbours)

    @classmethod
    def of(cls, rows: Tensor, values: Tensor, neighbours: int) -> Self:
        return cls(normalize(rows), values, torch.tensor(neighbours, device=rows.device))

    @classmethod
    def settled(cls, rows: Tensor, logits: Tensor, neighbours: int) -> Self:
        bank = cls.of(rows, logits.softmax(1), min(neighbours, len(rows) // (2 * logits.shape[1])))
        nearest = bank.nearest(rows)
        for _ in range(100):
            before, bank.values = bank.values, (logits + bank.values[nearest].sum(1)).softmax(1)
            if (bank.values - before).abs().max() < 1e-4:
                break
        return bank

    def nearest(self, rows: Tensor) -> Tensor:
        count, found = min(int(self.neighbours), len(self.rows) - 1), []
        for part in normalize(rows).split(_ROWS_AT_ONCE):
            cosines, numbers = (part @ self.rows.T).topk(count + 1)
            found.append(torch.where(cosines[:, :1] > 1 - 1e-5, numbers[:, 1:], numbers[:, :-1]))
        return torch.cat(found)

    def forward(self, rows: Tensor) -> Tensor:
        return self.values[self.nearest(rows)].sum(1)
