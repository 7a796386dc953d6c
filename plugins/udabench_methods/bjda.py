"""BJDA, its variants and its ablations."""

from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import normalize

from udabench import Batch, Stage, Terms, blocks
from udabench_methods.common import Deep


@dataclass(frozen=True)
class Bjda(Deep):
    """Align joint distributions by the kernel Bures distance, with a dynamic margin.

        L = CE + weight · [Bures(z_s, z_t) + Bures(y_s, p_t)] + margin_weight · L_dmc        (Eq. 5, 10)
        L_dmc = mean of max(0, |z - own prototype| - |z - nearest other prototype| + H(p))   (Eq. 8)

    Prototypes are the source batch's class means, and that batch is class-balanced so that every class
    has one. A target row's own class is its predicted one.
    Eq. 8 prints a sum, which swamps the other terms, so this takes the mean. The paper's
    "300 iterations" are read as epochs: its learning rate needs that many.

    For the ablations, `alignment` puts another discrepancy in place of Bures, and a number for
    `margin` takes the place of H(p). Target rows less confident than `threshold` are left out of
    the margin term and, with `threshold_bures`, out of the Bures terms too.
    """

    name = "bjda"
    family = "transport"
    paper = "Liu, Ren, Xu and Huang: Bures Joint Distribution Alignment with Dynamic Margin"
    presets = {"paper": {"head": "mlp", "lr": 0.001, "epochs": 300, "weight": 0.5, "margin_weight": 0.3}}
    main_weights = {"weight": 0.5, "margin_weight": 0.3}
    tuning_heads = ("mlp",)  # the paper's

    weight: float = 0.5
    margin_weight: float = 0.3
    alignment: Literal["bures", "wasserstein", "density", "lmmd"] = "bures"
    margin: float | None = None
    threshold: float = 0.0
    threshold_bures: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.threshold <= 1, "threshold is a probability, so at most 1.")

    def stages(self) -> list[Stage]:
        return [replace(stage, balanced=True) for stage in super().stages()]

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        kept = target.probs.amax(1) >= self.threshold
        terms = {}
        if self.weight:
            aligned = kept if self.threshold_bures else None
            terms["alignment"] = self.weight * self.misalignment(source, target, aligned)
        if self.margin_weight:
            terms["margin"] = self.margin_weight * self.margin_loss(source, target, kept)
        return terms

    def misalignment(self, source: Batch, target: Batch, kept: Tensor | None) -> Tensor:
        z_s, z_t, p_t = source.embedding, target.embedding, target.probs
        y_s = blocks.one_hot(source.labels, source.model.num_classes).to(p_t.dtype)
        # The kernels ignore the embedding's scale; plain distances get rows of unit length to match.
        match self.alignment:
            case "bures":
                return blocks.kernel_bures(z_s, z_t, kept=kept) + blocks.kernel_bures(y_s, p_t, kept=kept)
            case "wasserstein":
                return _wasserstein(normalize(z_s), normalize(z_t)) + _wasserstein(y_s, p_t)
            case "density":
                return blocks.density_divergence(normalize(z_s), normalize(z_t), source.labels, p_t.argmax(1))
            case "lmmd":
                return blocks.local_mmd(z_s, z_t, source.labels, p_t)

    def margin_loss(self, source: Batch, target: Batch, kept: Tensor) -> Tensor:
        """Eq. 8 over both batches. A row whose class has no prototype does not count."""
        rows, labels, kept = pseudo_labelled(source, target, kept)
        members = blocks.one_hot(labels, source.model.num_classes)
        prototypes, present = blocks.class_means(source.embedding, members[: len(source.labels)])
        own, gaps = members & present, blocks.distances(rows, prototypes)
        nearest_other = gaps.masked_fill(own | ~present, torch.inf).amin(1)
        dynamic = blocks.entropy(torch.cat([source.probs, target.probs])).detach()
        margin = dynamic if self.margin is None else self.margin
        violations = ((gaps * own).sum(1) - nearest_other + margin).relu()
        return blocks.masked_mean(violations, own.any(1) & kept)


@dataclass(frozen=True)
class BjdaPl(Bjda):
    """BJDA on confidently pseudo-labelled target rows only.

    The paper gives no threshold (0.8 is SCDA's), nor says which terms it applies to. Here it is the margin
    term, the one with hard pseudo-labels: aligning the whole source with a few confident rows does harm.
    """

    name = "bjda-pl"

    weight: float = 1.5
    margin_weight: float = 0.9
    threshold: float = 0.8


@dataclass(frozen=True)
class BjdaTriplet(Bjda):
    """BJDA with a fixed-margin triplet loss in place of the dynamic margin.

        L_trip = mean of max(0, |z - z_positive| - |z - z_negative| + margin)                (Eq. 7)

    The mean is over all triplets of source and pseudo-labelled target rows. A mean over only those that
    violate the margin would never shrink, and would end up training on the wrong pseudo-labels alone.
    """

    name = "bjda-triplet"

    margin: float = 1.0

    def margin_loss(self, source: Batch, target: Batch, kept: Tensor) -> Tensor:
        rows, labels, kept = pseudo_labelled(source, target, kept)
        gaps = blocks.root(blocks.pooled_squares(rows))
        return blocks.triplet_loss(gaps, labels, self.margin, kept, over_all=True)


def pseudo_labelled(source: Batch, target: Batch, kept: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Both batches as one: embeddings, true or predicted labels, and which rows count."""
    return (
        torch.cat([source.embedding, target.embedding]),
        torch.cat([source.labels, target.probs.argmax(1)]),
        torch.cat([torch.ones_like(source.labels, dtype=torch.bool), kept]),
    )


def _wasserstein(source: Tensor, target: Tensor) -> Tensor:
    cost = blocks.squared_distances(source, target)
    return (blocks.exact_plan(cost) * cost).sum()
