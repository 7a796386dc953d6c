"""From a fitted predictor, or an error, to what a record keeps."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from udabench.methods.method import Predictor
from udabench.protocols.tasks import Exam
from udabench.results.scoring import score

_CURVE_POINTS = 300


@dataclass(frozen=True)
class Outcome:
    fields: dict[str, Any]  # of the record
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def failure(cls, message: str) -> "Outcome":
        return cls({"status": "failed", "error": message})


def examine(predictor: Predictor, exam: Exam, num_classes: int) -> Outcome:
    """Predict and score. The arrays have their rows in the order of the feature file."""
    probs = predict(predictor, exam.features, num_classes)
    predicted, order = probs.argmax(1), exam.rows.argsort()
    arrays = {
        "predicted": predicted[order].astype(np.min_scalar_type(num_classes)),
        "confidence": probs.max(1)[order].astype(np.float16),
    }
    for name, curve in getattr(predictor, "curves", {}).items():
        steps = np.unique(np.linspace(0, len(curve) - 1, _CURVE_POINTS).astype(np.int32))
        arrays |= {"curve_steps": steps, f"curve/{name}": np.asarray(curve, np.float32)[steps]}
    for name, values in getattr(predictor, "diagnostics", {}).items():
        arrays[f"diagnostic/{name}"] = values.cpu().numpy()
    return Outcome({"status": "ok", **score(predicted, exam.labels)}, arrays)


def predict(predictor: Predictor, features: torch.Tensor, num_classes: int) -> np.ndarray:
    """Class probabilities, or an error that says what is wrong with them."""
    if not callable(predictor):
        raise TypeError(f"`fit` must return a function from rows to probabilities, not {type(predictor)}.")
    with torch.no_grad():
        probs = torch.as_tensor(predictor(features.detach())).detach().cpu().float().numpy()
    if probs.shape != (len(features), num_classes):
        raise ValueError(f"Predictions have shape {probs.shape}, not {(len(features), num_classes)}.")
    if not np.isfinite(probs).all():
        raise ValueError("Predictions are not finite.")
    if (probs < 0).any() or not probs.any(axis=1).all():
        raise ValueError("Predictions are not probabilities. Apply a softmax.")
    return probs / probs.sum(1, keepdims=True)
