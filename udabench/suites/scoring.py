"""Scores from predictions and target labels."""

import numpy as np
import torch

from udabench.suites.metrics import METRICS, ClassCounts


def score(predicted: np.ndarray, labels: np.ndarray, unknown: int | None = None) -> dict[str, float]:
    """Every metric, in percent. A mean over classes runs over those that the target has.

    If there is an answer `unknown`, it is right for the labels from there on, which count as one class.
    """
    labels = labels if unknown is None else labels.clip(max=unknown)
    classes = np.unique(labels)

    def count(rows: np.ndarray) -> np.ndarray:
        return np.bincount(rows, minlength=classes[-1] + 1)[classes]

    counts = ClassCounts(count(labels), count(predicted), count(labels[predicted == labels]))
    metrics = {name: each for name, each in METRICS.items() if unknown is not None or not each.needs_unknown}
    return {name: 100 * float(metric.share(counts)) for name, metric in metrics.items()}


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The expected calibration error from 0 to 1, over ten bins of equal width."""
    gaps = np.bincount(np.minimum(10 * confidence, 9).astype(int), confidence - right)
    return float(np.abs(gaps).sum() / len(right))


def confusion(predicted: np.ndarray, labels: np.ndarray, num_classes: int) -> np.ndarray:
    """Rows of (true class, predicted class, count). Classes that the source lacks count as one more."""
    cells, counts = np.unique(
        labels.clip(max=num_classes) * (num_classes + 1) + predicted, return_counts=True
    )
    return np.stack([*divmod(cells, num_classes + 1), counts], axis=1).astype(np.int32)


def folds(labels: torch.Tensor, count: int) -> list[torch.Tensor]:
    """The row numbers of `count` shuffled folds, over which each class is spread evenly."""
    shuffled = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    ranks = labels.cpu()[shuffled].argsort(stable=True).argsort()
    return [shuffled[ranks % count == fold] for fold in range(count)]
