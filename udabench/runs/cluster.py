"""Spreading runs over a Slurm cluster, through submitit. The nodes must see the same home folder."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from udabench.console import say
from udabench.errors import UdabenchError, UsageError
from udabench.results.record import Record, now
from udabench.results.store import Store
from udabench.runs.jobs import group_by
from udabench.runs.outcome import Outcome
from udabench.runs.plan import Run
from udabench.runs.pool import Machine, Progress, shipping
from udabench.runs.work import save

_SECONDS_BETWEEN_POLLS = 1


@dataclass(frozen=True)
class Cluster:
    parameters: Mapping[str, Any]  # submitit's, and `cluster` to pick another of its executors
    node: Machine

    def execute(self, runs: Sequence[Run], store: Store) -> Progress:
        """One cluster job for each task, since that decides which features are loaded."""
        executor = self._executor(store)
        packs = group_by(runs, lambda run: run.record.task)
        submitted = now()
        with shipping(runs):
            jobs = executor.map_array(_on_node, [self.node] * len(packs), packs, [store] * len(packs))
        say(f"Submitted {len(jobs)} jobs. Their logs are in {executor.folder}.")
        waiting = dict(zip(jobs, packs, strict=True))
        try:
            while waiting:
                time.sleep(_SECONDS_BETWEEN_POLLS)
                for job in [job for job in waiting if job.done()]:
                    lost = Outcome.failure(f"Cluster job {job.job_id} ended early. See {job.paths.stderr}.")
                    yield [
                        _left(run, store, submitted) or save(run, lost, None, store)
                        for run in waiting.pop(job)
                    ]
        finally:
            for job in waiting:
                job.cancel(check=False)

    def _executor(self, store: Store) -> Any:
        try:
            import submitit
        except ImportError:
            raise UdabenchError('Slurm needs submitit: install udabench with its "slurm" extra.') from None
        parameters = {"name": "udabench", "timeout_min": 240, **self.parameters}
        try:
            executor = submitit.AutoExecutor(store.folder / "logs", parameters.pop("cluster", "slurm"))
            executor.update_parameters(**parameters)
        except (NameError, ValueError, AssertionError, RuntimeError) as error:
            raise UsageError(f"Cannot use the cluster: {error}") from error
        return executor


def _left(run: Run, store: Store, since: str) -> Record | None:
    """The record that a job has left, as opposed to one from an earlier try."""
    last = store.get(run.record.key)
    return store.reuse(run.record.key, run.keep) or (last if last and last.created > since else None)


def _on_node(node: Machine, runs: Sequence[Run], store: Store) -> None:
    """A job that Slurm restarts does not repeat what it had finished."""
    if missing := [run for run in runs if not store.reuse(run.record.key, run.keep)]:
        for _ in node.execute(missing, store):
            pass
