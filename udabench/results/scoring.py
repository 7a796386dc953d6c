"""The one place where target labels are read."""

import numpy as np


def score(predicted: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Both metrics in percent. The per-class mean runs over the classes that the target has."""
    right = predicted == labels
    sizes = np.bincount(labels)
    recalls = np.bincount(labels, weights=right)[sizes > 0] / sizes[sizes > 0]
    return {"accuracy": 100 * float(right.mean()), "mean_class_accuracy": 100 * float(recalls.mean())}
