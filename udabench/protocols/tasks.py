"""From feature files to a `Task` for the method, and an answer key that only scoring sees."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import torch

from udabench.datasets.names import align, unmatched
from udabench.errors import UdabenchError, some
from udabench.features.file import FeatureFile
from udabench.methods.method import Task


@dataclass(frozen=True)
class Exam:
    """The rows to predict, in the shuffled order in which a method sees them, with their answers."""

    features: torch.Tensor
    rows: np.ndarray  # where each lies in its feature file
    labels: np.ndarray  # classes that the source lacks have numbers beyond its own


@dataclass(frozen=True)
class TaskFiles:
    """A task before its features are loaded."""

    source: FeatureFile
    target: FeatureFile
    test: FeatureFile | None = None  # scored in place of the target
    target_classes: Sequence[str] = ()  # if any, the target keeps only these

    @property
    def digests(self) -> dict[str, str]:
        return {file.domain: file.digest for file in (self.source, self.target, self.test) if file}

    def remarks(self) -> list[str]:
        """What a reader of the score must know. Refuses a task that cannot be scored."""
        scored = self.test or self.target
        source, target = self.source.domain, scored.domain
        classes = list(compress(scored.classes, self._kept(scored)))
        if not classes:
            raise UdabenchError(f"{target} has none of the suite's classes: {some(self.target_classes)}.")
        unseen = unmatched(classes, self.source.classes)
        if len(unseen) == len(classes):
            raise UdabenchError(
                f"{source} and {target} share no class name: "
                f"{some(self.source.classes)} against {some(classes)}."
            )
        remarks = []
        if unseen:
            remarks.append(f"{source} lacks classes of {target}, which count as errors: {some(unseen)}.")
        if absent := unmatched(self.target_classes, scored.classes):
            remarks.append(f"Non-standard data: {target} lacks classes of the suite: {some(absent)}.")
        return remarks

    def load(self) -> tuple[Task, Exam]:
        target = self._exam(self.target)
        features, labels = map(torch.from_numpy, self.source.load())
        task = Task(features, labels, target.features, len(self.source.classes))
        return task, self._exam(self.test) if self.test else target

    def _kept(self, file: FeatureFile) -> np.ndarray:
        """For each of a target's classes, whether the suite keeps it."""
        return (np.array(align(file.classes, self.target_classes)) >= 0) | (not self.target_classes)

    def _exam(self, file: FeatureFile) -> Exam:
        features, labels = file.load()
        rows = _content_order(features)
        rows = rows[self._kept(file)[labels[rows]]]
        numbers = np.array(align(file.classes, self.source.classes))
        numbers = np.where(numbers < 0, len(self.source.classes) + np.arange(len(numbers)), numbers)
        return Exam(torch.from_numpy(features[rows]), rows, numbers[labels[rows]])


def _content_order(features: np.ndarray) -> np.ndarray:
    """A shuffle that depends on the rows' values alone, because files come sorted by class."""
    rows = np.random.default_rng(0).permutation(len(features))  # settles ties between equal rows
    return rows[np.argsort([zlib.crc32(features[row].data) for row in rows], kind="stable")]
