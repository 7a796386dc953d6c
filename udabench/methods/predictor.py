"""Calling what a method's `fit` returned, and checking that it gives probabilities."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from udabench.blocks.unknown import uncertainty, with_unknown
from udabench.errors import UdabenchError
from udabench.methods.method import Predictor


class PredictionError(UdabenchError):
    """What a method returned is no predictor of class probabilities."""


def predict(
    predictor: Predictor, features: torch.Tensor, num_classes: int, unknown: bool = False
) -> np.ndarray:
    """Class probabilities, or an error that says what is wrong with them.

    With `unknown` they have one more column, from the default rule unless the predictor gives its own.
    """
    if not callable(predictor):
        raise PredictionError(
            f"`fit` must return a function from rows to probabilities, not {type(predictor)}."
        )
    probs = applied(predictor, features)
    if probs.shape not in ((len(features), num_classes), (len(features), num_classes + unknown)):
        raise PredictionError(f"Predictions have shape {probs.shape}, not {(len(features), num_classes)}.")
    if not np.isfinite(probs).all():
        raise FloatingPointError("Predictions are not finite.")
    if (probs < 0).any() or not probs.any(axis=1).all():
        raise PredictionError("Predictions are not probabilities. Apply a softmax.")
    probs = probs / probs.sum(1, keepdims=True)
    if probs.shape[1] == num_classes + unknown:
        return probs
    known = torch.from_numpy(probs)
    return with_unknown(known, uncertainty(known)).numpy()


def among_known(probs: np.ndarray, num_classes: int) -> np.ndarray:
    """Without any column for "unknown"."""
    if probs.shape[1] == num_classes:
        return probs
    known = probs[:, :num_classes] + 1e-30
    return known / known.sum(1, keepdims=True)


@torch.no_grad()
def applied(function: Callable[[torch.Tensor], Any], features: torch.Tensor) -> np.ndarray:
    return torch.as_tensor(function(features.detach())).detach().cpu().float().numpy()
