"""From feature files to a `Task` for the method, and an answer key that only scoring sees."""

import zlib
from dataclasses import dataclass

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

    @property
    def digests(self) -> dict[str, str]:
        return {file.domain: file.digest for file in (self.source, self.target)}

    def remarks(self) -> list[str]:
        """What a reader of the score must know. Refuses a task that cannot be scored."""
        source, target = self.source.domain, self.target.domain
        unseen = unmatched(self.target.classes, self.source.classes)
        if len(unseen) == len(self.target.classes):
            raise UdabenchError(
                f"{source} and {target} share no class name: "
                f"{some(self.source.classes)} against {some(self.target.classes)}."
            )
        return (
            [f"{source} lacks classes of {target}, which count as errors: {some(unseen)}."] if unseen else []
        )

    def load(self) -> tuple[Task, Exam]:
        features, labels = self.source.load()
        exam = self._exam(self.target)
        task = Task(
            torch.from_numpy(features), torch.from_numpy(labels), exam.features, len(self.source.classes)
        )
        return task, exam

    def _exam(self, file: FeatureFile) -> Exam:
        features, labels = file.load()
        rows = _content_order(features)
        numbers = np.array(align(file.classes, self.source.classes))
        numbers = np.where(numbers < 0, len(self.source.classes) + np.arange(len(numbers)), numbers)
        return Exam(torch.from_numpy(features[rows]), rows, numbers[labels[rows]])


def _content_order(features: np.ndarray) -> np.ndarray:
    """A shuffle that depends on the rows' values alone, because files come sorted by class."""
    rows = np.random.default_rng(0).permutation(len(features))  # settles ties between equal rows
    return rows[np.argsort([zlib.crc32(features[row].data) for row in rows], kind="stable")]
