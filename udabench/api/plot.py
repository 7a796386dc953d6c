"""`udabench plot`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from udabench.api.report import report
from udabench.arguments import listed
from udabench.errors import UdabenchError, UsageError, first_few, refuse_unknown
from udabench.features.imported import known_data_files
from udabench.plugins.registry import PluginFiles
from udabench.records.row_names import label
from udabench.records.store import Store
from udabench.reports.figures import KINDS, comparison, runs, sweeps
from udabench.reports.figures.fonts import made_legible
from udabench.reports.figures.style import ENDINGS, MAX_PANELS, as_bytes, style
from udabench.reports.table import Table
from udabench.writing import check_output, write

if TYPE_CHECKING:
    from udabench.runs.setup import Options


def plot(
    kind: str,
    suite: str,
    *,
    methods: Iterable[str] = (),
    backbone: str | None = None,
    tasks: Iterable[str] = (),
    metric: str | None = None,
    plugins: PluginFiles = (),
    device: str | None = None,
    output: str | Path | None = None,
) -> Figure:
    """Draw stored results. Only `"embedding"` trains anything: one seed of each method, once.

    Parameters
    ----------
    kind : str
        One of embedding, curves, confusion, weights, sweep, ranks and time; see `docs/plots.md`.
    suite, methods, backbone, tasks, metric : as for `report`
        Without `tasks`, the first four kinds show the first task, and the others show all.
    plugins, device : as for `run`
        They apply only to `"embedding"`.
    output : path
        A .png, .svg or .pdf file to save the figure in.

    Returns
    -------
    matplotlib.figure.Figure
    """
    refuse_unknown("plot", [kind], KINDS)
    file = Path(output) if output else None
    if file:
        if file.suffix.lower() not in ENDINGS:
            raise UsageError(f"A plot is saved as .png, .svg or .pdf; not as '{output}'.")
        if not file.parent.is_dir():
            raise UsageError(f"Cannot write {output}: there is no such folder.")
        check_output(file, ENDINGS, known_data_files(file))
    methods, tasks = listed(methods), listed(tasks)
    with style():
        if kind == "embedding":
            options: Options = {"backbone": backbone, "tasks": tasks, "plugins": plugins, "device": device}
            figure = _embedding(suite, methods, options | {"metric": metric})
        else:
            tables = report(suite, backbone=backbone, methods=methods, tasks=tasks, metric=metric).tables()
            figure = _stored(kind, tables, all_tasks=bool(tasks))
        if file:
            write(file, as_bytes(figure, file.suffix[1:].lower()))
    return made_legible(figure)


def _stored(kind: str, tables: list[Table], all_tasks: bool) -> Figure:
    if len(tables) > 1:
        backbones = first_few(table.sample.backbone for table in tables)
        raise UsageError(f"There are results on several backbones. Choose with --backbone: {backbones}.")
    (table,) = tables
    if kind in ("ranks", "time"):
        return getattr(comparison, kind)(table)
    if kind == "sweep":
        return sweeps.sweep(table.rows, table.tasks)
    rows = [row for row in table.rows if row.ranked] or table.rows
    return getattr(runs, kind)(rows, table.tasks if all_tasks else table.tasks[:1])


def _embedding(suite: str, methods: list[str], options: Options) -> Figure:
    from udabench.reports.figures.embedding import embedding
    from udabench.runs.setup import Setup

    setup = Setup(suite, options | {"seeds": 1})
    variants = setup.variants(methods)
    if len(listed(options["tasks"])) > 1 or len(variants) >= MAX_PANELS // 2:
        raise UsageError(f"An embedding plot shows one task, and fewer than {MAX_PANELS // 2} methods.")
    pair, files = next(iter(setup.resolved.tasks.items()))
    wanted = [run for run in setup.plan(variants, ["embedding"]) if run.record.task == pair]
    store = Store.of(setup.suite.name).trials
    task, answer_key = files.load()
    order = answer_key.rows.argsort()
    spaces = {"Input features": (task.source_features.numpy(), answer_key.features.numpy()[order])}
    for record in setup.complete(wanted, store):
        if record.status == "failed":
            raise UdabenchError(f"{label(record)} failed: {record.error}")
        if not (arrays := store.arrays(record.key, "embedding")):
            raise UdabenchError(f"{record.method} has no embedding to show: its predictor lacks `embed`.")
        score = getattr(record, options["metric"] or record.metric)
        name = f"{label(record)} (fine-tuned)" if record.finetune else label(record)
        spaces[f"{name}, {score:.1f}%"] = arrays["source"], arrays["target"]
    labels = task.source_labels.numpy(), answer_key.labels[order]
    return embedding(spaces, labels, pair, files.source.classes)
