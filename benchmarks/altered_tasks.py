"""Accuracy on tasks that no suite has, made from a suite's. They need the datasets in $UDABENCH_HOME."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from statistics import mean

import numpy as np
import torch

import udabench
from benchmarks.measure import print_header, print_row
from benchmarks.prediction_tasks import MOVED, Case, thinned
from udabench.devices import single_threaded
from udabench.plugins.registry import Registry
from udabench.runs.setup import Setup

_TEN_CLASSES = "office31-partial"  # whose targets have Office-31's ten Caltech classes
_UNEQUAL_TASKS = ("amazon:webcam", "dslr:amazon", "amazon:dslr")
_UNEQUAL_METHODS = ("source-only", "bjda-triplet", "tripda", "deepjdot")


def suite_cases(suite: str, tasks: Sequence[str] = (), backbone: str | None = None) -> Iterator[Case]:
    """For suites that are scored on their unlabelled rows."""
    for files in Setup(suite, {"tasks": tasks, "backbone": backbone}).resolved.tasks.values():
        task, key = files.load()
        yield Case(suite, MOVED, task, torch.from_numpy(key.labels))


def print_unequal_classes(seeds: int) -> None:
    methods = Registry().methods
    cases = list(suite_cases(_TEN_CLASSES, _UNEQUAL_TASKS))
    print_header("The thinnest class keeps", *(f"`{name}`" for name in _UNEQUAL_METHODS))
    for least in (0.5, 0.15):
        tasks = [_with_unequal_classes(case, least, seed) for case, seed in product(cases, range(seeds))]
        means = (mean(_accuracy(methods[name](), *each) for each in tasks) for name in _UNEQUAL_METHODS)
        print_row([f"{least:.0%} of its rows", *(f"{value:.1f}" for value in means)])


def print_false_unknowns(suites: Sequence[str]) -> None:
    """The mean share of a closed target that `auto` calls unknown. Each is `SUITE` or `SUITE/BACKBONE`."""
    print_header("Suite", "Called unknown", "With the classes' names")
    auto = Registry().methods["auto"]
    for suite in suites:
        name, _, backbone = suite.partition("/")
        tasks = [replace(case.task, unknown=True) for case in suite_cases(name, backbone=backbone or None)]
        with_names = _called_unknown(auto(), tasks) if tasks[0].class_names else ""
        print_row([f"`{suite}`", _called_unknown(auto(names=False), tasks), with_names])


def _called_unknown(method: udabench.Method, tasks: Sequence[udabench.Task]) -> str:
    shares = (float((_predicted(method, task) == task.num_classes).float().mean()) for task in tasks)
    return f"{mean(shares):.1%}"


def _with_unequal_classes(case: Case, least: float, seed: int) -> tuple[udabench.Task, torch.Tensor]:
    """The source keeps only the target's classes, and each of the target's is thinned by its own factor."""
    task, classes = case.task, case.answers.unique()
    known = torch.isin(task.source_labels, classes)
    rows, answers = thinned((task.target_features, case.answers), least, np.random.default_rng(seed))
    labels = torch.searchsorted(classes, task.source_labels[known])
    closed = udabench.Task(task.source_features[known], labels, rows, len(classes), seed=seed)
    return closed, torch.searchsorted(classes, answers)


def _accuracy(method: udabench.Method, task: udabench.Task, answers: torch.Tensor) -> float:
    return 100 * float((_predicted(method, task) == answers).float().mean())


def _predicted(method: udabench.Method, task: udabench.Task) -> torch.Tensor:
    with single_threaded():
        return method.fit(task)(task.target_features).argmax(1)
