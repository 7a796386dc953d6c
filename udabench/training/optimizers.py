"""Optimisers as declarations, which the loop builds for one run or for a stack of them.

Updates that name the same object for the same part of the model share its momentum.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch

Schedule = Callable[[float], float]
"""From a stage's progress, 0 to 1, to a factor on the learning rate."""


@dataclass(frozen=True, eq=False)
class SGD:
    lr: float
    momentum: float = 0.9
    weight_decay: float = 0.0
    schedule: Schedule | None = None

    def build(self, parameters: list[torch.Tensor]) -> torch.optim.Optimizer:
        return torch.optim.SGD(parameters, self.lr, self.momentum, weight_decay=self.weight_decay, fused=True)


@dataclass(frozen=True, eq=False)
class Adam:
    lr: float
    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: float = 0.0
    schedule: Schedule | None = None

    def build(self, parameters: list[torch.Tensor]) -> torch.optim.Optimizer:
        return torch.optim.Adam(parameters, self.lr, self.betas, weight_decay=self.weight_decay, fused=True)


Optimizer = SGD | Adam
