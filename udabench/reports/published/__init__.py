"""The tables of the BJDA paper, cell for cell: one CSV file a suite. They are shown, and never ranked."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from statistics import fmean
from typing import Any

from udabench.errors import UsageError
from udabench.records.row_names import unmarked
from udabench.reports.table import NOTHING, Cell, Row, Table, task_names
from udabench.suites.suite import Pair, select_pairs

_PAPER = "Liu, Ren, Xu and Huang, Bures Joint Distribution Alignment with Dynamic Margin"
_END_TO_END = "The paper's Source-only row repeats the literature's figures for a network trained end to end."
_ROUNDING = 0.1  # what rounded cells and a rounded average can explain
_ABLATIONS = {  # the paper's rows that are a method with a setting here
    "bjda:weight=0.0": "BJDA w/o alignment",
    "bjda:margin_weight=0.0": "BJDA w/o margin",
    "bjda:alignment=wasserstein": "BJDA Wasserstein",
    "bjda:alignment=density": "BJDA density",
    "bjda:alignment=lmmd": "BJDA LMMD",
}

# By suite: the paper's table, the features that it names, and what a reader should know.
SOURCES = {
    "imageclef": ("Tables I and VII", "ResNet-50", _END_TO_END),
    "office-caltech10-decaf": (
        "Table II",
        "DeCAF6",
        "The paper's Source-only W→C, printed as 69.6.7, is read as 69.6.",
    ),
    "adaptiope": ("Table III", "ResNet-50", ""),
    "office31-refurb": ("Table IV", "ResNet-50", ""),
    "office-home": ("Table V", "ResNet-50", f"{_END_TO_END} Others' reruns of it give 58 to 63."),
    "domainnet": (
        "Table VI",
        "ResNet-101",
        "The table's rows are read as sources, against its caption. Its MCD block looks transposed.",
    ),
}


@dataclass(frozen=True)
class Published:
    suite: str
    tasks: Sequence[Pair]  # those to show
    cells: dict[str, dict[Pair, Cell]]  # by method
    averages: dict[str, float]  # as printed

    @classmethod
    def of(cls, suite: str) -> Published:
        if suite not in SOURCES:
            raise UsageError(f"There are no published figures for '{suite}', only for: {', '.join(SOURCES)}.")
        header, *rows = csv.reader((files(__name__) / f"{suite}.csv").read_text("utf-8").splitlines())
        tasks = [(source, target) for source, target in (name.split(":") for name in header[1:-1])]
        cells = {row[0]: dict(zip(tasks, map(_cell, row[1:-1]), strict=True)) for row in rows}
        return cls(suite, tasks, cells, averages={row[0]: float(row[-1]) for row in rows})

    def only(self, methods: Sequence[str], tasks: Sequence[str]) -> Published:
        """These tasks, in the rows of these methods; in all rows if the paper has none of the methods."""
        rows = {row for method in methods for row in self.rows_of(method)}
        cells = {row: cells for row, cells in self.cells.items() if row in rows or not rows}
        return replace(self, tasks=select_pairs(self.tasks, tasks), cells=cells)

    def rows_of(self, method: str) -> list[str]:
        """The rows for a name as udabench, the paper or a table's label spells it."""
        name = re.sub(r" \(.*", "", unmarked(method))
        for spelling in (_ABLATIONS.get(name.casefold(), name), name.partition(":")[0]):
            if rows := [row for row in self.cells if _letters(row) == _letters(spelling)]:
                return rows
        return []

    def alone(self, timed: bool = True) -> Table:
        """The table of a suite without runs."""
        names, legend = task_names(self.tasks)
        title = f"{self.suite}: published accuracy (%)"
        caption = f"Published accuracy (%) on {self.suite}."
        empty = Table(title, [*names, "Avg", *["Time"] * timed], [], [legend] if legend else [], caption)
        return self.under(replace(empty, tasks=self.tasks, averaged=self.tasks))

    def under(self, table: Table) -> Table:
        """The table with the published rows added. Their Avg is the mean of their cells, as ours is."""
        tables, features, caveat = SOURCES[self.suite]
        rows, slips = [], []
        for method, cells in self.cells.items():
            shown = [cells.get(task, Cell(NOTHING)) for task in table.tasks]
            averaged = [cells.get(task, Cell(NOTHING)) for task in table.averaged]
            average = Cell(NOTHING) if Cell(NOTHING) in averaged else _cell(f"{_mean(averaged):.1f}")
            label = f"{method} (published, {features})"
            others = [Cell(NOTHING)] * (len(table.columns) - len(shown) - 1)
            rows.append(Row(label, [*shown, average, *others], ranked=False))
            mean = _mean(cells.values())
            if abs(mean - self.averages[method]) > _ROUNDING:
                slips.append(f"{method} {self.averages[method]} for {mean:.1f}")
        note = f"Published rows are from {tables} of {_PAPER}. They were not run here, and are not ranked."
        if caveat:
            note += f" {caveat}"
        if slips:
            note += f" The paper's printed averages differ from its cells: {', '.join(slips)}."
        return replace(table, rows=[*table.rows, *rows], notes=[*table.notes, note])

    def entries(self) -> Iterator[dict[str, Any]]:
        """One for each method and task, with the fields of a run."""
        about = {"suite": self.suite, "backbone": SOURCES[self.suite][1], "status": "published"}
        for method, cells in self.cells.items():
            row = about | {"label": f"{method} (published)", "method": method}
            for source, target in self.tasks:
                yield row | {"source": source, "target": target, "accuracy": cells[source, target].mean}


def _letters(name: str) -> str:
    """`BJDA+PL` and `bjda-pl` are one name."""
    return re.sub(r"[\W_]", "", name.casefold())


def _cell(text: str) -> Cell:
    mean, _, spread = text.partition("±")
    return Cell(f"{float(mean):.1f}", float(mean), spread)


def _mean(cells: Iterable[Cell]) -> float:
    return fmean(float(cell.text) for cell in cells)
