"""Starting worker processes. A fork of this one is ready at once, while a new one must import torch.

A fork inherits locks without the threads that hold them. So workers are forked only before the work begins,
one at a time, while every other thread is waiting. Any later worker is a new process.
"""

import gc
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable
from concurrent.futures import Future, wait
from multiprocessing.process import BaseProcess
from typing import Any

import torch
from joblib.externals.loky import ProcessPoolExecutor
from joblib.externals.loky.backend.context import LokyContext
from threadpoolctl import ThreadpoolController, threadpool_limits

from udabench.process import is_own_process, write_directly

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_IDLE_SECONDS = 5  # a worker whose parent was killed leaves after this long
_OMP_PAUSE_SOFT = 1


def can_fork() -> bool:
    """Neither CUDA, nor the threads that autograd keeps for a GPU, nor macOS's libraries survive a fork."""
    return is_own_process() and sys.platform == "linux" and not torch.accelerator.device_count()


def first_pools(count: int) -> list[ProcessPoolExecutor]:
    if not can_fork():
        return [new_pool() for _ in range(count)]
    _end_openmp_threads()
    pools = [new_pool(_ForkingOnce()) for _ in range(count)]
    for pool in pools:
        wait([submit(pool, int)])  # which forks, and leaves the pool's threads waiting
    return pools


def new_pool(context: LokyContext | None = None) -> ProcessPoolExecutor:
    """It has one worker, which starts with its first job."""
    return ProcessPoolExecutor(
        1, context=context, timeout=_IDLE_SECONDS, env=_ONE_THREAD, initializer=_settle
    )


def submit(pool: ProcessPoolExecutor, function: Callable, *arguments: object) -> Future:
    """A worker that starts now inherits Ctrl-C held back, or it would print a traceback from its imports."""
    if not hasattr(signal, "pthread_sigmask"):
        return pool.submit(function, *arguments)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        return pool.submit(function, *arguments)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class _ForkingOnce(LokyContext):
    """A pool replaces a worker that was idle or has grown, and does so from a thread, in mid-work."""

    _has_forked = False

    def Process(self, env: object, **options: Any) -> BaseProcess:
        if self._has_forked:
            return LokyContext.Process(env=env, **options)
        self._has_forked = True
        return multiprocessing.get_context("fork").Process(**options)


def _end_openmp_threads() -> None:
    """A fork would wait for them for ever. OpenMP starts new ones when it needs them."""
    for library in ThreadpoolController().select(user_api="openmp").lib_controllers:
        if pause := getattr(library.dynlib, "omp_pause_resource_all", None):
            pause(_OMP_PAUSE_SOFT)


def _settle() -> None:
    """The parent handles Ctrl-C, and Slurm's warning that a job is about to end."""
    for name in ("SIGINT", "SIGUSR2"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    if is_own_process():  # and so a fork
        gc.freeze()  # or a collection would copy all of the parent's objects
        write_directly()
        os.environ.update(_ONE_THREAD)
        torch.set_num_threads(1)
        threadpool_limits(1)
