"""One table across suites: which method to use. Each suite and backbone counts once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from udabench.arguments import group_by
from udabench.errors import UsageError
from udabench.records.datasets import on_development_data
from udabench.records.record import Record
from udabench.records.row_names import (
    DEFAULT_BASELINE,
    SOURCE_ONLY,
    assignments,
    label,
    search_of,
    shared_changes,
)
from udabench.reports.notes import outdated_notes, row_notes
from udabench.reports.statistics import baseline_of, complete_rows, mean_ranks
from udabench.reports.table import NOTHING, Cell, Row, Table, labels_of
from udabench.suites.metrics import METRICS


@dataclass(frozen=True)
class Standing:
    """One method over all suites. One that lacks a suite has only the `gains` of the others."""

    label: str
    gains: dict[str, float]  # over the baseline, by suite
    mean_rank: float | None = None
    gain: float | None = None
    gain_elsewhere: float | None = None  # on the suites that had no part in choosing the defaults
    worst: float | None = None


def standings(
    tables: Sequence[Table], baseline: str, names: Mapping[str, str]
) -> list[tuple[Standing, list[Record]]]:
    """Best first, each with its runs."""
    suites = _by_title(tables)
    scores: dict[tuple[str, str], np.ndarray] = {}  # by method and suite, on each task
    records: list[Record] = []
    for title, table in suites.items():
        for row, tasks in zip(*complete_rows(table), strict=True):
            scores[_identity(row.records[0]), title] = tasks
            records += row.records
    bases = {title: _baseline_average(table, baseline) for title, table in suites.items()}
    groups = group_by(records, _identity)
    methods = [_identity(group[0]) for group in groups]
    rivals = [method for method in methods if all((method, title) in scores for title in suites)]
    ranks = [mean_ranks(np.array([scores[m, title] for m in rivals])) for title in suites if rivals]
    found = []
    for method, name, group in zip(methods, labels_of(groups, _shared(groups), names), groups, strict=True):
        gains = {t: float(scores[method, t].mean() - bases[t]) for t in suites if (method, t) in scores}
        if method not in rivals:
            found.append((Standing(name, gains), group))
            continue
        rank = fmean(each[rivals.index(method)] for each in ranks)
        others = [gain for title, gain in gains.items() if not on_development_data(suites[title].sample)]
        figures = fmean(gains.values()), fmean(others) if others else None, min(gains.values())
        found.append((Standing(name, gains, rank, *figures), group))
    return sorted(found, key=lambda each: (each[0].mean_rank or np.inf, -fmean(each[0].gains.values())))


def overview_table(tables: Sequence[Table], baseline: str, names: Mapping[str, str]) -> Table:
    def number(value: float | None, form: str = "+z.1f") -> Cell:
        return Cell(NOTHING if value is None else format(value, form))

    suites, found = _by_title(tables), standings(tables, baseline, names)
    developed = [title for title, table in suites.items() if on_development_data(table.sample)]
    mixed = 0 < len(developed) < len(suites)
    rows = []
    for each, records in found:
        gains = [each.gain, *[each.gain_elsewhere] * mixed, each.worst, *map(each.gains.get, suites)]
        cells = [number(each.mean_rank, ".1f"), *map(number, gains)]
        rows.append(Row(each.label, cells, ranked=each.mean_rank is not None, records=records))
    notes = [
        "Rank is the mean over suites of a method's mean rank on their tasks, where 1 is best. Gain is the "
        "mean of the suites' columns, and Worst the lowest."
    ]
    if not rows[-1].ranked:
        notes.append("A row that lacks results on a suite is not ranked.")
    if developed:
        others = " Elsewhere is the gain on the other suites." if mixed else ""
        notes.append(
            f"The built-in defaults were chosen on some of the data of {', '.join(developed)}.{others}"
        )
    for metric, titles in ((m, [t for t in suites if suites[t].sample.metric == m]) for m in METRICS):
        if titles and metric != "accuracy":
            notes.append(f"The score is {METRICS[metric].title} for {', '.join(titles)}.")
    if partly := [title for title, t in suites.items() if len(t.averaged) < t.sample.suite_tasks]:
        notes.append(f"Only some tasks count for {', '.join(partly)}.")
    if shared := _shared([records for _, records in found]):
        notes.append(f"Settings: {assignments(shared, ', ')}.")
    notes += row_notes({row.label: row.records for row in rows})
    notes += outdated_notes([record for row in rows for record in row.records])
    base = SOURCE_ONLY if baseline == DEFAULT_BASELINE else baseline
    title = f"Mean rank and gain over {base} (points) on {len(suites)} suites"
    return Table(title, ["Rank", "Gain", *["Elsewhere"] * mixed, "Worst", *suites], rows, notes, f"{title}.")


def _by_title(tables: Sequence[Table]) -> dict[str, Table]:
    samples = [table.sample for table in tables if table.rows[0].records]
    if len(samples) < 2:
        raise UsageError("An overview needs results on two or more suites or backbones.")
    once = len({run.suite for run in samples}) == len(samples)
    titles = [run.suite if once else f"{run.suite}, {run.backbone}" for run in samples]
    return dict(zip(titles, tables, strict=True))


def _baseline_average(table: Table, baseline: str) -> float:
    try:
        row = baseline_of(table, baseline)
    except UsageError as error:
        raise UsageError(f"{table.sample.suite}: {error}") from error
    if (average := table.average(row)) is None:
        raise UsageError(f"The baseline {row.label} lacks results on some tasks of {table.sample.suite}.")
    return average


def _identity(record: Record) -> str:
    """What makes a row the same in two suites, whose recipes may differ."""
    return label(record) + (search_of(record) if record.selection else "")


def _shared(groups: Sequence[Sequence[Record]]) -> dict:
    return shared_changes([group[0] for group in groups])
