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

_LEAST_SECONDS_BETWEEN_SAMPLES = 0.1
_SHARE_SPENT_SAMPLING = 0.03  # of one core; a sample walks every page, so it is slow for large processes
_deadlines = [math.inf]


@dataclass(frozen=True)
class Measured:
    seconds: float  # of the whole process, imports included
    gigabytes: float  # the most that it and its workers held together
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
        process = psutil.Popen(command, stdout=output, stderr=messages, env=environment)
        peak, pause = 0, _LEAST_SECONDS_BETWEEN_SAMPLES
        while (code := _wait(process, pause)) is None:
            spent = time.thread_time()
            family = _family(process)
            peak = max(peak, sum(map(_held_bytes, family)))
            pause = max(_LEAST_SECONDS_BETWEEN_SAMPLES, (time.thread_time() - spent) / _SHARE_SPENT_SAMPLING)
            if time.perf_counter() > _deadlines[-1]:
                for member in family:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
        seconds = time.perf_counter() - started
        output.seek(0)
        messages.seek(0)
        if code:
            ending = "ran out of time" if time.perf_counter() > _deadlines[-1] else "failed"
            said = output.read()[-4000:] + messages.read()[-2000:]
            raise subprocess.SubprocessError(f"{' '.join(command)} {ending}:\n{said}")
        return Measured(seconds, peak / 1e9, output.read())


def udabench(*arguments: object, home: Path) -> Measured:
    return measure(["-m", "udabench", *arguments], home)


def print_row(cells: Iterable[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*columns: str) -> None:
    print()
    print_row(columns)
    print_row([":--", *["--:"] * (len(columns) - 1)])


def _family(process: psutil.Popen) -> list[psutil.Process]:
    try:
        return [*process.children(recursive=True), process]
    except psutil.NoSuchProcess:
        return []


def _held_bytes(process: psutil.Process) -> int:
    """A page that several processes share is divided among them, or left out where the system cannot say."""
    try:
        memory = process.memory_full_info()
    except psutil.Error:
        return 0
    return getattr(memory, "pss", memory.uss)


def _wait(process: psutil.Popen, seconds: float) -> int | None:
    try:
        return process.wait(seconds)
    except psutil.TimeoutExpired:
        return None
