"""How `auto` uses the classes' names."""

import torch
from torch import Tensor, nn

from udabench import Task
from udabench_methods.ballot import power_for, to_the_power
from udabench_methods.text import NameClassifier, TransClip


class SecondOpinion(nn.Module):
    """The mean of two predictors, each raised to the power that makes it as confident as it seems right."""

    powers: Tensor

    def __init__(self, by_rows: nn.Module, by_names: nn.Module, powers: Tensor) -> None:
        super().__init__()
        self.by_rows, self.by_names = by_rows, by_names
        self.register_buffer("powers", powers)

    def forward(self, rows: Tensor) -> Tensor:
        opinions = self.by_rows(rows), self.by_names(rows)
        return torch.stack(list(map(to_the_power, opinions, self.powers, strict=True))).mean(0)


def names_fit(task: Task) -> bool:
    """Whether it has class names that, on the source, at least halve the errors of a guess."""
    commonest = float(task.source_labels.bincount().max()) / len(task.source_labels)
    return bool(task.class_names) and _skill(task) >= (1 + min(commonest, 0.8)) / 2


def with_names(by_rows: nn.Module, task: Task) -> nn.Module:
    """The names are judged on the source, and the predictor by its agreement with them on the target."""
    zero_shot, target, skill = NameClassifier.of(task), task.target_features, _skill(task)
    by_names, own = TransClip().fit(task), by_rows(target)
    agreement = float((own.argmax(1) == zero_shot(target).argmax(1)).float().mean())
    powers = power_for(own, min(0.99, agreement / skill)), power_for(by_names(target), skill)
    return SecondOpinion(by_rows, by_names, target.new_tensor(powers))


def _skill(task: Task) -> float:
    right = NameClassifier.of(task)(task.source_features).argmax(1) == task.source_labels
    return float(right.sum() + 1) / (len(right) + 2)
