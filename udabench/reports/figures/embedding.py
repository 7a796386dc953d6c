"""t-SNE of both domains, in one space."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from udabench.reports.figures.style import COLOURS, GREY, legend, name, panels
from udabench.suites.suite import Pair

MAX_ROWS = 800  # of each domain

_MARKERS = ("o", "^")  # source, target
_MAX_NAMED_CLASSES = 20

type Sides = tuple[np.ndarray, np.ndarray]  # the source's, then the target's


def embedding(spaces: Mapping[str, Sides], labels: Sides, task: Pair, classes: Sequence[str]) -> Figure:
    """A column for each space; above by domain, below by class. Classes of one domain alone are grey."""
    count = len(spaces)
    figure, grid = panels(2 * count, (2.2, 2.3), columns=count)
    samples = [np.random.default_rng(0).permutation(len(side))[:MAX_ROWS] for side in labels]
    colours = _class_colours(np.intersect1d(*labels).tolist())
    for column, (title, pair) in enumerate(spaces.items()):
        points = _flattened(np.concatenate([rows[s] for rows, s in zip(pair, samples, strict=True)]))
        for side, part in enumerate(np.split(points, [len(samples[0])])):
            look: dict[str, Any] = {"s": 6, "marker": _MARKERS[side], "linewidths": 0, "alpha": 0.75}
            by_class = [colours.get(label, GREY) for label in labels[side][samples[side]]]
            grid[column].scatter(*part.T, color=COLOURS[side], **look)
            grid[count + column].scatter(*part.T, color=by_class, **look)
        grid[column].set_title(name(title))
    for axes in grid:
        axes.set(xticks=[], yticks=[], box_aspect=1)
        axes.spines[:].set(visible=True, color=GREY)
    grid[0].set_ylabel("t-SNE, by domain")
    grid[count].set_ylabel("t-SNE, by true class")
    roles = f"Source: {task[0]}", f"Target: {task[1]}"
    legend(figure, {role: _key(COLOURS[n], _MARKERS[n]) for n, role in enumerate(roles)}, side="upper")
    named = colours if len(colours) <= _MAX_NAMED_CLASSES else {}
    keys = {classes[number]: _key(colour, "s") for number, colour in named.items()}
    if len(colours) < len(np.union1d(*labels)):
        keys["in one domain only"] = _key(GREY, "s")
    legend(figure, keys, columns=6)
    return figure


def _flattened(rows: np.ndarray) -> np.ndarray:
    if min(rows.shape) < 2 or not np.ptp(rows, axis=0).any():  # nothing for t-SNE to lay out
        return np.stack([rows[:, 0], np.zeros(len(rows))], axis=1)
    rows = PCA(min(50, *rows.shape), random_state=0).fit_transform(rows)
    perplexity = min(30, (len(rows) - 1) / 3)
    # So few rows settle in half of the usual steps.
    return TSNE(perplexity=perplexity, max_iter=500, angle=0.8, random_state=0).fit_transform(rows)


def _class_colours(classes: list[int]) -> dict[int, Any]:
    """The strong shades come first, and greys are left for the classes that are not shared."""
    shades = [*matplotlib.color_sequences["tab20"], *matplotlib.color_sequences["tab20b"]]
    palette = [colour for colour in shades[:20:2] + shades[20::2] + shades[1::2] if len(set(colour)) > 1]
    return {number: palette[place % len(palette)] for place, number in enumerate(classes)}


def _key(colour: Any, marker: str) -> Line2D:
    return Line2D([], [], color=colour, marker=marker, ls="", markersize=4.5)
