"""Linear maps of frozen features."""

import torch
from torch import Tensor, nn


class Projection(nn.Module):
    """A fixed linear map, from rows (n, d) to (rows - centre) @ matrix.

    Parameters
    ----------
    centre, matrix : Tensor of shapes (d,) and (d, k)
    """

    centre: Tensor
    matrix: Tensor

    def __init__(self, centre: Tensor, matrix: Tensor) -> None:
        super().__init__()
        self.register_buffer("centre", centre)
        self.register_buffer("matrix", matrix.contiguous())

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.centre) @ self.matrix


def leading_eigenpairs(matrix: Tensor, count: int | None = None) -> tuple[Tensor, Tensor]:
    """Compute a positive semi-definite matrix's largest eigenvalues and their vectors.

    Parameters
    ----------
    matrix : Tensor of shape (d, d)
    count : int, optional
        The most to return. Values within rounding error of 0 are dropped, but one is always kept.

    Returns
    -------
    values, vectors : Tensor of shapes (k,) and (d, k)
        The largest comes first.
    """
    values, vectors = torch.linalg.eigh(matrix)
    rank = max(1, int((values > 16 * torch.finfo(matrix.dtype).eps * values[-1]).sum()))
    kept = min(rank, count or rank)
    return values[-kept:].flip(0).clamp(min=0), vectors[:, -kept:].flip(1)


def principal_axes(centred: Tensor, count: int | None = None) -> tuple[Tensor, Tensor]:
    """Compute the `leading_eigenpairs` of the scatter XᵀX, by way of X Xᵀ where that is smaller.

    Parameters
    ----------
    centred : Tensor of shape (n, d)
        The rows X, which this function does not centre.
    count : int, optional
        The most axes to return.

    Returns
    -------
    values, axes : Tensor of shapes (k,) and (d, k)
    """
    if len(centred) >= centred.shape[1]:
        return leading_eigenpairs(centred.T @ centred, count)
    values, vectors = leading_eigenpairs(centred @ centred.T, count)
    return values, nn.functional.normalize(centred.T @ vectors, dim=0)


def pca(rows: Tensor, count: int | None = None) -> Projection:
    """Fit a projection onto the rows' principal axes.

    Parameters
    ----------
    rows : Tensor of shape (n, d)
    count : int, optional
        The most axes to keep. There are never more than the rows span.

    Returns
    -------
    Projection

    Examples
    --------
    >>> blocks.pca(torch.randn(20, 5), 2)(torch.randn(3, 5)).shape
    torch.Size([3, 2])
    """
    centre = rows.mean(0)
    return Projection(centre, principal_axes(rows - centre, count)[1])


def quick_pca(rows: Tensor, count: int) -> Projection:
    """Approximate `pca` by three steps of subspace iteration (Halko et al., 2011), where that is faster."""
    if min(rows.shape) <= 2 * count:
        return pca(rows, count)
    centre = rows.mean(0)
    centred = rows - centre
    basis = torch.randn(rows.shape[1], count, generator=torch.Generator().manual_seed(0)).to(rows)
    for _ in range(3):
        basis = torch.linalg.qr(centred.T @ (centred @ basis)).Q
    return Projection(centre, basis @ principal_axes(centred @ basis)[1])


def discriminants(spread: Tensor, cost: Tensor, count: int) -> Tensor:
    """Find the directions a with the largest aᵀ spread a, subject to aᵀ cost a = 1.

    Parameters
    ----------
    spread, cost : Tensor of shape (d, d)
        Both are symmetric, and `cost` is positive definite.
    count : int
        The most directions to return.

    Returns
    -------
    Tensor of shape (d, k)
    """
    lower = torch.linalg.cholesky(cost)
    half = torch.linalg.solve_triangular(lower, spread, upper=False)
    _, vectors = leading_eigenpairs(torch.linalg.solve_triangular(lower, half.T, upper=False), count)
    return torch.linalg.solve_triangular(lower.T, vectors, upper=True)
