"""Tables as LaTeX that fits a page of two columns. It needs only booktabs, and can use graphicx."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, permutations
from statistics import fmean

from udabench.console import one_line
from udabench.reports.table import NOTHING, Cell, Row, Table

# In points, for type of 8 points. CVPR's page is the narrowest of those with two columns.
_PAGE_WIDTH, _LEAST_LABEL_ROOM, _LETTER = 495, 85, 4.3
_PAGE_LINES = 62  # beside the caption
_HEADER_LINES = 3.0
_LETTERS_A_LINE = 130  # of the notes
_DOMAINS_FOR_BLOCKS = 6

_GREEK = {
    chr(code): unicodedata.name(chr(code)).split()[-1].lower() for code in range(ord("α"), ord("ω") + 1)
}
_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {letter: f"$\\{name}$" for letter, name in _GREEK.items()}
    | {letter: f"$\\{_GREEK[letter.lower()].capitalize()}$" for letter in "ΓΔΘΞΠΣΦΨΩ"}
    | {"−": "$-$", "≤": r"$\leq$", "≥": r"$\geq$", "≈": r"$\approx$", "∞": r"$\infty$"}
    | {"ο": "o", "λ": r"$\lambda$", "Λ": r"$\Lambda$", "×": r"$\times$", "→": r"$\rightarrow$", "±": r"$\pm$"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {"†": r"$\dagger$", "‡": r"$\ddagger$", "§": r"\S{}", "¶": r"\P{}"}
)

type Piece = tuple[list[str], float]  # the source of one tabular or of a row of them, and its height in lines


def as_latex(table: Table) -> str:
    """One `table*`, or more if the rows need more than a page."""
    notes = list(table.notes)
    room = max(20, _PAGE_LINES - sum(map(len, notes)) / _LETTERS_A_LINE)
    if domains := _domains_of_blocks(table):
        pieces = list(_blocks(table, domains))
        notes.insert(0, "In each block, the rows are sources and the columns are targets.")
    else:
        pieces = list(_panels(table, room))
    pages: list[list[Piece]] = [[]]
    for piece in pieces:
        if pages[-1] and sum(height for _, height in [*pages[-1], piece]) > room:
            pages.append([])
        pages[-1].append(piece)
    lines = [r"% \usepackage{booktabs, graphicx}"]
    for number, page in enumerate(pages):
        caption = _escaped(table.caption) + (" Continued." if number else "")
        lines += _floating(caption, page, notes if page is pages[-1] else [])
    return "\n".join(lines) + "\n"


def _floating(caption: str, pieces: Sequence[Piece], notes: Sequence[str]) -> Iterator[str]:
    """On a narrower page, graphicx shrinks what would not fit."""
    yield from (r"\begin{table*}", rf"\caption{{{caption}}}")
    yield r"\centering\footnotesize\providecommand{\resizebox}[3]{#3}"
    for lines, _ in pieces:
        yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
        yield from (*lines[:-1], lines[-1] + r"}\par\smallskip")
    if notes:
        yield rf"\parbox{{\linewidth}}{{\scriptsize\raggedright {_breakable(' '.join(notes))}}}"
    yield r"\end{table*}"


@dataclass(frozen=True)
class _Fit:
    """A way to set a table's columns."""

    panels: Sequence[Sequence[int]]  # the columns of each
    stacked: bool  # whether deviations stand below their means
    padding: int
    label_room: float


def _fit(table: Table) -> _Fit:
    """The first that leaves the labels room: closer columns, then deviations below, then more panels."""
    labels, *heads = (max(map(_width, column)) for column in zip(*table.name_columns, strict=True))
    numbers = range(len(table.columns))
    for size in (math.ceil(len(numbers) / count) for count in range(1, len(numbers) + 1)):
        panels = [numbers[start : start + size] for start in numbers[::size]]
        for stacked, padding in ((False, 6), (False, 4), (True, 4)):
            widths = [width + padding for width in _column_widths(table, stacked)]
            taken = max(sum(widths[n] for n in panel) for panel in panels) + sum(heads) + 2 * padding
            if _PAGE_WIDTH - taken >= min(labels, _LEAST_LABEL_ROOM):
                return _Fit(panels, stacked, padding, _PAGE_WIDTH - taken)
    return _Fit(panels, True, 4, _LEAST_LABEL_ROOM)


def _panels(table: Table, room: float) -> Iterator[Piece]:
    fit, (header, *names) = _fit(table), table.name_columns
    for panel in fit.panels:
        top = [*header, *(_escaped(table.columns[n]) for n in panel)]
        form = "l" * len(header) + "r" * len(panel)
        body: list[str] = []
        height = _HEADER_LINES
        for number, (name, row) in enumerate(zip(names, table.rows, strict=True)):
            lines, tall = _row(name, [row.cells[n] for n in panel], fit)
            if title := table.heading_at(number):
                lines.insert(0, rf"\multicolumn{{{len(form)}}}{{l}}{{\textit{{{_escaped(title)}}}}} \\")
            tall += 0 if title is None else 1.6
            if body and height + tall > room:
                yield _tabular(form, top, body, fit.padding), height
                body, height = [], _HEADER_LINES
            body += [r"\midrule", *lines] if body and title is not None else lines
            height += tall
        yield _tabular(form, top, body, fit.padding), height


def _row(name: Sequence[str], cells: Sequence[Cell], fit: _Fit) -> tuple[list[str], float]:
    names, tall = list(map(_escaped, name)), 1
    stacked = fit.stacked and any(cell.spread for cell in cells)
    if (width := _width(name[0])) > fit.label_room:
        box = rf"\parbox[{'b' if stacked else 't'}]{{{fit.label_room:.0f}pt}}"
        names[0] = rf"{box}{{\raggedright\strut {_breakable(name[0])}\strut}}"
        tall = math.ceil(1.3 * width / fit.label_room)
    if not stacked:
        return [_line([*names, *(_mean(cell) + _spread(cell) for cell in cells)])], tall
    below = _line([*[""] * len(name), *map(_spread, cells)])
    return [_line([*names, *map(_mean, cells)]) + "[-2pt]", below], tall + 0.8


def _domains_of_blocks(table: Table) -> list[str]:
    """Those of a table with every pair of many domains, as DomainNet's is."""
    domains = list(dict.fromkeys(source for source, _ in table.tasks))
    is_square = len(domains) >= _DOMAINS_FOR_BLOCKS and set(table.tasks) == set(permutations(domains, 2))
    return domains if is_square else []


def _blocks(table: Table, domains: Sequence[str]) -> Iterator[Piece]:
    headers = zip(table.tasks, table.columns, strict=False)
    letters = {source: header.partition("→")[0] for (source, _), header in headers}
    short = [letters[domain] for domain in domains]
    width = sum(4 + max(_width(text), _width("00.0")) for text in [max(short, key=_width), *short, "Avg"])
    across = max(1, int(_PAGE_WIDTH // width))
    blocks = ["\n".join(_block(table, row, domains, short, width - 8)) for row in table.rows]
    for side_by_side in batched(blocks, across, strict=False):
        yield ["\\hspace{6pt}%\n".join(side_by_side)], len(domains) + 6.5


def _block(table: Table, row: Row, domains: Sequence[str], short: Sequence[str], width: float) -> list[str]:
    """One method, by source and target. Only the mean of all has its deviation."""

    def mean(cells: Sequence[Cell]) -> str:
        means = [cell.mean for cell in cells if cell.mean is not None]
        return f"{fmean(means):.1f}" if len(means) == len(cells) else NOTHING

    of = dict(zip(table.tasks, row.cells, strict=False))
    (_, average), *others = list(zip(table.columns, row.cells, strict=True))[len(table.tasks) :]
    facts = row.heads if table.head_column else []
    facts += [f"{name} {cell.text}" for name, cell in others if cell.text != NOTHING]
    title = _breakable(", ".join([f"{row.group}: {row.label}" if row.group else row.label, *facts]))
    span = len(domains) + 2
    top = rf"\multicolumn{{{span}}}{{l}}{{\parbox[b]{{{width:.0f}pt}}{{\raggedright {title}}}}} \\"
    body = []
    for source, name in zip(domains, short, strict=True):
        cells = [_mean(of[source, target]) if target != source else "" for target in domains]
        body.append(_line([_escaped(name), *cells, mean([of[source, t] for t in domains if t != source])]))
    targets = [mean([of[source, target] for source in domains if source != target]) for target in domains]
    body += [r"\midrule", _line(["Avg", *targets, _mean(average)])]
    body += [_line([*[""] * (span - 1), _spread(average)])] * bool(average.spread)
    first, *rest = _tabular("l" + "r" * (span - 1), ["", *map(_escaped, short), "Avg"], body, 4)
    return [first, top, *rest]


def _tabular(form: str, header: Sequence[str], body: Sequence[str], padding: int) -> list[str]:
    rules = [r"\toprule", _line(header), r"\midrule", *body, r"\bottomrule"]
    return [
        rf"\setlength{{\tabcolsep}}{{{padding // 2}pt}}\begin{{tabular}}[t]{{{form}}}",
        *rules,
        r"\end{tabular}",
    ]


def _column_widths(table: Table, stacked: bool) -> list[float]:
    def width(cell: Cell) -> float:
        mean, spread = _width(cell.text) * (1.15 if cell.best else 1), 0.7 * _width(cell.spread) + 6
        return mean if not cell.spread else max(mean, spread) if stacked else mean + spread

    return [
        max([_width(header), *(width(row.cells[number]) for row in table.rows)])
        for number, header in enumerate(table.columns)
    ]


def _width(text: str) -> float:
    """An estimate, since the font is the user's."""
    return _LETTER * sum(2 if c == "→" else 1.5 if c.isupper() else 0.6 if c in ".,:il " else 1 for c in text)


def _mean(cell: Cell) -> str:
    text = re.sub(r"-(?=\d)", "$-$", _escaped(cell.text))
    return rf"\textbf{{{text}}}" if cell.best else text


def _spread(cell: Cell) -> str:
    return rf"{{\tiny$\pm${cell.spread}}}" if cell.spread else ""


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _breakable(text: str) -> str:
    return re.sub(r"(?<=[:,])(?=[a-z])", r"\\allowbreak{}", _escaped(text))


def _escaped(text: str) -> str:
    return one_line(text).translate(_ESCAPES)
