"""How far apart two batches are."""

import torch
from torch import Tensor

from udabench.blocks.kernels import gaussian_kernel, gram, pooled_squares
from udabench.blocks.labels import masked_mean, one_hot
from udabench.blocks.spectral import nuclear_norm

DAN_SCALES = (0.25, 0.5, 1, 2, 4)


def bures(source: Tensor, target: Tensor, cross: Tensor, kept: Tensor | None = None) -> Tensor:
    """The squared Bures-Wasserstein distance between two samples' covariances in a kernel's space.

        tr(K_ss H) / n + tr(K_tt H) / m - 2 |H K_st H|_* / sqrt(n m)

    from the kernel blocks K_ss (n, n), K_tt (m, m) and K_st (n, m), where H centres (Zhang, Wang and
    Nehorai). A mask `kept` leaves target rows out; with none left, the distance is 0.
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
    """`bures` between two sets of rows, under one Gaussian kernel over both."""
    n, kernel = len(source), gaussian_kernel(pooled_squares(source, target), bandwidth)
    return bures(kernel[:n, :n], kernel[n:, n:], kernel[:n, n:], kept)


def coral(source: Tensor, target: Tensor) -> Tensor:
    """Deep CORAL's |C_s - C_t|² / (4 width²), for unbiased covariances, from the rows' inner products."""
    rows = torch.cat([(side - side.mean(0)) / max(1, len(side) - 1) ** 0.5 for side in (source, target)])
    signs = torch.cat([torch.ones_like(source[:, 0]), -torch.ones_like(target[:, 0])])
    return signs @ gram(rows).square() @ signs / (4 * rows.shape[1] ** 2)


def subspace_distance(source: Tensor, target: Tensor, ridge: float = 1e-2) -> Tensor:
    """|P_s - P_t|² over the number of rows, where P projects onto a centred batch's span: from 0 to 1.

    P is Xᵀ (X Xᵀ + r I)⁻¹ X, with r = `ridge` times the mean square length. Unlike singular vectors,
    that has a finite gradient at any rank.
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
    """The unbiased squared MMD, from a kernel over n source rows and then the target's."""

    def within(block: Tensor) -> Tensor:
        return (block.sum() - block.diagonal().sum()) / max(1, len(block) * (len(block) - 1))

    return within(kernel[:n, :n]) + within(kernel[n:, n:]) - 2 * kernel[:n, n:].mean()


def joint_mmd(source: Tensor, target: Tensor, source_probs: Tensor, target_probs: Tensor) -> Tensor:
    """JAN's `mmd` under the product of a kernel on the embeddings and one on the predictions."""
    on_rows = gaussian_kernel(pooled_squares(source, target), scales=DAN_SCALES)
    on_probs = gaussian_kernel(pooled_squares(source_probs, target_probs), bandwidth=2 * 0.92**2)
    return mmd(on_rows * on_probs, len(source))


def local_mmd(source: Tensor, target: Tensor, labels: Tensor, probs: Tensor) -> Tensor:
    """DSAN's LMMD: the mean MMD between class-weighted batches, over the classes that both have."""
    classes = probs.shape[1]
    members, probs = one_hot(labels, classes).to(probs.dtype), probs.detach()
    weights = torch.cat([members / members.sum(0).clamp(min=1), -probs / probs.sum(0).clamp(min=1e-12)])
    kernel = gaussian_kernel(pooled_squares(source, target), scales=DAN_SCALES)
    shared = members.bool().any(0) & one_hot(probs.argmax(1), classes).any(0)
    return masked_mean((kernel @ weights * weights).sum(0), shared)


def density_divergence(source: Tensor, target: Tensor, labels: Tensor, guesses: Tensor) -> Tensor:
    """ATM's maximum density divergence: the mean squared distance between the domains, plus that between
    rows of one class within each."""
    n, squares = len(source), pooled_squares(source, target)

    def within(block: Tensor, classes: Tensor) -> Tensor:
        others = ~torch.eye(len(block), dtype=torch.bool, device=block.device)
        return masked_mean(block, (classes[:, None] == classes) & others)

    return squares[:n, n:].mean() + within(squares[:n, :n], labels) + within(squares[n:, n:], guesses)
