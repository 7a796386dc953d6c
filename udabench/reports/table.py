"""The comparison table, before any format: a row a method, a column a task."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from udabench.protocols.suite import Pair
from udabench.results.record import Record

_METRICS = {"accuracy": "accuracy", "mean_class_accuracy": "mean per-class accuracy"}
_NOTHING = "-"


@dataclass(frozen=True)
class Cell:
    """A complete mean over seeds, or the reason why there is none."""

    text: str
    mean: float | None = None
    spread: str = ""  # the standard deviation; empty with one seed
    best: bool = False


@dataclass(frozen=True)
class Row:
    label: str
    cells: Sequence[Cell]


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]  # the tasks, "Avg" and "Time"
    rows: Sequence[Row]
    notes: Sequence[str]


def build_table(records: Sequence[Record]) -> Table:
    """From the records of one suite and backbone, with at most one for each row, task and seed."""
    first = records[0]
    plans = sorted((record.planned_tasks for record in records), key=len, reverse=True)
    tasks = list(dict.fromkeys((source, target) for plan in plans for source, target in plan))
    groups: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        groups[row_key(record)].append(record)
    seeds = {key: max(record.planned_seeds for record in group) for key, group in groups.items()}
    shared = _shared_changes([group[0] for group in groups.values()])
    labels = {key: label(group[0], hiding=shared) for key, group in groups.items()}
    rows = [Row(labels[key], _cells(group, tasks, seeds[key])) for key, group in groups.items()]
    short = _abbreviations(list(dict.fromkeys(domain for task in tasks for domain in task)))

    counts = sorted(set(seeds.values()))
    over = "one seed" if counts == [1] else f"mean ± s.d. over {' or '.join(map(str, counts))} seeds"
    notes = [", ".join(f"{letters}: {domain}" for domain, letters in short.items() if letters != domain)]
    notes[0] += ". " * bool(notes[0]) + "Time is the mean for one run."
    if shared:
        notes.append(f"Settings: {_assignments(shared, ', ')}.")
    if len(counts) > 1:
        notes.append("Seeds: " + ", ".join(f"{labels[key]} {count}" for key, count in seeds.items()) + ".")
    if len(tasks) < first.suite_tasks:
        notes.append(f"Avg covers {len(tasks)} of the suite's {first.suite_tasks} tasks.")
    if any(cell.mean is None for row in rows for cell in row.cells[:-1]):
        notes.append("No mean is given where a run failed or is missing; 3/5 means 3 of 5 runs are done.")
    notes += dict.fromkeys(remark for record in records for remark in record.remarks)
    return Table(
        f"{first.suite}, {first.backbone}: {_METRICS[first.metric]} (%), {over}",
        [*(f"{short[source]}→{short[target]}" for source, target in tasks), "Avg", "Time"],
        _mark_best(rows),
        notes,
    )


def row_key(record: Record) -> str:
    return json.dumps([record.method, record.code, record.settings], sort_keys=True)


def label(record: Record, hiding: Mapping[str, Any] = {}) -> str:
    """The method as it would be typed: `bjda:lr=0.003`."""
    changes = {key: value for key, value in record.changes.items() if key not in hiding}
    return f"{record.method}:{_assignments(changes, ',')}" if changes else record.method


def _assignments(values: Mapping[str, Any], separator: str) -> str:
    return separator.join(f"{key}={value}" for key, value in values.items())


def _shared_changes(rows: Sequence[Record]) -> dict[str, Any]:
    """Changes made to every row that has the setting. They go in a note, to keep the labels short."""
    changes = {key: value for row in rows for key, value in row.changes.items() if key != "preset"}
    return {
        key: value
        for key, value in changes.items()
        if len(having := [row for row in rows if key in row.settings]) > 1
        and all(key in row.changes and row.changes[key] == value for row in having)
    }


def _cells(records: Sequence[Record], tasks: Sequence[Pair], seeds: int) -> list[Cell]:
    scores: dict[Pair, dict[int, float]] = {task: {} for task in tasks}
    done = [record for record in records if record.status == "ok"]
    for record in done:
        scores[record.task][record.seed] = getattr(record, record.metric)
    failed = {record.task for record in records if record.status == "failed"}

    def cell(task: Pair) -> Cell:
        if len(scores[task]) == seeds:
            return _mean(list(scores[task].values()))
        return Cell("failed" if task in failed else f"{len(scores[task])}/{seeds}")

    cells = [cell(task) for task in tasks]
    complete = all(cell.mean is not None for cell in cells)
    average = _mean([fmean(s[seed] for s in scores.values()) for seed in range(seeds)]) if complete else None
    time = _duration(fmean(record.seconds for record in done)) if done else _NOTHING
    return [*cells, average or Cell(_NOTHING), Cell(time)]


def _mean(values: Sequence[float]) -> Cell:
    mean = fmean(values)
    if len(values) == 1:
        return Cell(f"{mean:.1f}", mean)
    spread = math.sqrt(sum((value - mean) ** 2 for value in values) / (len(values) - 1))
    return Cell(f"{mean:.1f}", mean, f"{spread:.1f}")


def _duration(seconds: float) -> str:
    if seconds >= 100:
        return f"{seconds / 60:.1f}m"
    return f"{seconds:.1f}s" if seconds >= 1 else f"{seconds:.2f}s"


def _mark_best(rows: list[Row]) -> list[Row]:
    """Means that print alike are tied. A mean without a rival is not marked."""
    columns = []
    for column in zip(*(row.cells for row in rows), strict=True):
        means = [float(cell.text) for cell in column if cell.mean is not None]
        best = f"{max(means):.1f}" if len(means) > 1 else None
        columns.append([replace(cell, best=cell.text == best) for cell in column])
    return [Row(row.label, cells) for row, cells in zip(rows, zip(*columns, strict=True), strict=True)]


def _abbreviations(domains: Sequence[str]) -> dict[str, str]:
    """Initials where they tell the domains apart, else up to three letters, else the names."""
    for length in (1, 2, 3):
        short = {domain: domain[:length].capitalize() for domain in domains}
        if len(set(short.values())) == len(domains) and all(map(str.isalnum, short.values())):
            return short
    return {domain: domain for domain in domains}
