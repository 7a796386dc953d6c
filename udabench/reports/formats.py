"""Tables as Markdown and plain HTML; runs as JSON and CSV. Users' names stay text in each."""

import csv
import html
import io
import json
import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from udabench.console import one_line, spreadsheet_cell
from udabench.records.datasets import on_development_data
from udabench.records.record import Record
from udabench.records.row_names import label
from udabench.reports.table import Cell, Table
from udabench.suites.metrics import METRICS

RUN_FIELDS = f"""method suite backbone source target seed status {" ".join(METRICS)} seconds error
    device settings remarks code key uses_target_labels selection training idle_terms shared_rows preparation
    outdated head uses_class_names finetune calibration_error""".split()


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
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", one_line(text))

    def cell(cell: Cell) -> str:
        text = escape(f"{cell.text} ± {cell.spread}" if cell.spread else cell.text)
        return f"**{text}**" if cell.best else text

    header, *names = table.name_columns
    lines = [
        [*header, *map(escape, table.columns)],
        [*[":--"] * len(header), *["--:"] * len(table.columns)],
    ]
    for number, (name, row) in enumerate(zip(names, table.rows, strict=True)):
        if title := table.heading_at(number):
            lines.append([f"*{escape(title)}*", *[""] * (len(lines[0]) - 1)])
        lines.append([*map(escape, name), *map(cell, row.cells)])
    body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"{escape(table.title)}\n\n{body}\n\n{' '.join(map(escape, table.notes))}\n"


def as_html_table(table: Table) -> str:
    """For a notebook, which brings its own styles."""

    def line(tag: str, texts: Sequence[str], bold: Sequence[bool] = ()) -> str:
        cells = (html.escape(one_line(text)) for text in texts)
        marked = (f"<b>{text}</b>" if best else text for text, best in zip_longest(cells, bold))
        return f"<tr>{''.join(f'<{tag}>{text}</{tag}>' for text in marked)}</tr>"

    header, *names = table.name_columns
    lines = [
        f"<table><caption>{html.escape(one_line(table.title))}</caption>",
        line("th", [*header, *table.columns]),
    ]
    for number, (name, row) in enumerate(zip(names, table.rows, strict=True)):
        if title := table.heading_at(number):
            lines.append(line("th", [title]))
        texts = [f"{cell.text} ± {cell.spread}" if cell.spread else cell.text for cell in row.cells]
        lines.append(line("td", [*name, *texts], [False] * len(name) + [cell.best for cell in row.cells]))
    return "\n".join(
        [*lines, f"</table><p><small>{html.escape(one_line(' '.join(table.notes)))}</small></p>"]
    )
