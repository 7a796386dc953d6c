"""Text for people. Progress and warnings go to stderr, since stdout is for results."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Text with control characters spelt out, so that a name cannot drive the terminal."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", " ")


def spreadsheet_cell(value: object) -> object:
    """An apostrophe keeps a spreadsheet from reading text as a formula."""
    if isinstance(value, dict):
        value = json.dumps(value)
    if isinstance(value, list | tuple):
        value = " ".join(value)
    if not isinstance(value, str):
        return value
    is_formula = value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{printable(value)}" if is_formula else printable(value)


def say(text: str) -> None:
    print(printable(text), file=sys.stderr)


def warn(text: str) -> None:
    say(f"Warning: {text}")


@cache
def warn_once(text: str) -> None:
    warn(text)


@contextmanager
def progress_bar(title: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
    """Show a bar with rate and time left; the function yielded advances it."""
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=20),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[rate]}"),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        auto_refresh=False,  # its thread might hold the lock of stderr just as a worker is forked
    )
    task = bar.add_task(printable(title), total=total, rate="")

    def advance(amount: int) -> None:
        state = bar.tasks[0]
        rate = (state.completed + amount) / (state.elapsed or 1)
        bar.update(task, advance=amount, rate=f"{rate:.1f} {unit}/s", refresh=True)

    with bar:
        yield advance
