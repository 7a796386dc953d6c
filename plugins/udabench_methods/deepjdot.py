"""DeepJDOT."""

from dataclasses import dataclass, replace

from torch import Tensor

from udabench import Batch, Stage, Terms, blocks
from udabench_methods.common import DeepWithSolver


@dataclass(frozen=True)
class DeepJdot(DeepWithSolver):
    """Transport the source's embeddings and labels jointly onto the target's.

        C_ij = alpha · |z_si - z_tj|² + label_weight · CE(y_si, p_tj)
        L = CE + sum of plan_ij · C_ij

    The plan is the exact one for C, and carries no gradient. Source batches are class-balanced.

    So the plan must send some rows to wrong classes wherever the target's classes are unequal, and training
    on those matches does harm. `trim`, which is not in the paper, keeps only the matches whose target row is
    predicted in the source row's class, and ramps them up, since a fresh head predicts at random. The preset
    is the authors' recipe for SVHN to MNIST, without it.
    """

    name = "deepjdot"
    family = "transport"
    paper = "Damodaran, Kellenberger, Flamary, Tuia and Courty, ECCV 2018: DeepJDOT"
    presets = {
        "paper": {
            "head": "mlp",
            "alpha": 1e-3,
            "label_weight": 1e-4,
            "solver": "adam",
            "lr": 1e-4,
            "weight_decay": 0.0,
            "batch_size": 500,
            "steps": 15_000,
            "trim": False,
        }
    }
    main_weights = {"alpha": 0.01, "label_weight": 0.1}

    alpha: float = 0.03
    label_weight: float = 0.3
    trim: bool = True

    def schedule(self, progress: float) -> float:
        """As in the authors' recipe, Adam's rate drops to a tenth for the last third of training."""
        drop = 0.1 if self.solver == "adam" and progress >= 2 / 3 else 1
        return drop * super().schedule(progress)

    def stages(self) -> list[Stage]:
        return [replace(stage, balanced=True) for stage in super().stages()]

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        cost = self.cost(source, target)
        matches = self.plan(cost) * cost
        if self.trim:
            matches = matches * (source.labels[:, None] == target.probs.argmax(1)) * blocks.ramp(progress)
        return {"transport": matches.sum()}

    def cost(self, source: Batch, target: Batch) -> Tensor:
        cross_entropies = -target.logits.log_softmax(1).T[source.labels]  # (source rows, target rows)
        squares = blocks.squared_distances(source.embedding, target.embedding)
        return self.alpha * squares + self.label_weight * cross_entropies

    def plan(self, cost: Tensor) -> Tensor:
        return blocks.exact_plan(cost)
