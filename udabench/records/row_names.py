"""How a row is named, and which rows a typed name stands for."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from udabench.errors import UsageError, unknown
from udabench.records.record import Record

SOURCE_ONLY = "source-only"
DEFAULT_BASELINE = "best-source-only"  # in place of a label: the source-only row with the highest average
IDLE_MARK = " ‡"
NAMES_MARK = " §"
TUNED_MARK = " ¶"
OUTDATED_MARK = " (outdated)"


@dataclass(frozen=True)
class PlannedRow:
    """A row that has no record yet."""

    method: str
    changes: dict[str, Any]
    settings: dict[str, Any]
    selection: dict[str, Any] = field(default_factory=dict)
    uses_target_labels: bool = False


def label(record: Record | PlannedRow, hiding: Collection[str] = ()) -> str:
    """The method as it would be typed, `bjda:lr=0.001`; then what a sweep chose, and how."""
    text = as_typed(record, hiding)
    if selection := record.selection:
        text += f" ({', '.join(selection['grid'])} by {selection['validator']})"
    return f"{text} †" if record.uses_target_labels else text


def as_typed(record: Record | PlannedRow, hiding: Collection[str] = ()) -> str:
    changes = {key: value for key, value in record.changes.items() if key not in hiding}
    return f"{record.method}:{assignments(changes, ',')}" if changes else record.method


def search_of(record: Record) -> str:
    """What follows the label where two sweeps over the same settings share a table."""
    grid, budget = record.selection["grid"], record.selection["budget"]
    return f" {assignments(grid, ' ')}" + (f", {budget} drawn" if budget else "")


def identity(record: Record) -> str:
    """What makes a row the same in two suites, whose recipes may differ."""
    return label(record) + (search_of(record) if record.selection else "")


def chosen_name(shown: str, record: Record) -> str:
    """The name that a user gave a sweep's row. It is empty if the label is the row's own."""
    name = unmarked(shown).partition(" (")[0]
    return "" if name.partition(":")[0] == record.method else name


def unmarked(name: str) -> str:
    for mark in (" †", IDLE_MARK, NAMES_MARK, TUNED_MARK, OUTDATED_MARK):
        name = name.replace(mark, "")
    return name.strip()


def assignments(values: Mapping[str, Any], separator: str) -> str:
    return separator.join(f"{key}={value}" for key, value in values.items())


def shared_changes(rows: Sequence[Record | PlannedRow]) -> dict[str, Any]:
    """Changes to several rows that leave no row with another value. They go in a note, not in the labels."""
    changes = {key: value for row in rows for key, value in row.changes.items() if key != "preset"}
    shared = {}
    for key, value in changes.items():
        having = [row for row in rows if key in row.settings]
        swept = any(key in row.selection.get("grid", ()) for row in having)
        alike = not swept and all(row.settings[key] == value for row in having)
        if alike and sum(key in row.changes for row in having) > 1:
            shared[key] = value
    return shared


def find_baselines(rows: Sequence[tuple[str, Record | PlannedRow]], name: str) -> list[int]:
    """Among rows with their labels in a table, the number of the one with that label or method.

    For the default baseline, the numbers of all source-only rows, since only their scores can decide.
    """
    if name == DEFAULT_BASELINE:
        if matches := [n for n, (_, row) in enumerate(rows) if row.method == SOURCE_ONLY]:
            return matches
        raise UsageError(f"There is no {SOURCE_ONLY} row to compare with. Add one, or pass --baseline.")
    name, shared = unmarked(name), shared_changes([row for _, row in rows])

    def labels(shown: str, row: Record | PlannedRow) -> tuple[str, ...]:
        full = _with_head(row)
        return unmarked(shown), label(row), label(full), label(full, hiding=shared.keys() - {"head"})

    matches = [n for n, (shown, row) in enumerate(rows) if name.removesuffix(":") in labels(shown, row)]
    matches = matches or [n for n, (_, row) in enumerate(rows) if name == row.method]
    if len(matches) != 1:
        error = unknown("baseline among the ranked rows", name, [shown for shown, _ in rows])
        raise UsageError(f"{error} Choose one with --baseline.")
    return matches


def named(records: Sequence[Record], name: str) -> list[Record]:
    """`bjda` names all variants of a method, `bjda:` the one with no changes, and a label its row.

    A table leaves the settings that its rows share out of its labels, so a label may lack some.
    """
    name = unmarked(name)
    for method in (name, name.lower()):
        if variants := [record for record in records if record.method == method]:
            return variants
    if defaults := [r for r in records if name == f"{r.method}:" and not (r.changes or r.selection)]:
        return defaults
    exact, shortened = [], []
    for record in (record for record in records if name.startswith(record.method)):
        typed = re.findall(r"[:,](\w+)=", name.removeprefix(record.method))
        row = _with_head(record) if "head" in typed else record
        if _is_labelled(row, name, hiding=()):
            exact.append(record)
        elif _is_labelled(row, name, hiding=row.changes.keys() - typed):
            shortened.append(record)
    return exact or shortened


def _with_head[AnyRow: Record | PlannedRow](row: AnyRow) -> AnyRow:
    """The row with its head in its label, as a user may type it even where it is the default."""
    if "head" not in row.settings or "head" in row.selection.get("grid", ()):
        return row
    changes = row.changes | {"head": row.settings["head"]}
    return replace(
        row, changes=dict(sorted(changes.items(), key=lambda item: (item[0] != "preset", item[0])))
    )


def _is_labelled(record: Record, name: str, hiding: Collection[str]) -> bool:
    text = label(record, hiding).removesuffix(" †")
    spellings = [text, text + search_of(record)] if record.selection else [text]
    return _with_plain_numbers(name) in map(_with_plain_numbers, spellings)


@lru_cache(maxsize=1024)
def _with_plain_numbers(text: str) -> str:
    """So that `weight=0`, as it was typed, finds the row `weight=0.0`."""
    return re.sub(r"(?<==)-?\d*\.?\d+(e-?\d+)?(?=$|[, ])", lambda number: repr(float(number[0])), text)
