"""Telling a table's header from its titles and its first sample. Columns may be named by numbers."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from udabench.console import say, warn
from udabench.features.columns import number
from udabench.features.rows import LABEL_NAMES, Reading, counts_up

Line = tuple[int, list[str]]  # its number in the file, and its cells

_MISSING = ("", "na", "n/a", "#n/a", "null", "?")


@dataclass(frozen=True)
class Layout:
    width: int
    numeric: list[int]  # the columns that hold numbers

    def cells(self, line: Line) -> list[str]:
        """Those that should be numbers."""
        return [line[1][column] for column in self.numeric if column < len(line[1])]

    def numbers(self, line: Line) -> list[float]:
        return [value for value in map(number, self.cells(line)) if value is not None]


def find_header(
    sample: Sequence[Line], layout: Layout, reading: Reading, reread: Callable[[], Iterable[Line]]
) -> tuple[list[str], int]:
    """The column names, if any, and where the data starts. Titles may come before both."""
    headers: list[Line] = []
    for first, line in enumerate(sample):
        comment = line[1][0].partition(" ")[0] == "#"  # but not a spreadsheet's #DIV/0!
        if not (comment or _names_labels(line, sample)):
            if headers and all(cell.strip().lower() in _MISSING for cell in layout.cells(line)):
                break
            if layout.numbers(line) and (headers or not _is_header(sample[first:], layout, reading, reread)):
                break
        if len(line[1]) >= max(layout.width - 1, 2):
            headers.append(line)
    else:
        raise ValueError("it has no rows of numbers")
    if not headers:
        return [], first
    _, cells = next((line for line in headers if _names_labels(line, sample)), headers[-1])
    header = [cell.strip() for cell in cells]
    header[0] = header[0].lstrip("# ")
    if not header[0] and len(header) > layout.width:  # NumPy's "# " before names that spaces separate
        return header[1:], first
    if len(header) < layout.width:  # R names no column of row names
        return ["", *header], first
    return header, first


def _names_labels(line: Line, sample: Sequence[Line]) -> bool:
    named = {cell for cell in line[1] if cell.strip().lower() in LABEL_NAMES}
    return bool(named and named - {cell for other in sample if other is not line for cell in other[1]})


def _is_header(
    lines: Sequence[Line], layout: Layout, reading: Reading, reread: Callable[[], Iterable[Line]]
) -> bool:
    """Whether the first of these lines names the columns, although it has numbers."""
    place, cells = lines[0][0], [cell.strip() for cell in lines[0][1]]
    numbers = layout.numbers(lines[0])
    if reading.label_column not in ("first", "last", "none") and reading.label_column in cells:
        return True
    known = len(reading.columns) > 1 and set(reading.columns) <= set(cells)  # the other domain's header
    counting = len(numbers) > 2 and counts_up(numbers)
    monotonic = len({a < b for a, b in pairwise(numbers)}) == 1
    fractions_follow = any(value % 1 for line in lines[1:] for value in layout.numbers(line))
    stands_out = fractions_follow and not any(value % 1 for value in numbers)
    if not (known or (len(set(numbers)) == len(numbers) and (monotonic or stands_out))):
        return False

    words = {c: Counter[str]() for c, cell in enumerate(cells) if cell and c not in layout.numeric}
    for later, others in reread() if words else ():
        for column, uses in words.items():
            uses.update(cell.strip().lower() for cell in others[column : column + 1] if later > place)
    if any(cells[column].lower() in uses for column, uses in words.items()):
        return False  # a class, which other samples have too
    if known or counting:
        if not stands_out:
            say(f"Taking line {place} for the columns' names, not for a sample.")
        return True
    for column, uses in words.items():
        if 0 < 2 * len(uses) <= uses.total():
            raise ValueError(
                f"line {place} may be a header, or the only sample of a class '{cells[column]}'. "
                f"If it is a header, pass --label-column '{cells[column]}'; if not, put one above it"
            )
    if len(numbers) == len(cells) > 2 and monotonic and stands_out:
        warn(f"Taking line {place} for a sample. If it is a header, put a letter before each of its numbers.")
    return False
