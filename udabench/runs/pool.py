"""Spreading jobs over this machine's cores or GPUs."""

import signal
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from pickle import PicklingError

import cloudpickle
import joblib
import psutil
import torch
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor
from joblib.externals.loky.process_executor import TerminatedWorkerError

from udabench.devices import choose_device
from udabench.plugins.source import unimportable_modules
from udabench.results.record import Record
from udabench.results.store import Store
from udabench.runs.jobs import Job, plan_jobs
from udabench.runs.outcome import Outcome
from udabench.runs.plan import Run
from udabench.runs.work import loader, save, work

Progress = Generator[list[Record], None, None]  # records, as their jobs end

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_IDLE_SECONDS = 5  # a worker whose parent was killed leaves after this long
_WORKER_BYTES = 2**30  # torch and a head, before any features


@dataclass(frozen=True)
class Machine:
    """How to use the machine that the runs land on. What is None is decided there."""

    device: str | None = None
    jobs: int | None = None
    stack: int | None = None
    pdb: bool = False  # stay in this process, and open the debugger at the first failure

    def execute(self, runs: Sequence[Run], store: Store) -> Progress:
        devices = self._worker_devices(runs)
        queues = [deque(queue) for queue in plan_jobs(runs, devices, self.stack)]
        devices = devices[: sum(map(len, queues))]
        if len(devices) > 1 and not self.pdb:
            with shipping(runs):
                yield from _in_workers(queues, devices, store)
            return
        try:
            yield from (work(job, devices[0], store, self.pdb) for queue in queues for job in queue)
        finally:
            loader.clear()

    def _worker_devices(self, runs: Sequence[Run]) -> list[torch.device]:
        """By default a worker for each GPU, or for each core as far as memory allows."""
        device = choose_device(self.device)
        if device.type == "cpu":
            features = max(
                4 * r.files.source.width * (r.files.source.rows + r.files.target.rows) for r in runs
            )
            affordable = psutil.virtual_memory().available // (_WORKER_BYTES + 2 * features)
            workers = max(1, min(joblib.cpu_count(only_physical_cores=True), affordable))
            return [device] * (self.jobs or (1 if _brief(runs, features) else workers))
        gpus = [device]
        if device == torch.device("cuda"):
            gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
        return [gpus[worker % len(gpus)] for worker in range(self.jobs or len(gpus))]


def _brief(runs: Sequence[Run], feature_bytes: int) -> bool:
    """A few untrained fits on small tasks end before workers could import torch."""
    fits = {(id(run.method), run.record.task) for run in runs}
    return all(run.method.deterministic for run in runs) and len(fits) <= 12 and feature_bytes < 12 * 2**20


@contextmanager
def shipping(runs: Iterable[Run]) -> Iterator[None]:
    """Methods that another process could not import travel as their code."""
    modules = {module for cls in {type(run.method) for run in runs} for module in unimportable_modules(cls)}
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _in_workers(queues: list[deque[Job]], devices: Sequence[torch.device], store: Store) -> Progress:
    """Each worker is a pool of its own, so that one that dies takes only its job with it."""
    pools = [_new_pool() for _ in devices]
    own: list[deque[Job]] = [deque() for _ in devices]
    running: dict[Future, tuple[int, Job]] = {}

    def feed(worker: int) -> None:
        if not own[worker]:  # take a new queue or, once there is none, help with the longest
            own[worker] = queues.pop(0) if queues else max(own, key=len)
        if own[worker]:
            job = own[worker].popleft()
            running[pools[worker].submit(work, job, devices[worker], store)] = worker, job

    try:
        for worker in range(len(pools)):
            feed(worker)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                worker, job = running.pop(future)
                try:
                    records = future.result()
                except (BrokenProcessPool, PicklingError) as error:
                    records = [save(run, _lost(error), None, store) for run in job]
                    pools[worker].shutdown(kill_workers=True)
                    pools[worker] = _new_pool()
                feed(worker)
                yield records
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def _lost(error: Exception) -> Outcome:
    if isinstance(error, TerminatedWorkerError):
        return Outcome.failure("The worker died: it crashed or ran out of memory.")
    return Outcome.failure("The method could not be sent to a worker process. Run it with --jobs 1.")


def _new_pool() -> ProcessPoolExecutor:
    ignore_ctrl_c = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
    return ProcessPoolExecutor(1, timeout=_IDLE_SECONDS, env=_ONE_THREAD, **ignore_ctrl_c)
