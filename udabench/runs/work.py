"""Carrying out a job: load, fit, examine, store."""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version

import torch

from udabench.console import warn
from udabench.devices import single_threaded
from udabench.errors import UdabenchError
from udabench.methods.method import Predictor, Task
from udabench.plugins.frames import debug, explain
from udabench.results.record import Record
from udabench.results.store import Store
from udabench.runs.jobs import Job, split, stackable
from udabench.runs.loading import Loader, seeded
from udabench.runs.outcome import Outcome, examine
from udabench.runs.plan import Run

loader = Loader()  # one a process


def work(job: Job, device: torch.device, store: Store, pdb: bool = False) -> list[Record]:
    """A stack that runs out of memory is halved. One that fails otherwise is run one by one."""
    method = job[0].method
    if len(job) == 1 or not stackable(method):
        try:
            (outcome,) = _fit(job[:1], lambda tasks: [method.fit(*tasks)], device)
        except (Exception, SystemExit) as error:
            outcome = Outcome.failure(explain(error, method.__module__))
            if pdb:
                warn(outcome.fields["error"])
                debug(error, method.__module__)
                raise UdabenchError(f"Stopped at the failure of {method.name}.") from error
        return [save(run, outcome, device, store) for run in job]
    size = 1
    try:
        outcomes = _fit(job, method.fit_together, device)
    except torch.OutOfMemoryError:
        size = (len(job) + 1) // 2
    except FloatingPointError:
        pass  # only the runs that diverge on their own will fail
    except (Exception, SystemExit) as error:
        warn(f"{method.name} cannot be stacked: one run at a time. {explain(error, method.__module__)}")
    else:
        return [save(run, outcome, device, store) for run, outcome in zip(job, outcomes, strict=True)]
    return [record for part in split(job, size) for record in work(part, device, store, pdb)]


def _fit(runs: Job, fit: Callable[[list[Task]], Sequence[Predictor]], device: torch.device) -> list[Outcome]:
    files = {run.record.task: run.files for run in runs}
    loaded = {pair: loader.load(task, device) for pair, task in files.items()}
    tasks = [seeded(loaded[run.record.task][0], run.record) for run in runs]
    with single_threaded(), redirect_stdout(sys.stderr):
        started = time.perf_counter()
        predictors = fit(tasks)
        outcomes = [
            examine(predictor, loaded[run.record.task][1], task.num_classes)
            for run, task, predictor in zip(runs, tasks, predictors, strict=True)
        ]
    seconds = (time.perf_counter() - started) / len(runs) + getattr(predictors[0], "shared_seconds", 0)
    return [replace(outcome, fields=outcome.fields | {"seconds": seconds}) for outcome in outcomes]


def save(run: Run, outcome: Outcome, device: torch.device | None, store: Store) -> Record:
    on_cuda = device and device.type == "cuda" and outcome.arrays
    record = replace(
        run.record,
        device=torch.cuda.get_device_name(device) if on_cuda else str(device or ""),
        versions=_versions(),
        created=datetime.now(UTC).isoformat(timespec="microseconds"),
        **outcome.fields,
    )
    store.save(record, outcome.arrays)
    return record


@cache
def _versions() -> dict[str, str]:
    return {package: version(package) for package in ("udabench", "torch", "numpy")}
