"""DeepJDOT."""

from dataclasses import dataclass, replace
from typing import Literal

from torch import Tensor

import udabench
from udabench import Batch, Stage, Terms, blocks
from udabench_methods.common import check_ranges


@dataclass(frozen=True)
class DeepJdot(udabench.LossMethod):
    """Transport the source's embeddings and labels jointly onto the target's.

        C_ij = alpha · |z_si - z_tj|² + label_weight · CE(y_si, p_tj)
        L = CE + sum of plan_ij · C_ij

    The plan is the exact one for C, and carries no gradient. Source batches are class-balanced.
    The preset is the authors' recipe for SVHN to MNIST.
    """

    name = "deepjdot"
    family = "transport"
    paper = "Damodaran, Kellenberger, Flamary, Tuia and Courty, ECCV 2018: DeepJDOT"
    presets = {
        "paper": {
            "alpha": 1e-3,
            "label_weight": 1e-4,
            "solver": "adam",
            "lr": 1e-4,
            "weight_decay": 0.0,
            "batch_size": 500,
            "steps": 15_000,
        }
    }

    alpha: float = 0.01
    label_weight: float = 0.1
    solver: Literal["sgd", "adam"] = "sgd"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, ())

    def optimizer(self) -> udabench.Optimizer:
        if self.solver == "sgd":
            return super().optimizer()
        return udabench.Adam(
            self.lr, weight_decay=self.weight_decay, schedule=lambda p: 1 if p < 2 / 3 else 0.1
        )

    def stages(self) -> list[Stage]:
        return [replace(stage, balanced=True) for stage in super().stages()]

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        cost = self.cost(source, target)
        return {"transport": (self.plan(cost) * cost).sum()}

    def cost(self, source: Batch, target: Batch) -> Tensor:
        surprise = -target.logits.log_softmax(1).T[source.labels]
        return (
            self.alpha * blocks.squared_distances(source.embedding, target.embedding)
            + self.label_weight * surprise
        )

    def plan(self, cost: Tensor) -> Tensor:
        return blocks.exact_plan(cost)
