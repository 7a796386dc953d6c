"""Models that are made without the source: from the classes' names, or from a saved model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from udabench.console import say, warn
from udabench.datasets.names import plain
from udabench.errors import UsageError, first_few
from udabench.methods.method import NEEDS_NAMES, ClassNames, Method, Task
from udabench.prediction.fitting import fit
from udabench.prediction.samples import Reader, Samples
from udabench.prediction.saved import AdaptedModel, Signature, probe_like
from udabench.prediction.smoothing import Smoothing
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
    model: AdaptedModel, method: LossMethod | None, target: Samples, device: torch.device, seed: int
) -> AdaptedModel:
    """Without a method, the model's answers are only smoothed. Any earlier smoothing is dropped."""
    preparation = model.preparation.for_domain(target.stored)
    model = replace(model, preparation=preparation, smoothing=None, checked=(0, 0))
    order = content_order(target.rows.features)
    rows = torch.from_numpy(preparation(target.stored)[order])
    if method:
        return _trained(model, method, rows, device, seed)
    if model.reference and not model.reference.evidence(rows).shift.found:
        say("The target shows no shift from the source, so the model stays as it is.")
        return model
    say("Adapting the saved model, by making neighbouring rows agree.")
    probs = model.probabilities(rows if target.tuned is None else torch.from_numpy(target.tuned[order]))
    smoothing = Smoothing.of(rows, torch.from_numpy(probs))
    return replace(model, smoothing=smoothing, target_moved=True)


def _trained(
    model: AdaptedModel, method: LossMethod, rows: Tensor, device: torch.device, seed: int
) -> AdaptedModel:
    """A new head also learns the model's landmarks of the source, to keep classes that this target lacks."""
    if model.signature.unknown or model.tuned:
        kind = "has fine-tuned its backbone" if model.tuned else 'answers "unknown"'
        raise UsageError(f"A model that {kind} can be adapted only without a METHOD.")
    classes, head = model.signature.classes, stock_head(model.predictor)
    taught = torch.cat([rows, model.reference.landmarks]) if model.reference else rows
    answers = torch.from_numpy(np.argmax(model.probabilities(taught), 1))
    if not head and (lost := sorted(set(range(len(classes))) - set(answers.tolist()))):
        warn(f"The adapted model will lack classes that no row has: {first_few(classes[n] for n in lost)}.")
    method, task = replace(method, head=head or method.head), Task(taught, answers, rows, len(classes))
    say(f"Adapting the saved model with {method.name}, on the {method.head} head.")
    predictor = fit(method, task, device, seed, partial(adapted, saved=model.predictor))
    return replace(
        model, method=method, predictor=predictor, device=device, probe=probe_like(task), target_moved=True
    )
