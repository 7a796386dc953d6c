"""Models that are made without the source: from the classes' names, or from a saved model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from udabench.console import say
from udabench.datasets.names import plain
from udabench.errors import UdabenchError, UsageError
from udabench.methods.method import ClassNames, Method, Task
from udabench.methods.settings import NEEDS_NAMES
from udabench.prediction.fitting import fit
from udabench.prediction.samples import Reader, Samples
from udabench.prediction.saved import AdaptedModel, Signature, probe_like
from udabench.suites.preparation import Preparation, content_order
from udabench.training.loss_method import LossMethod
from udabench.training.model import stock_head
from udabench.training.source_free import adapted

MAX_CLASSES = 10_000


def class_list(classes: str | Sequence[str]) -> list[str]:
    """A text holds names between commas."""
    names = [str(name).strip() for name in (classes.split(",") if isinstance(classes, str) else classes)]
    names = list(filter(None, names))
    if not 2 <= len(names) <= MAX_CLASSES:
        raise UsageError(f"Give from 2 to {MAX_CLASSES:,} classes, as in --classes cat,dog.")
    if len(set(map(plain, names))) < len(names):
        raise UsageError("The classes name one of them twice.")
    return names


def from_names(
    method: Method,
    classes: list[str],
    target: Samples,
    reader: Reader,
    unknown: bool,
    device: torch.device,
    seed: int,
) -> AdaptedModel:
    if (features := reader.class_features(classes, target)) is None:
        raise UsageError(f"--classes {NEEDS_NAMES}")
    rows = torch.from_numpy(target.rows.features[content_order(target.rows.features)])
    names, no_labels = ClassNames(classes, torch.from_numpy(features)), torch.zeros(0, dtype=torch.int64)
    task = Task(rows[:0], no_labels, rows, len(classes), unknown=unknown, class_names=names)
    say(f"There is no source. Labelling by the classes' names with {method.name}.")
    predictor, files = fit(method, task, device, seed), reader.registry.files
    signature = Signature(classes, rows.shape[1], (), reader.exact_backbone, target.weights, unknown=unknown)
    return AdaptedModel(
        method, predictor, Preparation(), signature, files, device, probe_like(task), files, None
    )


def adapted_again(
    model: AdaptedModel,
    method: LossMethod,
    target: Samples,
    device: torch.device,
    seed: int,
    only_if_moved: bool,
) -> AdaptedModel:
    if model.signature.unknown:
        raise UdabenchError('A model that answers "unknown" cannot be adapted. Fit it anew with the source.')
    preparation = model.preparation.for_domain(target.stored)
    rows = torch.from_numpy(preparation(target.stored)[content_order(target.rows.features)])
    if only_if_moved and model.reference and not model.reference.evidence(rows).shift.found:
        say("The target shows no shift from the source, so the model stays as it is.")
        return model
    method = replace(method, head=stock_head(model.predictor) or method.head)
    answers = torch.from_numpy(np.argmax(model.probabilities(rows), 1))
    task = Task(rows, answers, rows, len(model.signature.classes))
    say(f"Adapting the saved model with {method.name}.")
    predictor = fit(method, task, device, seed, partial(adapted, saved=model.predictor))
    model = replace(model, method=method, predictor=predictor, preparation=preparation, device=device)
    return replace(model, probe=probe_like(task), checked=(0, 0), target_moved=True)
