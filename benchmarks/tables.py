"""A method's whole table, by udabench and by a peer."""

import statistics
import timeit
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise, product
from pathlib import Path
from typing import ClassVar

import joblib
import torch

from benchmarks.measure import Measured, measure, print_row, udabench
from benchmarks.peer import PLAIN, SKADA_DEEP, SKADA_SHALLOW
from benchmarks.plain_loops import BATCH, HEADS
from benchmarks.shapes import SHAPES, WIDTH
from udabench.devices import single_threaded

_MOST_ROWS_FOR_SKADAS_TRANSPORT = 5000  # it holds several n-by-m matrices
_MOST_ROWS_FOR_SEVERAL_TRANSPORTS = 3000


def cases(methods: Sequence[str], heads: Sequence[str], shape: str) -> Iterator[tuple[str, str]]:
    """Only skada's deep methods take both heads."""
    yield from product((method for method in methods if method in SKADA_DEEP), heads)
    yield from ((method, "mlp") for method in methods if method in PLAIN and "mlp" in heads)
    for method in (method for method in methods if method in SKADA_SHALLOW):
        if method != "ot-gl" or _rows(shape) <= _MOST_ROWS_FOR_SKADAS_TRANSPORT:
            yield method, ""


@dataclass(frozen=True)
class Comparison:
    COLUMNS: ClassVar = (
        *("Shape", "Method", "Head", "Peer, s", "Ours, s", "Ratio", "Floor"),
        *("GB, peer / ours", "Accuracy, peer / ours"),
    )

    home: Path
    seeds: int
    steps: int
    precision: str
    device: str

    def printed(self, shape: str, files: dict[str, Path], method: str, head: str) -> float:
        """The ratio of the times. The peer gets the better of one process and one for each core."""
        deep = method not in SKADA_SHALLOW
        seeds = self.seeds if deep else 1
        fits_twice = self.device == "cpu" and (
            method != "ot-gl" or _rows(shape) <= _MOST_ROWS_FOR_SEVERAL_TRANSPORTS
        )
        peer = "-m", "benchmarks.peer", method, head, self.steps, seeds, self.device
        counts = {1, joblib.cpu_count(only_physical_cores=True) if fits_twice else 1}
        tries = [measure([*peer, count, *files.values()], self.home) for count in counts]
        theirs = min(tries, key=lambda each: each.seconds)
        settings = f":head={head},lr=0.01,steps={self.steps},precision={self.precision}" if deep else ""
        ours = self._ours(method + settings, shape, seeds)
        ratio = theirs.seconds / ours.seconds
        floor = _floor(head) * self.steps * len(ours.result) if deep and self.device == "cpu" else None
        accuracy = statistics.mean(run["accuracy"] for run in ours.result)
        times = f"{theirs.seconds:.1f}", f"{ours.seconds:.1f}", f"{ratio:.1f}"
        sizes = f"{theirs.gigabytes:.1f} / {ours.gigabytes:.1f}"
        share = f"{floor / ours.seconds:.0%}" if floor else ""
        print_row([shape, f"`{method}`", head, *times, share, sizes, f"{theirs.result:.1f} / {accuracy:.1f}"])
        return ratio

    def _ours(self, method: str, shape: str, seeds: int) -> Measured:
        options = "--suite", f"bench-{shape}", "--seeds", seeds, "--device", self.device, "--format", "json"
        return udabench("run", method, *options, home=self.home)


def _rows(shape: str) -> int:
    return SHAPES[shape].rows if shape in SHAPES else 0


@cache
def _floor(head: str) -> float:
    """The seconds that a step's float32 products in the head alone take, when all cores make such steps."""
    pairs = []
    for depth, (inputs, outputs) in enumerate(pairwise((WIDTH, *HEADS[head]))):
        rows, weights, gradient = map(
            torch.randn, ((2 * BATCH, inputs), (outputs, inputs), (2 * BATCH, outputs))
        )
        pairs += [(rows, weights.T), (gradient.T, rows), *[(gradient, weights)] * bool(depth)]
    with single_threaded():
        times = timeit.repeat(lambda: [left @ right for left, right in pairs], number=1, repeat=31)
    return statistics.median(times) / joblib.cpu_count(only_physical_cores=True)
