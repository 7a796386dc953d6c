"""The optional columns of a table, which say more about a run than its score does."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import fmean

import numpy as np

from udabench.records.record import Record
from udabench.records.store import Store
from udabench.reports.table import NOTHING, Cell, Row, Table

_MOST_ROWS = 1000  # of each domain
_LEAST_ROWS = 10


@dataclass(frozen=True)
class Column:
    header: str
    field: str  # in JSON and CSV
    of: Callable[[Record], float | None]
    form: str
    note: str
    if_lacking: str

    def added_to(self, table: Table) -> Table:
        """As a mean over the runs that Avg covers."""
        cells = [self._cell(row, table) for row in table.rows]
        rows = [replace(row, cells=[*row.cells, cell]) for row, cell in zip(table.rows, cells, strict=True)]
        lacking = any(table.average(row) is not None and row.cells[-1].mean is None for row in rows)
        note = f"{self.note} {self.if_lacking}" if lacking else self.note
        return replace(table, columns=[*table.columns, self.header], rows=rows, notes=[*table.notes, note])

    def _cell(self, row: Row, table: Table) -> Cell:
        values = [self.of(record) for record in row.records if record.task in table.averaged]
        known = [value for value in values if value is not None]
        if table.average(row) is None or not known or len(known) < len(values):
            return Cell(NOTHING)
        return Cell(format(fmean(known), self.form), fmean(known))


def a_distance(source: np.ndarray, target: np.ndarray) -> float | None:
    """2 (1 - 2 e), where e is the held-out error of a linear classifier that tells the domains apart."""
    from sklearn.linear_model import RidgeClassifierCV
    from sklearn.preprocessing import scale

    if (count := min(_MOST_ROWS, len(source), len(target))) < _LEAST_ROWS:
        return None
    random = np.random.default_rng(0)
    samples = [random.choice(side, count, replace=False) for side in (source, target)]
    pairs = np.stack(samples, axis=1)
    if not np.isfinite(pairs).all():
        return None
    rows, domains = scale(pairs.reshape(2 * count, -1).astype(float)), np.arange(2 * count) % 2
    half = count // 2 * 2
    classifier = RidgeClassifierCV(np.logspace(-1, 5, 7)).fit(rows[:half], domains[:half])
    return max(0.0, 4 * classifier.score(rows[half:], domains[half:]) - 2)


def _of_embeddings(record: Record) -> float | None:
    return _of_stored(Store.of(record.suite), record.key, record.created)


@lru_cache(maxsize=10_000)
def _of_stored(store: Store, key: str, created: str) -> float | None:
    kept = store.arrays(key, "embedding") if store.reuse(key, ["embedding"]) else {}
    return a_distance(kept["source"], kept["target"]) if kept else None


COLUMNS = {
    "calibration": Column(
        "ECE",
        "calibration_error",
        lambda record: record.calibration_error,
        ".1f",
        "ECE is the expected calibration error, in points; lower is better.",
        "A row that an earlier udabench ran has none.",
    ),
    "a-distance": Column(
        "A-dist",
        "a_distance",
        _of_embeddings,
        ".2f",
        "A-dist is the proxy A-distance between the domains' embeddings, from 0 (alike) to 2 (apart).",
        "It needs a method with an embedding, run with --keep embedding.",
    ),
}
