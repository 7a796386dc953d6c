"""The search that gives every deep method its defaults: the same eight tries on the same four tasks.

Unlike a sweep, it reads target labels. That is why tables mark the panels' datasets as development data.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.stats import rankdata

from udabench.console import warn
from udabench.errors import UdabenchError, UsageError, first_few, refuse_unknown
from udabench.methods.settings import Variant, settings_of
from udabench.records.store import Store
from udabench.runs.setup import Options, Setup
from udabench.training.loss_method import LossMethod

TRIES = 8
# By suite. The classes of dslr are of unequal sizes, and those of the gas batches very unequal.
PANELS: dict[str, dict[str, tuple[str, ...]]] = {
    "closed": {
        "office31": ("amazon:dslr", "dslr:amazon"),
        "amazon-reviews": ("books:kitchen",),
        "gas-drift": ("batch1:batch2",),
    },
    "partial": {
        "office31-partial": ("amazon:webcam", "dslr:amazon"),
        "gas-drift": ("batch1:batch3", "batch1:batch4"),
    },
    "views": {"office31": ("amazon:dslr", "dslr:amazon")},  # the others have no images
    "unknown": {
        "office31-open": ("amazon:dslr",),
        "office31-universal": ("dslr:amazon",),
        "gas-drift:target-only=acetone,toluene": ("batch1:batch2",),
        "gas-drift:source-only=ethanol:target-only=acetone,toluene": ("batch1:batch6",),
    },
}

_RATE = 0.01
_OTHER_RATE = {"mlp": 0.003, "bottleneck": 0.03}  # batch norm bears larger steps
_RATES_ALONE = (0.01, 0.003, 0.03, 0.001, 0.1, 0.0003, 0.3, 0.0001)  # for a method that has no weights


@dataclass(frozen=True)
class Try:
    method: str
    settings: dict[str, Any]  # those of the try, and any others that the user changed
    scores: dict[str, float]  # by task; NaN where the run failed
    rank: float  # among the method's tries, in the mean over the tasks; 1 is the best
    chosen: bool


def tries_of(method: LossMethod) -> list[dict[str, Any]]:
    """The heads share the tries equally. One factor scales all main weights."""
    heads, weights = method.tuning_heads, _main_weights(method)
    refuse_unknown("head among the tuning_heads", heads, _OTHER_RATE)
    tries = []
    for head in heads:
        usual, other = _RATE, _OTHER_RATE[head]
        plan = [(usual, 1), (usual, 0.3), (usual, 3), (other, 1)]
        plan += [(usual, 0.1), (other, 0.3), (other, 3), (other, 0.1)]  # for a method with one head
        if not weights:
            plan = [(rate, 1) for rate in _RATES_ALONE]
        for rate, factor in plan[: TRIES // len(heads)]:
            scaled = {name: float(f"{factor * value:.3g}") for name, value in weights.items()}
            tries.append({"head": head, "lr": rate, **scaled})
    return tries


@dataclass(frozen=True)
class Entrant:
    method: LossMethod
    changes: dict[str, Any]  # the user's, which all of its tries keep


def entrants(variants: Sequence[Variant]) -> list[Entrant]:
    """The deep methods, each once. A value that the search would replace is refused."""
    found, first_tries = [], []
    for variant in variants:
        if not isinstance(method := variant.method, LossMethod):
            continue
        if (first_try := replace(method, **tries_of(method)[0])) in first_tries:  # `all` has two source-only
            continue
        if replaced := sorted(variant.changes.keys() & {"head", "lr", *(method.main_weights or ())}):
            raise UsageError(f"The search chooses {first_few(replaced)} for {method.name}, so give none.")
        found.append(Entrant(method, variant.changes))
        first_tries.append(first_try)
    return found


def search(group: Sequence[Entrant], options: Options) -> list[Try]:
    """Run what is missing of the methods' tries, and rank each method's. They must share a panel."""
    methods = [entrant.method for entrant in group]
    refuse_unknown("tuning_panel", [methods[0].tuning_panel], PANELS)
    variants = [Variant(replace(method, **each), each) for method in methods for each in tries_of(method)]
    columns: dict[str, list[float]] = {}  # by task, the score of each try
    errors: dict[str, str] = {}
    for suite, tasks in PANELS[methods[0].tuning_panel].items():
        setup = Setup(suite, options | {"tasks": tasks, "seeds": 1})
        if len(setup.resolved.tasks) < len(tasks):
            raise UdabenchError(f"The search needs these tasks of {suite}: {', '.join(tasks)}.")
        records = setup.complete(setup.plan(variants), Store.of(suite).trials, "tries")
        for record in records:
            score = record.score if record.status == "ok" else math.nan
            columns.setdefault(":".join(record.task), []).append(score)
        errors |= {record.method: record.error for record in records if record.error}
    for name, error in errors.items():
        warn(f"A try of {name} failed, and ranks last on that task: {error}")
    by_method = np.array(list(columns.values())).T.reshape(len(methods), TRIES, len(columns))
    return [
        replace(each, settings=entrant.changes | each.settings)
        for entrant, scores in zip(group, by_method, strict=True)
        for each in _ranked(entrant.method, list(columns), scores)
    ]


def _ranked(method: LossMethod, tasks: list[str], scores: np.ndarray) -> Iterator[Try]:
    """By mean rank, since a mean accuracy would follow the one task on which tries differ the most."""
    if np.isnan(scores).any(1).all():
        raise UdabenchError(f"No try of {method.name} ran on all tasks.")
    filled = np.nan_to_num(scores, nan=-1)
    ranks = rankdata(-filled, axis=0).mean(1)
    best = min(range(TRIES), key=lambda n: (np.isnan(scores[n]).any(), ranks[n], -filled[n].mean()))
    for number, settings in enumerate(tries_of(method)):
        by_task = dict(zip(tasks, scores[number].tolist(), strict=True))
        yield Try(method.name, settings, by_task, float(ranks[number]), chosen=number == best)


def _main_weights(method: LossMethod) -> dict[str, float]:
    if method.main_weights is not None:
        refuse_unknown("setting among the main_weights", method.main_weights, settings_of(method))
        return dict(method.main_weights)
    named = {key: value for key, value in settings_of(method).items() if key.split("_")[-1] == "weight"}
    return {key: value for key, value in named.items() if type(value) in (int, float) and value}
