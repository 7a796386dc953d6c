"""Telling a sound record from one that was damaged or edited."""

from collections.abc import Iterator
from functools import cache
from typing import Any, get_origin, get_type_hints

from udabench.backbones.name import BackboneName
from udabench.errors import UsageError
from udabench.records.record import Record
from udabench.suites.metrics import METRICS

# The class of each field that has just one; `_rules` covers the others.
_CLASSES = {
    name: kind
    for name, hint in get_type_hints(Record).items()
    if (kind := get_origin(hint) or hint) in (str, int, bool, dict, list, tuple)
}
_OF_TEXTS = ("remarks", "plugins", "idle_terms", "features", "reads", "versions")
_SELECTION: dict[str, Any] = {"validator": str, "code": str | None, "grid": dict, "budget": int | None}
_SELECTION |= {"candidates": int, "usable": int}


def check(record: Record, scored: bool) -> None:
    """Raise a `ValueError` for a record that no run can have left. A sweep's refits are not `scored`."""
    values = vars(record)
    faults = [name for name, kind in _CLASSES.items() if type(values[name]) is not kind]
    faults = faults or [name for name, sound in _rules(record, scored) if not sound]
    if faults:
        raise ValueError(f"its {faults[0]} cannot be {values[faults[0]]!r}")


def _rules(record: Record, scored: bool) -> Iterator[tuple[str, bool]]:
    """Each field, and whether it is sound, given that the fields are of the right classes."""
    yield "status", record.status in ("ok", "failed")
    yield "backbone", _is_backbone_name(record.backbone)
    yield "metric", record.metric in METRICS
    for name in (*METRICS, "calibration_error"):
        score = getattr(record, name)
        needed = scored and record.status == "ok" and name == record.metric
        yield name, _is_within(score, 0, 100) or (score is None and not needed)
    yield "seconds", _is_within(record.seconds, 0, 1e12)
    yield "seed", 0 <= record.seed < record.planned_seeds
    yield "error", isinstance(record.error, str | None)
    for name in _OF_TEXTS:
        texts = getattr(record, name)
        yield name, all(type(text) is str for text in (texts.values() if type(texts) is dict else texts))
    pairs = all(type(task) is list and list(map(type, task)) == [str, str] for task in record.planned_tasks)
    yield "planned_tasks", pairs and list(record.task) in record.planned_tasks
    counts = {name: type(count) for name, count in record.training.items()}
    yield "training", counts in ({}, dict.fromkeys(("budget", "steps", "updates"), int))
    if chosen := record.selection:
        whole = all(name in chosen and isinstance(chosen[name], kind) for name, kind in _SELECTION.items())
        yield "selection", whole and chosen["grid"].keys() <= record.settings.keys()


@cache
def _is_backbone_name(text: str) -> bool:
    try:
        BackboneName.parse(text)
    except UsageError:
        return False
    return True


def _is_within(value: object, low: float, high: float) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and low <= value <= high
