"""Tasks in memory, ready for a method."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch

from udabench.devices import checksum, seed_generators
from udabench.home import digest
from udabench.methods.method import Task, as_fields, map_tensors, rows_of, side_of, tensors_of
from udabench.records.record import Record
from udabench.suites.scoring import folds
from udabench.suites.tasks import AnswerKey, TaskFiles


class Loader:
    """Keeps the last task's features, and reads them again only if a method has written into them."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._files: TaskFiles | None = None
        self._loaded: tuple[Task, AnswerKey] | None = None
        self._checksums: list[int] = []

    def load(self, files: TaskFiles, device: torch.device) -> tuple[Task, AnswerKey]:
        if not self._loaded or self._files != files or self._checksums != _checksums(*self._loaded):
            self.clear()  # frees the memory first
            self._files, self._loaded = files, files.load()
            self._checksums = _checksums(*self._loaded)
        task, answer_key = self._loaded
        # New tensor objects, so that `requires_grad_` and the like do not outlive a run.
        moved = {tensor: tensor.detach().to(device) for tensor in _tensors(task, answer_key)}
        return map_tensors(task, moved.__getitem__), replace(answer_key, features=moved[answer_key.features])


@dataclass(frozen=True, eq=False)
class Refit:
    """A fit without one fold of the source, on which a validator then tests it."""

    FOLDS: ClassVar[int] = 3

    fold: int
    pseudo_labels: np.ndarray | None = None  # with these, the fit runs from the target back to the source

    def held_out(self, task: Task) -> torch.Tensor:
        return folds(task.source_labels, self.FOLDS)[self.fold]

    def reduced(self, task: Task) -> Task:
        parts = folds(task.source_labels, self.FOLDS)
        rows = torch.cat(parts[: self.fold] + parts[self.fold + 1 :])
        source = rows_of(side_of(task, "source"), rows)
        task = replace(task, shots=0)  # they no longer come last
        if self.pseudo_labels is None:
            domains = None if task.source_domains is None else task.source_domains[rows]
            labels = task.source_labels[rows]
            return replace(task, **as_fields(source=source), source_labels=labels, source_domains=domains)
        labels = torch.from_numpy(self.pseudo_labels.astype(np.int64)).to(task.source_labels.device)
        backwards = replace(task, **as_fields(source=side_of(task, "target"), target=source))
        return replace(backwards, source_labels=labels, source_domains=None)


def seeded(task: Task, record: Record) -> Task:
    """The task with its run's seed. The global generators are seeded too, for this run alone."""
    seed_generators(_seed(record.source, record.target, record.seed))
    return replace(task, seed=_seed(record.source, record.seed))


def _seed(*names: object) -> int:
    return int(digest(*names)[:8], 16)


def _tensors(task: Task, answer_key: AnswerKey) -> set[torch.Tensor]:
    return {answer_key.features, *tensors_of(task).values()}


def _checksums(task: Task, answer_key: AnswerKey) -> list[int]:
    return sorted(map(checksum, _tensors(task, answer_key)))
