"""Features in CSV and TSV, as scripts and spreadsheets write them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from udabench.features.columns import Table, number, table_rows
from udabench.features.rows import LABEL_NAMES, Reading, Rows, check_size

Line = tuple[int, list[str]]  # its number in the file, and its cells

_SEPARATORS = "\t;|, "
_SAMPLE = 50  # lines that decide the layout
_THOUSANDS = re.compile(r"\s*[+-]?[1-9]\d{0,2},\d{3}\s*")


@dataclass(frozen=True)
class _Layout:
    width: int
    numeric: list[int]  # the columns that hold numbers


def read_table(path: Path, reading: Reading) -> Rows:
    with path.open(encoding="utf-8-sig", newline="") as file:
        start = list(islice(file, 2 * _SAMPLE))
        separator = max(_SEPARATORS, key=lambda separator: _numbers_in(start[-10:], separator))
        lines = _lines(chain(start, file), separator)
        sample = list(islice(lines, _SAMPLE))
        layout = _layout([cells for _, cells in sample])
        header, first = _header(sample, layout)
        return table_rows(_body(chain(sample[first:], lines), layout, header), reading)


def _lines(text: Iterable[str], separator: str) -> Iterator[Line]:
    """Without empty lines, and without the empty cells that end a line."""
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield reader.line_num, cells


def _numbers_in(text: Sequence[str], separator: str) -> int:
    try:
        return sum(number(cell) is not None for _, cells in _lines(text, separator) for cell in cells)
    except csv.Error:  # with the wrong separator, a wide line is one overlong cell
        return 0


def _layout(sample: Sequence[list[str]]) -> _Layout:
    """What most of the lines with numbers agree on."""
    data = [cells for cells in sample if any(number(cell) is not None for cell in cells)]
    if not data:
        raise ValueError("it has no rows of numbers")
    lengths = Counter(map(len, data))
    width = max(lengths, key=lambda length: (lengths[length], length))
    data = [cells for cells in data if len(cells) == width]
    counts = [sum(number(cell) is not None for cell in column) for column in zip(*data, strict=True)]
    return _Layout(width, [column for column, count in enumerate(counts) if 2 * count >= len(data)])


def _header(sample: Sequence[Line], layout: _Layout) -> tuple[list[str], int]:
    """The column names, if any, and where the data starts. Titles may come before both."""

    def names_labels(cells: list[str]) -> bool:
        others = {cell for _, line in sample if line is not cells for cell in line}
        return any(cell.strip().lower() in LABEL_NAMES and cell not in others for cell in cells)

    def is_data(cells: list[str]) -> bool:
        values = [number(cells[column]) for column in layout.numeric if column < len(cells)]
        numbers = [value for value in values if value is not None]
        counting = len(numbers) > 2 and numbers in [list(range(n, n + len(numbers))) for n in (0, 1)]
        comment = cells[0].partition(" ")[0] == "#"  # but not a spreadsheet's #DIV/0!
        return bool(numbers) and not (counting or comment or names_labels(cells))

    first = next((place for place, (_, cells) in enumerate(sample) if is_data(cells)), None)
    if first is None:
        raise ValueError("it has no rows of numbers")
    headers = [cells for _, cells in sample[:first] if len(cells) >= max(layout.width - 1, 2)]
    if not headers:
        return [], first
    header = [cell.strip() for cell in next(filter(names_labels, headers), headers[-1])]
    header[0] = header[0].lstrip("# ")
    if not header[0] and len(header) > layout.width:  # NumPy's "# " before names that spaces separate
        return header[1:], first
    if len(header) < layout.width:  # R names no column of row names
        return ["", *header], first
    return header, first


def _body(lines: Iterable[Line], layout: _Layout, header: list[str]) -> Table:
    """Cells that are no numbers become NaN, to be reported if their column turns out to matter."""
    width = max(layout.width, len(header))
    texts: dict[int, list[str]] = {c: [] for c in range(width) if c not in layout.numeric}
    rows, numbers = [], []
    faults: dict[int, tuple[int, str]] = {}
    commas: list[tuple[int, str]] = []  # the first cell with a comma, or one that proves it a decimal mark
    has_points = False
    for line, cells in lines:
        if len(cells) > width or len(cells) < layout.width - 1:
            raise ValueError(f"line {line} has {len(cells)} values, but the others have {width}")
        cells += [""] * (width - len(cells))
        for column, values in texts.items():
            values.append(cells[column].strip())
        numeric = [cells[column] for column in layout.numeric]
        has_points = has_points or any("." in cell for cell in numeric)
        try:
            row = np.array(numeric, float)
        except ValueError:
            row = np.array([number(cell) for cell in numeric], float)
            if not commas or _THOUSANDS.fullmatch(commas[0][1]):
                commas += [(line, cell) for cell in numeric if "," in cell and number(cell) is not None]
                commas = sorted(commas, key=lambda comma: bool(_THOUSANDS.fullmatch(comma[1])))[:1]
        for place in np.flatnonzero(~(np.abs(row) <= np.finfo(np.float32).max)):
            faults.setdefault(layout.numeric[place], (line, numeric[place]))
        rows.append(row)
        numbers.append(line)
        check_size((len(rows), width))
    if commas and (has_points or _THOUSANDS.fullmatch(commas[0][1])):
        raise ValueError(
            f"line {commas[0][0]} has '{commas[0][1]}', whose comma may mark decimals or thousands. "
            "Save the numbers with decimal points, and without thousands separators"
        )
    columns = dict(zip(layout.numeric, np.array(rows).T, strict=True))
    return Table(header, columns, texts, numbers, faults)
