"""Tables as LaTeX that fits a page of two columns. It needs only booktabs, and can use graphicx."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import permutations
from statistics import fmean

from udabench.console import one_line
from udabench.reports.table import NOTHING, Cell, Row, Table, task_names

# In points, for type of 8 points. CVPR's page is the narrowest of those with two columns.
_PAGE_WIDTH, _LONGEST_NAME, _PADDING, _LETTER = 495, 110, 6, 4.3
_PAGE_LINES = 62  # beside the caption
_LETTERS_A_LINE = 130  # of the notes
_DOMAINS_FOR_BLOCKS = 6

_GREEK = {
    chr(code): unicodedata.name(chr(code)).split()[-1].lower() for code in range(ord("α"), ord("ω") + 1)
}
_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {letter: f"$\\{name}$" for letter, name in _GREEK.items()}
    | {"ο": "o", "λ": r"$\lambda$", "×": r"$\times$", "→": r"$\rightarrow$", "±": r"$\pm$"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {"†": r"$\dagger$", "‡": r"$\ddagger$", "§": r"\S{}", "¶": r"\P{}"}
)

Piece = tuple[list[str], float]  # the source of one tabular or of a row of them, and its height in lines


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
    yield r"\centering\footnotesize\setlength{\tabcolsep}{3pt}\providecommand{\resizebox}[3]{#3}"
    for lines, _ in pieces:
        yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
        yield from (*lines[:-1], lines[-1] + r"}\par\smallskip")
    if notes:
        yield rf"\parbox{{\linewidth}}{{\scriptsize\raggedright {_breakable(' '.join(notes))}}}"
    yield r"\end{table*}"


def _panels(table: Table, room: float) -> Iterator[Piece]:
    """Where a row is too wide, deviations move below their means; then the columns split into panels."""
    header, *names = table.name_columns
    name_widths = [min(_LONGEST_NAME, max(map(_width, each))) for each in zip(header, *names, strict=True)]
    free = _PAGE_WIDTH - sum(name_widths) - _PADDING * len(header)
    stacked = sum(_column_widths(table, stacked=False)) > free
    widths, numbers = _column_widths(table, stacked), range(len(table.columns))
    for count in range(1, len(numbers) + 1):
        size = math.ceil(len(numbers) / count)
        panels = [numbers[start : start + size] for start in numbers[::size]]
        if all(sum(widths[n] for n in panel) <= free for panel in panels):
            break
    for panel in panels:
        top = [*header, *(_escaped(table.columns[n]) for n in panel)]
        form = "l" * len(header) + "r" * len(panel)
        body: list[str] = []
        height = 3.0
        for number, (name, row) in enumerate(zip(names, table.rows, strict=True)):
            lines, tall = _row(name, [row.cells[n] for n in panel], stacked)
            if (title := table.heading_at(number)) is not None:
                heading = [rf"\multicolumn{{{len(form)}}}{{l}}{{\textit{{{_escaped(title)}}}}} \\"] * bool(
                    title
                )
                lines, tall = [*[r"\midrule"] * bool(number), *heading, *lines], tall + len(heading) + 0.6
            if height + tall > room:
                yield _tabular(form, top, body), height
                body, height = [], 3.0
            body, height = [*body, *lines], height + tall
        yield _tabular(form, top, body), height


def _row(name: Sequence[str], cells: Sequence[Cell], stacked: bool) -> tuple[list[str], float]:
    names = [_name(text) for text in name]
    tall = math.ceil(1.15 * _width(name[0]) / _LONGEST_NAME) if _width(name[0]) > _LONGEST_NAME else 1
    if not (stacked and any(cell.spread for cell in cells)):
        return [_line([*names, *(_mean(cell) + _spread(cell) for cell in cells)])], tall
    below = _line([*[""] * len(name), *map(_spread, cells)])
    return [_line([*names, *map(_mean, cells)]) + "[-2pt]", below], tall + 0.8


def _domains_of_blocks(table: Table) -> list[str]:
    """Those of a table with every pair of many domains, as DomainNet's is."""
    domains = list(dict.fromkeys(source for source, _ in table.tasks))
    is_square = len(domains) >= _DOMAINS_FOR_BLOCKS and set(table.tasks) == set(permutations(domains, 2))
    return domains if is_square else []


def _blocks(table: Table, domains: Sequence[str]) -> Iterator[Piece]:
    letters = dict(zip(table.tasks, task_names(table.tasks)[0], strict=True))
    short = [letters[domain, domains[n - 1]].partition("→")[0] for n, domain in enumerate(domains)]
    width = sum(_PADDING + max(_width(text), _width("00.0")) for text in ["", *short, "Avg"])
    across = max(1, int((_PAGE_WIDTH + 40) // width))  # the blocks' padding is narrower
    blocks = [_block(table, row, domains, short) for row in table.rows]
    for start in range(0, len(blocks), across):
        parts = [[*block[:-1], block[-1] + r"\hspace{6pt}%"] for block in blocks[start : start + across]]
        lines = [r"\setlength{\tabcolsep}{2pt}%", *(line for part in parts for line in part)]
        yield [*lines[:-1], r"\end{tabular}"], len(domains) + 6.5


def _block(table: Table, row: Row, domains: Sequence[str], short: Sequence[str]) -> list[str]:
    """One method, by source and target. Only the mean of all has its deviation."""

    def mean(cells: Sequence[Cell]) -> str:
        means = [cell.mean for cell in cells if cell.mean is not None]
        return f"{fmean(means):.1f}" if len(means) == len(cells) else NOTHING

    of = dict(zip(table.tasks, row.cells, strict=False))
    average, *others = row.cells[len(table.tasks) :]
    facts = [f"{name} {cell.text}" for name, cell in zip(table.columns[-len(others) :], others, strict=False)]
    facts = [fact for fact in [*row.heads[: len(table.head_column)], *facts] if not fact.endswith(NOTHING)]
    title = _breakable(", ".join([row.label, *facts]))
    span, breadth = len(domains) + 2, 18 * (len(domains) + 2)
    top = rf"\multicolumn{{{span}}}{{l}}{{\parbox[b]{{{breadth}pt}}{{\raggedright {title}}}}} \\"
    body = []
    for source, name in zip(domains, short, strict=True):
        cells = [_mean(of[source, target]) if target != source else "" for target in domains]
        body.append(_line([_escaped(name), *cells, mean([of[source, t] for t in domains if t != source])]))
    targets = [mean([of[source, target] for source in domains if source != target]) for target in domains]
    body += [r"\midrule", _line(["Avg", *targets, _mean(average)])]
    body += [_line([*[""] * (span - 1), _spread(average)])] * bool(average.spread)
    first, *rest = _tabular("l" + "r" * (span - 1), ["", *map(_escaped, short), "Avg"], body)
    return [first.replace("}{", "}[t]{", 1), top, *rest]


def _tabular(form: str, header: Sequence[str], body: Sequence[str]) -> list[str]:
    rules = [r"\toprule", _line(header), r"\midrule", *body, r"\bottomrule"]
    return [rf"\begin{{tabular}}{{{form}}}", *rules, r"\end{tabular}"]


def _column_widths(table: Table, stacked: bool) -> list[float]:
    def width(cell: Cell) -> float:
        mean, spread = _width(cell.text) * (1.15 if cell.best else 1), 0.8 * _width(cell.spread) + 6
        return mean if not cell.spread else max(mean, spread) if stacked else mean + spread

    return [
        _PADDING + max([_width(header), *(width(row.cells[number]) for row in table.rows)])
        for number, header in enumerate(table.columns)
    ]


def _width(text: str) -> float:
    """An estimate, since the font is the user's."""
    return _LETTER * sum(2 if c == "→" else 1.5 if c.isupper() else 0.6 if c in ".,:il " else 1 for c in text)


def _name(text: str) -> str:
    if _width(text) <= _LONGEST_NAME:
        return _escaped(text)
    return rf"\parbox[t]{{{_LONGEST_NAME}pt}}{{\raggedright {_breakable(text)}\strut}}"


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
