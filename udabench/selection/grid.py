"""From `--grid` and `--budget` to each method's candidates."""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, get_args

from udabench.errors import UsageError
from udabench.methods.settings import Variant, configure, distribute, types_of

MAX_CANDIDATES = 1000
_DRAWS_A_CANDIDATE = 50  # then the space is taken to be used up

type Grid = Mapping[str, Any]
"""By setting, or by `METHOD.SETTING`: a list of values, `"0.003,0.01"`, or a range such as `"0.001..0.1"`."""


@dataclass(frozen=True)
class Search:
    """One method's part in a sweep."""

    base: Variant  # with the user's changes to the settings that are not swept
    axes: dict[str, str]  # each setting's values, as they would be typed
    budget: int | None
    candidates: list[Variant]


def plan_searches(
    variants: Sequence[Variant], grid: Grid, budget: int | None, recipe: Mapping[str, Any]
) -> tuple[list[Search], list[Variant]]:
    """A search of the same size for each method that has a swept setting; and the other methods."""
    if not grid:
        raise UsageError("A sweep needs a grid, such as lr=0.003,0.01.")
    if budget is not None and not 1 <= budget <= MAX_CANDIDATES:
        raise UsageError(f"The budget must be from 1 to {MAX_CANDIDATES:,}, not {budget}.")
    texts = {key: _as_text(values) for key, values in grid.items()}
    shares = distribute(texts, [type(variant.method) for variant in variants])
    searches = [
        _search(variant, dict(sorted(axes.items())), budget, recipe)
        for variant in variants
        if (axes := shares[type(variant.method)])
    ]
    sizes = {search.base.method.name: len(search.candidates) for search in searches}
    if len(set(sizes.values())) > 1:
        listed = ", ".join(f"{name} {size}" for name, size in sizes.items())
        raise UsageError(
            f"The methods would get unequal numbers of candidates: {listed}. "
            f"Even out the grids, or give --budget {min(sizes.values())}."
        )
    return searches, [variant for variant in variants if not shares[type(variant.method)]]


def _as_text(values: Any) -> str:
    return ",".join(map(str, values)) if isinstance(values, list | tuple | range) else str(values)


def _search(base: Variant, axes: dict[str, str], budget: int | None, recipe: Mapping[str, Any]) -> Search:
    cls = type(base.method)
    kept = {key: value for key, value in base.changes.items() if key not in axes}
    fixed = {key: value for key, value in kept.items() if key != "preset"}
    points = _random_points(axes, budget, types_of(cls)) if budget else _all_points(axes)
    candidates: list[Variant] = []
    for point in points:
        (candidate,) = configure([cls], {}, recipe, fixed | point, kept.get("preset"))
        if all(candidate.method != other.method for other in candidates):
            candidates.append(candidate)
        if len(candidates) == budget:
            break
    return Search(replace(base, changes=kept), axes, budget, candidates)


def _all_points(axes: dict[str, str]) -> Iterator[dict[str, str]]:
    if ranges := [f"{key}={text}" for key, text in axes.items() if ".." in text]:
        raise UsageError(f"{ranges[0]} is a range, so it needs --budget: the number of random draws.")
    lists = [[value.strip() for value in text.split(",")] for text in axes.values()]
    if (size := math.prod(map(len, lists))) > MAX_CANDIDATES:
        raise UsageError(
            f"The grid has {size:,} points, and the limit is {MAX_CANDIDATES:,}. "
            "Make it smaller, or sample it with --budget."
        )
    return (dict(zip(axes, values, strict=True)) for values in product(*lists))


def _random_points(axes: dict[str, str], budget: int, types: Mapping[str, Any]) -> Iterator[dict[str, str]]:
    """Distinct draws. A larger budget starts with the draws of a smaller one."""
    # A stream for each setting, so that methods which share one try the same values of it.
    streams = {key: random.Random(key) for key in axes}
    seen = set()
    for _ in range(_DRAWS_A_CANDIDATE * budget):
        point = {key: _draw(key, values, streams[key], types[key]) for key, values in axes.items()}
        if (drawn := tuple(point.values())) not in seen:
            seen.add(drawn)
            yield point


def _draw(key: str, values: str, stream: random.Random, kind: Any) -> str:
    """One of the listed values. A range is drawn log-uniformly if it is positive, and else uniformly."""
    text = stream.choice(values.split(",")).strip()
    if ".." not in text:
        return text
    try:
        low, high = map(float, text.split(".."))
        if not (low < high and math.isfinite(high - low)):
            raise ValueError
    except ValueError:
        raise UsageError(f"A range is written LOW..HIGH, as in {key}=0.001..0.1; not '{text}'.") from None
    value = math.exp(stream.uniform(math.log(low), math.log(high))) if low > 0 else stream.uniform(low, high)
    return str(round(value) if int in (kind, *get_args(kind)) else min(max(float(f"{value:.3g}"), low), high))
