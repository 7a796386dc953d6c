"""Figures from the arrays that runs keep. Seeds are averaged."""

from collections.abc import Sequence
from itertools import product
from statistics import mode

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from udabench.errors import UdabenchError
from udabench.records.store import Store
from udabench.reports.figures.style import (
    COLOURS,
    GREY,
    inches_for,
    legend,
    line_style,
    name,
    panels,
    task_title,
)
from udabench.reports.table import Row
from udabench.suites.suite import Pair

type Seeds = list[dict[str, np.ndarray]]

_MAX_NAMED_CLASSES = 70
_MAX_NUMBERED_CLASSES = 12


def curves(rows: Sequence[Row], tasks: Sequence[Pair]) -> Figure:
    """A panel for each loss term and for their sum; a line for each method."""
    found = _having(rows, tasks, "curve_steps", "loss curves. Deep methods keep them")
    lines: dict[tuple[Pair, str], list[tuple[str, np.ndarray, np.ndarray]]] = {}
    for method, task, seeds in found:
        # A sweep's seeds may have chosen other steps or terms; the commonest kind is drawn.
        kinds = [(arrays["curve_steps"][-1], *sorted(arrays)) for arrays in seeds]
        seeds = [arrays for arrays, kind in zip(seeds, kinds, strict=True) if kind == mode(kinds)]
        names = [key for key in seeds[0] if key.startswith("curve/")]
        terms = {key.removeprefix("curve/"): np.mean([arrays[key] for arrays in seeds], 0) for key in names}
        if len(terms) + len(found) > 2:
            terms = {"sum of all terms": np.nansum(list(terms.values()), 0)} | terms
        for term, values in terms.items():
            lines.setdefault((task, term), []).append((method, seeds[0]["curve_steps"], values))
    methods = list(dict.fromkeys(method for method, _, _ in found))
    handles = {}
    figure, grid = panels(len(lines), (2.2, 1.8), columns=4 if len(lines) % 4 == 0 else 3)
    for axes, (task, term) in zip(grid, sorted(lines, key=lambda key: tasks.index(key[0])), strict=True):
        for method, steps, values in lines[task, term]:
            (handles[method],) = axes.plot(steps, values, lw=0.9, **line_style(methods.index(method)))
        axes.set(title=task_title(task), xlabel="Step", ylabel=name(term).replace("_", " "))
    legend(figure, handles)
    return figure


def confusion(rows: Sequence[Row], tasks: Sequence[Pair]) -> Figure:
    """Each row of a matrix is one of the target's classes, and sums to 100."""
    found = _having(rows, tasks, "confusion", "predictions")
    first = _counts(found[0][2])
    margin = 1 + _room_for(found[0][2])
    width, height = (margin + min(0.3 + 0.11 * count, 8) for count in (first.shape[1], first.any(1).sum()))
    width, height = (max(side, margin + 1.2) for side in (width, height))
    figure, grid = panels(len(found), (width + 0.5, height), columns=2 if width > 3.5 else 3)
    for axes, (method, task, seeds) in zip(grid, found, strict=True):
        classes, counts = seeds[0]["classes"].tolist(), _counts(seeds)
        present = np.flatnonzero(counts.sum(1))
        shares = 100 * counts[present] / counts[present].sum(1, keepdims=True)
        image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, interpolation="none")
        _name_classes(axes, "x", [*classes, "(unknown)"][: counts.shape[1]])
        _name_classes(axes, "y", [[*classes, "(not in source)"][number] for number in present])
        axes.set(title=f"{name(method)}\n{task_title(task)}", xlabel="Predicted class", ylabel="True class")
        axes.spines[:].set_visible(True)
        if len(classes) <= _MAX_NUMBERED_CLASSES:
            for y, x in np.argwhere(shares >= 0.5).tolist():
                colour = "w" if shares[y, x] > 55 else "k"
                axes.text(x, y, f"{shares[y, x]:.0f}", ha="center", va="center", size=6, c=colour)
    figure.colorbar(image, ax=grid, label="% of the true class", shrink=0.5, aspect=25)
    return figure


def weights(rows: Sequence[Row], tasks: Sequence[Pair]) -> Figure:
    """A good partial method weighs down the classes that the target lacks, without being told them."""
    key = "diagnostic/class_weight"
    found = _having(rows, tasks, key, "class weights. Partial methods such as wudm keep them")
    figure, grid = panels(len(found), (6.8, 1.6 + _room_for(found[0][2])), columns=1)
    for axes, (method, task, seeds) in zip(grid, found, strict=True):
        means = np.mean([arrays[key] for arrays in seeds], 0)
        in_target = _counts(seeds).sum(1)[:-1] > 0
        axes.bar(range(len(means)), means, color=np.where(in_target, COLOURS[0], GREY))
        _name_classes(axes, "x", seeds[0]["classes"].tolist())
        axes.set(title=f"{name(method)}, {task_title(task)}", ylabel="Mean weight", xmargin=0.01)
    kinds = {"Class in the target": COLOURS[0], "Class in the source only": GREY}
    legend(figure, {text: Patch(color=colour) for text, colour in kinds.items()})
    return figure


def _having(rows: Sequence[Row], tasks: Sequence[Pair], key: str, what: str) -> list[tuple[str, Pair, Seeds]]:
    """A label, a task and each seed's arrays, wherever all of a row's runs kept the array `key`."""
    found = []
    for task, row in product(tasks, rows):
        done = [record for record in row.records if record.task == task and record.status == "ok"]
        seeds = [Store.of(r.suite).arrays(r.key) | Store.of(r.suite).arrays(r.key, "confusion") for r in done]
        if seeds and all(key in arrays for arrays in seeds):
            found.append((row.label, task, seeds))
    if not found:
        raise UdabenchError(f"None of these runs has {what}.")
    return found


def _counts(seeds: Seeds) -> np.ndarray:
    """True by predicted class, over all seeds. The last row is for classes that the source lacks.

    There is a column for "unknown" if that was ever the answer.
    """
    true, predicted, count = np.concatenate([arrays["confusion"] for arrays in seeds]).T
    classes = len(seeds[0]["classes"])
    counts = np.zeros((classes + 1, classes + (predicted.max() == classes)))
    np.add.at(counts, (true, predicted), count)
    return counts


def _room_for(seeds: Seeds) -> float:
    """The inches that the classes' names take beside an axis."""
    classes = seeds[0]["classes"].tolist()
    return inches_for(classes) if len(classes) <= _MAX_NAMED_CLASSES else 0.2


def _name_classes(axes: Axes, side: str, classes: Sequence[str]) -> None:
    """Where there are too many to name, the axis keeps their numbers."""
    if len(classes) <= _MAX_NAMED_CLASSES:
        upright = side == "y" or max(map(len, classes)) < 3
        names = [name(text) for text in classes]
        getattr(axes, f"set_{side}ticks")(range(len(classes)), names, size=6, rotation=0 if upright else 90)
