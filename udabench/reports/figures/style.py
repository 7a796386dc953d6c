"""One look for every figure, sized for a two-column paper."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rich.cells import cell_len

from udabench.console import one_line
from udabench.errors import UsageError
from udabench.reports.figures.fonts import made_legible, spelt_if_needed

ENDINGS = (".png", ".svg", ".pdf")
MAX_PANELS = 24
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#A8A8A8"

_MAX_NAME = 44
_LOG_STEPS = {
    300: (1,),
    6: (1, 2, 5),
    0: (1, 1.5, 2, 3, 4, 5, 7),
}  # the ticks of a decade, by the axis's span
_STYLE = {
    **dict.fromkeys(("font.size", "axes.titlesize", "figure.labelsize"), 8),
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize", "legend.fontsize"), 7),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon"), False),
    **dict.fromkeys(("text.parse_math", "text.usetex"), False),  # users' names stay text
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "savefig.bbox": "tight",
}


@contextmanager
def style() -> Iterator[None]:
    """For both drawing and saving, since ticks are made only then."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def panels(count: int, size: tuple[float, float], columns: int = 3) -> tuple[Figure, list[Axes]]:
    """Axes in rows, each `size` inches."""
    if count > MAX_PANELS:
        raise UsageError(
            f"That takes {count} panels; the limit is {MAX_PANELS}. Name fewer methods or tasks."
        )
    rows, columns = math.ceil(count / columns), min(count, columns)
    figure = Figure((columns * size[0], rows * size[1] + 0.3), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def line_style(number: int) -> dict[str, Any]:
    dashes = ("-", "--", ":", "-.")
    return {"color": COLOURS[number % len(COLOURS)], "ls": dashes[number // len(COLOURS) % len(dashes)]}


def legend(figure: Figure, handles: dict[str, Any], columns: int = 4, side: str = "lower") -> None:
    if names := [name(text) for text in handles]:
        column_width = 0.45 + 0.05 * max(map(cell_len, names))  # in inches
        columns = min(columns, max(1, int(figure.get_figwidth() / column_width)))
        figure.legend(list(handles.values()), names, loc=f"outside {side} center", ncols=columns)


def log_scale(axes: Axes) -> None:
    """A logarithmic x axis with plain numbers; matplotlib's own would need its mathematics, which is off."""
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    steps = next(steps for ratio, steps in _LOG_STEPS.items() if high / low > ratio)
    ticks = [step * 10.0**decade for decade in decades for step in steps]
    ticks = [tick for tick in ticks if low <= tick <= high]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.xaxis.set_minor_formatter("")


def name(text: object) -> str:
    """On one line, and short enough to leave room for the data. Long names often differ only at the end."""
    line, half = spelt_if_needed(one_line(str(text))), _MAX_NAME // 2
    return line if len(line) <= _MAX_NAME else f"{line[: half - 1]}…{line[-half:]}"


def inches_for(names: Sequence[str]) -> float:
    """The room that the longest takes as a tick's label."""
    return 0.05 * max(cell_len(name(text)) for text in names)


def task_title(task: Sequence[str]) -> str:
    return " → ".join(map(name, task))


def as_bytes(figure: Figure, format_: str, dpi: int = 300) -> bytes:
    file = io.BytesIO()
    made_legible(figure).savefig(file, format=format_, dpi=dpi)
    return file.getvalue()
