"""Tables for a terminal of any width."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.table import Table as Grid
from rich.text import Text

from udabench.console import printable
from udabench.reports.table import Cell, Table

_RULED = box.Box("    \n    \n ── \n    \n    \n    \n    \n    \n")  # a rule under the header only
_PAD = "\N{NO-BREAK SPACE}"  # holds the place of the mark for the best; rich would strip a plain space


def as_text(table: Table, styled: bool) -> str:
    """What stdout would show. Styles are kept only if asked for, and only on a terminal."""
    return _rendered(Group(*_layout(table, Console(force_jupyter=False).width)), styled)


def listing(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A plain table of anything, as `list` prints."""
    grid = Grid(box=_RULED, show_edge=False, padding=(0, 1, 0, 0))
    for header in headers:
        grid.add_column(header, overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(str(value))) for value in row))
    return _rendered(grid, styled=True)


def _rendered(content: RenderableType, styled: bool) -> str:
    console = Console(highlight=False, color_system="auto" if styled else None, force_jupyter=False)
    with console.capture() as capture:
        console.print(content)
    return "".join(f"{line.rstrip()}\n" for line in capture.get().replace(_PAD, " ").splitlines())


def _layout(table: Table, width: int) -> Iterator[RenderableType]:
    """Where a row is too wide, deviations move below their means; then the columns split into panels."""
    header, names = _names(table)
    head_width = 2 + max(cell_len(head) for _, head in [header, *names])
    longest = max(cell_len(label) + (head_width if head else 0) for label, head in [header, *names])
    longest = max([longest, *(cell_len(printable(row.group)) for row in table.rows)])
    usual = min(longest, width // 3)
    columns = _columns(table, stacked=False)
    if sum(map(_width, columns)) > width - usual:
        columns = _columns(table, stacked=True)
    room = width - sum(map(_width, columns))
    narrowest = max(cell_len(part) for name in [header, *names] for text in name for part in _parts(text))
    label_width = max(min(longest, room) if room >= min(narrowest, usual) else usual, len("Method"))
    yield Text(printable(table.title), style="bold")
    for panel in _panels(columns, width - label_width):
        grid = Grid(box=_RULED, show_edge=False, padding=0)
        grid.add_column(_name(*header, label_width), overflow="fold", max_width=label_width)
        for title, *_ in panel:
            grid.add_column(title, justify="right", overflow="fold")
        for number, name in enumerate(names):
            if (heading := table.heading_at(number)) is not None and number:
                grid.add_row()
            if heading:
                grid.add_row(Text(printable(heading), style="italic"))
            grid.add_row(_name(*name, label_width), *(column[number + 1] for column in panel))
        yield from ("", grid)
    notes = list(table.notes)
    if any(cell.best for row in table.rows for cell in row.cells):
        notes[0] = f"* best. {notes[0]}".strip()
    yield ""
    yield from (Text(printable(note)) for note in notes if note)


def _names(table: Table) -> tuple[tuple[str, str], list[tuple[str, str]]]:
    """The label and the head, of the header and of each row. They share a column, to save width."""
    heads = table.head_column
    names = []
    for number, row in enumerate(table.rows):
        untold = heads and not re.search(r"[:,]head=", row.label)
        names.append((printable(row.label), printable(heads[number]) if untold else ""))
    return ("Method", "Head" if heads else ""), names


def _parts(label: str) -> list[str]:
    """The method and its settings, between which a line may break."""
    return re.split(r"(?<=:)", label, maxsplit=1)


def _name(label: str, head: str, width: int) -> Text:
    """The head stands on the right: beside the label if there is room, and otherwise below it."""
    lines = [label] if cell_len(label) <= width else _parts(label)
    if head and cell_len(f"{lines[-1]}  {head}") > width:
        lines.append("")
    if head:
        lines[-1] += head.rjust(width - cell_len(lines[-1]), _PAD)
    return Text("\n".join(lines))


def _columns(table: Table, stacked: bool) -> list[list[Text]]:
    """Each column's header, and then its cells."""
    return [
        [Text(printable(header) + _PAD), *(_cell(row.cells[number], stacked) for row in table.rows)]
        for number, header in enumerate(table.columns)
    ]


def _cell(cell: Cell, stacked: bool) -> Text:
    mark = "*" if cell.best else _PAD
    spread = f"±{cell.spread}" if cell.spread else ""
    if stacked and spread:
        return Text.assemble((cell.text + mark, "bold" if cell.best else ""), "\n", (spread + _PAD, "dim"))
    return Text(cell.text + spread + mark, style="bold" if cell.best else "")


def _width(column: Sequence[Text]) -> int:
    return 1 + max(cell_len(line) for text in column for line in text.plain.splitlines())


def _panels(columns: list[list[Text]], room: int) -> list[list[list[Text]]]:
    """The fewest groups of about equal size that fit."""
    for count in range(1, len(columns) + 1):
        size = math.ceil(len(columns) / count)
        panels = [columns[start : start + size] for start in range(0, len(columns), size)]
        if all(sum(map(_width, panel)) <= room for panel in panels):
            break
    return panels
