"""Reading a user's file of features, whatever its format."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from udabench.datasets.files import blaming
from udabench.errors import some
from udabench.features import arrays, tables
from udabench.features.columns import as_labels
from udabench.features.rows import Reading, Rows

_ARRAYS = {
    ".npz": arrays.load_npz,
    ".npy": arrays.load_npy,
    ".mat": arrays.load_mat,
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), arrays.load_hdf5),
}
_TABLES = (".csv", ".tsv", ".tab", ".txt")


def read_rows(path: Path, reading: Reading, labels: Path | None = None) -> Rows:
    """The rows of a file. `labels` is a second file, for formats that hold one array."""
    if labels:
        reading = replace(reading, label_column=reading.label_column or "none")
    with blaming(path):
        if load := _ARRAYS.get(path.suffix.lower()):
            rows = arrays.array_rows(load(path), reading)
        elif path.suffix.lower() in _TABLES:
            rows = tables.read_table(path, reading)
        else:
            raise ValueError(f"save it in one of these formats: {some([*_ARRAYS, *_TABLES], 20)}")
        if labels:
            rows = arrays.upright(replace(rows, labels=_read_labels(labels, rows.features.shape)), None)
        return rows.checked()


def _read_labels(path: Path, counts: tuple[int, ...]) -> np.ndarray:
    with blaming(path):
        if load := _ARRAYS.get(path.suffix.lower()):
            if len(found := load(path)) != 1:
                raise ValueError(f"a file of labels holds one array, not: {some(found)}")
            return found.popitem()[1]
        lines = [line.strip().strip('"') for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
        return as_labels(lines[1:] if len(lines) - 1 == counts[0] and lines[0] not in lines[1:] else lines)
