"""Spreading jobs over this machine's cores or GPUs."""

from collections import deque
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import joblib
import torch

from udabench.backbones.name import BackboneName
from udabench.devices import CPU, candidate_devices, choose_device
from udabench.finetuning.images import KEPT_BYTES
from udabench.memory import free_bytes, shared_free_bytes
from udabench.records.store import Store
from udabench.runs.execute import loader
from udabench.runs.jobs import Job, plan_jobs
from udabench.runs.plan import Run
from udabench.runs.starting import can_fork
from udabench.runs.workers import Progress, Workers, execute_and_check
from udabench.training.loss_method import fine_tunes

_WORKER_BYTES = 2**30  # torch and a head, before any features
_BYTES_A_PIXEL = 2500  # of a batch, for the activations of a ResNet-50 or a ViT-B


@dataclass(frozen=True)
class Machine:
    """How to use the machine that the runs land on. What is None is decided there."""

    device: str | None = None
    jobs: int | None = None
    stack: int | None = None
    pdb: bool = False  # stay in this process, and open the debugger at the first failure
    isolated: bool = False  # never stay in this process

    def execute(self, runs: Sequence[Run], store: Store) -> Progress:
        with closing(Workers()) as workers:
            devices, rooms = self._usable_gpus(len(runs), workers)
            devices = devices or [CPU] * self._cpu_workers(runs)
            if devices[0] == CPU:
                runs = _sharing_cores(runs, len(devices))
            queues = [deque(queue) for queue in plan_jobs(runs, devices, self.stack, rooms)]
            if devices[0] == CPU:
                devices = devices[: sum(map(len, queues))]
            if len(devices) == 1 and not (self.isolated or workers.devices):
                yield from _in_this_process(queues, devices[0], store, self.pdb)
            if any(queues):
                yield from workers.work(queues, devices, store)

    def _usable_gpus(self, runs: int, workers: Workers) -> tuple[list[torch.device], list[int]]:
        """One for each worker, with its free memory. Only the process that will use a GPU touches it."""
        if (cards := candidate_devices(self.device)) == [CPU]:
            return [], []
        count = 1 if self.pdb else min(runs, self.jobs or len(cards))
        if count > 1 or self.isolated:
            rooms = workers.start([cards[number % len(cards)] for number in range(count)], self.device)
            return workers.devices, rooms
        device = choose_device(self.device)
        return ([], []) if device == CPU else ([device], [free_bytes(device)])

    def _cpu_workers(self, runs: Sequence[Run]) -> int:
        """By default one for each core, as far as memory allows."""
        if self.jobs and not self.pdb:
            return self.jobs
        if self.pdb or (_brief(runs) and not can_fork()):
            return 1
        affordable = shared_free_bytes() // worker_bytes(runs)
        return max(1, min(joblib.cpu_count(only_physical_cores=True), affordable))


def worker_bytes(runs: Sequence[Run]) -> int:
    return _WORKER_BYTES + 2 * _feature_bytes(runs) + max(map(_fine_tuning_bytes, runs))


def _fine_tuning_bytes(run: Run) -> int:
    if not fine_tunes(run.method):
        return 0
    side = BackboneName.parse(run.record.backbone).image_size or 224
    share = 1 if run.method.finetune == "all" else 1 / 4
    return KEPT_BYTES + int(share * 2 * run.method.batch_size * side**2 * _BYTES_A_PIXEL)


def _sharing_cores(runs: Sequence[Run], workers: int) -> list[Run]:
    """Unlike a head, a backbone can use the cores that have no worker of their own."""
    threads = max(1, joblib.cpu_count(only_physical_cores=True) // min(workers, len(runs)))
    return [replace(run, threads=threads) if fine_tunes(run.method) else run for run in runs]


def _feature_bytes(runs: Sequence[Run]) -> int:
    return max(4 * run.files.size for run in runs)


def _brief(runs: Sequence[Run]) -> bool:
    """A few untrained fits on small tasks end before workers could import torch."""
    fits = {(id(run.method), run.record.task) for run in runs}
    small = len(fits) <= 12 and _feature_bytes(runs) < 12 * 2**20
    return small and all(run.method.deterministic for run in runs)


def _in_this_process(queues: list[deque[Job]], device: torch.device, store: Store, pdb: bool) -> Progress:
    """If the device breaks, the remaining jobs stay in the queues, for workers to do."""
    try:
        for queue in queues:
            while queue:
                records, sound = execute_and_check(queue.popleft(), device, store, pdb)
                yield records
                if not sound:
                    return
    finally:
        loader.clear()
