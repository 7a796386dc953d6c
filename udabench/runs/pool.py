"""Spreading jobs over worker processes."""

import signal
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait

import cloudpickle
import torch
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from udabench.plugins.source import unimportable_modules
from udabench.results.record import Record
from udabench.results.store import Store
from udabench.runs.plan import Run
from udabench.runs.work import fail, forget_features, work

Job = Sequence[Run]

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_IDLE_SECONDS = 5  # a worker whose parent was killed leaves after this long


def execute(
    jobs: Sequence[Job], devices: Sequence[torch.device], store: Store
) -> Generator[list[Record], None, None]:
    """Yield each job's records as it ends, with one worker for each entry of `devices`."""
    if len(devices) > 1 and len(jobs) > 1:
        yield from _in_workers(jobs, devices[: len(jobs)], store)
        return
    try:
        yield from (work(job, devices[0], store) for job in jobs)
    finally:
        forget_features()


def _in_workers(jobs: Sequence[Job], devices: Sequence[torch.device], store: Store) -> Iterator[list[Record]]:
    """Each worker is a pool of its own, so that one that dies takes only its job with it."""
    waiting = iter(jobs)
    pools = [_new_pool() for _ in devices]
    running: dict[Future, tuple[int, Job]] = {}

    def feed(worker: int) -> None:
        if job := next(waiting, None):
            running[pools[worker].submit(work, job, devices[worker], store)] = worker, job

    by_value = {
        module for cls in {type(job[0].method) for job in jobs} for module in unimportable_modules(cls)
    }
    for module in by_value:
        cloudpickle.register_pickle_by_value(module)
    try:
        for worker in range(len(pools)):
            feed(worker)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                worker, job = running.pop(future)
                try:
                    records = future.result()
                except BrokenProcessPool:
                    records = fail(
                        job, "The worker died: it crashed or ran out of memory.", devices[worker], store
                    )
                    pools[worker] = _new_pool()
                feed(worker)
                yield records
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)


def _new_pool() -> ProcessPoolExecutor:
    ignore_ctrl_c = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
    return ProcessPoolExecutor(1, timeout=_IDLE_SECONDS, env=_ONE_THREAD, **ignore_ctrl_c)
