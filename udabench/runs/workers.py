"""Worker processes, each with a core or a GPU of its own."""

import warnings
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from pickle import PicklingError

import cloudpickle
import torch
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor
from joblib.externals.loky.process_executor import TerminatedWorkerError

from udabench.devices import fault_of, is_usable
from udabench.memory import free_bytes, keep_freed_memory
from udabench.plugins.loading import unimportable_modules
from udabench.records.record import Record
from udabench.records.store import Store
from udabench.runs.execute import execute, save
from udabench.runs.jobs import Job
from udabench.runs.outcome import Outcome
from udabench.runs.plan import Run
from udabench.runs.starting import first_pools, new_pool, submit

type Progress = Generator[list[Record]]  # records, as their jobs end

# On a busy machine one may leave just as it gets a job. The pool then starts another, and nothing is lost.
warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")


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


def _inspect(device: torch.device) -> tuple[str, int]:
    """What is wrong with a GPU, if anything, and its free memory."""
    fault = fault_of(device)
    return fault, 0 if fault else free_bytes(device)


def execute_and_check(
    job: Job, device: torch.device, store: Store, pdb: bool = False
) -> tuple[list[Record], bool]:
    """The records, and whether the process can go on: after an assertion on a GPU, none of it works again."""
    keep_freed_memory()
    records = execute(job, device, store, pdb)
    return records, all(record.status == "ok" for record in records) or not fault_of(device)


class Workers:
    """Each is a pool of its own, so that one that dies takes only its job with it, and touches one GPU."""

    def __init__(self) -> None:
        self.devices: list[torch.device] = []  # of those that were started ahead of the work
        self._pools: list[ProcessPoolExecutor] = []

    def start(self, gpus: list[torch.device], name: str | None) -> list[int]:
        """Keep a worker for each GPU that works. Returns their free memory."""
        self._pools = [new_pool() for _ in gpus]
        futures = [submit(pool, _inspect, gpu) for pool, gpu in zip(self._pools, gpus, strict=True)]
        found = [("it crashed a worker", 0) if future.exception() else future.result() for future in futures]
        kept = [number for number, (fault, _) in enumerate(found) if is_usable(gpus[number], fault, name)]
        for number in set(range(len(gpus))) - set(kept):
            self._pools[number].shutdown(kill_workers=True)
        self.devices, self._pools = [gpus[n] for n in kept], [self._pools[n] for n in kept]
        return [found[number][1] for number in kept]

    def work(self, queues: list[deque[Job]], devices: Sequence[torch.device], store: Store) -> Progress:
        self._pools = self._pools or first_pools(len(devices))
        queues = list(filter(None, queues))
        own: list[deque[Job]] = [deque() for _ in devices]
        running: dict[Future, tuple[int, Job]] = {}

        def feed(worker: int) -> None:
            if not own[worker]:  # take a new queue or, once there is none, help with the longest
                own[worker] = queues.pop(0) if queues else max(own, key=len)
            if own[worker]:
                job = own[worker].popleft()
                future = submit(self._pools[worker], execute_and_check, job, devices[worker], store)
                running[future] = worker, job

        with shipping([job[0] for queue in queues for job in queue]):
            for worker in range(len(devices)):
                feed(worker)
            while running:
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    worker, job = running.pop(future)
                    try:
                        records, sound = future.result()
                    except (BrokenProcessPool, PicklingError) as error:
                        records, sound = [save(run, _lost(error), None, store) for run in job], False
                    if not sound:
                        self._pools[worker].shutdown(kill_workers=True)
                        self._pools[worker] = new_pool()
                    feed(worker)
                    yield records

    def close(self) -> None:
        for pool in self._pools:
            pool.shutdown(kill_workers=True)


def _lost(error: Exception) -> Outcome:
    if isinstance(error, TerminatedWorkerError):
        return Outcome.failure("The worker died: it crashed or ran out of memory.")
    return Outcome.failure("The method could not be sent to a worker process. Run it with --jobs 1.")
