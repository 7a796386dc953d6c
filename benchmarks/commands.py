"""Every command and its function, on the same work. `python -m benchmarks.commands` times the functions."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy as np

import udabench
from benchmarks.generated import write_pictures
from benchmarks.measure import measure
from benchmarks.shapes import write_domains
from udabench.records.store import Store

SIZES = {"imageclef": (100, 100), "office-home": (4400, 10_000)}  # images in a domain, and stored records

_METHODS = ["source-only:head=bottleneck", "mcc:head=bottleneck"]
_RUN = f"run {' '.join(_METHODS)} --suite rows --seeds 1"
_PAIR = "--source a.npz --target b.npz"
_GRID = {"c": [1, 10, 100]}


def _steps() -> Iterator[tuple[str, str, Callable[[], object] | None]]:
    """A title, a command and its function, in an order in which each finds what it needs."""
    u, files = udabench, {"a": "a.npz", "b": "b.npz"}
    yield "`--help`", "--help", None
    yield "`list suites`", "list suites", None
    yield "`list methods`", "list methods", None
    yield (
        "`import`",
        "import rows --backbone f a=a.npz b=b.npz",
        lambda: u.import_features("rows", "f", files),
    )
    yield "`data add`", "data add pictures pictures", lambda: u.add_dataset("pictures", "pictures")
    for title in ("`extract` of `pixels`", "`extract`, with nothing missing"):
        yield title, "extract --backbone pixels --dataset pictures", lambda: u.extract("pixels", "pictures")
    for title in ("`run`, four runs", "`run`, with nothing missing"):
        yield title, _RUN, lambda: u.run(_METHODS, "rows", seeds=1)
    sweep = "sweep linear --suite rows --seeds 1 --grid c=1,10,100"
    yield "`sweep`, six fits of `linear`", sweep, lambda: u.sweep("linear", "rows", _GRID, seeds=1)
    yield "`report --stats`", "report --suite rows --stats", lambda: u.report("rows").compare()
    yield "`report` as HTML", "report --suite rows --format html", lambda: u.report("rows").format("html")
    for kind in ("curves", "confusion", "sweep", "ranks", "time"):
        plot = f"plot {kind} --suite rows -o plot.png"
        yield f"`plot {kind}`", plot, lambda kind=kind: u.plot(kind, "rows", output="plot.png")
    plot, options = (
        f"plot embedding {_METHODS[1]} --suite rows",
        {"methods": _METHODS[1], "output": "plot.png"},
    )
    yield "`plot embedding`, with one run", plot, lambda: u.plot("embedding", "rows", **options)
    model = "m.safetensors"
    yield (
        "`predict auto --save`",
        f"predict auto {_PAIR} --save {model}",
        lambda: u.predict("auto", *files.values(), save=model),
    )
    yield (
        "`predict auto --unknown`",
        f"predict auto {_PAIR} --unknown",
        lambda: u.predict("auto", *files.values(), unknown=True),
    )
    apply = f"predict --model {model} --target b.npz"
    yield "`predict --model`", apply, lambda: u.load_model(model).predict("b.npz")
    yield "`predict --model --adapt`", f"{apply} --adapt", lambda: u.adapt(model, "b.npz")
    yield "`plugin new`", "plugin new idea", lambda: u.new_plugin("other")
    yield "`plugin check`", "plugin check mcc", lambda: u.check_method("mcc")
    yield "`report` of many records", "report --suite many", lambda: u.report("many").format()
    yield "`forget` of them", "forget --suite many --task a:b", lambda: u.forget("many", tasks="a:b")


def seconds(shape: str, folder: Path) -> dict[str, tuple[float, float | None]]:
    """By title, the command's time and the function's. Each side has a home of its own."""
    images, records = SIZES[shape]
    folder.mkdir()
    write_pictures(folder / "pictures", images)
    for domain, file in write_domains(shape, folder, None).items():
        file.rename(folder / f"{domain}.npz")
    for home in ("commands", "functions"):
        _store_copies(folder / home, records)
    with chdir(folder):
        functions = measure(["-m", "benchmarks.commands"], folder / "functions").result
        commands = {
            title: measure(["-m", "udabench", *command.split()], folder / "commands").seconds
            for title, command, _ in _steps()
        }
    return {title: (spent, functions.get(title)) for title, spent in commands.items()}


def _store_copies(home: Path, count: int) -> None:
    """Records of the suite `many`: twenty methods, each with as many seeds as that takes."""
    os.environ["UDABENCH_HOME"] = str(home)
    rows = {name: (np.random.default_rng(n).random((9, 2)), np.arange(9) % 2) for n, name in enumerate("ab")}
    udabench.import_features("tiny", "f", rows)
    (record,), seeds = udabench.run("1nn", "tiny", tasks="a:b", seeds=1).records, count // 20
    for number in range(count):
        own = {"key": str(number), "method": f"m{number // seeds}", "seed": number % seeds}
        Store.of("many").amend(replace(record, suite="many", planned_seeds=seeds, **own))


def _functions() -> Iterator[tuple[str, float]]:
    """A program pays for its imports once, so those of the public names do not count."""
    for name in udabench.__all__:
        getattr(udabench, name)
    for title, _, function in _steps():
        if function:
            started = time.perf_counter()
            function()
            yield title, time.perf_counter() - started


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        times = dict(_functions())
    print(json.dumps(times))
