"""The comparison table, before any format: a row a method, a column a task."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from udabench.errors import some
from udabench.protocols.suite import Pair
from udabench.results.record import ORACLE, Record

METRICS = {"accuracy": "accuracy", "mean_class_accuracy": "mean per-class accuracy"}
NOTHING = "-"
_BUDGET = ("head", "batch_size", "steps", "epochs")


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
    ranked: bool = True  # false for what used target labels, or was not run here
    records: Sequence[Record] = ()


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]  # the tasks, "Avg" and "Time"
    rows: Sequence[Row]
    notes: Sequence[str]
    tasks: Sequence[Pair] = ()

    @property
    def first_unranked(self) -> int | None:
        """Where a rule divides the ranked rows from the rest, if there are both."""
        return next((number for number, row in enumerate(self.rows) if not row.ranked), None) or None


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
    for key in [key for key, text in labels.items() if list(labels.values()).count(text) > 1]:
        if selection := groups[key][0].selection:  # two sweeps over the same settings
            labels[key] += (
                f" {_assignments(selection['grid'], ' ')}"
                + f", {selection['budget']} drawn" * bool(selection["budget"])
            )
    rows = [
        Row(labels[key], _cells(group, tasks, seeds[key]), not group[0].uses_target_labels, group)
        for key, group in groups.items()
    ]
    rows.sort(key=lambda row: not row.ranked)
    names, legend = task_names(tasks)

    counts = sorted(set(seeds.values()))
    over = "one seed" if counts == [1] else f"mean ± s.d. over {' or '.join(map(str, counts))} seeds"
    notes = [f"{legend} Time is the mean for one run.".strip()]
    if not rows[-1].ranked:
        notes.append("† uses target labels, so it is never ranked.")
    notes += _sweep_notes(rows) + _budget_notes(rows)
    if len({record.core for record in records}) > 1:
        notes.append(
            "The rows ran on different versions of udabench's loop. Run them again to compare alike."
        )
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
        f"{first.suite}, {first.backbone}: {METRICS[first.metric]} (%), {over}",
        [*names, "Avg", "Time"],
        _mark_best(rows),
        notes,
        tasks,
    )


def row_key(record: Record) -> str:
    """A sweep's row is its procedure: its grid and validator stand in for the settings chosen."""
    if not (selection := record.selection):
        return json.dumps([record.method, record.code, record.settings], sort_keys=True)
    procedure = [selection[name] for name in ("grid", "budget", "validator")]
    return json.dumps(
        [record.method, record.code, record.settings | selection["grid"], procedure], sort_keys=True
    )


def label(record: Record, hiding: Mapping[str, Any] = {}) -> str:
    """The method as it would be typed, `bjda:lr=0.003`; then what a sweep chose, and how."""
    text = as_typed(record, hiding)
    if selection := record.selection:
        text += f" ({', '.join(selection['grid'])} by {selection['validator']})"
    return text + " †" * record.uses_target_labels


def as_typed(record: Record, hiding: Mapping[str, Any] = {}) -> str:
    changes = {key: value for key, value in record.changes.items() if key not in hiding}
    return f"{record.method}:{_assignments(changes, ',')}" if changes else record.method


def task_names(tasks: Sequence[Pair]) -> tuple[list[str], str]:
    """Short headers, and a sentence that explains their letters."""
    short = _abbreviations(
        list(dict.fromkeys(domain for task in tasks for side in task for domain in side.split("+")))
    )
    legend = ", ".join(
        f"{letters}: {name}" for name, letters in short.items() if letters.lower() != name.lower()
    )
    headers = ["→".join("+".join(map(short.__getitem__, side.split("+"))) for side in task) for task in tasks]
    return headers, legend + "." * bool(legend)


def _sweep_notes(rows: Sequence[Row]) -> list[str]:
    """What each sweep tried, and how often each validator chose what."""
    searches, choices = [], []
    for row in rows:
        first, done = row.records[0], [record for record in row.records if record.status == "ok"]
        if not (selection := first.selection):
            continue
        tried = f"{selection['candidates']} {'random ' * bool(selection['budget'])}settings"
        searches.append(f"{first.method} tried {tried} of {_assignments(selection['grid'], ' and ')}.")
        if selection["validator"] != ORACLE and done:
            chosen = Counter(_assignments({k: r.settings[k] for k in selection["grid"]}, ",") for r in done)
            counted = some(
                (f"{values} ({count} of {len(done)})" for values, count in chosen.most_common()), 3
            )
            choices.append(f"{row.label} chose {counted}.")
        if lost := sum(r.selection["candidates"] - r.selection["usable"] for r in done):
            choices.append(f"{row.label}: {lost} candidates' runs failed or got no score.")
    how = "Each task and seed chooses for itself, and its Time covers all of its candidates."
    tries = {
        row.records[0].selection.get("candidates", 1)
        for row in rows
        if row.ranked and row.label != "source-only"
    }
    if len(tries) > 1:
        how += " Not all rows had as many settings to choose from."
    return [" ".join([*dict.fromkeys(searches), how]), *choices] if searches else []


def _budget_notes(rows: Sequence[Row]) -> list[str]:
    """A plugin may declare a budget of its own, which its label would not show."""
    budgets: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        first = row.records[0]
        chosen = {*first.changes, *first.selection.get("grid", ())} & {*_BUDGET, "preset"}
        if first.settings.keys() >= set(_BUDGET) and not chosen:
            budgets[_assignments({key: first.settings[key] for key in _BUDGET}, ",")].append(row.label)
    listing = "; ".join(f"{some(labels, 3)}: {budget}" for budget, labels in budgets.items())
    return [f"Budgets differ. {listing}."] if len(budgets) > 1 else []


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
        scores[record.task][record.seed] = record.score
    failed = {record.task for record in records if record.status == "failed"}

    def cell(task: Pair) -> Cell:
        if len(scores[task]) == seeds:
            return _mean(list(scores[task].values()))
        return Cell("failed" if task in failed else f"{len(scores[task])}/{seeds}")

    cells = [cell(task) for task in tasks]
    complete = all(cell.mean is not None for cell in cells)
    average = _mean([fmean(s[seed] for s in scores.values()) for seed in range(seeds)]) if complete else None
    time = _duration(fmean(record.seconds for record in done)) if done else NOTHING
    return [*cells, average or Cell(NOTHING), Cell(time)]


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
    bests = []
    for column in zip(*(row.cells for row in rows if row.ranked), strict=True):
        means = [float(cell.text) for cell in column if cell.mean is not None]
        bests.append(f"{max(means):.1f}" if len(means) > 1 else None)
    return [
        replace(
            row, cells=[replace(c, best=c.text == best) for c, best in zip(row.cells, bests, strict=True)]
        )
        if row.ranked
        else row
        for row in rows
    ]


def _abbreviations(domains: Sequence[str]) -> dict[str, str]:
    """Initials where they tell the domains apart, else up to three letters, else the names."""
    for length in (1, 2, 3):
        short = {domain: domain[:length].capitalize() for domain in domains}
        if len(set(short.values())) == len(domains) and all(map(str.isalnum, short.values())):
            return short
    return {domain: domain for domain in domains}
