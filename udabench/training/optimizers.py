"""Optimisers as declarations, which the loop starts for one run or for a stack of them.

Updates that name the same object for the same part of the model share its momentum. They call
torch's functional forms, since its optimiser classes take a second to import the compiler.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from udabench.finetuning.backbone import BACKBONE

type Schedule = Callable[[float], float]


class Optimizer(ABC):
    """The base of `SGD` and `Adam`, which declare a rule and hold no state, so that runs can be stacked."""

    lr: float
    schedule: Schedule | None

    def lr_at(self, progress: float) -> float:
        return self.lr * (self.schedule(progress) if self.schedule else 1)

    @abstractmethod
    def new_state(self, parameter: Tensor) -> list[Tensor]: ...

    @abstractmethod
    def step(
        self, parameters: list[Tensor], gradients: list[Tensor], state: list[Any], lr: float
    ) -> None: ...  # `state` holds, for each kind of tensor that `new_state` makes, one for every parameter


@dataclass(frozen=True, eq=False)
class SGD(Optimizer):
    """Stochastic gradient descent, with the arithmetic of `torch.optim.SGD`.

    Parameters
    ----------
    lr, momentum, weight_decay : float
    schedule : callable, optional
        From a stage's progress, 0 to 1, to a factor on `lr`.
    nesterov : bool
    """

    lr: float
    momentum: float = 0.9
    weight_decay: float = 0.0
    schedule: Schedule | None = None
    nesterov: bool = False

    def new_state(self, parameter: Tensor) -> list[Tensor]:
        return [torch.zeros_like(parameter)]

    def step(self, parameters: list[Tensor], gradients: list[Tensor], state: list[Any], lr: float) -> None:
        settings: dict[str, Any] = {"lr": lr, "momentum": self.momentum, "weight_decay": self.weight_decay}
        settings |= {"dampening": 0, "nesterov": self.nesterov, "maximize": False}
        sgd(parameters, gradients, state[0], fused=True, **settings)


@dataclass(frozen=True, eq=False)
class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015), with the arithmetic of `torch.optim.Adam`.

    Parameters
    ----------
    lr, weight_decay : float
    betas : (float, float)
    schedule : callable, optional
        As for `SGD`.
    """

    lr: float
    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: float = 0.0
    schedule: Schedule | None = None

    def new_state(self, parameter: Tensor) -> list[Tensor]:
        steps = torch.zeros((), device=parameter.device)
        return [torch.zeros_like(parameter), torch.zeros_like(parameter), steps]

    def step(self, parameters: list[Tensor], gradients: list[Tensor], state: list[Any], lr: float) -> None:
        means, squares, steps = state
        settings: dict[str, Any] = {"lr": lr, "beta1": self.betas[0], "beta2": self.betas[1], "eps": 1e-8}
        settings |= {"weight_decay": self.weight_decay, "amsgrad": False, "maximize": False}
        adam(parameters, gradients, means, squares, [], steps, fused=True, **settings)


class RunningOptimizer:
    """An optimiser at work. A parameter keeps its momentum as long as it keeps its name and shape."""

    def __init__(self, optimizer: Optimizer, backbone_factor: float | None = None) -> None:
        self._optimizer, self._backbone_factor = optimizer, backbone_factor
        self.states: dict[tuple[str, torch.Size], list[Tensor]] = {}

    @torch.no_grad()
    def step(self, named: dict[str, Tensor], progress: float) -> None:
        """Move the parameters that have a gradient, and clear it."""
        lr = self._optimizer.lr_at(progress)
        if self._backbone_factor is not None:
            self._move(
                {name: p for name, p in named.items() if name.startswith(BACKBONE)},
                lr * self._backbone_factor,
            )
        self._move(named, lr)

    def _move(self, named: dict[str, Tensor], lr: float) -> None:
        moving = [(p, p.grad, *self._state(name, p)) for name, p in named.items() if p.grad is not None]
        if moving:
            parameters, gradients, *state = map(list, zip(*moving, strict=True))
            self._optimizer.step(parameters, gradients, state, lr)
        for parameter in named.values():
            parameter.grad = None

    def _state(self, name: str, parameter: Tensor) -> list[Tensor]:
        if (key := (name, parameter.shape)) not in self.states:
            self.states[key] = self._optimizer.new_state(parameter)
        return self.states[key]
