"""Fitting one method to a user's own rows, outside any suite."""

import random
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, replace

import numpy as np
import torch

from udabench.console import warn
from udabench.devices import seed_generators
from udabench.errors import UdabenchError, first_few
from udabench.finetuning.backbone import TunedBackbone
from udabench.methods.method import (
    ClassNames,
    Method,
    Predictor,
    Side,
    Task,
    as_fields,
    map_tensors,
    rows_of,
    with_shots,
)
from udabench.methods.predictor import predict
from udabench.plugins.code import folder_of
from udabench.plugins.frames import explain
from udabench.plugins.loading import as_plugin
from udabench.prediction.finetuned import FineTuning
from udabench.suites.preparation import Preparation, StoredRows, content_order
from udabench.suites.tasks import prepared_views
from udabench.training.loss_method import fine_tunes
from udabench.training.source_free import fit_by_the_rules


@dataclass(frozen=True)
class Problem:
    source: StoredRows
    labels: np.ndarray  # from 0, with no class left out
    target: StoredRows
    scale: str
    unknown: bool = False
    class_names: ClassNames | None = None
    views: tuple[Sequence[np.ndarray], Sequence[np.ndarray]] = ((), ())  # of the source and of the target
    tuning: FineTuning | None = None  # it numbers the source's images, then the shuffled target's

    def prepared(self, given: Mapping[int, int] = {}) -> tuple[Task, Preparation]:
        """A task on the CPU, and what prepares further rows. `given` labels some of the target's rows."""
        fitted = Preparation.fit([self.source], self.scale)
        preparation = fitted.for_domain(self.target)
        order = content_order(self.target.features)
        is_given = np.isin(order, list(given))
        source = _side(self.source, self.views[0], fitted.for_domain(self.source))
        target = _side(self.target, self.views[1], preparation)
        if self.tuning:
            source["images"], target["images"] = torch.arange(len(self.labels)), self.target_images()
        labels, classes = torch.from_numpy(self.labels), int(self.labels.max()) + 1
        names = self.class_names if fitted.keeps_directions else None
        sides = as_fields(source=source, target=rows_of(target, order[~is_given]))
        task = Task(
            **sides, source_labels=labels, num_classes=classes, unknown=self.unknown, class_names=names
        )
        if rows := [row for row in order[is_given] if given[row] < classes]:  # the others are "unknown"
            task = with_shots(task, rows_of(target, rows), torch.tensor([given[row] for row in rows]))
        return task, preparation

    def target_images(self) -> torch.Tensor:
        return len(self.labels) + torch.from_numpy(content_order(self.target.features).argsort())

    def solved(
        self, method: Method, task: Task, device: torch.device, seed: int
    ) -> tuple[Predictor, TunedBackbone | None]:
        """The predictor, and the backbone whose features it takes if that was fine-tuned."""
        if not (self.tuning and fine_tunes(method)):
            return fit(method, task, device, seed), None
        backbone = self.tuning.backbone_for(method, task, device, seed)
        predictor = fit(method, replace(task, backbone=backbone), device, seed)
        backbone.checkpoint.delete()
        return predictor, backbone


def _side(stored: StoredRows, views: Sequence[np.ndarray], preparation: Preparation) -> Side:
    side = {"features": torch.from_numpy(preparation(stored))}
    return side | {"views": prepared_views(views, preparation)} if views else side


def cross_checked(
    method: Method, problem: Problem, given: Mapping[int, int], device: torch.device, seed: int
) -> tuple[int, int]:
    """How many of the given labels the method gets right if it has only the other half, and their number."""
    order = content_order(problem.target.features) if given else np.array([])
    by_class = sorted(order[np.isin(order, list(given))].tolist(), key=given.__getitem__)
    right = 0
    for withheld in filter(None, (by_class[::2], by_class[1::2])):
        task, preparation = problem.prepared({row: given[row] for row in given.keys() - withheld})
        predictor, backbone = problem.solved(method, task, device, seed)
        stored = replace(problem.target, features=problem.target.features[withheld])
        rows = torch.from_numpy(preparation(stored)).to(device)
        rows = backbone.features_of(problem.target_images()[withheld]) if backbone else rows
        with failures_explained(method):
            probs = predict(predictor, rows, task.num_classes, task.unknown)
        right += int((probs.argmax(1) == [given[row] for row in withheld]).sum())
    return right, len(given)


def fit(
    method: Method,
    task: Task,
    device: torch.device,
    seed: int,
    how: Callable[[Method, Task], Predictor] = fit_by_the_rules,
) -> Predictor:
    """The method gets a copy of the task, and leaves the caller's random generators as they were."""
    task = map_tensors(replace(task, seed=seed), lambda tensor: tensor.to(device, copy=True))
    generators = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            seed_generators(seed)
            with failures_explained(method), as_plugin(type(method), folder_of(type(method))):
                predictor = how(method, task)
    finally:
        random.setstate(generators[0])
        np.random.set_state(generators[1])
    if idle := getattr(predictor, "training_facts", {}).get("idle_terms"):
        warn(f"Part of the loss of {method.name} never moved a weight: {first_few(idle)}.")
    return predictor


@contextmanager
def failures_explained(method: Method) -> Iterator[None]:
    """Whatever the method prints goes to stderr, since stdout may be for the predictions."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        raise UdabenchError(f"{method.name} failed: {explain(error, method.__module__)}") from error
