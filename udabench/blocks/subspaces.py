"""Linear maps of frozen features."""

import torch
from torch import Tensor, nn


class Projection(nn.Module):
    """(rows - centre) @ matrix."""

    centre: Tensor
    matrix: Tensor

    def __init__(self, centre: Tensor, matrix: Tensor) -> None:
        super().__init__()
        self.register_buffer("centre", centre)
        self.register_buffer("matrix", matrix.contiguous())

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.centre) @ self.matrix


def leading_eigenpairs(matrix: Tensor, count: int | None = None) -> tuple[Tensor, Tensor]:
    """A semi-definite matrix's eigenvalues, largest first, and their vectors as columns.

    Those lost in rounding are dropped, but for the first.
    """
    values, vectors = torch.linalg.eigh(matrix)
    rank = max(1, int((values > 16 * torch.finfo(matrix.dtype).eps * values[-1]).sum()))
    kept = min(rank, count or rank)
    return values[-kept:].flip(0).clamp(min=0), vectors[:, -kept:].flip(1)


def principal_axes(centred: Tensor, count: int | None = None) -> tuple[Tensor, Tensor]:
    """The `leading_eigenpairs` of the scatter XᵀX, by way of X Xᵀ where that is smaller."""
    if len(centred) >= centred.shape[1]:
        return leading_eigenpairs(centred.T @ centred, count)
    values, vectors = leading_eigenpairs(centred @ centred.T, count)
    return values, nn.functional.normalize(centred.T @ vectors, dim=0)


def pca(rows: Tensor, count: int | None = None) -> Projection:
    """Onto the first `count` principal axes, or as many as the rows span."""
    centre = rows.mean(0)
    return Projection(centre, principal_axes(rows - centre, count)[1])


def discriminants(spread: Tensor, cost: Tensor, count: int) -> Tensor:
    """The columns a with the largest aᵀ spread a, subject to aᵀ cost a = 1. `cost` is positive definite."""
    lower = torch.linalg.cholesky(cost)
    half = torch.linalg.solve_triangular(lower, spread, upper=False)
    _, vectors = leading_eigenpairs(torch.linalg.solve_triangular(lower, half.T, upper=False), count)
    return torch.linalg.solve_triangular(lower.T, vectors, upper=True)
