"""Tables for a terminal of any width."""

import math
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType
from rich.table import Table as Grid
from rich.text import Text

from udabench.console import printable
from udabench.reports.table import Cell, Table

_RULED = box.Box("    \n    \n ── \n    \n    \n    \n    \n    \n")  # a rule under the header only


class TerminalTable:
    """Where a row is too wide, deviations move below their means; then the columns split into panels."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        table = self._table
        columns = self._columns(stacked=False)
        spare = max(options.max_width - sum(map(_width, columns)), options.max_width // 3)
        label_width = min(max(cell_len(row.label) for row in table.rows), spare)
        room = options.max_width - max(label_width, len("Method"))
        if sum(map(_width, columns)) > room:
            columns = self._columns(stacked=True)
        yield Text(printable(table.title), style="bold")
        for panel in _panels(columns, room):
            grid = Grid(box=_RULED, show_edge=False, padding=0)
            grid.add_column("Method", overflow="fold", max_width=max(label_width, len("Method")))
            for header, *_ in panel:
                grid.add_column(header, justify="right", overflow="fold")
            for number, row in enumerate(table.rows, start=1):
                if number - 1 == table.first_unranked:
                    grid.add_row()
                grid.add_row(Text(printable(row.label)), *(column[number] for column in panel))
            yield from ("", grid)
        yield ""
        marked = any(cell.best for row in table.rows for cell in row.cells)
        yield from (
            Text(printable("* best. " * (marked and not n) + note)) for n, note in enumerate(table.notes)
        )

    def _columns(self, stacked: bool) -> list[list[Text]]:
        cells = zip(*(row.cells for row in self._table.rows), strict=True)
        return [
            [Text(printable(header) + _PAD), *(_cell(cell, stacked) for cell in column)]
            for header, column in zip(self._table.columns, cells, strict=True)
        ]


_PAD = "\N{NO-BREAK SPACE}"  # holds the place of the mark; rich would strip a plain space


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


def to_text(renderables: Iterable[RenderableType], styled: bool = False) -> str:
    """What stdout would show. Styles are kept only if asked for, and only on a terminal."""
    console = Console(highlight=False, color_system="auto" if styled else None, force_jupyter=False)
    blocks = []
    for renderable in renderables:
        with console.capture() as capture:
            console.print(renderable)
        blocks.append("".join(f"{line.rstrip()}\n" for line in capture.get().replace(_PAD, " ").splitlines()))
    return "\n".join(blocks)


def listing(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Grid:
    """A plain table of anything, as `list` prints."""
    grid = Grid(box=_RULED, show_edge=False, padding=(0, 1, 0, 0))
    for header in headers:
        grid.add_column(header, overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(str(value))) for value in row))
    return grid
