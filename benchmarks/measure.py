"""Running one side in a process of its own, with its time and peak memory."""

import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import psutil

_SECONDS_BETWEEN_SAMPLES = 0.2
_deadlines = [math.inf]


@dataclass(frozen=True)
class Measured:
    seconds: float  # of the whole process, imports included
    gigabytes: float  # the most that it took from the machine's free memory, so that shared pages count once
    output: str

    @property
    def result(self) -> Any:
        return json.loads(self.output)


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """What is still being measured by then is killed, and fails."""
    _deadlines.append(time.perf_counter() + seconds)
    try:
        yield
    finally:
        _deadlines.pop()


def measure(arguments: Sequence[object], home: Path) -> Measured:
    """`arguments` follow `python`."""
    with TemporaryFile("w+") as output, TemporaryFile("w+") as messages:
        command = [sys.executable, *map(str, arguments)]
        paths = os.pathsep.join([str(Path(__file__).parent.parent), *filter(None, [os.getenv("PYTHONPATH")])])
        environment = os.environ | {"UDABENCH_HOME": str(home), "PYTHONPATH": paths}
        started = time.perf_counter()
        free = least_free = psutil.virtual_memory().available
        process = psutil.Popen(command, stdout=output, stderr=messages, env=environment)
        while (code := _wait(process)) is None:
            least_free = min(least_free, psutil.virtual_memory().available)
            if time.perf_counter() > _deadlines[-1]:
                with suppress(psutil.NoSuchProcess):
                    for member in [*process.children(recursive=True), process]:
                        member.kill()
        seconds = time.perf_counter() - started
        output.seek(0)
        messages.seek(0)
        if code:
            ending = "ran out of time" if time.perf_counter() > _deadlines[-1] else "failed"
            said = output.read()[-4000:] + messages.read()[-2000:]
            raise subprocess.SubprocessError(f"{' '.join(command)} {ending}:\n{said}")
        return Measured(seconds, (free - least_free) / 1e9, output.read())


def udabench(*arguments: object, home: Path) -> Measured:
    return measure(["-m", "udabench", *arguments], home)


def print_row(cells: Iterable[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*columns: str) -> None:
    print()
    print_row(columns)
    print_row([":--", *["--:"] * (len(columns) - 1)])


def _wait(process: psutil.Popen) -> int | None:
    try:
        return process.wait(_SECONDS_BETWEEN_SAMPLES)
    except psutil.TimeoutExpired:
        return None
