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

from udabench.console import printable
from udabench.errors import UsageError

FILE_FORMATS = ("png", "svg", "pdf")
MAX_PANELS = 24
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#A8A8A8"

_MAX_NAME = 44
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
    if not (names := [name(text) for text in handles]):
        return
    columns = min(columns, max(1, int(figure.get_figwidth() / (0.45 + 0.05 * max(map(len, names))))))
    figure.legend(list(handles.values()), names, loc=f"outside {side} center", ncols=columns)


def name(text: object) -> str:
    """On one line, and short enough to leave room for the data."""
    line = printable(str(text)).replace("\n", " ")
    return line if len(line) <= _MAX_NAME else f"{line[: _MAX_NAME - 1]}…"


def task_title(task: Sequence[str]) -> str:
    return " → ".join(map(name, task))


def as_bytes(figure: Figure, format_: str, dpi: int = 300) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=format_, dpi=dpi)
    return file.getvalue()
