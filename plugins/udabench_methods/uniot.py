"""UniOT."""

from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

import udabench
from udabench import Batch, Head, Model, Terms, blocks
from udabench_methods.common import paper_preset
from udabench_methods.open_set import CosineClassifier, OpenSet

_TEMPERATURE = 0.1
_EPSILON, _POWER = 0.01, 0.5 / 0.51  # of the unbalanced transport, whose KL weight is 0.5
_CONFIDENT = 0.7  # of the source rows' mean cosine to their classes
_SCALINGS = 10  # in a step, which goes on from those of the step before


@dataclass(frozen=True)
class UniOt(OpenSet):
    """Find the shared classes by unbalanced transport to the source's, and cluster the rest by balanced.

        L = CE + weight · (L_clusters + L_shared)

    L_clusters: Sinkhorn spreads the batch, its nearest neighbours and some queued rows evenly over
    `prototypes` centres. Each row learns its own assignment, and its neighbour's.

    L_shared: the batch and the queue are transported to the classes, whose shares follow those of the plan.
    A row that keeps more than an even part of the mass learns its class, if that class does too. First the
    confident rows and the others are made equal in mass, by weighing the former up or by adding midpoints
    between rows and their farthest classes. This term starts after the share `warm_up` of the steps.
    The paper calls a cosine above 0.7 confident. A short training leaves all cosines lower, so here it is 0.7
    times the source's mean.

    A row is unknown if it would get less than an even part. The paper transports the whole target once more
    for that. Here the last step's potentials serve, so that unseen rows can be answered too.
    """

    name = "uniot"
    paper = "Chang, Shi, Tuan and Wang, NeurIPS 2022: Unified Optimal Transport Framework for Universal DA"
    presets = paper_preset(10_000, 36, lr=1e-2, lr_decay=10.0, head="mlp", weight=0.1, warm_up=0.01)
    main_weights = {"weight": 0.1}

    head: Head = "bottleneck"
    weight: float = 0.03
    prototypes: int = 50
    queue: int = 2000
    inertia: float = 0.7
    warm_up: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(1 < self.prototypes <= 10_000, "prototypes must be from 2 to 10,000.")
        self.require(0 < self.queue <= 100_000, "queue must be from 1 to 100,000.")
        self.require(max(self.inertia, self.warm_up) <= 1, "inertia and warm_up must be at most 1.")

    def build(self, model: Model, task: udabench.Task) -> None:
        model.classifier = CosineClassifier(model.width, model.num_classes, _TEMPERATURE)
        model.clusters = CosineClassifier(model.width, self.prototypes, _TEMPERATURE)
        size = min(self.queue, len(task.target_features))
        model.register_buffer("queue", torch.zeros(size, model.width))
        model.register_buffer("queued_rows", torch.full((size,), -1))
        model.register_buffer("class_shares", torch.full((model.num_classes,), 1 / model.num_classes))
        model.register_buffer("potentials", torch.zeros(model.num_classes))
        model.register_buffer("even_part", torch.tensor(0.0))  # as a logarithm

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        model, rows = target.model, normalize(target.embedding)
        size = len(model.queue)
        model.queue = torch.cat([rows.detach(), model.queue])[:size]
        model.queued_rows = torch.cat([target.indices, model.queued_rows])[:size]
        return {
            "clusters": self.weight * self.clustering_loss(target, rows),
            "shared": self.weight * (progress >= self.warm_up) * self.shared_loss(source, target, progress),
        }

    def clustering_loss(self, target: Batch, rows: Tensor) -> Tensor:
        model, n = target.model, len(rows)
        cosines = (rows.detach() @ model.queue.T).masked_fill(
            target.indices[:, None] == model.queued_rows, -1
        )
        logits = model.clusters(
            torch.cat([rows, model.queue[cosines.argmax(1)], model.queue[-self.prototypes :]])
        )
        plan = normalize(blocks.sinkhorn_plan(-_TEMPERATURE * logits, 0.05, rounds=1), p=1)
        own, neighbours = logits[:n], logits[n : 2 * n]
        swapped = cross_entropy(own, plan[n : 2 * n]) + cross_entropy(neighbours, plan[:n])
        return (cross_entropy(own, plan[:n]) + swapped / 2) / 2

    def shared_loss(self, source: Batch, target: Batch, progress: Tensor) -> Tensor:
        model = target.model
        with torch.no_grad():
            usual = _TEMPERATURE * source.logits.gather(1, source.labels[:, None]).mean()
            cosines, mass = _filled(model, _CONFIDENT * usual)
            log_mass, wanted = mass.clamp(min=1e-12).log(), model.class_shares.clamp(min=1e-12).log()
            potentials = model.potentials
            for _ in range(_SCALINGS):
                received = (_log_plan(cosines, potentials) + log_mass[:, None]).logsumexp(0)
                potentials = _POWER * (wanted - received + potentials)
                potentials = potentials - potentials.mean()  # a common factor is lost in the scaling below
            received = (_log_plan(cosines, potentials) + log_mass[:, None]).logsumexp(0)
            model.potentials, model.even_part = potentials, received.logsumexp(0)
            pace = (1 - self.inertia) * (progress >= self.warm_up)
            model.class_shares = model.class_shares + pace * (received.softmax(0) - model.class_shares)
            kept, classes = _log_plan(_TEMPERATURE * target.logits, potentials).max(1)
            is_shared = (kept > model.even_part) & (received.softmax(0)[classes] >= 1 / model.num_classes)
        return blocks.masked_mean(cross_entropy(target.logits, classes, reduction="none"), is_shared)

    def unknown_score(self, rows: Batch) -> Tensor:
        kept = _log_plan(_TEMPERATURE * rows.logits, rows.model.potentials).amax(1)
        return (rows.model.even_part - kept).sigmoid()


def _filled(model: Model, threshold: Tensor) -> tuple[Tensor, Tensor]:
    """The cosines of the queued rows and of their midpoints to the classes, and masses that sum to 1."""
    classes, present = (
        normalize(cast(CosineClassifier, model.classifier).weight),
        (model.queued_rows >= 0).to(model.queue),
    )
    cosines = model.queue @ classes.T
    midpoints = normalize(model.queue + classes[cosines.argmin(1)]) @ classes.T
    confident = present * (cosines.amax(1) > threshold)
    surplus = 2 * confident.sum() - present.sum()
    repeats = confident * (-surplus).clamp(min=0) / confident.sum().clamp(min=1)
    mass = torch.cat([present + repeats, present * surplus.clamp(min=0) / present.sum()])
    return torch.cat([cosines, midpoints]), mass / mass.sum()


def _log_plan(cosines: Tensor, potentials: Tensor) -> Tensor:
    """What a unit of each row's mass sends to each class, given the classes' potentials."""
    logits = cosines / _EPSILON + potentials
    return logits - _POWER * logits.logsumexp(1, keepdim=True)
