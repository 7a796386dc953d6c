"""Fixed maps of frozen features, under which a linear classifier sees them differently."""

from typing import Self

import torch
from torch import Tensor, nn

from udabench.blocks.copies import first_equal
from udabench.blocks.kernels import squared_distances
from udabench.blocks.subspaces import leading_eigenpairs, pca

ROWS_AT_ONCE = 8192

_ROWS_A_MEAN = 5


class SignedRoot(nn.Module):
    """The map x -> sign(x) · sqrt(|x|), which keeps a few large values from deciding every distance."""

    def forward(self, rows: Tensor) -> Tensor:
        return rows.abs().sqrt_().copysign_(rows)


class StandardScores(nn.Module):
    """Each column less its centre, over its spread.

    `StandardScores.of(rows, spread_if_constant=1, weights=None)` takes both from rows, which may be weighted.

    Parameters
    ----------
    centre, spread : Tensor of shape (d,)

    Examples
    --------
    >>> blocks.StandardScores.of(torch.tensor([[1.0], [5.0]]))(torch.tensor([[7.0]]))
    tensor([[2.]])
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, centre: Tensor, spread: Tensor) -> None:
        super().__init__()
        self.register_buffer("centre", centre)
        self.register_buffer("spread", spread)

    @classmethod
    def of(
        cls, rows: Tensor, spread_if_constant: Tensor | float = 1.0, weights: Tensor | None = None
    ) -> Self:
        spread, centre = torch.std_mean(rows, 0, correction=0)
        varies = spread > 0
        if weights is not None:
            shares = weights / weights.sum()
            centre = centre + shares @ (rows - centre)
            spread = (shares @ (rows - centre).square_()).sqrt()
        return cls(centre, torch.where(varies & (spread > 0), spread, spread_if_constant))

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.centre).div_(self.spread)


class KernelFeatures(nn.Module):
    """Nyström's features for a Gaussian kernel, exp(-|x - landmarks|² / bandwidth) @ matrix."""

    landmarks: Tensor
    bandwidth: Tensor
    matrix: Tensor

    def __init__(self, landmarks: Tensor, bandwidth: Tensor, matrix: Tensor) -> None:
        super().__init__()
        self.register_buffer("landmarks", landmarks)
        self.register_buffer("bandwidth", bandwidth)
        self.register_buffer("matrix", matrix.contiguous())

    @classmethod
    def of(cls, rows: Tensor, count: int) -> Self:
        """At most `count`, uncorrelated. The bandwidth is half of the rows' median squared distance."""
        landmarks, sample = local_means(rows, 2 * count, rows), rows[sample_of(len(rows), 500)]
        squares = squared_distances(sample, sample)
        apart = squares[squares > 1e-5 * squares.mean()]
        bandwidth = apart.median() / 2 if len(apart) else squares.new_ones(())
        kernel = (squared_distances(landmarks, landmarks) / -bandwidth).exp()
        values, vectors = leading_eigenpairs(kernel, count)
        features = cls(landmarks, bandwidth, vectors / values.sqrt())
        return cls(landmarks, bandwidth, features.matrix @ pca(features(rows)).matrix)

    def forward(self, rows: Tensor) -> Tensor:
        exponents = (
            squared_distances(part, self.landmarks) / -self.bandwidth for part in rows.split(ROWS_AT_ONCE)
        )
        return torch.cat([part.clamp_(min=-50).exp_() @ self.matrix for part in exponents])


def local_means(rows: Tensor, count: int, places: Tensor) -> Tensor:
    """Means of a few distinct rows whose `places` are close. They stand in for rows in a saved model."""
    distinct = first_equal(places.bfloat16()).unique()  # rounded, since a product may not keep copies equal
    rows, places = rows[distinct], places[distinct]
    seeds = places[sample_of(len(rows), min(count, (len(rows) + 1) // 2))]
    nearest = squared_distances(seeds, places).topk(min(_ROWS_A_MEAN, len(rows)), largest=False).indices
    return rows[nearest].mean(1)


def sample_of(rows: int, count: int) -> Tensor:
    """Choose row numbers at random, and the same ones every time.

    Parameters
    ----------
    rows, count : int
        How many rows there are, and the most to choose.

    Returns
    -------
    Tensor of shape (min(rows, count),)
    """
    return torch.randperm(rows, generator=torch.Generator().manual_seed(0))[:count]
