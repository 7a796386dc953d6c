"""How far apart two batches are."""

import torch
from torch import Tensor

from udabench.blocks.kernels import gaussian_kernel, gram, pooled_squares
from udabench.blocks.labels import masked_mean, one_hot
from udabench.blocks.spectral import nuclear_norm

DAN_SCALES = (0.25, 0.5, 1, 2, 4)
"""The `scales` of `gaussian_kernel` that give DAN's five kernels (Long et al., 2015)."""


def bures(source: Tensor, target: Tensor, cross: Tensor, kept: Tensor | None = None) -> Tensor:
    """Compute the squared Bures distance between two covariances in a kernel's space (Zhang et al., 2020).

        tr(K_ss H) / n + tr(K_tt H) / m - 2 |H K_st H|_* / sqrt(n m),   where H centres

    Parameters
    ----------
    source, target, cross : Tensor of shapes (n, n), (m, m) and (n, m)
        The kernel's blocks K_ss, K_tt and K_st.
    kept : boolean Tensor of shape (m,), optional
        The target rows that count. If none does, the distance is 0.

    Returns
    -------
    Tensor of shape ()
    """
    kept = torch.ones_like(target[0]) if kept is None else kept.to(target.dtype)
    weights = kept / kept.sum().clamp(min=1)
    spread = source.diagonal().mean() - source.mean() + weights @ (target.diagonal() - target @ weights)
    centred = cross - cross.mean(0)
    centred = (centred - (centred @ weights)[:, None]) * (weights / len(source)).sqrt()
    return (spread - 2 * nuclear_norm(centred)) * kept.amax()


def kernel_bures(
    source: Tensor, target: Tensor, bandwidth: float | None = None, kept: Tensor | None = None
) -> Tensor:
    """Compute `bures` between two sets of rows, under one Gaussian kernel over both.

    Parameters
    ----------
    source, target : Tensor of shapes (n, d) and (m, d)
    bandwidth, kept : optional
        As in `gaussian_kernel` and `bures`.

    Returns
    -------
    Tensor of shape ()

    Examples
    --------
    >>> blocks.kernel_bures(torch.tensor([[0.0], [1.0]]), torch.tensor([[0.0], [3.0]]), bandwidth=1.0)
    tensor(0.4908)
    """
    n, kernel = len(source), gaussian_kernel(pooled_squares(source, target), bandwidth)
    return bures(kernel[:n, :n], kernel[n:, n:], kernel[:n, n:], kept)


def coral(source: Tensor, target: Tensor) -> Tensor:
    """Compute Deep CORAL's |C_s - C_t|² / (4 d²), for unbiased covariances C (Sun and Saenko, 2016).

    Parameters
    ----------
    source, target : Tensor of shapes (n, d) and (m, d)

    Returns
    -------
    Tensor of shape ()

    Examples
    --------
    >>> blocks.coral(torch.tensor([[0.0], [2.0]]), torch.zeros(2, 1))  # variances of 2 and 0
    tensor(1.)
    """
    rows = torch.cat([(side - side.mean(0)) / max(1, len(side) - 1) ** 0.5 for side in (source, target)])
    signs = torch.cat([torch.ones_like(source[:, 0]), -torch.ones_like(target[:, 0])])
    return signs @ gram(rows).square() @ signs / (4 * rows.shape[1] ** 2)


def subspace_distance(source: Tensor, target: Tensor, ridge: float = 1e-2) -> Tensor:
    """Compute |P_s - P_t|² / (n + m), from 0 to 1, where P projects onto the span of a centred batch X.

    P is taken as Xᵀ (X Xᵀ + r I)⁻¹ X, which unlike singular vectors has a finite gradient at any rank.

    Parameters
    ----------
    source, target : Tensor of shapes (n, d) and (m, d)
    ridge : float
        r is this times the rows' mean squared length.

    Returns
    -------
    Tensor of shape ()
    """
    n, products = len(source), gram(torch.cat([source - source.mean(0), target - target.mean(0)]))
    floor = ridge * products.detach().diagonal().mean().clamp(min=1e-12)
    solved = []
    for sign, block, own in ((1, products[:n], products[:n, :n]), (-1, products[n:], products[n:, n:])):
        eye = torch.eye(len(own), dtype=own.dtype, device=own.device)
        solved.append(sign * torch.linalg.inv_ex(own / floor + eye).inverse @ block / floor)
    both = torch.cat(solved)
    return (both * both.T).sum() / len(both)


def mmd(kernel: Tensor, n: int) -> Tensor:
    """Compute the unbiased estimate of the squared maximum mean discrepancy (Gretton et al., 2012).

        mean k(s, s') + mean k(t, t') - 2 mean k(s, t),   over pairs of different rows

    Parameters
    ----------
    kernel : Tensor of shape (n + m, n + m)
    n : int
        The number of source rows, which come first.

    Returns
    -------
    Tensor of shape ()

    Examples
    --------
    >>> squares = blocks.pooled_squares(torch.zeros(2, 1), torch.ones(2, 1))
    >>> blocks.mmd(blocks.gaussian_kernel(squares, bandwidth=1.0), n=2)  # 2 - 2 / e
    tensor(1.2642)
    """

    def within(block: Tensor) -> Tensor:
        return (block.sum() - block.diagonal().sum()) / max(1, len(block) * (len(block) - 1))

    return within(kernel[:n, :n]) + within(kernel[n:, n:]) - 2 * kernel[:n, n:].mean()


def joint_mmd(
    source: Tensor, target: Tensor, source_probs: Tensor, target_probs: Tensor, weights: Tensor | None = None
) -> Tensor:
    """Compute JAN's `mmd`, whose kernel is one on the rows times one on predictions (Long et al., 2017).

    Parameters
    ----------
    source, target : Tensor of shapes (n, d) and (m, d)
    source_probs, target_probs : Tensor of shapes (n, classes) and (m, classes)
    weights : Tensor of shape (n + m,), optional
        Each row's share of its domain. The result is then the squared distance between the weighted means.

    Returns
    -------
    Tensor of shape ()
    """
    on_rows = gaussian_kernel(pooled_squares(source, target), scales=DAN_SCALES)
    on_probs = gaussian_kernel(pooled_squares(source_probs, target_probs), bandwidth=2 * 0.92**2)
    if weights is None:
        return mmd(on_rows * on_probs, len(source))
    signed = torch.cat([weights[: len(source)], -weights[len(source) :]])
    return signed @ (on_rows * on_probs) @ signed


def local_mmd(source: Tensor, target: Tensor, labels: Tensor, probs: Tensor) -> Tensor:
    """Compute DSAN's mean squared MMD within a class, over the classes of both batches (Zhu et al., 2021).

    Parameters
    ----------
    source, target : Tensor of shapes (n, d) and (m, d)
    labels, probs : Tensor of shapes (n,) and (m, classes)
        The source's classes, and each target row's weight in each class, which takes no gradient.

    Returns
    -------
    Tensor of shape ()
    """
    classes = probs.shape[1]
    members, probs = one_hot(labels, classes).to(probs.dtype), probs.detach()
    weights = torch.cat([members / members.sum(0).clamp(min=1), -probs / probs.sum(0).clamp(min=1e-12)])
    kernel = gaussian_kernel(pooled_squares(source, target), scales=DAN_SCALES)
    shared = members.bool().any(0) & one_hot(probs.argmax(1), classes).any(0)
    return masked_mean((kernel @ weights * weights).sum(0), shared)


def density_divergence(source: Tensor, target: Tensor, labels: Tensor, guesses: Tensor) -> Tensor:
    """Compute ATM's maximum density divergence, from squared distances d² (Li et al., 2021).

        mean d²(s, t) + mean d²(s, s') within a class + mean d²(t, t') within a class

    Parameters
    ----------
    source, target : Tensor of shapes (n, d) and (m, d)
    labels, guesses : Tensor of shapes (n,) and (m,)
        The source's classes, and the target's predicted ones.

    Returns
    -------
    Tensor of shape ()
    """
    n, squares = len(source), pooled_squares(source, target)

    def within(block: Tensor, classes: Tensor) -> Tensor:
        others = ~torch.eye(len(block), dtype=torch.bool, device=block.device)
        return masked_mean(block, (classes[:, None] == classes) & others)

    return squares[:n, n:].mean() + within(squares[:n, :n], labels) + within(squares[n:, n:], guesses)
