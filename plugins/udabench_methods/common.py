"""What the built-in methods have in common."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar

from torch import Tensor

import udabench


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


@dataclass(frozen=True, kw_only=True)
class Deep(udabench.LossMethod):
    """A loss method whose learning rate can fall as in the papers: lr · (1 + lr_decay · progress)^-0.75."""

    positive: ClassVar[tuple[str, ...]] = ()

    lr_decay: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, self.positive)

    def optimizer(self) -> udabench.Optimizer:
        return udabench.SGD(self.lr, self.momentum, self.weight_decay, self.schedule)

    def schedule(self, progress: float) -> float:
        return (1 + self.lr_decay * progress) ** -0.75


def recipe(
    steps: int, batch_size: int, lr: float, lr_decay: float, **others: Any
) -> dict[str, dict[str, Any]]:
    """Presets with a paper's recipe."""
    return {"paper": {"steps": steps, "batch_size": batch_size, "lr": lr, "lr_decay": lr_decay, **others}}


def part(state: Mapping[str, Tensor], number: int) -> dict[str, Tensor]:
    """One module's share of an `nn.Sequential`'s state."""
    return {key.partition(".")[2]: tensor for key, tensor in state.items() if key.startswith(f"{number}.")}


def class_weights(source: udabench.Batch, weights: Tensor) -> dict[str, Tensor]:
    """The diagnostic that `udabench plot weights` draws: the source rows' mean weight in each class."""
    members = udabench.blocks.one_hot(source.labels, source.model.num_classes)
    return {"class_weight": udabench.blocks.class_means(weights[:, None], members)[0][:, 0]}
