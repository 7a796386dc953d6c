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
        return torch.stack(list(map(to_the_power, opinions, self.powers))).mean(0)


def with_names(by_rows: nn.Module, task: Task) -> nn.Module:
    """The names are judged on the source, and the predictor by its agreement with them on the target."""
    zero_shot, target = NameClassifier.of(task), task.target_features
    right = zero_shot(task.source_features).argmax(1) == task.source_labels
    skill = float(right.sum() + 1) / (len(right) + 2)
    commonest = float(task.source_labels.bincount().max()) / len(right)
    if skill < (1 + min(commonest, 0.8)) / 2:  # the names must at least halve the errors of a guess
        return by_rows
    by_names, own = TransClip().fit(task), by_rows(target)
    agreement = float((own.argmax(1) == zero_shot(target).argmax(1)).float().mean())
    powers = power_for(own, min(0.99, agreement / skill)), power_for(by_names(target), skill)
    return SecondOpinion(by_rows, by_names, target.new_tensor(powers))
