"""Fitting one method to a user's own rows, outside any suite."""

import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace

import numpy as np
import torch

from udabench.console import warn
from udabench.devices import seed_generators
from udabench.errors import UdabenchError, first_few
from udabench.methods.method import Method, Predictor, Task, map_tensors, with_shots
from udabench.plugins.code import folder_of
from udabench.plugins.frames import explain
from udabench.plugins.loading import as_plugin
from udabench.suites.preparation import Preparation, StoredRows, content_order


def prepared_task(
    source: StoredRows, labels: np.ndarray, target: StoredRows, scale: str, given: Mapping[int, int] = {}
) -> tuple[Task, Preparation]:
    """On the CPU, with what prepares further rows of the target. `given` labels some of its rows."""
    fitted = Preparation.fit([source], scale)
    preparation = fitted.for_domain(target)
    order = content_order(target.features)
    is_given = np.isin(order, list(given))
    rows = torch.from_numpy(preparation(target))
    features = torch.from_numpy(fitted.for_domain(source)(source))
    task = Task(features, torch.from_numpy(labels), rows[order[~is_given]], int(labels.max()) + 1)
    if given:
        task = with_shots(task, rows[order[is_given]], torch.tensor([given[row] for row in order[is_given]]))
    return task, preparation


def fit(method: Method, task: Task, device: torch.device, seed: int) -> Predictor:
    """The method gets a copy of the task, and leaves the caller's random generators as they were."""
    task = map_tensors(replace(task, seed=seed), lambda tensor: tensor.to(device, copy=True))
    generators = random.getstate(), np.random.get_state(), torch.get_rng_state()
    seed_generators(seed)
    try:
        with failures_explained(method), as_plugin(type(method), folder_of(type(method))):
            predictor = method.fit(task)
    finally:
        random.setstate(generators[0])
        np.random.set_state(generators[1])
        torch.set_rng_state(generators[2])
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
