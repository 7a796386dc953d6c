"""Tables as Markdown and LaTeX; runs as JSON and CSV. Users' names stay text in each."""

import csv
import html
import io
import json
import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from udabench.console import printable, spreadsheet_cell
from udabench.records.datasets import on_development_data
from udabench.records.record import Record
from udabench.records.row_names import label
from udabench.reports.table import Cell, Table
from udabench.suites.metrics import METRICS

RUN_FIELDS = f"""method suite backbone source target seed status {" ".join(METRICS)} seconds error
    device settings remarks code key uses_target_labels selection training idle_terms shared_rows preparation
    outdated head uses_class_names finetune""".split()
_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "→": r"$\rightarrow$",
    "±": r"$\pm$",
    "†": r"$\dagger$",
    "§": r"\S{}",
    "¶": r"\P{}",
    "‡": r"$\ddagger$",
}


def run_fields(record: Record) -> dict[str, Any]:
    fields = {name: getattr(record, name) for name in RUN_FIELDS}
    return {"label": label(record), **fields, "development_data": on_development_data(record)}


def as_json(entries: Sequence[dict[str, Any]]) -> str:
    return "[\n" + ",\n".join(map(json.dumps, entries)) + "\n]\n"


def as_csv(entries: Sequence[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(entries[0])
    writer.writerows(map(spreadsheet_cell, entry.values()) for entry in entries)
    return text.getvalue()


def as_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", _one_line(text))

    def cell(cell: Cell) -> str:
        text = escape(f"{cell.text} ± {cell.spread}" if cell.spread else cell.text)
        return f"**{text}**" if cell.best else text

    header, *names = _name_columns(table)
    lines = [
        [*header, *map(escape, table.columns)],
        [*[":--"] * len(header), *["--:"] * len(table.columns)],
        *([*map(escape, name), *map(cell, row.cells)] for name, row in zip(names, table.rows, strict=True)),
    ]
    body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"{escape(table.title)}\n\n{body}\n\n{' '.join(map(escape, table.notes))}\n"


def as_html_table(table: Table) -> str:
    """For a notebook, which brings its own styles."""

    def line(tag: str, texts: Sequence[str], bold: Sequence[bool] = ()) -> str:
        cells = (html.escape(_one_line(text)) for text in texts)
        marked = (f"<b>{text}</b>" if best else text for text, best in zip_longest(cells, bold))
        return f"<tr>{''.join(f'<{tag}>{text}</{tag}>' for text in marked)}</tr>"

    header, *names = _name_columns(table)
    lines = [
        f"<table><caption>{html.escape(_one_line(table.title))}</caption>",
        line("th", [*header, *table.columns]),
    ]
    for name, row in zip(names, table.rows, strict=True):
        texts = [f"{cell.text} ± {cell.spread}" if cell.spread else cell.text for cell in row.cells]
        lines.append(line("td", [*name, *texts], [False] * len(name) + [cell.best for cell in row.cells]))
    return "\n".join(
        [*lines, f"</table><p><small>{html.escape(_one_line(' '.join(table.notes)))}</small></p>"]
    )


def as_latex(table: Table) -> str:
    """A floating table that needs booktabs alone."""

    def escape(text: str) -> str:
        return _one_line(text).translate(str.maketrans(_LATEX))

    def cell(cell: Cell) -> str:
        text = re.sub(r"-(?=\d)", "$-$", escape(cell.text))
        mean = rf"\textbf{{{text}}}" if cell.best else text
        return rf"{mean}{{\tiny$\pm${cell.spread}}}" if cell.spread else mean

    def line(cells: Sequence[str]) -> str:
        return " & ".join(cells) + r" \\"

    header, *names = _name_columns(table)
    rows = zip(names, table.rows, strict=True)
    body = [line([*map(escape, name), *map(cell, row.cells)]) for name, row in rows]
    if table.first_unranked:
        body[table.first_unranked] = r"\midrule " + body[table.first_unranked]
    lines = [
        r"% \usepackage{booktabs}",
        r"\begin{table*}",
        rf"\caption{{{escape(table.title)}. {' '.join(map(escape, table.notes))}}}",
        r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\begin{{tabular}}{{{'l' * len(header)}{'r' * len(table.columns)}}}",
        r"\toprule",
        line([*header, *map(escape, table.columns)]),
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _name_columns(table: Table) -> list[tuple[str, ...]]:
    """What stands before the figures, in the header and then in each row."""
    labels = ["Method", *(row.label for row in table.rows)]
    if heads := table.head_column:
        return list(zip(labels, ["Head", *heads], strict=True))
    return [(name,) for name in labels]


def _one_line(text: str) -> str:
    return printable(text).replace("\n", " ")
