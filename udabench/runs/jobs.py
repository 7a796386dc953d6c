"""Grouping runs into jobs, so that work which they have in common is done once."""

import math
from collections.abc import Sequence
from itertools import batched

import torch

from udabench.arguments import group_by
from udabench.runs.plan import Run
from udabench.training.loss_method import LossMethod, fine_tunes, uses_shared_loop

type Job = Sequence[Run]
"""One fit: a run, all seeds of a deterministic method, or a stack of runs of one deep method."""

_GPU_SHARE = 0.7  # of the free memory, for a stack


def plan_jobs(
    runs: Sequence[Run], devices: Sequence[torch.device], stack: int | None, free_bytes: Sequence[int] = ()
) -> list[list[Job]]:
    """Queues of jobs. A queue's jobs share a source and a seed, so one worker should take them in turn.

    `devices` has an entry a worker, and for GPUs so does `free_bytes`.
    """
    room = 0.0
    if devices[0].type == "cuda":
        room = _GPU_SHARE * min(free_bytes) * len(set(devices)) / len(devices)
    methods = group_by(runs, lambda run: id(run.method))
    jobs = [job for group in methods for job in _jobs(group, len(devices), room, stack)]
    jobs.sort(key=lambda job: job[0].record.task)
    return group_by(jobs, lambda job: (job[0].record.source, job[0].record.seed))


def split(runs: Sequence[Run], size: int) -> list[Job]:
    return list(batched(runs, size, strict=False))


def _jobs(runs: list[Run], workers: int, room: float, stack: int | None) -> list[Job]:
    method = runs[0].method
    if fine_tunes(method):
        return split(runs, 1)
    if not uses_shared_loop(method):
        return [*group_by(runs, lambda run: run.record.task if method.deterministic else run.record.key)]
    # A stack's runs have the same classes and steps, and with `epochs` the steps depend on the task.
    groups = group_by(runs, lambda run: run.record.task if method.epochs else len(run.files.source.classes))
    return [job for like in groups for job in split(like, stack or _stack_size(method, like, workers, room))]


def _stack_size(method: LossMethod, runs: Sequence[Run], workers: int, room: float) -> int:
    """On CUDA, as many runs as fit while every worker gets some. Elsewhere one run fills a core."""
    size = math.ceil(len(runs) / workers) if room else 1
    while size > 1 and stack_bytes(method, runs[:size]) > room:
        size = math.ceil(size / 2)
    return size


def stack_bytes(method: LossMethod, runs: Sequence[Run]) -> int:
    """A generous estimate of the memory that a stack needs."""
    source = runs[0].files.source
    try:
        model = method.blank_model(source.width, len(source.classes))
    except Exception:  # the run itself will report it
        return 0
    weights = sum(tensor.numel() for tensor in model.state_dict().values())
    rows = 2 * method.batch_size
    # Weights with their gradients, moments and casts; then activations, and pairwise terms.
    one_run = 6 * weights + rows * (3 * source.width + 40_000) + 30 * rows**2
    tasks = {run.record.task: run.files for run in runs}.values()
    pooled = 2 * sum(files.size for files in tasks)
    return 4 * (len(runs) * one_run + pooled)
