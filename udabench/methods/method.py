"""The contract between the harness and a method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NoReturn, Self

import torch
from torch import Tensor, nn

from udabench.errors import UdabenchError
from udabench.plugins.code import sources_of

Predictor = Callable[[Tensor], Tensor]
"""A function from any (rows, d) features, unseen ones too, to (rows, classes) probabilities.

If the task allows the answer "unknown", it may give that as one more column.
"""

NO_SOURCE = "It reads the source, but here it must do with the target, and a model or the classes' names."
NO_TARGET = "It reads the source and the target together. A source-free method has one after the other."
NEEDS_NAMES = (
    "needs the features of the class names. Those come from images through a backbone with a text side, such "
    "as --backbone clip-vit-b32, and are lost if the features are standardised."
)


class WithheldError(UdabenchError, AttributeError):
    """A method reached for a domain that it may not see."""


class ClassNames:
    """The names of the source's classes, with their features from the backbone's text side.

    Tables mark every method that reads `features`.

    Parameters
    ----------
    names : list of str
    features : Tensor of shape (classes, d)
        Of the sentence "a photo of a <name>.". Columns from a backbone without a text side are 0.
    """

    def __init__(self, names: Sequence[str], features: Tensor) -> None:
        self.names, self._features, self._were_read = tuple(names), features, False

    @property
    def features(self) -> Tensor:
        self._were_read = True
        return self._features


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
    unknown : bool
        Whether the target may have classes that the source lacks, for which the answer is "unknown".
    class_names : ClassNames, optional
        If the features come from a backbone with a text side.
    source_free : bool
        Whether the source is withheld once a model has learnt it.
    source_views, target_views : Tensor of shape (n, 2, views, d) and (m, 2, views, d), optional
        For a method that `needs_views`, the cached features of each row's weak and strong views.
    source_images, target_images : Tensor of shape (n,) and (m,), optional
        When fine-tuning, the number by which `backbone` knows each row's image.
    backbone : torch.nn.Module, optional
        When fine-tuning, this run's own copy, which training changes. The features are those from before.
    """

    source_features: Tensor
    source_labels: Tensor
    target_features: Tensor
    num_classes: int
    seed: int = 0
    source_domains: Tensor | None = None
    shots: int = 0
    unknown: bool = False
    class_names: ClassNames | None = None
    source_free: bool = False
    source_views: Tensor | None = None
    target_views: Tensor | None = None
    source_images: Tensor | None = None
    target_images: Tensor | None = None
    backbone: nn.Module | None = None


type Side = dict[str, Tensor]
"""One domain's features, and its views or images where a task has them. Each has an entry for each row."""

_OF_EACH_ROW = ("features", "views", "images")


def side_of(task: Task, domain: str) -> Side:
    tensors = {name: getattr(task, f"{domain}_{name}") for name in _OF_EACH_ROW}
    return {name: tensor for name, tensor in tensors.items() if tensor is not None}


def rows_of(side: Side, rows: Any) -> Side:
    return {name: tensor[rows] for name, tensor in side.items()}


def joined(sides: Sequence[Side]) -> Side:
    return {name: torch.cat([side[name] for side in sides]) for name in sides[0]} if sides[1:] else sides[0]


def as_fields(**sides: Side) -> dict[str, Any]:
    """The fields of a task, from its `source` or its `target`."""
    return {f"{domain}_{name}": tensor for domain, side in sides.items() for name, tensor in side.items()}


class _PartOfTask(Task):
    def __getattr__(self, name: str) -> NoReturn:
        if name in ("source_features", "source_labels", "target_features"):
            raise WithheldError(NO_TARGET if name == "target_features" else NO_SOURCE)
        raise AttributeError(name)


def without_source(task: Task) -> Task:
    return _without(task, *(f"source_{name}" for name in (*_OF_EACH_ROW, "labels", "domains")), "shots")


def without_target(task: Task) -> Task:
    return _without(task, *(f"target_{name}" for name in _OF_EACH_ROW))


def _without(task: Task, *fields: str) -> Task:
    part = object.__new__(_PartOfTask)
    vars(part).update({name: value for name, value in vars(task).items() if name not in fields})
    return part


def with_shots(task: Task, rows: Side, labels: Tensor) -> Task:
    """The task with labelled rows of the target. Repeating them lets any method take notice of so few."""
    repeats = min(10, max(1, round(len(task.source_labels) / 3 / len(labels))))
    domains = torch.zeros_like(task.source_labels) if task.source_domains is None else task.source_domains
    return replace(
        task,
        **as_fields(source=joined([side_of(task, "source"), *[rows] * repeats])),
        source_labels=torch.cat([task.source_labels, labels.repeat(repeats)]),
        source_domains=torch.cat([domains, (domains.max() + 1).repeat(repeats * len(labels))]),
        shots=repeats * len(labels),
    )


def tensors_of(task: Task) -> dict[str, Tensor]:
    named = {"class_names": task.class_names._features} if task.class_names else {}
    return {name: value for name, value in (vars(task) | named).items() if isinstance(value, Tensor)}


def map_tensors(task: Task, change: Callable[[Tensor], Tensor]) -> Task:
    changed: dict[str, Any] = {name: change(tensor) for name, tensor in tensors_of(task).items()}
    if task.class_names:
        changed["class_names"] = ClassNames(task.class_names.names, changed["class_names"])
    return replace(task, **changed)


def read_class_names(task: Task) -> bool:
    """Whether a method has used this task's."""
    return bool(task.class_names and task.class_names._were_read)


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
    needs_class_names : bool
        If true, it runs only on tasks that have `class_names`, and groups leave it out elsewhere.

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
    needs_class_names: ClassVar[bool] = False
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
