"""Methods that teach the answer for a weakly augmented image to a strongly augmented one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from udabench import Batch, Head, Stage, Terms, Update
from udabench_methods.common import Deep


@dataclass(frozen=True, kw_only=True)
class Consistency(Deep):
    """A loss on the target's weak and strong views."""

    family = "self-training"
    needs_views = True
    tuning_panel = "views"
    main_weights = {"weight": 1.0}

    head: Head = "bottleneck"
    weight: float = 3.0
    threshold: float = 0.8

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.threshold <= 1, "threshold must be from 0 to 1.")

    def stages(self) -> list[Stage]:
        """The target's own rows are never read, so they need not share the source's pass."""
        return [Stage(self.steps, [Update(self.objective, {"": self.optimizer()}, together=False)])]


@dataclass(frozen=True)
class FixMatch(Consistency):
    """Label the target rows whose weak view is sure, and train their strong view on that label.

        L = CE + CE(strong) + weight · progress · mean [max p(weak) ≥ threshold] · CE(strong, argmax p(weak))

    The paper is about one domain with few labels; here the source gives the labels. The source's strong views
    and the ramp are not in the paper, whose threshold is 0.95: without them, early mistakes grow. The paper
    also has seven times as many unlabelled rows, and predicts with a moving average of the weights.

    Batch norm normalises each view by itself, and keeps the statistics of the target's weak one to predict.
    """

    name = "fixmatch"
    paper = "Sohn et al., NeurIPS 2020: FixMatch: Simplifying Semi-Supervised Learning"

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        with torch.no_grad():
            probs = target.weak.probs
        with _keeping_statistics(source.model):
            strong, strong_source, _ = target.strong.logits, source.strong.logits, source.logits
        return {
            "consistency": self.weight * progress * _taught(strong, probs, self.threshold),
            "strong_source": cross_entropy(strong_source, source.labels),
        }


@dataclass(frozen=True)
class AdaMatch(Consistency):
    """FixMatch, with the target's class shares aligned to the source's and a relative threshold.

        q = p_t(weak) · mean p_s(weak) / mean p_t(weak), with rows summing to 1
        L = CE(weak) + CE(strong) + weight · ramp · mean [q is sure] · CE(strong, argmax q)

    A row is sure if max q is at least `threshold` times the source's mean confidence. The ramp is half a
    cosine over the first half of training. Each of the source's logits is a random mix of two passes through
    the head's batch norm, with the target's rows and without them. The paper does that for the whole
    network; here each view passes through a fine-tuned backbone once.
    """

    name = "adamatch"
    paper = "Berthelot, Roelofs, Sohn, Carlini and Kurakin, ICLR 2022: AdaMatch"

    lr: float = 0.03
    weight: float = 1.0
    threshold: float = 0.9

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        views = [view.features for batch in (source, target) for view in (batch.weak, batch.strong)]
        joint = source.model.logits(torch.cat(views)).split(list(map(len, views)))
        with_target = torch.cat(joint[:2])
        with _keeping_statistics(source.model):
            alone = source.model.logits(torch.cat(views[:2])) if self.head == "bottleneck" else with_target
        of_source = with_target + torch.rand_like(alone) * (alone - with_target)
        labelled, guess = of_source[: len(source.labels)].detach().softmax(1), joint[2].detach().softmax(1)
        aligned = normalize(guess * labelled.mean(0) / guess.mean(0).clamp(min=1e-12), p=1)
        ramp = (1 - (torch.pi * (2 * progress).clamp(max=1)).cos()) / 2
        sure = self.threshold * labelled.amax(1).mean()
        return {
            "cross_entropy": 2 * cross_entropy(of_source, source.labels.repeat(2)),
            "consistency": self.weight * ramp * _taught(joint[3], aligned, sure),
        }


@contextmanager
def _keeping_statistics(model: nn.Module) -> Iterator[None]:
    """Passes within it leave batch norm's running statistics, by which the model predicts, as they are."""
    norms = [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d)]
    momenta = [norm.momentum for norm in norms]
    for norm in norms:
        norm.momentum = 0.0
    yield
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.momentum = momentum


def _taught(logits: Tensor, probs: Tensor, threshold: Tensor | float) -> Tensor:
    """The cross-entropy against the most probable classes, in which an unsure row counts as 0."""
    confidence, labels = probs.max(1)
    return (cross_entropy(logits, labels, reduction="none") * (confidence >= threshold)).mean()
