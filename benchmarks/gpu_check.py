"""The GPU's tests and benchmarks in one table. A part that fails or runs out of time spoils no other."""

import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from benchmarks.generated import Pictures
from benchmarks.measure import Measured, measure, time_limit, udabench
from benchmarks.shapes import write_domains

type Side = Callable[[], Measured]


@dataclass(frozen=True)
class Size:
    seeds: int
    head_steps: int
    images: int  # in each domain
    architecture: str
    side: int
    tuning_steps: int
    tests: str  # which ones, for pytest's -k


FULL = Size(15, 300, 3000, "resnet50", 224, 300, "")
TRIAL = Size(1, 2, 40, "resnet10t", 32, 2, "stacked_runs_agree")  # shows in a minute that the check works

_SECONDS = {"tests": 110, "heads": 140, "images": 70}  # the last one for each of three parts


def report(home: Path, device: str, size: Size) -> tuple[str, bool]:
    """The table, and whether every part ran and passed."""
    rows = [_tests(home, size), *(_compared(*each) for each in _comparisons(home, device, size))]
    name = torch.cuda.get_device_name(device) if device.startswith("cuda") else device
    header = [
        ["Check", "Plain PyTorch, s", "Ours, s", "Result", "Target"],
        [":--", "--:", "--:", ":--", ":--"],
    ]
    table = "\n".join(f"| {' | '.join(row)} |" for row in header + rows)
    return f"{name}, torch {torch.__version__}\n\n{table}\n", not any("failed" in row[3] for row in rows)


def _tests(home: Path, size: Size) -> list[str]:
    try:
        with time_limit(_SECONDS["tests"]):
            run = measure(["-m", "pytest", "-q", "-m", "gpu", "-k", size.tests], home)
    except subprocess.SubprocessError as error:
        print(error)
        return ["GPU tests", "", "", "failed", "all pass"]
    return [
        "GPU tests",
        "",
        f"{run.seconds:.0f}",
        run.output.splitlines()[-1].partition(" in ")[0],
        "all pass",
    ]


def _comparisons(home: Path, device: str, size: Size) -> Iterator[tuple[str, Side, Side, str, float]]:
    files = write_domains("office-home", home, None)
    udabench("import", "heads", "--backbone", "features", *(f"{d}={f}" for d, f in files.items()), home=home)
    peer = "-m", "benchmarks.peer", "bjda", "mlp", size.head_steps, size.seeds, device, 1, *files.values()
    ours = (
        f"bjda:lr=0.01,precision=float32,steps={size.head_steps}",
        "--suite",
        "heads",
        "--seeds",
        size.seeds,
        "--device",
        device,
    )
    sides = partial(measure, peer, home), partial(udabench, "run", *ours, home=home)
    yield f"{2 * size.seeds} runs of `bjda`", *sides, "20x", _SECONDS["heads"]

    pictures, limit = Pictures(home, size.images, size.architecture, size.side, device), _SECONDS["images"]
    yield (
        f"Extracting {2 * size.images:,} images",
        pictures.extracted_plainly,
        pictures.extracted,
        "2x",
        limit,
    )
    for part in ("all", "last"):
        sides = (
            partial(f, part, size.tuning_steps) for f in (pictures.fine_tuned_plainly, pictures.fine_tuned)
        )
        yield f"{size.tuning_steps} steps of `dann:finetune={part}`", *sides, "1.5x", limit


def _compared(title: str, plain: Side, ours: Side, target: str, seconds: float) -> list[str]:
    try:
        with time_limit(seconds):
            own, theirs = ours().seconds, plain().seconds
    except subprocess.SubprocessError as error:
        print(error)
        return [title, "", "", "failed", target]
    return [title, f"{theirs:.1f}", f"{own:.1f}", f"{theirs / own:.1f}x", target]
