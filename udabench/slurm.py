"""Doing work on a Slurm cluster, through submitit. The nodes must see the same home folder."""

import math
import os
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from udabench.console import say
from udabench.errors import UdabenchError, UsageError, first_few
from udabench.home import home

_SECONDS_BETWEEN_POLLS = 1


@dataclass(frozen=True)
class Needs:
    """What each job asks for, unless the user's parameters say otherwise."""

    cpus: int
    bytes: int
    gpu: bool


@dataclass(frozen=True)
class Slurm:
    parameters: Mapping[str, Any]  # submitit's, and `cluster` to pick another of its executors

    def __post_init__(self) -> None:
        if not isinstance(self.cpus(1), int):
            raise UsageError(f"cpus_per_task must be a whole number, not '{self.cpus(1)}'.")
        self._executor(home(), Needs(cpus=1, bytes=1, gpu=False))  # to refuse bad parameters before any work

    def cpus(self, default: int) -> int:
        """How many a job will have."""
        return self.parameters.get("slurm_cpus_per_task") or self.parameters.get("cpus_per_task") or default

    def submit(self, works: Sequence[Callable[[], object]], needs: Needs, logs: Path) -> list[Any]:
        """A job for each. After a time-out or a preemption it starts again, so it must skip what is done."""
        from submitit.core.utils import FailedJobError, FailedSubmissionError

        executor = self._executor(logs, needs)
        try:
            jobs = executor.submit_array([_Requeued(work) for work in works])
        except (FailedJobError, FailedSubmissionError, OSError, TypeError, ValueError) as error:
            raise UdabenchError(f"The cluster refused the jobs: {str(error).strip()}") from error
        say(f"Submitted {len(jobs)} jobs. Their logs are in {executor.folder}.")
        return jobs

    def _executor(self, logs: Path, needs: Needs) -> Any:
        try:
            import submitit
        except ImportError:
            raise UdabenchError('Slurm needs submitit: install udabench with its "slurm" extra.') from None
        parameters = {"name": "udabench", "timeout_min": 240, **self._requests(needs), **self.parameters}
        try:
            executor = submitit.AutoExecutor(logs, parameters.pop("cluster", "slurm"))
            executor.update_parameters(**parameters)
        except (NameError, ValueError, AssertionError, RuntimeError) as error:
            raise UsageError(f"Cannot use the cluster: {error}") from error
        return executor

    def _requests(self, needs: Needs) -> dict[str, int]:
        """Slurm refuses a resource that is asked for in two ways, so ours give way to any of the user's."""
        given = [name.removeprefix("slurm_") for name in self.parameters]
        requests = {}
        if not any(name.startswith("cpus") for name in given):
            requests["cpus_per_task"] = needs.cpus
        if not any(name.startswith("mem") for name in given):
            requests["mem_gb"] = math.ceil(needs.bytes / 2**30)
        if needs.gpu and not any(name.startswith(("gpus", "gres", "num_gpus")) for name in given):
            requests["gpus_per_node"] = 1
        return requests


def as_they_end(jobs: Sequence[Any]) -> Generator[int]:
    """Yield each job's number as it ends, then raise if any failed. Closing this cancels the rest."""
    waiting = dict(enumerate(jobs))
    failures: list[str] = []
    try:
        while waiting:
            time.sleep(_SECONDS_BETWEEN_POLLS)
            for number in [number for number, job in waiting.items() if job.done()]:
                if failure := _failure(waiting.pop(number)):
                    failures.append(failure)
                yield number
    finally:
        for job in waiting.values():
            job.cancel(check=False)
    if failures:
        raise UdabenchError(
            f"{first_few(failures, 3)}\nFinished work is kept; the same command goes on from there."
        )


def _failure(job: Any) -> str:
    from submitit.core.utils import FailedJobError, UncompletedJobError

    try:
        problem = job.result()
    except FailedJobError, UncompletedJobError:
        return (
            f"Cluster job {job.job_id} ended early ({job.state}); see {job.paths.stderr}. "
            "If it ran out of time or memory, raise --slurm timeout_min or --slurm mem_gb."
        )
    return f"Cluster job {job.job_id}: {problem}" if problem else ""


@dataclass(frozen=True)
class _Requeued:
    """submitit requeues what has a `checkpoint`: after every preemption, and after up to three time-outs."""

    work: Callable[[], object]
    home: Path = field(default_factory=home)

    def __call__(self) -> str:
        """Returns the message of an error that is the user's to read."""
        os.environ["UDABENCH_HOME"] = str(self.home)
        try:
            self.work()
        except UdabenchError as error:
            return str(error)
        return ""

    def checkpoint(self) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)
