"""One table across suites: which method to use. Each suite and backbone counts once."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from udabench.arguments import group_by
from udabench.errors import UsageError, first_few
from udabench.records.datasets import on_development_data
from udabench.records.record import Record
from udabench.records.row_names import (
    DEFAULT_BASELINE,
    SOURCE_ONLY,
    assignments,
    identity,
    shared_changes,
    unmarked,
)
from udabench.reports.notes import outdated_notes, row_notes
from udabench.reports.statistics import baseline_of, complete_rows, mean_ranks, number
from udabench.reports.table import Cell, Names, Row, Table, labels_of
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


class Overview:
    """Of the tables that have a complete baseline."""

    def __init__(self, tables: Sequence[Table], baseline: str, names: Names) -> None:
        titled = _by_title(tables)
        self._bases: dict[str, Row] = {}
        for title, table in titled.items():
            with suppress(UsageError):
                if table.average(base := baseline_of(table, baseline)) is not None:
                    self._bases[title] = base
        self._suites = {title: titled[title] for title in self._bases}
        self._left_out = [title for title in titled if title not in self._bases]
        self._baseline = SOURCE_ONLY if baseline == DEFAULT_BASELINE else baseline
        if len(self._suites) < 2:
            lack = (
                f" {self._baseline} lacks results on {first_few(self._left_out)}." if self._left_out else ""
            )
            raise UsageError(f"An overview needs its baseline on two or more suites or backbones.{lack}")
        self._scores: dict[tuple[str, str], np.ndarray] = {}  # by method and suite, on each task
        records: list[Record] = []
        for title, table in self._suites.items():
            for row, scores in zip(*complete_rows(table), strict=True):
                self._scores[identity(row.records[0]), title] = scores
                records += row.records
        groups = group_by(records, identity)
        self._shared = shared_changes([group[0] for group in groups])
        self._records = dict(zip(labels_of(groups, self._shared, names), groups, strict=True))

    def standings(self) -> list[Standing]:
        """Best first."""
        methods = {label: identity(records[0]) for label, records in self._records.items()}
        rivals = [m for m in methods.values() if all((m, title) in self._scores for title in self._suites)]
        scores = (np.array([self._scores[m, title] for m in rivals]) for title in self._suites if rivals)
        ranks = list(map(mean_ranks, scores))
        found = []
        for label, method in methods.items():
            gains = dict(self._gains(method))
            if method not in rivals:
                found.append(Standing(label, gains))
                continue
            rank = fmean(each[rivals.index(method)] for each in ranks)
            others = [gain for title, gain in gains.items() if title not in self._developed]
            figures = fmean(gains.values()), fmean(others) if others else None, min(gains.values())
            found.append(Standing(label, gains, rank, *figures))
        return sorted(found, key=lambda each: (each.mean_rank or np.inf, -fmean(each.gains.values())))

    def table(self) -> Table:
        mixed, rows = 0 < len(self._developed) < len(self._suites), []
        for each in self.standings():
            gains = [
                each.gain,
                *[each.gain_elsewhere] * mixed,
                each.worst,
                *map(each.gains.get, self._suites),
            ]
            cells = [Cell(number(each.mean_rank, ".1f")), *(Cell(number(gain)) for gain in gains)]
            rows.append(Row(each.label, cells, each.mean_rank is not None, self._records[each.label]))
        bases = {unmarked(row.label) for row in self._bases.values()}
        base = bases.pop() if len(bases) == 1 else f"each suite's best {self._baseline}"
        title = f"Mean rank and gain over {base} (points), in {len(self._suites)} comparisons"
        columns = ["Rank", "Gain", *["Elsewhere"] * mixed, "Worst", *self._suites]
        return Table(title, columns, rows, list(self._notes(rows, mixed)), f"{title}.")

    @property
    def _developed(self) -> list[str]:
        return [title for title, table in self._suites.items() if on_development_data(table.sample)]

    def _gains(self, method: str) -> Iterator[tuple[str, float]]:
        for title, base in self._bases.items():
            if (scores := self._scores.get((method, title))) is not None:
                yield title, float(scores.mean() - self._scores[identity(base.records[0]), title].mean())

    def _notes(self, rows: Sequence[Row], mixed: bool) -> Iterator[str]:
        yield (
            "Rank is the mean over suites of a method's mean rank on their tasks, where 1 is best. "
            "Gain is the mean of the suites' columns, and Worst the lowest."
        )
        if not rows[-1].ranked:
            yield "A row that lacks results on a suite is not ranked."
        if self._left_out:
            yield f"Left out, since {self._baseline} lacks results there: {'; '.join(self._left_out)}."
        if self._developed:
            others = " Elsewhere is the gain on the other suites." if mixed else ""
            yield f"The built-in defaults were chosen on data of {'; '.join(self._developed)}.{others}"
        for titles in group_by(self._suites, lambda title: self._suites[title].sample.metric):
            if (metric := self._suites[titles[0]].sample.metric) != "accuracy":
                yield f"The score is {METRICS[metric].title} for {'; '.join(titles)}."
        if partly := [title for title, t in self._suites.items() if len(t.averaged) < t.sample.suite_tasks]:
            yield f"Only some tasks count for {'; '.join(partly)}."
        if self._shared:
            yield f"Settings: {assignments(self._shared, ', ')}."
        yield from row_notes(self._records, timed=False)
        yield from outdated_notes([record for row in rows for record in row.records])


def _by_title(tables: Sequence[Table]) -> dict[str, Table]:
    with_runs = [table for table in tables if table.rows[0].records]
    once = len({table.sample.suite for table in with_runs}) == len(with_runs)
    return {t.sample.suite if once else f"{t.sample.suite}, {t.sample.backbone}": t for t in with_runs}
