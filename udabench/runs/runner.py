"""`udabench run`."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from udabench.console import progress_bar, say
from udabench.devices import choose_device
from udabench.errors import UsageError, unknown
from udabench.features.source import FeatureRequest
from udabench.methods.settings import MethodSpec, configure
from udabench.plugins.registry import PluginFiles, Registry
from udabench.protocols.local import known_suites
from udabench.protocols.protocol import prepare
from udabench.reports.results import Results
from udabench.results.record import Record
from udabench.results.store import Store
from udabench.runs.cluster import Cluster
from udabench.runs.plan import Run, plan_runs
from udabench.runs.pool import Machine

MAX_SEEDS = 1000


def run(
    methods: MethodSpec | Sequence[MethodSpec],
    suite: str,
    *,
    backbone: str | None = None,
    tasks: Iterable[str] = (),
    seeds: int = 5,
    settings: Mapping[str, Any] | None = None,
    preset: str | None = None,
    plugins: PluginFiles = (),
    preprocess: str | None = None,
    image_size: int | None = None,
    skip_broken: bool = False,
    yes: bool = False,
    jobs: int | None = None,
    device: str | None = None,
    stack: int | None = None,
    slurm: Mapping[str, Any] | None = None,
    pdb: bool = False,
) -> Results:
    """Compare methods on a suite, running only what has no record yet.

    A method is a name (`"bjda"`, `"bjda:lr=0.003"`), a class or an instance. A run that fails is
    recorded as failed, and the others go on. With `slurm`, submitit's parameters, `jobs`, `device` and
    `stack` apply to each node.
    """
    if not 1 <= seeds <= MAX_SEEDS:
        raise UsageError(f"seeds must be from 1 to {MAX_SEEDS}, not {seeds}.")
    if any(count is not None and count < 1 for count in (jobs, stack)):
        raise UsageError("jobs and stack must be at least 1.")
    registry = Registry(plugins)
    suites = known_suites(registry)
    if suite not in suites:
        raise unknown("suite", suite, suites)
    specs = methods if isinstance(methods, Sequence) and not isinstance(methods, str) else [methods]
    variants = configure(specs, registry.methods, suites[suite].recipe, settings or {}, preset)
    machine, here = Machine(device, jobs, stack, pdb), choose_device(device if slurm is None else None)
    request = FeatureRequest(backbone, preprocess, image_size, str(here), skip_broken, yes)
    runs = plan_runs(variants, prepare(suites[suite], tasks, request, registry), seeds)
    return Results(complete(runs, machine if slurm is None else Cluster(slurm, machine)))


def complete(runs: Sequence[Run], where: Machine | Cluster) -> list[Record]:
    """The records of runs of one suite, from the store where it has them."""
    suite = runs[0].record.suite
    store = Store.of(suite)
    done = {record.key: record for run in runs if (record := store.succeeded(run.record.key))}
    missing = [run for run in runs if run.record.key not in done]
    say(f"{suite}: {len(missing)} of {len(runs)} runs to do.")
    if missing:
        with (
            progress_bar("Running", len(missing), "runs") as advance,
            closing(where.execute(missing, store)) as ends,
        ):
            for records in ends:
                done |= {record.key: record for record in records}
                advance(len(records))
    return [_as_planned(done[run.record.key], run.record) for run in runs]


def _as_planned(record: Record, planned: Record) -> Record:
    """A stored outcome as part of this request, which may differ from the one that made it."""
    context = ("changes", "remarks", "suite_tasks", "planned_tasks", "planned_seeds")
    return replace(record, **{name: getattr(planned, name) for name in context})
