"""JUMBOT."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from udabench import blocks
from udabench_methods.common import paper_preset
from udabench_methods.deepjdot import DeepJdot


@dataclass(frozen=True)
class Jumbot(DeepJdot):
    """DeepJDOT with an unbalanced plan, which may leave a batch's ill-matched rows alone.

        plan = argmin <P, C> - epsilon · H(P) + tau · KL(marginals of P | uniform)
        L = CE + weight · sum of plan_ij · C_ij

    The plan takes a fixed number of Sinkhorn steps. The presets are the authors' recipes for Office-Home,
    closed and partial.
    """

    name = "jumbot"
    paper = "Fatras, Séjourné, Courty and Flamary, ICML 2021: Unbalanced Minibatch Optimal Transport"
    presets = paper_preset(
        20_000, 65, lr=1e-2, lr_decay=20.0, alpha=0.01, label_weight=0.5, tau=0.5, weight=1.0
    )
    presets["paper-partial"] = presets["paper"] | {"steps": 5000, "lr_decay": 5.0}
    presets["paper-partial"] |= {"alpha": 0.003, "label_weight": 0.75, "tau": 0.06, "weight": 10.0}
    main_weights = {"weight": 1.0}

    alpha: float = 0.01
    label_weight: float = 0.5
    weight: float = 3.0
    epsilon: float = 0.01
    tau: float = 0.5
    trim: ClassVar[bool] = False  # type: ignore[misc]  # its plan leaves rows out by itself

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.epsilon > 0, "epsilon must be positive.")
        self.require(self.tau > 0, "tau must be positive.")

    def plan(self, cost: Tensor) -> Tensor:
        return self.weight * blocks.sinkhorn_plan(cost, self.epsilon, self.tau)
