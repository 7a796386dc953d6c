"""The one place where target labels are read."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import normalize

from udabench.blocks import LinearClassifier
from udabench.errors import UdabenchError
from udabench.methods.method import Method, Predictor, Task
from udabench.protocols.tasks import Exam

_CEILING_FOLDS = 5
_CEILING_C = 100.0  # as the `linear` baseline


def score(predicted: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Both metrics in percent. The per-class mean runs over the classes that the target has."""
    right = predicted == labels
    sizes = np.bincount(labels)
    recalls = np.bincount(labels, weights=right)[sizes > 0] / sizes[sizes > 0]
    return {"accuracy": 100 * float(right.mean()), "mean_class_accuracy": 100 * float(recalls.mean())}


def confusion(predicted: np.ndarray, labels: np.ndarray, num_classes: int) -> np.ndarray:
    """Rows of (true class, predicted class, count). Classes that the source lacks count as one more."""
    cells, counts = np.unique(labels.clip(max=num_classes) * num_classes + predicted, return_counts=True)
    return np.stack([*divmod(cells, num_classes), counts], axis=1).astype(np.int32)


def folds(labels: torch.Tensor, count: int) -> list[torch.Tensor]:
    """The row numbers of `count` shuffled folds, over which each class is spread evenly."""
    shuffled = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    ranks = labels.cpu()[shuffled].argsort(stable=True).argsort()
    return [shuffled[ranks % count == fold] for fold in range(count)]


@dataclass(frozen=True)
class TargetSupervised(Method):
    """Logistic regression on the target's own labels: a ceiling, not a competitor."""

    name = "target-supervised"
    family = "ceiling"
    deterministic = True

    def fit(self, task: Task) -> Predictor:
        raise UdabenchError(f"{self.name} needs target labels, which only the scoring of a suite has.")

    def answers(self, exam: Exam, training: Exam | None, num_classes: int) -> torch.Tensor:
        """Probabilities for the exam's rows: from the training split, or else cross-validated."""
        if training:
            return _supervised(training, slice(None), exam.features, num_classes)
        probs = exam.features.new_empty(len(exam.labels), num_classes)
        for rows in folds(torch.from_numpy(exam.labels), _CEILING_FOLDS):
            others = np.delete(np.arange(len(probs)), rows.numpy())
            probs[rows] = _supervised(exam, others, exam.features[rows], num_classes)
        return probs


def _supervised(known: Exam, rows: np.ndarray | slice, asked: torch.Tensor, num_classes: int) -> torch.Tensor:
    """Like every method, it answers only with the source's classes."""
    features, labels = known.features[rows].to(asked), torch.from_numpy(known.labels[rows]).to(asked.device)
    if not (usable := labels < num_classes).any():
        raise UdabenchError("The target has too few rows to cross-validate.")
    classifier = LinearClassifier(features.shape[1], num_classes)
    return classifier.fit(normalize(features[usable]), labels[usable], _CEILING_C)(normalize(asked)).detach()
