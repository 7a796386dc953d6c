"""What the built-in methods have in common."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Literal

from torch import Tensor

import udabench

# The DANN paper's network for reviews. It steps by 0.001 a row, which is 0.05 for a batch of 50.
REVIEWS_RECIPE = {"head": "sigmoid", "lr": 0.05, "batch_size": 50, "epochs": 50}
REVIEWS_RECIPE |= {"momentum": 0.0, "nesterov": False, "weight_decay": 0.0}
# The same paper's network and schedule for MNIST-M. It does not say for how many steps.
MNIST_M_RECIPE = {"head": "dann-cnn", "lr": 0.01, "lr_decay": 10.0, "batch_size": 64, "steps": 20_000}
MNIST_M_RECIPE |= {"nesterov": False, "weight_decay": 0.0}
GAN_BETAS = (0.5, 0.999)  # for Adam, when an encoder and a discriminator compete


@dataclass(frozen=True, kw_only=True)
class Checked(udabench.Method):
    """A method whose numeric settings are finite and not negative. Subclasses add their own rules."""

    may_be_infinite: ClassVar[tuple[str, ...]] = ()  # settings for which infinity has a meaning

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            if isinstance(value := getattr(self, name), int | float):
                self.require(math.isfinite(value) or name in self.may_be_infinite, f"{name} must be finite.")
                self.require(value >= 0, f"{name} cannot be negative.")


@dataclass(frozen=True, kw_only=True)
class Shallow(Checked):
    """A method that solves for its predictor, with no training loop and no randomness."""

    family = "shallow"
    deterministic = True


@dataclass(frozen=True, kw_only=True)
class Deep(udabench.LossMethod, Checked):
    """A method that the shared loop trains, with learning rates that can fall as they do in the papers.

        rate = initial rate · (1 + lr_decay · progress)^-0.75

    Progress runs from 0 to 1 in each stage. Any optimiser that a method makes must take `self.schedule`.
    """

    lr_decay: float = 0.0

    def __post_init__(self) -> None:
        udabench.LossMethod.__post_init__(self)
        Checked.__post_init__(self)

    def schedule(self, progress: float) -> float:
        return (1 + self.lr_decay * progress) ** -0.75

    def optimizer(self) -> udabench.Optimizer:
        return udabench.SGD(self.lr, self.momentum, self.weight_decay, self.schedule, self.nesterov)

    def source_stage(self) -> udabench.Stage:
        """The stage that methods share has a constant rate, so a method with `lr_decay` trains its own."""
        shared = super().source_stage()
        if not self.lr_decay:
            return shared
        (update,) = shared.updates
        scheduled = replace(update, trains=dict.fromkeys(update.trains, self.optimizer()))
        return replace(shared, updates=[scheduled])


@dataclass(frozen=True, kw_only=True)
class DeepWithSolver(Deep):
    """A deep method whose paper trains with Adam, which `solver=adam` puts in place of SGD."""

    solver: Literal["sgd", "adam"] = "sgd"

    def optimizer(self) -> udabench.Optimizer:
        if self.solver == "adam":
            return udabench.Adam(self.lr, weight_decay=self.weight_decay, schedule=self.schedule)
        return super().optimizer()


@dataclass(frozen=True, kw_only=True)
class TwoPhases(Deep):
    """A method that trains on the source, and then adapts for `adapt_share` times as long."""

    adapt_share: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0 < self.adapt_share <= 100, "adapt_share must be above 0 and at most 100.")

    @property
    def adapt_steps(self) -> int:
        return math.ceil(self.adapt_share * self.steps)


@dataclass(frozen=True, kw_only=True)
class AfterSource(TwoPhases):
    """Its second phase has the target alone."""

    family = "source-free"

    def source_stage(self) -> udabench.Stage:
        """Always the shared one, which gives the model of `source-only` with this method's `lr` and head."""
        return udabench.LossMethod.source_stage(self)


def paper_preset(
    steps: int, batch_size: int, lr: float, lr_decay: float, **others: Any
) -> dict[str, dict[str, Any]]:
    """A method's `presets`, where the only one is its paper's recipe. Most papers share head and momentum."""
    length = {"steps": steps, "batch_size": batch_size}
    return {
        "paper": {**length, "head": "bottleneck", "nesterov": True, "lr": lr, "lr_decay": lr_decay, **others}
    }


def capped(term: Tensor, limit: float) -> Tensor:
    """Above the limit a term has the gradient of its logarithm, so that it cannot feed on its own growth."""
    return term * (limit / term.detach().clamp(min=limit))


def comparable(batch: udabench.Batch) -> udabench.Batch:
    """Rows to compare with stored outputs. When fine-tuning, both must come from images augmented alike."""
    return batch.weak if hasattr(batch.model, "backbone") else batch


def class_weights(source: udabench.Batch, weights: Tensor) -> dict[str, Tensor]:
    """The diagnostic that `udabench plot weights` draws: the source rows' mean weight in each class."""
    members = udabench.blocks.one_hot(source.labels, source.model.num_classes)
    means, _ = udabench.blocks.class_means(weights[:, None], members)
    return {"class_weight": means[:, 0]}
