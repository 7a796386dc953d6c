"""Distances, kernels and the discrepancies built on them."""

import math

import torch
from torch import Tensor


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """(n, d) and (m, d) to the (n, m) squared Euclidean distances."""
    return (a.square().sum(1)[:, None] + b.square().sum(1) - 2 * (a @ b.T)).clamp(min=0)


def distances(a: Tensor, b: Tensor) -> Tensor:
    """Euclidean distances, with a finite gradient where two rows coincide."""
    return squared_distances(a, b).clamp(min=1e-12).sqrt()


def pooled_squares(source: Tensor, target: Tensor) -> Tensor:
    """The (n + m, n + m) squared distances among the rows of both, the source's first."""
    both = torch.cat([source, target])
    both = both - both.detach().mean(0)  # distances between rows far from the origin would lose digits
    return squared_distances(both, both)


def gaussian_kernel(squares: Tensor, bandwidth: float | None = None) -> Tensor:
    """exp(-d² / bandwidth) from squared distances; by default their mean, which carries no gradient."""
    return torch.exp(squares / -(bandwidth or squares.detach().mean().clamp(min=1e-12)))


def nuclear_norm(matrix: Tensor) -> Tensor:
    """The sum of the singular values."""
    finite = matrix.nan_to_num(0.0, 0.0, 0.0)  # let the loop report a divergence, not the solver
    return torch.linalg.svdvals(finite).sum() + 0 * matrix.sum()


def bures(source: Tensor, target: Tensor, cross: Tensor) -> Tensor:
    """The squared Bures-Wasserstein distance between two samples' covariances in a kernel's space.

        tr(K_ss H) / n + tr(K_tt H) / m - 2 |H K_st H|_* / sqrt(n m)

    from the kernel blocks K_ss (n, n), K_tt (m, m) and K_st (n, m), where H centres
    (Zhang, Wang and Nehorai, TPAMI 2020).
    """
    spread = sum(block.diagonal().mean() - block.mean() for block in (source, target))
    centred = cross - cross.mean(0)
    return spread - 2 * nuclear_norm(centred - centred.mean(1, keepdim=True)) / math.sqrt(cross.numel())


def kernel_bures(source: Tensor, target: Tensor, bandwidth: float | None = None) -> Tensor:
    """`bures` between two sets of rows, under one Gaussian kernel over both."""
    n, kernel = len(source), gaussian_kernel(pooled_squares(source, target), bandwidth)
    return bures(kernel[:n, :n], kernel[n:, n:], kernel[:n, n:])
