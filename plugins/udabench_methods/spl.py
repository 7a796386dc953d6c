"""SPL."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

import udabench
from udabench import blocks
from udabench.blocks import Projection, UnitLength, submodule_state
from udabench_methods.common import Shallow

_LLOYD_STEPS = 100


@dataclass(frozen=True)
class Spl(Shallow):
    """Learn a class-preserving subspace from the source and ever more pseudo-labelled target rows.

        X D Xᵀ a = w (X (D - W) Xᵀ + I) a,   W_ij = 1 for rows of one class,   D = diag(W 1)

    The `dimensions` largest solutions span the subspace. There, a target row takes the class of the nearest
    source mean or target cluster, whichever is surer, and each round admits a further share of each class.
    Rows first get unit length and `components` principal axes. The default, about 16 a class, gives
    the authors' choices: 128 for 10 or 12 classes, 512 for 31 and 1,024 for 65. W itself is never formed.
    """

    name = "spl"
    paper = "Wang and Breckon, AAAI 2020: Structured Prediction Based Selective Pseudo-Labeling"
    presets = {"paper": {}}

    components: int | None = None
    dimensions: int = 128
    rounds: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.components is None or self.components > 0, "components must be positive.")
        self.require(self.dimensions > 0, "dimensions must be positive.")

    def fit(self, task: udabench.Task) -> udabench.Predictor:
        rows, n = normalize(torch.cat([task.source_features, task.target_features])), len(task.source_labels)
        default_components = max(128, 16 * 2 ** int(math.log2(task.num_classes + 1)))
        reduce = blocks.pca(rows, self.components or default_components)
        rows = normalize(reduce(rows))
        known = blocks.one_hot(task.source_labels, task.num_classes)
        chosen = known.new_zeros(len(rows) - n, task.num_classes)
        for done in range(self.rounds + 1):
            project = Projection(rows.mean(0), self.subspace(rows, torch.cat([known, chosen])))
            embedded = normalize(project(rows))
            means, present = blocks.class_means(embedded[:n], known)
            means = normalize(means)
            classify = Prototypes(torch.stack([means, _clusters(embedded[n:], means, present)]), present)
            chosen = _most_confident(classify.scores(embedded[n:]), (done + 1) / max(1, self.rounds))
        return _pipeline(reduce, project, classify)

    def subspace(self, rows: Tensor, members: Tensor) -> Tensor:
        members = members.to(rows.dtype)
        spread, sums = rows.T * (members @ members.sum(0)) @ rows, members.T @ rows
        # The difference below loses digits as classes grow, so the ridge stays above its rounding error.
        ridge = (torch.finfo(rows.dtype).eps * 16 * spread.trace()).clamp(min=1)
        cost = spread - sums.T @ sums + ridge * torch.eye(len(spread)).to(spread)
        return blocks.discriminants(spread, cost, self.dimensions)

    def restore(self, state: Mapping[str, Tensor]) -> udabench.Predictor:
        return _pipeline(
            Projection(**submodule_state(state, 1)),
            Projection(**submodule_state(state, 3)),
            Prototypes(**submodule_state(state, 5)),
        )


class Prototypes(nn.Module):
    """Classifies by several sets of centres. A class scores its highest softmax(-distance) in any set."""

    centres: Tensor  # (sets, classes, width)
    present: Tensor

    def __init__(self, centres: Tensor, present: Tensor) -> None:
        super().__init__()
        self.register_buffer("centres", centres)
        self.register_buffer("present", present)

    def scores(self, rows: Tensor) -> Tensor:
        gaps = torch.stack([blocks.distances(rows, centres) for centres in self.centres])
        return (-gaps).masked_fill(~self.present, -torch.inf).softmax(2).amax(0)

    def forward(self, rows: Tensor) -> Tensor:
        return normalize(self.scores(rows), p=1)


def _pipeline(reduce: Projection, project: Projection, classify: Prototypes) -> nn.Module:
    return nn.Sequential(UnitLength(), reduce, UnitLength(), project, UnitLength(), classify)


def _clusters(rows: Tensor, centres: Tensor, present: Tensor) -> Tensor:
    """K-means from the given centres, scaled to unit length. An empty cluster stays where it is."""
    for _ in range(_LLOYD_STEPS):
        nearest = blocks.squared_distances(rows, centres).masked_fill(~present, torch.inf).argmin(1)
        means, filled = blocks.class_means(rows, blocks.one_hot(nearest, len(centres)))
        before, centres = centres, torch.where(filled[:, None], means, centres)
        if torch.equal(before, centres):
            break
    return normalize(centres)


def _most_confident(scores: Tensor, share: float) -> Tensor:
    """Memberships of the most confident `share` of each predicted class."""
    confidence, labels = scores.max(1)
    order = confidence.argsort(descending=True, stable=True)
    members = blocks.one_hot(labels[order], scores.shape[1])
    rank_in_class, quota = members.cumsum(0), (share * members.sum(0)).ceil()
    return (members & (rank_in_class <= quota))[order.argsort()]
