"""What the built-in methods have in common."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import ClassVar, Self

import torch
from torch import Tensor

import udabench
from udabench.blocks import NearestNeighbour


def check_ranges(method: udabench.Method, positive: tuple[str, ...]) -> None:
    """Every numeric setting is finite and not negative, and those named `positive` are not 0."""
    for name in (field.name for field in fields(method)):
        if isinstance(value := getattr(method, name), int | float):
            method.require(math.isfinite(value), f"{name} must be finite.")
            method.require(value > 0 or name not in positive, f"{name} must be positive.")
            method.require(value >= 0, f"{name} cannot be negative.")


@dataclass(frozen=True, kw_only=True)
class Shallow(udabench.Method):
    """A method that solves for its predictor, with no training loop and no randomness."""

    family = "shallow"
    deterministic = True
    positive: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        check_ranges(self, self.positive)


class Neighbours(NearestNeighbour):
    """1-NN among the source's rows, wherever a method has moved them."""

    def __init__(self, rows: Tensor, labels: Tensor, num_classes: int) -> None:
        super().__init__(rows, labels, num_classes)
        self.register_buffer("classes", torch.arange(num_classes, device=rows.device))

    @classmethod
    def restored(cls, state: Mapping[str, Tensor]) -> Self:
        module = cls(state["rows"], state["labels"], len(state["classes"]))
        module.load_state_dict(state, assign=True)
        return module


def part(state: Mapping[str, Tensor], number: int) -> dict[str, Tensor]:
    """One module's share of an `nn.Sequential`'s state."""
    return {key.partition(".")[2]: tensor for key, tensor in state.items() if key.startswith(f"{number}.")}
