"""`target-supervised`: part of scoring, since it reads target labels."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.nn.functional import normalize

from udabench.blocks import LinearClassifier
from udabench.errors import UdabenchError
from udabench.methods.method import Method, Predictor, Task
from udabench.suites.scoring import folds
from udabench.suites.tasks import AnswerKey, TaskFiles

_CEILING_FOLDS = 5
_CEILING_C = 100.0  # as the `linear` baseline


@dataclass(frozen=True)
class TargetSupervised(Method):
    """Logistic regression on the target's own labels: a ceiling, not a competitor."""

    name = "target-supervised"
    family = "ceiling"
    deterministic = True
    _uses_target_labels = True

    def fit(self, task: Task) -> Predictor:
        raise UdabenchError(f"{self.name} needs target labels, which only the scoring of a suite has.")

    def predictor_for(self, files: TaskFiles, task: Task, key: AnswerKey) -> Predictor:
        """Only for the scored rows: trained on the target's training split, or else cross-validated."""
        classes = task.num_classes + task.unknown
        if files.test:
            _, training = replace(files, test=None).load()
            probs = _supervised(training, slice(None), key.features, task)
            return lambda _: probs
        probs = key.features.new_empty(len(key.labels), classes)
        for rows in folds(torch.from_numpy(key.labels), _CEILING_FOLDS):
            others = np.delete(np.arange(len(probs)), rows.numpy())
            probs[rows] = _supervised(key, others, key.features[rows], task)
        return lambda _: probs


def _supervised(known: AnswerKey, rows: np.ndarray | slice, asked: torch.Tensor, task: Task) -> torch.Tensor:
    """Like every method, it answers only with the source's classes, and "unknown" if that is allowed."""
    num_classes = task.num_classes + task.unknown
    features, labels = known.features[rows].to(asked), torch.from_numpy(known.labels[rows]).to(asked.device)
    labels = labels.clamp(max=task.num_classes)
    if not (usable := labels < num_classes).any():
        raise UdabenchError("The target has too few rows to cross-validate.")
    classifier = LinearClassifier(features.shape[1], num_classes)
    return classifier.fit(normalize(features[usable]), labels[usable], _CEILING_C)(normalize(asked)).detach()
