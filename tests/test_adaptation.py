"""Each adapting method beats source-only on a generated shift of the kind that it is made for."""

from functools import cache
from statistics import fmean

import pytest
import torch

import udabench
from support import slow_if_variant, with_noisy_views
from udabench.plugins.registry import Registry

METHODS = Registry().methods
ADAPTING = [
    name
    for name, cls in METHODS.items()
    if cls.__module__.startswith("udabench_methods")
    and cls.family not in ("baseline", "open-set", "text")
    and name != "triplet"
]
CLASSES, WIDTH, PER_CLASS = 6, 24, 50
SEEDS = range(3)
GAIN = 5  # points of accuracy, in the mean
SMALL_GAINS = {"adda": 1.5, "mdd": 0.5}  # their defaults barely move the encoder
SETTINGS = {"jda": {"ridge": 10.0}}  # the paper's 1 suits hundreds of columns
KINDS = {"deep-coral": "covariance", "iw": "selection", "kmm": "selection", "em-shift": "shares"}


def kind_of(name):
    if METHODS[name].family == "partial":
        return "partial"
    return KINDS.get(name, "offset")


@cache
def shift(kind, seed):
    """Gaussian classes, and a target that moves along one direction, which partly points from class to class.

    "offset" moves all rows alike, and "covariance" each by its own amount. "partial" is an offset
    towards classes that the target lacks: it has the first half only. That one is smaller, since
    a whole class that starts out wrong is one that these methods then drop.
    """
    if kind in ("selection", "shares"):
        return resampling(kind, seed)
    random = torch.Generator().manual_seed(seed)
    labels = torch.arange(CLASSES).repeat(PER_CLASS)
    answers = labels % (CLASSES // 2) if kind == "partial" else labels
    source, target = (
        4 * torch.eye(CLASSES, WIDTH)[classes] + 0.7 * torch.randn(len(classes), WIDTH, generator=random)
        for classes in (labels, answers)
    )
    direction = torch.zeros(WIDTH)
    direction[:CLASSES] = torch.tensor([-1.0, -1, -1, 1, 1, 1]) * (1.2 if kind == "partial" else 1.5)
    direction[-1] = 3
    amounts = 1.5 * torch.randn(len(target), 1, generator=random) if kind == "covariance" else 1
    return udabench.Task(source, labels, target + amounts * direction, CLASSES, seed), answers


def resampling(kind, seed):
    """Two classes in clusters that stay where they are, and a target that draws from them in other shares.

    In "shares", each class is one cluster, and the two overlap. In "selection", the target lies in two
    clusters that are rare in the source, and whose classes are the other way round from the common ones'.
    """
    random = torch.Generator().manual_seed(seed)
    if kind == "shares":
        centres, counts = [[-1.0, 4], [1, 4]], ([480, 120], [60, 540])
    else:
        centres, counts = [[-6.0, 0], [6, 0], [2, 6], [-2, 6]], ([990, 990, 10, 10], [0, 0, 150, 150])
    clusters = [torch.repeat_interleave(torch.tensor(each)) for each in counts]
    source, target = (
        torch.tensor(centres)[each] + torch.randn(len(each), 2, generator=random) for each in clusters
    )
    return udabench.Task(source, clusters[0] % 2, target, 2, seed), clusters[1] % 2


@cache
def accuracy(name, kind, seed, precision):
    (task, answers), cls = shift(kind, seed), METHODS[name]
    deep = {"steps": 80, "batch_size": 32, "precision": precision}
    method = cls(**deep if issubclass(cls, udabench.LossMethod) else SETTINGS.get(name, {}))
    return (
        100
        * (method.fit(with_noisy_views(task))(task.target_features).argmax(1) == answers)
        .float()
        .mean()
        .item()
    )


@pytest.mark.parametrize("name", slow_if_variant(ADAPTING))
def test_an_adapting_method_beats_source_only(name, precision):
    kind = kind_of(name)
    gains = [accuracy(name, kind, s, precision) - accuracy("source-only", kind, s, precision) for s in SEEDS]
    assert min(gains) >= 0
    assert fmean(gains) >= SMALL_GAINS.get(name, GAIN)
