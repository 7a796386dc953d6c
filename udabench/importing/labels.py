"""Labels that come apart from their features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import numpy as np

from udabench.datasets.names import ID_NAMES, LABEL_NAMES, counted, plain
from udabench.errors import first_few
from udabench.importing.arrays import as_array
from udabench.importing.reading import (
    ARRAY_FILES,
    Data,
    chosen_part,
    file_table,
    frame_table,
    is_path,
    split_path,
)
from udabench.importing.request import ReadRequest

if TYPE_CHECKING:
    from udabench.importing.tables import Table


@dataclass(frozen=True)
class GivenLabels:
    values: np.ndarray
    names: Sequence[str] = ()  # of their rows
    key: str = ""  # the names' heading; a mere index has none
    doubtful_first: bool = False  # whether only the number of rows can tell if the first is a header

    def for_rows(self, names: Sequence[str], count: int) -> tuple[np.ndarray, str]:
        """The labels of `count` rows, which may have `names`; and how they were matched."""
        if names and self.names and list(names) != list(self.names) and (places := self._places_of(names)):
            return self.values[places], "by name"
        if self.key and not names and _are_shuffled_row_numbers(self.names):
            raise ValueError(
                "its labels are numbered in another order than its rows: sort them, or drop the numbers"
            )
        if not self.doubtful_first or len(self.values) != count + 1:
            return self.values, "in order"
        if self.values[0] in self.values[1:]:  # pandas heads a series that has no name with 0
            rows = counted(count, "row")
            raise ValueError(f"it has {rows} but {count + 1} labels. If the first is a header, remove it")
        return self.values[1:], "in order"

    def _places_of(self, names: Sequence[str]) -> list[int]:
        """Where each name's label is. Empty if the labels' own names have nothing to do with these."""
        places = {name: place for place, name in enumerate(self.names)}
        if not self.key and list(self.names) == list(map(str, range(len(self.names)))):  # pandas' own index
            if places.keys() == set(names):
                raise ValueError(
                    "its rows and its labels have one index in two orders: align them, or drop it"
                )
            return []
        for spelt in (str, lambda name: PurePosixPath(name).name, lambda name: PurePosixPath(name).stem):
            keys = list(map(spelt, names))
            if len(places) == len(self.names) and len(places.keys() & keys) == len(names):
                return [places[key] for key in keys]
        if self.key or places.keys() & names:
            unlabelled = first_few((name for name in names if name not in places), 3)
            raise ValueError(f"its labels have other names, or repeat some: none for {unlabelled}")
        return []


def read_labels(data: Data, request: ReadRequest, classes: Sequence[str] = ()) -> GivenLabels:
    """A first line that names one of the `classes` is no header."""
    if is_path(data):
        return _from_file(*split_path(data), request, classes)
    if hasattr(data, "to_frame") and hasattr(data, "iloc"):  # a series
        return GivenLabels(np.array(data, object), list(map(str, data.index)))
    if hasattr(data, "columns"):
        return _from_table(frame_table(data), request)
    is_list = isinstance(data, list | tuple) or hasattr(data, "to_numpy")
    return GivenLabels(np.array(data, object) if is_list else as_array(data))


def _from_file(path: Path, part: str, request: ReadRequest, classes: Sequence[str]) -> GivenLabels:
    if load := ARRAY_FILES.get(path.suffix.lower()):
        what = f"the array with the labels, as {path.name}:ARRAY. Its arrays"
        return GivenLabels(chosen_part(load(path), part, what))
    is_text = path.suffix.lower() in (".txt", ".csv", ".tsv", "")
    lines = _single_column(path.read_text("utf-8-sig")) if is_text else []
    if not lines:
        table = file_table(path, part, replace(request, known=None, header=None))
        if table.headed(*map(plain, classes)) and not table.headed(*LABEL_NAMES):
            table = file_table(path, part, replace(request, known=None, header=False))
        if classes and not table.find(request.label_column):  # that names the source's column
            request = replace(request, label_column=None)
        return _from_table(table, request)
    if "" in lines:
        raise ValueError(f"its label number {lines.index('') + 1} is empty. Fill it in, or remove the line")
    if plain(lines[0]) in LABEL_NAMES and lines[0] not in lines[1:]:
        return GivenLabels(np.array(lines[1:], object))
    return GivenLabels(np.array(lines, object), doubtful_first=True)


def _are_shuffled_row_numbers(names: Sequence[str]) -> bool:
    numbers = [int(name) for name in names] if all(map(str.isdecimal, names)) else []
    counts = list(range(len(names))), list(range(1, len(names) + 1))
    return numbers not in counts and sorted(numbers) in counts


def _single_column(text: str) -> list[str]:
    """Its lines, unless they have a separator or each begins with a name of its own and a space."""
    lines = [line.strip().strip('"') for line in text.strip().splitlines()]
    filled = list(filter(None, lines))
    starts = {line.partition(" ")[0] for line in filled if " " in line}
    separated = any(all(separator in line for line in filled[-3:]) for separator in "\t;|,")
    return [] if separated or len(starts) == len(filled) else lines


def _from_table(table: Table, request: ReadRequest) -> GivenLabels:
    import pandas as pd

    cells = pd.concat(table.blocks(range(table.width))).astype(object)
    usual, index = table.headed(*LABEL_NAMES), table.find(request.id_column) or table.headed(*ID_NAMES)
    first_is_unnamed = not table.header or not table.header[0]
    may_be_index = table.width == 2 or (table.width > 2 and first_is_unnamed)
    if not index and may_be_index and 0 not in usual and cells[0].is_unique:
        index = [0]
    found = table.find(request.label_column) if request.label_column else usual
    found = found or [column for column in range(table.width) if column not in index]
    if len(found) != 1:
        raise ValueError(f"its labels may be in {first_few(map(table.name, found))}: pass --label-column")
    if not index:
        return GivenLabels(cells[found[0]].to_numpy())
    key = table.header[index[0]] if table.header else ""
    return GivenLabels(cells[found[0]].to_numpy(), list(map(str, cells[index[0]])), key)
