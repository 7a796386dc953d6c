"""Where a table lies in a text file: its separator, its titles and its header. pandas reads the rest."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from itertools import islice, pairwise
from typing import IO, NamedTuple

GAPS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "null", "NULL", "None", "<NA>", "?")

type Opener = Callable[[], IO[str]]

_LINES_SAMPLED = 50
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


class Line(NamedTuple):
    number: int
    cells: list[str]


class Layout(NamedTuple):
    separator: str
    header: list[str]  # empty without one
    sample: list[Line]  # the first rows
    width: int


def find_layout(opener: Opener, names: Collection[str], has_header: bool | None = None) -> Layout:
    """Unless the user says whether it `has_header`, a line that holds one of the `names` is the header."""
    samples = {}
    for separator in "\t;|, ":
        with opener() as file:
            samples[separator] = list(islice(filled_lines(file, separator), _LINES_SAMPLED))
    separator = max(samples, key=lambda separator: _fit(samples[separator][-10:]))
    if not (lines := samples[separator]):
        raise ValueError("it is empty")
    widths = Counter(len(line.cells) for line in lines[len(lines) // 2 :])
    width = max(widths, key=lambda width: (widths[width], width))
    top = next((place for place, line in enumerate(lines) if _is_in_table(line.cells, width)), 0)
    if has_header is None:
        top, has_header = _find_header(lines, top, names)
    if has_header:
        header = lines[top].cells
        if len(header) == width - 1:  # R writes no heading over the rows' names
            header = ["", *header]
        return Layout(separator, header, lines[top + 1 :], max(width, len(header)))
    while top and all(is_number(cell) or cell in GAPS for cell in lines[top - 1].cells):
        top -= 1  # a row with gaps at its end is no title
    return Layout(separator, [], lines[top:], max(width, len(lines[top].cells)))


def filled_lines(file: IO[str], separator: str) -> Iterator[Line]:
    """The lines that hold something, without a comment's mark or the empty cells at their end."""
    uncommented = (line.removeprefix("# ") for line in file)
    reader = csv.reader(uncommented, delimiter=separator, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            if filled := [place for place, cell in enumerate(cells) if cell.strip()]:
                yield Line(number, [cell.strip() for cell in cells[: filled[-1] + 1]])
            number = reader.line_num + 1
    except csv.Error:  # under the wrong separator, a wide line is one overlong cell
        return


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _fit(lines: list[Line]) -> tuple[bool, int]:
    """The right separator splits most lines, and finds the most numbers."""
    splits_most = sum(len(line.cells) > 1 for line in lines) > len(lines) / 2
    return splits_most, sum(is_number(cell) for line in lines for cell in line.cells)


def _is_in_table(cells: list[str], width: int) -> bool:
    """As opposed to a title, which is short or has a single cell."""
    is_full = sum(map(bool, cells)) >= max(width - 1, min(width, 2))
    return is_full or (len(cells) > width / 2 and any(map(is_number, cells)))


def _find_header(lines: list[Line], top: int, names: Collection[str]) -> tuple[int, bool]:
    """The table's first line, and whether it is a header. Titles as wide as the table may precede it."""
    for place, (_, cells) in enumerate(lines[top : top + 5], top):
        below = {cell for line in lines[place + 1 :] for cell in line.cells}
        named = [cell for cell in set(cells) - below if cell.casefold() in names]
        if len(cells) > 1 and (len(named) == len(cells) or not all(map(is_number, named))):
            return place, True
        if any(map(is_number, cells)):
            break
    return top, _is_header(lines[top], [line.cells for line in lines[top + 1 :]])


def _is_header(line: Line, rows: list[list[str]]) -> bool:
    """Judge a line that has no known name by how it differs from the rows below it."""
    columns = [{row[c] for row in rows if c < len(row)} - set(GAPS) for c in range(len(line.cells))]
    headed = zip(line.cells, columns, strict=True)
    words = [(cell, column) for cell, column in headed if cell not in GAPS and not is_number(cell)]
    word_over_numbers = any(column and all(map(is_number, column)) for _, column in words)
    if not word_over_numbers and any(word in column for word, column in words):
        return False
    if not (numbers := [float(cell.replace(",", ".")) for cell in line.cells if is_number(cell)]):
        return bool(words)

    # Numbers may be headings too: 0, 1, 2 as pandas writes them, or wavelengths in order.
    counting = numbers[0] in (0, 1) and all(b - a == 1 for a, b in pairwise(numbers))
    in_order = len(set(numbers)) > 2 and len({a < b for a, b in pairwise(numbers)}) == 1
    whole = len(set(numbers)) == len(numbers) > 1 and not any(number % 1 for number in numbers)
    over_fractions = any(re.search(r"\d[.,]\d*[1-9]", cell) for column in columns for cell in column)
    hardly_chance = len(numbers) > 9 or (whole and over_fractions)
    if counting and (hardly_chance or not line.cells[0]):
        return True
    if word_over_numbers or (in_order and (counting or hardly_chance)):
        raise ValueError(f"line {line.number} may be a header or a sample: pass --header or --no-header")
    return False
