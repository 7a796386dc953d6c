"""Which columns of a table are its features, its labels and its rows' names."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from udabench.console import say, warn
from udabench.datasets.names import align, plain, respelt_alike
from udabench.errors import some
from udabench.features.rows import LABEL_NAMES, PATH_NAMES, Reading, Rows, counts_up

_INDEX_NAMES = (*PATH_NAMES, "index", "idx", "unnamed:0", "sample", "sampleid", "row")
_LABEL_LIKE = re.compile(rf"(true)?({'|'.join(LABEL_NAMES)})(id|idx|index|code|num|number|name|true)?")
_SURE_COUNT = 10  # consecutive numbers that no feature has by chance
_QUANTITY = re.compile(r"\W{0,3}\d[\d\W]*(?<!\.)[^\d.]{0,4}")  # such as $1,200.50 or 12 kg, but not 1.jpg
_ASK = "Pass --label-column with its name, or first, last or none"


@dataclass(frozen=True)
class Table:
    header: Sequence[str]  # empty without one
    numbers: Mapping[int, np.ndarray]  # by column
    texts: Mapping[int, Sequence[str]]  # by column
    spelt: Mapping[int, Sequence[str]]  # the numbers that may be names, as written
    lines: Sequence[int]  # each row's line in the file
    faults: Mapping[int, tuple[int, str]]  # by column of numbers, the first line and cell that has none

    def name(self, column: int) -> str:
        named = self.header and self.header[column]
        return f"column {column + 1}" + (f" ('{named}')" if named else "")

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        columns = defaultdict(list)
        for column, name in enumerate(self.header):
            columns[plain(name)].append(column)
        return columns

    def called(self, names: Sequence[str]) -> list[int]:
        return sorted(column for name in names for column in self._by_name.get(name, []))

    def cells(self, column: int) -> Sequence[str]:
        if cells := self.texts.get(column) or self.spelt.get(column):
            return cells
        return [f"{value:.17g}" for value in self.numbers[column]]

    def check(self, column: int) -> None:
        """Refuse a column of numbers with a gap."""
        if column in self.faults:
            line, cell = self.faults[column]
            content = f"'{cell}', not a finite number" if cell.strip() else "empty"
            raise ValueError(f"line {line}, {self.name(column)} is {content}")


def number(cell: str) -> float | None:
    try:
        return None if "_" in cell else float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None


def as_labels(cells: Sequence[str]) -> np.ndarray:
    numbers = list(map(number, cells))
    return np.array(respelt_alike(cells) if None in numbers else numbers)


def may_name_rows(header: Sequence[str], column: int) -> bool:
    return column == 0 or any(plain(name) in _INDEX_NAMES for name in header[column : column + 1])


def table_rows(table: Table, reading: Reading) -> Rows:
    named = table.called(LABEL_NAMES)
    filled = [column for column, cells in table.texts.items() if any(cells) or column in named]
    columns = sorted([*table.numbers, *filled])
    asked = None if reading.width else _asked_for(table, columns, reading.label_column)
    labelling = [column for column in columns if _headed_as_labels(table, column)]
    taken = {asked, *labelling, *(align(reading.columns, table.header) if reading.width else ())}
    ids = [column for column in columns if column not in taken and _names_rows(table, column, columns[0])]
    rest = [column for column in columns if column not in ids]
    if reading.width:
        label, features = None, _fitting(table, [c for c in rest if c not in labelling], reading)
    else:
        label = asked if reading.label_column else _label_column(table, rest)
        features = [column for column in rest if column != label and column not in labelling]
        if others := [table.name(column) for column in labelling if column != label]:
            warn(f"Leaving out {some(others)}, headed as labels. A feature needs another name.")
    for column in features:
        if column in table.texts:
            line, cell = next(
                c for c in zip(table.lines, table.texts[column], strict=True) if number(c[1]) is None
            )
            raise ValueError(
                f"line {line}, {table.name(column)} is '{cell}', but features must be plain numbers. "
                "Encode or remove the column or, if it holds the labels, pass --label-column"
            )
        table.check(column)
    if not features:
        raise ValueError("it has no columns of features")
    telling = [*table.texts, *table.called(PATH_NAMES), *table.called(_INDEX_NAMES), *ids]  # the best first
    return Rows(
        np.stack([table.numbers[column] for column in features], axis=1),
        np.array([]) if label is None else _labels(table, label),
        table.cells(min(ids, key=telling.index)) if ids else (),
        [table.header[column] for column in features if table.header],
        places=features,
        counters=[table.header[c] for c in ids if c in table.numbers and table.header and table.header[c]],
    )


def _headed_as_labels(table: Table, column: int) -> bool:
    """Such as `label` or `class_id`. A `y` is a coordinate if it has fractions, or lies beside an `x`."""
    if column in table.called(["y"]):
        return _may_be_labels(table, column) and (column in table.texts or not table.called(["x"]))
    return bool(table.header and _LABEL_LIKE.fullmatch(plain(table.header[column])))


def _asked_for(table: Table, columns: Sequence[int], name: str | None) -> int | None:
    if name in (None, "none"):
        return None
    if (column := align([str(name)], table.header)[0]) >= 0:
        return column
    if name not in ("first", "last"):
        raise ValueError(f"it has no column '{name}'. Its header: {some(table.header, 10) or 'none'}")
    return columns[0 if name == "first" else -1]


def _names_rows(table: Table, column: int, first: int) -> bool:
    """An index or file name: headed as one, text that never repeats, or numbers that count the rows."""
    if column in table.called(LABEL_NAMES):
        return False
    if column in table.called(_INDEX_NAMES) or (column == first and table.header and not table.header[first]):
        return column in table.texts or not (table.numbers[column] % 1 > 0).any() or len(table.lines) == 1
    if cells := table.texts.get(column):
        distinct = len(set(cells)) == len(cells) and (len(cells) > 2 or column == first)
        guessed = distinct and not _are_quantities(cells)
    else:
        values = table.numbers[column]
        guessed = (column == first and len(values) > 3 and counts_up(values)) or _is_counter(values)
    if guessed:
        say(f"Taking {table.name(column)} for the rows' names, not for a feature.")
    return guessed


def _is_counter(values: np.ndarray) -> bool:
    """Consecutive whole numbers, from any start and in any order."""
    return len(values) >= _SURE_COUNT and values[0] % 1 == 0 and bool((np.diff(np.sort(values)) == 1).all())


def _label_column(table: Table, columns: Sequence[int]) -> int | None:
    """The one that is headed as such, or else the only text, or else whole numbers at one end."""
    named = [column for column in table.called(LABEL_NAMES) if _may_be_labels(table, column)]
    if len(named) > 1:  # beside `label`, a `y` is a coordinate
        named = [column for column in named if column not in table.called(["y"])] or named
    candidates = named or [c for c in columns if c in table.texts and not _are_quantities(table.texts[c])]
    if len(candidates) > 1:
        raise ValueError(f"its labels may be in {' or '.join(map(table.name, candidates[:3]))}. {_ASK}")
    if candidates:
        return candidates[0]
    whole = [column for column in columns if column in table.numbers and _is_whole(table.numbers[column])]
    ends = [column for column in dict.fromkeys([*columns[:1], *columns[-1:]]) if column in whole]
    if not ends:
        return None
    if ends == whole[:1] == whole[-1:] and all(number(name) is not None for name in table.header if name):
        return ends[0]
    if ends == [columns[-1]] and not table.header and 10 * len(whole) < len(columns):
        return ends[0]
    raise ValueError(f"{' and '.join(map(table.name, ends))} may hold labels or features. {_ASK}")


def _may_be_labels(table: Table, column: int) -> bool:
    return column in table.texts or column not in table.called(["y"]) or _is_whole(table.numbers[column])


def _are_quantities(cells: Sequence[str]) -> bool:
    """Numbers in a spelling that is not read, which must never pass for names."""
    return all(map(_QUANTITY.fullmatch, cells)) and 2 * len(set(cells)) > len(cells)


def _is_whole(values: np.ndarray) -> bool:
    """Whole numbers that vary: a constant column is a dead feature."""
    values = values[np.isfinite(values)]
    return len(np.unique(values)) > 1 and not (values % 1).any()


def _fitting(table: Table, columns: list[int], reading: Reading) -> list[int]:
    """The features for a model of known width. Whatever labels the table has are left out unread."""
    places = align(reading.columns, table.header)
    if places and len(set(places) - {-1}) == len(places):
        return places
    if len(columns) - 1 != reading.width:
        return columns
    label = _asked_for(table, columns, reading.label_column)
    label = _label_column(table, columns) if label is None else label
    return [column for column in columns if column != label]


def _labels(table: Table, column: int) -> np.ndarray:
    if column in table.numbers:
        table.check(column)
        return table.numbers[column]
    cells = table.texts[column]
    if not any(cells):
        return np.array([])
    if "" in cells:
        raise ValueError(f"line {table.lines[cells.index('')]} has no label in {table.name(column)}")
    return as_labels(cells)
