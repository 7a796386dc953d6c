"""Each adapting method beats source-only on a generated shift of the kind that it is made for."""

from functools import cache

import pytest
import torch

import udabench
from udabench.plugins.registry import Registry

METHODS = Registry().methods
ADAPTING = [
    name
    for name, cls in METHODS.items()
    if cls.__module__.startswith("udabench_methods") and cls.family != "baseline" and name != "triplet"
]
CLASSES, WIDTH, PER_CLASS = 6, 24, 50
GAIN = 3  # points of accuracy


def kind_of(name):
    if METHODS[name].family == "partial":
        return "partial"
    return "covariance" if name == "deep-coral" else "offset"


@cache
def shift(kind, seed=0):
    """Gaussian classes, and a target that moves along one direction, which partly points from class to class.

    "offset" moves all rows alike, and "covariance" each by its own amount. "partial" is an offset
    towards classes that the target lacks: it has the first half only.
    """
    random = torch.Generator().manual_seed(seed)
    labels = torch.arange(CLASSES).repeat(PER_CLASS)
    answers = labels % (CLASSES // 2) if kind == "partial" else labels
    source, target = (
        4 * torch.eye(CLASSES, WIDTH)[classes] + 0.7 * torch.randn(len(classes), WIDTH, generator=random)
        for classes in (labels, answers)
    )
    direction = torch.zeros(WIDTH)
    direction[:CLASSES] = torch.tensor([-1.0, -1, -1, 1, 1, 1]) * 1.5
    direction[-1] = 3
    amounts = 1.5 * torch.randn(len(target), 1, generator=random) if kind == "covariance" else 1
    return udabench.Task(source, labels, target + amounts * direction, CLASSES, seed), answers


@cache
def accuracy(name, kind, seed=0):
    (task, answers), cls = shift(kind, seed), METHODS[name]
    method = cls(steps=80, batch_size=32) if issubclass(cls, udabench.LossMethod) else cls()
    return 100 * (method.fit(task)(task.target_features).argmax(1) == answers).float().mean().item()


@pytest.mark.parametrize("name", ADAPTING)
def test_an_adapting_method_beats_source_only(name):
    assert accuracy(name, kind_of(name)) >= accuracy("source-only", kind_of(name)) + GAIN
