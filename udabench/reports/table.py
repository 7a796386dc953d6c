"""The comparison table, before any format: a row a method, a column a task."""

import json
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev

from udabench.arguments import group_by
from udabench.errors import UsageError
from udabench.records.record import BUDGET, ORACLE, Record
from udabench.records.row_names import (
    IDLE_MARK,
    NAMES_MARK,
    OUTDATED_MARK,
    TUNED_MARK,
    assignments,
    label,
    search_of,
    shared_changes,
)
from udabench.reports.notes import data_notes, row_notes
from udabench.suites.metrics import METRICS
from udabench.suites.suite import Pair

NOTHING = "-"

type Names = Mapping[str, tuple[str, bool]]
"""By a run's key, the name that the user gave its row, and whether that is the only row to get it."""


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
    group: str = ""

    @property
    def heads(self) -> list[str]:
        """One for a deep method, unless a sweep chose several. None for other methods."""
        done = [record for record in self.records if record.status == "ok"]
        return sorted({record.head for record in done or self.records if record.head})


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]  # the tasks, "Avg", and any others
    rows: Sequence[Row]
    notes: Sequence[str]
    caption: str  # the title as a sentence
    tasks: Sequence[Pair] = ()
    averaged: Sequence[Pair] = ()  # the tasks that Avg and the statistics cover

    @property
    def sample(self) -> Record:
        """One of the runs, for what they all share: the suite, the backbone and the metric."""
        return self.rows[0].records[0]

    @property
    def head_column(self) -> list[str]:
        """Each row's head. It is empty unless the heads differ."""
        return ["/".join(row.heads) for row in self.rows] if len(heads_of(self.rows)) > 1 else []

    @property
    def name_columns(self) -> list[tuple[str, ...]]:
        """What stands before the figures, in the header and then in each row."""
        labels = ["Method", *(row.label for row in self.rows)]
        if heads := self.head_column:
            return list(zip(labels, ["Head", *heads], strict=True))
        return [(name,) for name in labels]

    def average(self, row: Row) -> float | None:
        return row.cells[len(self.tasks)].mean

    def heading_at(self, number: int) -> str | None:
        """The title of the section that this row starts, if it starts one. The unranked rows' is empty."""
        row, before = self.rows[number], self.rows[number - 1]
        if not number:
            return row.group or None
        return None if (row.group, row.ranked) == (before.group, before.ranked) else row.group


def build_table(
    records: Sequence[Record], metric: str | None = None, names: Names | None = None, timed: bool = True
) -> Table:
    """From the records of one suite and backbone, with at most one for each row, task and seed."""
    suites_metric = records[0].metric
    records = [replace(record, metric=metric) for record in records] if metric else records
    first = records[0]
    plans = sorted((record.planned_tasks for record in records), key=len, reverse=True)
    tasks = list(dict.fromkeys((source, target) for plan in plans for source, target in plan))
    groups = group_by(records, _row_key)
    shared = shared_changes([group[0] for group in groups])
    averaged = _averaged_tasks(groups, tasks)
    rows = [
        Row(name, _cells(group, tasks, averaged, timed), not group[0].uses_target_labels, group)
        for name, group in zip(labels_of(groups, shared, names or {}), groups, strict=True)
    ]
    seeds = [(row.label, planned_seeds(row.records)) for row in rows]
    rows.sort(key=lambda row: not row.ranked)
    headers, legend = task_names(tasks)

    counts = sorted({count for _, count in seeds})
    over = "one seed" if counts == [1] else f"mean ± s.d. over {' or '.join(map(str, counts))} seeds"
    score = f"{METRICS[first.metric].title} (%)"
    title = f"{first.suite}, {first.backbone}: {score}, {over}"
    how = f"from {over}" if counts == [1] else f"as the {over}"
    caption = f"{score[0].upper()}{score[1:]} on {first.suite} with {first.backbone} features, {how}."
    notes = [f"{legend} Time is the mean for one run.".strip() if timed else legend]
    if not rows[-1].ranked:
        notes.append("† uses target labels, so it is never ranked.")
    if first.metric != suites_metric and any(r.selection.get("validator") == ORACLE for r in records):
        notes.append(f"The oracle chose by {METRICS[suites_metric].title}.")
    if len(heads := heads_of(rows)) == 1 and "head" not in shared:
        notes.append(f"Deep methods use the {heads[0]} head.")
    notes += row_notes({row.label: row.records for row in rows}, timed)
    if len({record.core for record in records}) > 1:
        notes += ["The rows ran on different versions of udabench's loop. Run them again to compare alike."]
    if shared:
        notes.append(f"Settings: {assignments(shared, ', ')}.")
    if len(counts) > 1:
        notes.append(f"Seeds: {', '.join(f'{name} {count}' for name, count in seeds)}.")
    if left_out := [name for name, task in zip(headers, tasks, strict=True) if task not in averaged]:
        notes.append(f"Avg leaves out {', '.join(left_out)}, which not all rows were run on.")
    if len(averaged) < first.suite_tasks:
        notes.append(f"Avg covers {len(averaged)} of the suite's {first.suite_tasks} tasks.")
    if any(cell.mean is None for row in rows for cell in row.cells[: len(tasks) + 1]):
        notes.append("No mean is given where a run failed or is missing; 3/5 means 3 of 5 runs are done.")
    notes += data_notes(records)
    columns = [*headers, "Avg", *["Time"] * timed]
    return Table(title, columns, _mark_best(rows), notes, caption, tasks, averaged)


def heads_of(rows: Sequence[Row]) -> list[str]:
    return sorted({head for row in rows for head in row.heads})


def planned_seeds(records: Sequence[Record]) -> int:
    return max(record.planned_seeds for record in records)


def _row_key(record: Record) -> str:
    """A sweep's row is its procedure: its grid and validator stand in for the settings chosen."""
    grid, budget, validator = map(record.selection.get, ("grid", "budget", "validator"))
    settings = record.settings | (grid or {})
    if "finetune" in (grid or ()):  # which also decides the budget, unless the user does
        settings |= {key: None for key in BUDGET if key not in record.changes}
    return json.dumps([record.method, record.code, settings, grid, budget, validator], sort_keys=True)


def task_names(tasks: Sequence[Pair]) -> tuple[list[str], str]:
    """Short headers, and a sentence that explains their letters."""
    domains = dict.fromkeys(domain for task in tasks for side in task for domain in side.split("+"))
    short = _abbreviations(domains)
    keys = [f"{letters}: {name}" for name, letters in short.items() if letters.lower() != name.lower()]
    headers = ["→".join("+".join(short[name] for name in side.split("+")) for side in task) for task in tasks]
    return headers, f"{', '.join(keys)}." if keys else ""


def _averaged_tasks(groups: Sequence[Sequence[Record]], tasks: Sequence[Pair]) -> list[Pair]:
    """The tasks that Avg covers in every row: of the rows' plans, the one that uses the most cells.

    So one row's extra task costs the others nothing. Scores and failures play no part in the choice.
    """
    plans = [{tuple(task) for record in group for task in record.planned_tasks} for group in groups]

    def worth(plan: set) -> tuple[int, int]:
        rows = sum(plan <= other for other in plans)
        return rows * len(plan), rows

    best = max(plans, key=worth)
    return [task for task in tasks if task in best]


def labels_of(groups: Sequence[Sequence[Record]], hiding: Collection[str], names: Names) -> list[str]:
    """Each row's, with its marks. `names` has those that the user chose."""
    labels = [label(group[0], hiding) for group in groups]
    uses = Counter(labels)
    for number, group in enumerate(groups):
        if uses[labels[number]] > 1 and group[0].selection:
            labels[number] += search_of(group[0])
        if (first := group[0]).key in names:  # rows that share a name keep what tells them apart
            name, is_alone = names[first.key]
            rest = " †" * first.uses_target_labels if is_alone else labels[number].removeprefix(first.method)
            labels[number] = name + rest
        if any(record.finetune for record in group):
            labels[number] += TUNED_MARK
        if any(record.uses_class_names for record in group):
            labels[number] += NAMES_MARK
        if any(record.idle_terms for record in group):
            labels[number] += IDLE_MARK
        if any(record.outdated for record in group):
            labels[number] += OUTDATED_MARK
    if names and (twice := [name for name, count in Counter(labels).items() if count > 1]):
        raise UsageError(f"Two rows of one table would be named '{twice[0]}'.")
    return labels


def _cells(
    records: Sequence[Record], tasks: Sequence[Pair], averaged: Sequence[Pair], timed: bool
) -> list[Cell]:
    seeds = planned_seeds(records)
    scores: dict[Pair, dict[int, float]] = {task: {} for task in tasks}
    done = [record for record in records if record.status == "ok"]
    for record in done:
        scores[record.task][record.seed] = record.score
    failed = {record.task for record in records if record.status == "failed"}

    def cell(task: Pair) -> Cell:
        if len(scores[task]) == seeds:
            return _mean(list(scores[task].values()))
        return Cell("failed" if task in failed else f"{len(scores[task])}/{seeds}")

    average = Cell(NOTHING)
    if all(len(scores[task]) == seeds for task in averaged):
        average = _mean([fmean(scores[task][seed] for task in averaged) for seed in range(seeds)])
    counted = [record for record in done if record.task in averaged] or done
    time = _duration(fmean(record.seconds for record in counted)) if counted else NOTHING
    return [*map(cell, tasks), average, *[Cell(time)] * timed]


def _mean(values: Sequence[float]) -> Cell:
    mean = fmean(values)
    return Cell(f"{mean:.1f}", mean, spread=f"{stdev(values):.1f}" if len(values) > 1 else "")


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

    def marked(row: Row) -> Row:
        cells = [replace(cell, best=cell.text == best) for cell, best in zip(row.cells, bests, strict=True)]
        return replace(row, cells=cells)

    return [marked(row) if row.ranked else row for row in rows]


def _abbreviations(domains: Collection[str]) -> dict[str, str]:
    """Initials where they tell the domains apart, else up to three letters or a number, else the names."""
    starts = [{domain: domain[:length].capitalize() for domain in domains} for length in (1, 2, 3)]
    numbered = {domain: re.sub(r"(?<=.)\D+(?=\d+$)", "", domain).capitalize() for domain in domains}
    for short in (*starts, numbered) if all(domain[-1].isdigit() for domain in domains) else starts:
        if len(set(short.values())) == len(domains) and all(map(str.isalnum, short.values())):
            return short
    return {domain: domain for domain in domains}
