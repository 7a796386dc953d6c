"""The contract between the harness and a method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from udabench.errors import UdabenchError
from udabench.plugins.code import sources_of

Predictor = Callable[[Tensor], Tensor]
"""A function from any (rows, d) features, unseen ones too, to (rows, classes) probabilities."""


@dataclass(frozen=True, eq=False)
class Task:
    """All that a method may know. The target has no labels, and its rows come shuffled.

    Parameters
    ----------
    source_features, target_features : Tensor of shape (n, d) and (m, d)
        Finite, and of float32.
    source_labels : Tensor of shape (n,)
        From 0 to `num_classes - 1`.
    num_classes : int
    seed : int
        It depends only on the source and the run's seed, so that targets can share a model of the source.
    source_domains : Tensor of shape (n,), optional
        With several sources, the number of each row's domain.
    shots : int
        How many of the last source rows are in fact labelled rows of the target. They are repeated up to
        ten times, form the source's last domain, and are not among `target_features`.
    """

    source_features: Tensor
    source_labels: Tensor
    target_features: Tensor
    num_classes: int
    seed: int = 0
    source_domains: Tensor | None = None
    shots: int = 0


def with_shots(task: Task, rows: Tensor, labels: Tensor) -> Task:
    """The task with labelled rows of the target. Repeating them lets any method take notice of so few."""
    repeats = min(10, max(1, round(len(task.source_labels) / 3 / len(rows))))
    domains = torch.zeros_like(task.source_labels) if task.source_domains is None else task.source_domains
    return replace(
        task,
        source_features=torch.cat([task.source_features, rows.repeat(repeats, 1)]),
        source_labels=torch.cat([task.source_labels, labels.repeat(repeats)]),
        source_domains=torch.cat([domains, (domains.max() + 1).repeat(repeats * len(rows))]),
        shots=repeats * len(rows),
    )


def tensors_of(task: Task) -> dict[str, Tensor]:
    return {name: value for name, value in vars(task).items() if isinstance(value, Tensor)}


def map_tensors(task: Task, change: Callable[[Tensor], Tensor]) -> Task:
    changed: dict[str, Any] = {name: change(tensor) for name, tensor in tensors_of(task).items()}
    return replace(task, **changed)


@dataclass(frozen=True, kw_only=True)
class Method(ABC):
    """A domain adaptation method. A subclass is a frozen dataclass, whose fields are its settings.

    Attributes
    ----------
    name : str
        What the command line calls it.
    family, paper : str
        Shown by `udabench list methods`.
    presets : dict
        Named groups of settings, such as `{"paper": {"lr": 0.001}}`.
    deterministic : bool
        If true, one fit serves every seed.

    Examples
    --------
    >>> class Nearest(udabench.Method):
    ...     name = "nearest"
    ...
    ...     def fit(self, task):
    ...         answers = blocks.one_hot(task.source_labels, task.num_classes).float()
    ...         return lambda rows: answers[torch.cdist(rows, task.source_features).argmin(1)]
    >>> task = udabench.Task(torch.eye(2), torch.tensor([1, 0]), torch.eye(2) + 0.1, num_classes=2)
    >>> Nearest().fit(task)(task.target_features).argmax(1)
    tensor([1, 0])
    """

    name: ClassVar[str]
    family: ClassVar[str] = "other"
    paper: ClassVar[str] = ""
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    deterministic: ClassVar[bool] = False
    _uses_target_labels: ClassVar[bool] = False  # only the ceiling does, and it is never ranked
    _given: ClassVar[frozenset[str]]  # the settings that were passed, which no suite's budget replaces

    def __new__(cls, *_: Any, **settings: Any) -> Self:
        method = super().__new__(cls)
        object.__setattr__(method, "_given", frozenset(settings))
        return method

    def __init_subclass__(cls) -> None:
        sources_of(cls)  # now, in case its file is edited before the first run

    @abstractmethod
    def fit(self, task: Task) -> Predictor:
        """Learn from the task, and return a `Predictor`. The random generators are already seeded."""

    def restore(self, state: Mapping[str, Tensor]) -> Predictor:
        """Rebuild a predictor from its `state_dict()`, so that it can be saved without pickle."""
        raise UdabenchError(f"{self.name} cannot be saved: it does not implement `restore`.")

    def require(self, holds: bool, rule: str) -> None:
        """Refuse the settings with the message `rule`, unless it `holds`. Call it from `__post_init__`."""
        if not holds:
            raise ValueError(rule)
