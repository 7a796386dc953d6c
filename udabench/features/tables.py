"""Features in CSV and TSV, as scripts and spreadsheets write them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from udabench.features.columns import Table, may_name_rows, number, table_rows
from udabench.features.headers import Layout, Line, find_header
from udabench.features.rows import Reading, Rows, check_size

_SEPARATORS = "\t;|, "
_SAMPLE = 50  # lines that decide the layout
_THOUSANDS = re.compile(r"\s*[+-]?[1-9]\d{0,2},\d{3}\s*")


def read_table(path: Path, reading: Reading) -> Rows:
    start = list(islice(_text(path), 2 * _SAMPLE))
    separator = max(_SEPARATORS, key=lambda separator: _numbers_in(start[-10:], separator))
    empty: list[Line] = []
    lines = _lines(_text(path), separator, empty)
    sample = list(islice(lines, _SAMPLE))
    layout = _layout([cells for _, cells in sample])
    header, first = find_header(sample, layout, reading, lambda: _lines(_text(path), separator, []))
    table = _body(chain(sample[first:], lines), layout, header)
    rows = table_rows(table, reading)
    if reading.width and not rows.paths:  # predictions will go by row numbers
        top = sample[first - 1][0] if first else 0
        for line, cells in empty:
            if top < line < table.lines[-1] and len(cells) >= layout.width:
                raise ValueError(f"line {line} has no values. Fill it in, or remove it")
    return rows


def _text(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        yield from file


def _lines(text: Iterable[str], separator: str, empty: list[Line]) -> Iterator[Line]:
    """Without the empty cells that end a line. Lines that have no others go to `empty`."""
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        if not any(cell.strip() for cell in cells):
            empty.append((reader.line_num, cells))
            continue
        while not cells[-1].strip():
            cells.pop()
        yield reader.line_num, cells


def _numbers_in(text: Sequence[str], separator: str) -> int:
    try:
        return sum(number(cell) is not None for _, cells in _lines(text, separator, []) for cell in cells)
    except csv.Error:  # with the wrong separator, a wide line is one overlong cell
        return 0


def _layout(sample: Sequence[list[str]]) -> Layout:
    """What most of the lines with numbers agree on."""
    data = [cells for cells in sample if any(number(cell) is not None for cell in cells)]
    if not data:
        raise ValueError("it has no rows of numbers")
    lengths = Counter(map(len, data))
    width = max(lengths, key=lambda length: (lengths[length], length))
    data = [cells for cells in data if len(cells) == width]
    counts = [sum(number(cell) is not None for cell in column) for column in zip(*data, strict=True)]
    return Layout(width, [column for column, count in enumerate(counts) if 2 * count >= len(data)])


def _body(lines: Iterable[Line], layout: Layout, header: list[str]) -> Table:
    """Cells that are no numbers become NaN, to be reported if their column turns out to matter."""
    width = max(layout.width, len(header))
    texts: dict[int, list[str]] = {c: [] for c in range(width) if c not in layout.numeric}
    spelt: dict[int, list[str]] = {c: [] for c in layout.numeric if may_name_rows(header, c)}
    rows, numbers = [], []
    faults: dict[int, tuple[int, str]] = {}
    commas: list[tuple[int, str]] = []  # the first cell with a comma, or one that proves it a decimal mark
    has_points = False
    for line, cells in lines:
        if len(cells) > width or len(cells) < layout.width - 1:
            raise ValueError(f"line {line} has {len(cells)} values, but the others have {width}")
        cells += [""] * (width - len(cells))
        for column, values in (texts | spelt).items():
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
    return Table(header, columns, texts, spelt, numbers, faults)
