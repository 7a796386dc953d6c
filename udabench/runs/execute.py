"""Carrying out a job: load, fit, examine, store."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import version

import torch

from udabench.backbones.name import BackboneName
from udabench.console import warn
from udabench.devices import claim, fault_of, on_threads
from udabench.errors import UdabenchError
from udabench.finetuning.backbone import TunedBackbone
from udabench.finetuning.checkpoint import Checkpoint
from udabench.home import checkpoint_file, now
from udabench.methods.method import Predictor, Task, read_class_names
from udabench.plugins import reads
from udabench.plugins.code import source_hashes
from udabench.plugins.frames import debug, explain
from udabench.plugins.loading import as_plugin
from udabench.plugins.registry import Registry
from udabench.plugins.values import adopt, own_changes_ignored
from udabench.records.record import Record
from udabench.records.row_names import as_typed
from udabench.records.store import Store
from udabench.runs.core_code import core_digest
from udabench.runs.jobs import Job, split
from udabench.runs.loading import Loader, seeded
from udabench.runs.outcome import Fitted, Outcome
from udabench.runs.plan import Run
from udabench.suites.ceiling import TargetSupervised
from udabench.suites.tasks import AnswerKey
from udabench.training.loss_method import LossMethod, device_for, fine_tunes, uses_shared_loop
from udabench.training.model import Model
from udabench.training.source_free import fit_by_the_rules
from udabench.training.stack_check import check_stacking
from udabench.training.tunable import tunable_backbone

loader = Loader()  # one a process


def execute(job: Job, device: torch.device, store: Store, pdb: bool = False) -> list[Record]:
    cls = type(job[0].method)
    adopt(cls, job[0].origin.values)
    with own_changes_ignored(cls):
        return _execute(job, device, store, pdb)


def _execute(job: Job, device: torch.device, store: Store, pdb: bool) -> list[Record]:
    """A stack that runs out of memory is halved. One that fails otherwise is run one by one."""
    method = job[0].method
    device = device_for(method, device)
    if changed := _changed_code(job[0]):
        problem = f"{changed} changed after the command began, so this did not run. Run it again."
        return [save(run, Outcome.failure(problem), None, store) for run in job]
    claim(device)
    if len(job) == 1 or not uses_shared_loop(method):
        try:
            (outcome,) = _fit(job[:1], lambda tasks: [fit_by_the_rules(method, *tasks)], device)
        except (Exception, SystemExit) as error:
            outcome = Outcome.failure(explain(error, method.__module__))
            if pdb:
                warn(outcome.fields["error"])
                debug(error, method.__module__)
                raise UdabenchError(f"Stopped at the failure of {method.name}.") from error
        return [save(run, outcome, device, store) for run in job]
    size = 1
    try:
        outcomes = _fit(job, partial(_fit_stack, method), device)
    except torch.OutOfMemoryError:
        size = (len(job) + 1) // 2
    except FloatingPointError:
        pass  # only the runs that diverge on their own will fail
    except (Exception, SystemExit) as error:
        problem = explain(error, method.__module__)
        if fault_of(device):  # as after an assertion on a GPU: this process can run no more
            return [save(run, Outcome.failure(problem), device, store) for run in job]
        warn(f"{method.name} cannot be stacked: one run at a time. {problem}")
    else:
        return [save(run, outcome, device, store) for run, outcome in zip(job, outcomes, strict=True)]
    return [record for part in split(job, size) for record in _execute(part, device, store, pdb)]


def _fit_stack(method: LossMethod, tasks: list[Task]) -> list[Model]:
    check_stacking(method, [tasks[0], tasks[-1]])
    return method.fit_together(tasks)


def _changed_code(run: Run) -> str:
    """What a worker or a cluster's node has loaded in another version than the run's key stands for."""
    if core_digest()[:12] != run.record.core:
        return "udabench"
    loaded = source_hashes(type(run.method)).items()
    return next((file for file, found in loaded if run.origin.sources.get(file, found) != found), "")


def _fit(runs: Job, fit: Callable[[list[Task]], Sequence[Predictor]], device: torch.device) -> list[Outcome]:
    files = {run.record.task: run.files for run in runs}
    loaded = {pair: loader.load(task, device) for pair, task in files.items()}
    given = [loaded[run.record.task] for run in runs]
    first, method = runs[0], runs[0].method
    with on_threads(first.threads):
        backbone = _backbone_to_tune(first, given[0][1], device)
    tasks = [
        seeded(replace(run.refit.reduced(task) if run.refit else task, backbone=backbone), run.record)
        for run, (task, _) in zip(runs, given, strict=True)
    ]
    with on_threads(first.threads), as_plugin(type(method), first.origin.folder):
        started = time.perf_counter()
        if isinstance(method, TargetSupervised):
            predictors: Sequence[Predictor] = [method.predictor_for(first.files, *given[0])]
        else:
            predictors = fit(tasks)
        if not uses_shared_loop(method):  # it may have written into the rows that it is scored on
            given = [loader.load(first.files, device)]
        fits = [Fitted(predictor, *data, backbone) for predictor, data in zip(predictors, given, strict=True)]
        outcomes = list(map(_outcome, runs, fits, strict=True))
        seconds = (time.perf_counter() - started) / len(runs) + getattr(predictors[0], "shared_seconds", 0)
        for run, task, fitted, outcome in zip(runs, tasks, fits, outcomes, strict=True):
            outcome.fields.update(seconds=seconds, uses_class_names=read_class_names(task))
            outcome.extras.update({name: fitted.side_file(name) for name in run.keep})
    return outcomes


def _backbone_to_tune(run: Run, key: AnswerKey, device: torch.device) -> TunedBackbone | None:
    if not (fine_tunes(run.method) and key.task_images):
        return None
    record = run.record
    title = f"{as_typed(record)}, {record.source}:{record.target}, seed {record.seed}"
    checkpoint = Checkpoint(record.key, title, run.origin.folder)
    name, registry = BackboneName.parse(record.backbone), Registry(record.plugins)
    return tunable_backbone(run.method, name, registry, key.task_images, device, checkpoint)


def _outcome(run: Run, fitted: Fitted) -> Outcome:
    if run.refit:
        return fitted.tested_on(run.refit.held_out(fitted.task))
    return fitted.scored(run.files.source.classes)


def save(run: Run, outcome: Outcome, device: torch.device | None, store: Store) -> Record:
    on_cuda = device and device.type == "cuda" and outcome.arrays
    threads = f", {run.threads} threads" if device and run.threads > 1 else ""
    record = replace(
        run.record,
        device=torch.cuda.get_device_name(device) if on_cuda else f"{device or ''}{threads}",
        reads=run.record.reads | reads.reads_of(run.origin.folder),
        versions=_versions(),
        created=now(),
        **outcome.fields,
    )
    store.save(record, outcome.arrays, **outcome.extras)
    if record.status == "ok":  # a failure may pass, as a lack of memory does
        checkpoint_file(record.key).unlink(missing_ok=True)
    return record


@cache
def _versions() -> dict[str, str]:
    return {package: version(package) for package in ("udabench", "torch", "numpy")}
