"""The triplet baselines."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import normalize

from udabench import Batch, Head, Stage, Terms, Update, blocks
from udabench_methods.bjda import pseudo_labelled
from udabench_methods.common import Deep


@dataclass(frozen=True)
class Triplet(Deep):
    """Cross-entropy plus a fixed-margin triplet loss, on the source alone.

        L = CE + weight · mean of max(0, d(z, z_positive) - d(z, z_negative) + margin)

    The mean is over the triplets that violate the margin, and d is the squared distance between embeddings
    of unit length.
    """

    name = "triplet"
    family = "metric"
    paper = "Schroff, Kalenichenko and Philbin, CVPR 2015: FaceNet"
    sees_target: ClassVar[bool] = False
    main_weights = {"weight": 1.0}

    lr: float = 0.003
    weight: float = 1.0
    margin: float = 0.3

    def stages(self) -> list[Stage]:
        return [
            Stage(self.steps, [Update(self.objective, {"": self.optimizer()}, together=self.sees_target)])
        ]

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        return self.triplets(source.embedding, source.labels)

    def triplets(self, rows: Tensor, labels: Tensor, kept: Tensor | None = None) -> Terms:
        gaps = blocks.pooled_squares(normalize(rows))
        return {"triplet": self.weight * blocks.triplet_loss(gaps, labels, self.margin, kept)}


@dataclass(frozen=True)
class TripDa(Triplet):
    """Joint MMD, plus triplets over source and confidently pseudo-labelled target rows.

        L = CE + mmd_weight · ramp · JMMD + weight · triplet loss

    Reconstructed from descriptions, since neither its text nor its code was at hand. For the share
    `warm_up` of training only JMMD adapts, as in its first stage. Then target rows join the triplets if
    their prediction in the current batch passes `threshold`.

    Its batches hold equally many rows of each class, by the target's pseudo-labels. Here the rows of JMMD
    are weighted to the same effect, since otherwise it moves rows between classes of unequal sizes. The
    ramp keeps a fresh head's pseudo-labels from deciding those weights.
    """

    name = "tripda"
    paper = "Deng, Zheng, Sun and Jiao, TCSVT 2021: Rethinking Triplet Loss for Domain Adaptation"
    sees_target = True
    main_weights = {"weight": 1.0, "mmd_weight": 1.0}

    head: Head = "bottleneck"
    lr: float = 0.03
    mmd_weight: float = 1.0
    threshold: float = 0.9
    warm_up: float = 0.33

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.threshold <= 1, "threshold is a probability, so at most 1.")

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        weights = _balancing_weights(source, target)
        jmmd = blocks.joint_mmd(source.embedding, target.embedding, source.probs, target.probs, weights)
        confident = (target.probs.amax(1) >= self.threshold) & (progress >= self.warm_up)
        rows, labels, kept = pseudo_labelled(source, target, confident)
        return {"jmmd": self.mmd_weight * blocks.ramp(progress) * jmmd} | self.triplets(rows, labels, kept)


def _balancing_weights(source: Batch, target: Batch) -> Tensor:
    """For the rows of both batches, so that each class that both have gets an equal share of each."""
    labels = torch.stack([source.labels, target.probs.argmax(1)])
    members = blocks.one_hot(labels, source.model.num_classes).to(target.probs.dtype)
    counts = members.sum(1, keepdim=True)  # (domains, 1, classes)
    shared = (counts > 0).all(0)
    return (members * shared / counts.clamp(min=1)).sum(2).flatten() / shared.sum().clamp(min=1)
