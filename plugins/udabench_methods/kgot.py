"""KGOT."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

import udabench
from udabench import blocks
from udabench.blocks import NearestNeighbour, Projection, submodule_state
from udabench_methods.common import Shallow


@dataclass(frozen=True)
class Kgot(Shallow):
    """Move the source by the optimal map between two Gaussians in a kernel's space.

        H K_st H = U S Vᵀ,   moved source = sqrt(n / m) U Vᵀ (centred target)

    1-NN then classifies on the target's first `dimensions` kernel principal axes. The Gaussian kernel's
    bandwidth is `scale` times the mean squared distance between the domains. Reconstructed from
    descriptions of the map. Memory grows with the target's rows times all rows.
    """

    name = "kgot"
    paper = "Zhang, Wang and Nehorai, TPAMI 2020: Optimal Transport in Reproducing Kernel Hilbert Spaces"

    dimensions: int = 64
    scale: float = 4.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.dimensions > 0, "dimensions must be positive.")
        self.require(self.scale > 0, "scale must be positive.")

    def fit(self, task: udabench.Task) -> udabench.Predictor:
        source, target = task.source_features, task.target_features
        n, m = len(source), len(target)
        blocks.require_memory(6 * (n + m) * m, source, f"A kernel of {n + m:,} by {m:,} rows")
        mean_square = (source - target.mean(0)).square().sum(1).mean() + target.var(0, correction=0).sum()
        bandwidth = self.scale * mean_square.clamp(min=1e-20)
        kernel = KernelRows(target.mean(0), target - target.mean(0), bandwidth)
        within = kernel(target)
        values, vectors = blocks.leading_eigenpairs(within - within.mean(0), self.dimensions)
        project = Projection(within.mean(0), vectors / blocks.root(values))
        moved = gaussian_map(kernel(source)) @ project(within)
        return nn.Sequential(kernel, project, NearestNeighbour(moved, task.source_labels, task.num_classes))

    def restore(self, state: Mapping[str, Tensor]) -> udabench.Predictor:
        return nn.Sequential(
            KernelRows(**submodule_state(state, 0)),
            Projection(**submodule_state(state, 1)),
            NearestNeighbour.restored(submodule_state(state, 2)),
        )


def gaussian_map(cross: Tensor) -> Tensor:
    """The (n, m) weights that give each moved source row as a sum of target rows, from row-centred K_st."""
    left, values, right = torch.linalg.svd(cross - cross.mean(0), full_matrices=False)
    kept = values > 16 * torch.finfo(cross.dtype).eps * values[0]
    return (len(cross) / cross.shape[1]) ** 0.5 * left[:, kept] @ right[kept]


class KernelRows(nn.Module):
    """Each row's Gaussian kernel with the anchors, less its mean."""

    centre: Tensor
    anchors: Tensor
    bandwidth: Tensor

    def __init__(self, centre: Tensor, anchors: Tensor, bandwidth: Tensor) -> None:
        super().__init__()
        self.register_buffer("centre", centre)
        self.register_buffer("anchors", anchors)
        self.register_buffer("bandwidth", bandwidth)

    def forward(self, rows: Tensor) -> Tensor:
        kernel = (blocks.squared_distances(rows - self.centre, self.anchors) / -self.bandwidth).exp()
        return kernel - kernel.mean(1, keepdim=True)
