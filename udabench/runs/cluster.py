"""Spreading runs over a Slurm cluster."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

from udabench.arguments import group_by
from udabench.devices import names_cuda
from udabench.errors import UdabenchError
from udabench.records.record import Record
from udabench.records.store import Store
from udabench.runs.plan import Run, reusable
from udabench.runs.pool import Machine, worker_bytes
from udabench.runs.workers import Progress, shipping
from udabench.slurm import Needs, Slurm, as_they_end

_CPUS = 4  # for a job, unless the user says


@dataclass(frozen=True)
class Cluster:
    slurm: Slurm
    node: Machine

    def execute(self, runs: Sequence[Run], store: Store) -> Progress:
        """One cluster job for each task, since that decides which features are loaded."""
        packs = group_by(runs, lambda run: run.record.task)
        earlier = {record.created for run in runs for record in store.versions(run.record.key)}
        cpus = self.slurm.cpus(self.node.jobs or min(_CPUS, max(map(len, packs))))
        processes = 1 + (self.node.jobs or cpus)
        needs = Needs(cpus, 2 * processes * worker_bytes(runs), names_cuda(self.node.device))
        works = [partial(_on_node, self.node, pack, store, earlier) for pack in packs]
        with shipping(runs):
            jobs = self.slurm.submit(works, needs, store.folder / "logs")
        with closing(as_they_end(jobs)) as ends:
            left = 0
            for number in ends:
                records = [record for run in packs[number] if (record := _left(run, store, earlier))]
                left += len(records)
                yield records
        if left < len(runs):
            raise UdabenchError(f"Some jobs left no records in {store.folder}. Do the nodes see that folder?")


def _left(run: Run, store: Store, earlier: set[str]) -> Record | None:
    """The record that a job has left, as opposed to those that were created at the `earlier` times."""
    made = [record for record in store.versions(run.record.key) if record.created not in earlier]
    return made[0] if made else reusable(run, store)


def _on_node(node: Machine, runs: Sequence[Run], store: Store, earlier: set[str]) -> None:
    """A job that starts again does not repeat what it had finished.

    The methods run in workers, so that Slurm's signals never reach them as errors of their own.
    """
    missing = [run for run in runs if not ((left := _left(run, store, earlier)) and left.status == "ok")]
    if missing:
        for _ in replace(node, isolated=True).execute(missing, store):
            pass
