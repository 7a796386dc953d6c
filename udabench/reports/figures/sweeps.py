"""Accuracy over a sweep's settings. These figures read target labels, so they explain and never select."""

from collections.abc import Sequence
from statistics import fmean, mode
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from udabench.errors import UdabenchError
from udabench.records.record import Record
from udabench.records.row_names import as_typed, chosen_name
from udabench.records.store import Store
from udabench.reports.figures.style import legend, line_style, log_scale, name, panels, task_title
from udabench.reports.table import Row
from udabench.suites.metrics import METRICS
from udabench.suites.suite import Pair

_MAX_TASKS = 6  # more are shown as their mean
_MAX_NUMBERED_CELLS = 64
_RING: dict[str, Any] = {"marker": "o", "markersize": 9, "fillstyle": "none", "color": "k"}


class _Surface:
    """One sweep: for each task, each candidate's mean accuracy, which is NaN if any of its runs failed."""

    def __init__(self, label: str, records: Sequence[Record]) -> None:
        self.validator = records[0].selection["validator"]
        self.title = name(chosen_name(label, records[0]) or as_typed(records[0]))
        self.metric = f"Target {METRICS[records[0].metric].title} (%)"
        by_task: dict[str, list[list[float]]] = {}
        choices: dict[str, list[int]] = {}
        for record in records:
            trials = _trials(record)
            scores = [getattr(trial, record.metric) if trial.status == "ok" else np.nan for trial in trials]
            by_task.setdefault(task_title(record.task), []).append(scores)
            if record.status == "ok":
                choice = next(n for n, trial in enumerate(trials) if trial.settings == record.settings)
                choices.setdefault(task_title(record.task), []).append(choice)
        self.accuracy = {task: np.mean(seeds, 0) for task, seeds in by_task.items()}
        if len(by_task) > _MAX_TASKS:
            whole = f"Mean of {len(by_task)} tasks"
            self.accuracy = {whole: np.mean(list(self.accuracy.values()), 0)}
            choices = {whole: [choice for each in choices.values() for choice in each]}
        # By task, the candidate that the validator chose most often.
        self.chosen = {task: mode(each) for task, each in choices.items() if each}
        # By swept setting, its value in each candidate. All tasks and seeds have the same candidates.
        self.settings = {key: [_plain(t.settings[key]) for t in trials] for key in record.selection["grid"]}

    def values(self, key: str) -> list[Any]:
        values = list(dict.fromkeys(self.settings[key]))
        return sorted(values) if _numbers(values) else values

    @property
    def is_plane(self) -> bool:
        """Whether two settings were tried in every combination."""
        sizes = [len(self.values(key)) for key in self.settings]
        candidates = len(next(iter(self.settings.values())))
        return len(sizes) == 2 and min(sizes) > 1 and sizes[0] * sizes[1] == candidates


def sweep(rows: Sequence[Row], tasks: Sequence[Pair]) -> Figure:
    """A heat map for each task of a full two-setting grid; otherwise a panel for each setting."""
    sweeps: dict[tuple, tuple[str, list[Record]]] = {}  # a sweep's rows have the same candidates
    for row in rows:
        if records := [record for record in row.records if record.selection and record.task in tasks]:
            sweeps.setdefault((as_typed(records[0]), str(records[0].selection["grid"])), (row.label, records))
    if not sweeps:
        raise UdabenchError("None of these results comes from a sweep. Make some with `udabench sweep`.")
    surfaces = (_Surface(*each) for each in sweeps.values())
    parts = [(s, part) for s in surfaces for part in (s.accuracy if s.is_plane else s.settings)]
    figure, grid = panels(len(parts), (3.0, 2.4))
    handles: dict[str, Any] = {}
    for axes, (surface, part) in zip(grid, parts, strict=True):
        if surface.is_plane:
            _heat_map(axes, surface, part)
        else:
            _curve(axes, surface, part, handles)
    rings = dict.fromkeys(f"Chosen by {surface.validator}" for surface, _ in parts if surface.chosen)
    legend(figure, handles | {text: Line2D([], [], ls="", **_RING) for text in rings}, columns=3)
    return figure


def _curve(axes: Axes, surface: _Surface, key: str, handles: dict[str, Any]) -> None:
    """Where other settings vary too, each point is one candidate, and no line joins them."""
    values, settings = surface.values(key), surface.settings[key]
    places = np.array(settings if _numbers(values) else [values.index(value) for value in settings])
    order = places.argsort()
    for task, accuracy in surface.accuracy.items():
        look = line_style([*handles, task].index(task))
        if len(surface.settings) > 1 or not _numbers(values):
            look["ls"] = ""
        (handles[task],) = axes.plot(places[order], accuracy[order], marker="o", **look)
        if (chosen := surface.chosen.get(task)) is not None:
            axes.plot(places[chosen], accuracy[chosen], **_RING)
    if not _numbers(values):
        axes.set_xticks(range(len(values)), [name(value) for value in values])
    else:
        _tick_numbers(axes, values)
    axes.set(title=surface.title, xlabel=name(key), ylabel=surface.metric)


def _tick_numbers(axes: Axes, values: Sequence[float]) -> None:
    """Each value that was tried has a tick, and also its figure if they all have room."""
    if values[0] > 0 and values[-1] >= 10 * values[0] and np.median(values) < 0.8 * fmean(values):
        log_scale(axes)
    places = np.log(values) if axes.get_xscale() == "log" else np.array(values)
    closest = np.diff(places).min() / np.ptp(places) if len(values) > 1 else 1
    if closest > 1 / 25:
        axes.set_xticks(
            values,
            [f"{value:.3g}" if value % 1 else f"{value:g}" for value in values],
            rotation=0 if closest > 1 / 7 else 90,
        )
    axes.set_xticks(values, minor=True)


def _heat_map(axes: Axes, surface: _Surface, task: str) -> None:
    across, up = surface.settings
    xs, ys = surface.values(across), surface.values(up)
    cells = np.empty((len(ys), len(xs)))
    for x, y, accuracy in zip(*surface.settings.values(), surface.accuracy[task], strict=True):
        cells[ys.index(y), xs.index(x)] = accuracy
    image = axes.imshow(cells, origin="lower", aspect="auto", interpolation="none")
    axes.figure.colorbar(image, label=surface.metric)
    axes.set_xticks(range(len(xs)), map(name, xs), rotation=90 if len(xs) > 6 else 0)
    axes.set_yticks(range(len(ys)), map(name, ys))
    axes.set(title=f"{surface.title}, {task}", xlabel=name(across), ylabel=name(up))
    if (chosen := surface.chosen.get(task)) is not None:
        place = xs.index(surface.settings[across][chosen]), ys.index(surface.settings[up][chosen])
        (ring,) = axes.plot(*place, **_RING)
        ring.set(markersize=20, path_effects=[withStroke(linewidth=2.5, foreground="w")])
    if cells.size <= _MAX_NUMBERED_CELLS:
        for (y, x), value in np.ndenumerate(cells):
            text = "failed" if np.isnan(value) else f"{value:.1f}"
            colour = "w" if value < fmean(image.get_clim()) else "k"
            axes.text(x, y, text, ha="center", va="center", size=6, color=colour)


def _trials(choice: Record) -> list[Record]:
    """The runs among which a sweep made this choice."""
    store = Store.of(choice.suite)
    versions = [store.trials.versions(key) for key in store.arrays(choice.key)["candidates"].tolist()]
    if not all(versions):
        raise UdabenchError(f"The candidates of {choice.method} have gone. Run its sweep again.")
    return [trial for trial, *_ in versions]


def _plain(value: Any) -> Any:
    return value if type(value) in (int, float) else str(value)


def _numbers(values: Sequence[Any]) -> bool:
    return not any(isinstance(value, str) for value in values)
