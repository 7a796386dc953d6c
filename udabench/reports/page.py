"""Tables, statistics, figures and provenance as one HTML file that needs no other."""

import base64
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from udabench.errors import UdabenchError, UsageError, first_few
from udabench.pages import filled_page
from udabench.records.record import ORACLE
from udabench.records.row_names import DEFAULT_BASELINE, as_typed
from udabench.reports.figures import KINDS, comparison, runs, sweeps
from udabench.reports.figures.style import as_bytes, style
from udabench.reports.statistics import baseline_of, compare, comparison_table, complete_rows, task_count
from udabench.reports.table import Row, Table, planned_seeds
from udabench.suites.metrics import METRICS

_ROWS_WITH_PLOTS = 4  # the best ones, beside the baseline
_VERDICTS = {
    "better": "That gain is significant",
    "unclear": "On these tasks, that gain is not significant",
    "too few tasks": "There are too few tasks to test that gain",
}


def as_html(tables: Sequence[Table], baseline: str | None, overview: Table | None) -> str:
    with style(), rc_context({"svg.fonttype": "none"}):  # so the browser's fonts draw any script
        sections = [_section(table, baseline) for table in tables]
    if overview:
        sections.insert(0, {"finding": _overall_finding(overview), "tables": [overview]})
    return filled_page(__package__, sections=sections) + "\n"


def command(row: Row) -> str:
    """What makes this row again, quoted for a POSIX shell."""
    record = max(row.records, key=lambda record: (len(record.planned_tasks), record.planned_seeds))
    options: list[tuple[str, Any]] = [("suite", record.suite), ("backbone", record.backbone)]
    options += [("seeds", planned_seeds(row.records))]
    if len(tasks := dict.fromkeys(each.task for each in row.records)) < record.suite_tasks:
        options += [("task", ":".join(task)) for task in tasks]
    options += [("plugin", file) for file in record.plugins]
    if selection := record.selection:
        options += [("grid", f"{key}={values}") for key, values in selection["grid"].items()]
        if selection["budget"]:
            options += [("budget", selection["budget"])]
        if selection["validator"] != ORACLE:
            options += [("select", selection["validator"])]
    words = [word for option, value in options for word in (f"--{option}", str(value))]
    return shlex.join(["udabench", "sweep" if selection else "run", as_typed(record), *words])


def _section(table: Table, baseline: str | None) -> dict[str, Any]:
    tables, baseline = [table], baseline or _usual_baseline(table)
    ranking = sorted(complete_rows(table)[0], key=lambda row: -(table.average(row) or 0))
    bases, first_task = [baseline_of(table, baseline)] if baseline else [], table.averaged[:1]
    leaders = [*bases, *(row for row in ranking[:_ROWS_WITH_PLOTS] if row not in bases)]
    figures = _images([comparison.ranks, comparison.time], table)
    for row in (row for row in table.rows if row.ranked):
        figures += _images([sweeps.sweep], [row], table.tasks)
    figures += _images([runs.curves, runs.weights], leaders, first_task)
    figures += _images([runs.confusion], [row for row in leaders if row in bases + ranking[:1]], first_task)
    return {
        "tables": [*tables, comparison_table(table, baseline)] if baseline else tables,
        "finding": _finding(table, ranking, baseline) if ranking else "",
        "figures": figures,
        "rows": [_details(row) for row in table.rows if row.records],
    }


def _usual_baseline(table: Table) -> str | None:
    with suppress(UsageError):
        if table.average(baseline_of(table, DEFAULT_BASELINE)) is not None:
            return DEFAULT_BASELINE
    return None


def _finding(table: Table, ranking: Sequence[Row], baseline: str | None) -> str:
    best, run = ranking[0], table.sample
    average, metric = best.cells[len(table.tasks)].text, METRICS[run.metric].title
    tied = [row.label for row in ranking if row.cells[len(table.tasks)].text == average]
    part = f"{task_count(table)} of " if len(table.averaged) < run.suite_tasks else ""
    where = f"On {part}{run.suite} with {run.backbone}"
    if len(ranking) == 1:
        return f"{where}, {best.label} has an average {metric} of {average}%."
    finding = f"{where}, {_leading(tied)} the highest {metric}, {average}%."
    if not baseline:
        return finding
    if (base := baseline_of(table, baseline)).label in tied:
        return f"{finding} No method gains over this baseline."
    found = next(each for each in compare(table, baseline) if each.label == best.label)
    return f"{finding} That is {found.gain:.1f} points above {base.label}. {_VERDICTS[found.verdict]}."


def _overall_finding(overview: Table) -> str:
    ranks = {row.label: row.cells[0].text for row in overview.rows if row.ranked}
    if len(ranks) < 2:
        return ""
    best = min(ranks.values(), key=float)
    rivals = "Overall" if len(ranks) == len(overview.rows) else "Of the methods that ran everywhere"
    tied = [label for label in ranks if ranks[label] == best]
    return f"{rivals}, {_leading(tied)} the best mean rank, {best}."


def _leading(labels: Sequence[str]) -> str:
    return f"{first_few(labels, 3)} tie for" if len(labels) > 1 else f"{labels[0]} has"


def _details(row: Row) -> dict[str, Any]:
    first = row.records[0]
    facts = {
        "Settings": [f"{k}={v}" for k, v in (first.settings | first.selection.get("grid", {})).items()],
        "Versions": [f"{name} {number}" for r in row.records for name, number in r.versions.items()],
        "Device": [record.device for record in row.records],
        "Code": [first.code],
        "Features": [f"{name} {digest[:12]}" for r in row.records for name, digest in r.features.items()],
        "Failures": [record.error for record in row.records if record.error],
    }
    shown = {name: list(dict.fromkeys(values)) for name, values in facts.items() if any(values)}
    return {"label": row.label, "command": command(row), "facts": shown}


def _images(drawings: Sequence[Callable[..., Figure]], *arguments: object) -> list[dict[str, Any]]:
    """The figures that these results allow. Each function is named after its kind of plot."""
    images = []
    for draw in drawings:
        with suppress(UdabenchError):
            content = base64.b64encode(as_bytes(draw(*arguments), "svg")).decode()
            images.append({"about": KINDS[draw.__name__], "svg": content})
    return images
