"""The scores that a run gets. A new one needs an entry in `METRICS`, and a field of that name in `Record`."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import harmonic_mean
from typing import TYPE_CHECKING

from udabench.errors import UsageError, refuse_unknown

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class ClassCounts:
    """One entry for each class that the target has. If "unknown" is an answer, the last is for that."""

    rows: np.ndarray  # how many rows are of the class
    predicted: np.ndarray  # how many were predicted to be
    right: np.ndarray  # how many are both

    @property
    def known_recall(self) -> float:
        return (self.right / self.rows)[:-1].mean()

    @property
    def unknown_recall(self) -> float:
        return self.right[-1] / self.rows[-1]

    @property
    def h_score(self) -> float:
        return harmonic_mean([float(self.known_recall), float(self.unknown_recall)])


@dataclass(frozen=True)
class Metric:
    title: str
    brief: str  # for a narrow column
    share: Callable[[ClassCounts], float]  # from 0 to 1, and higher is better
    needs_unknown: bool = False  # whether only a suite with unknown classes has it


METRICS = {
    "accuracy": Metric("accuracy", "accuracy", lambda n: n.right.sum() / n.rows.sum()),
    "mean_class_accuracy": Metric(
        "mean per-class accuracy", "per class", lambda n: (n.right / n.rows).mean()
    ),
    "macro_f1": Metric("macro-F1", "macro-F1", lambda n: (2 * n.right / (n.rows + n.predicted)).mean()),
    "h_score": Metric("H-score", "H-score", lambda n: n.h_score, needs_unknown=True),
    "known_recall": Metric("recall of known classes", "known", lambda n: n.known_recall, needs_unknown=True),
    "unknown_recall": Metric("recall of unknown", "unknown", lambda n: n.unknown_recall, needs_unknown=True),
}


def check_metric(name: str, suite: str, has_unknown: bool) -> None:
    refuse_unknown("metric", [name], METRICS)
    if METRICS[name].needs_unknown and not has_unknown:
        raise UsageError(f"{suite} has no unknown classes, and so no {METRICS[name].title}.")
