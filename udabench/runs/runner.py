"""`udabench run`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import joblib

from udabench.console import progress_bar, say
from udabench.devices import choose_device
from udabench.errors import UsageError, unknown
from udabench.features.source import FeatureRequest
from udabench.methods.settings import MethodSpec, configure
from udabench.plugins.registry import PluginFiles, Registry
from udabench.protocols.local import known_suites
from udabench.reports.results import Results
from udabench.results.record import Record
from udabench.results.store import Store
from udabench.runs.plan import Run, plan_runs
from udabench.runs.pool import Job, execute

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
    jobs: int | None = None,
    device: str | None = None,
) -> Results:
    """Compare methods on a suite, running only what has no record yet.

    A method is a name (`"bjda"`, `"bjda:lr=0.003"`), a class or an instance. A run that fails is
    recorded as failed, and the others go on.
    """
    if not 1 <= seeds <= MAX_SEEDS:
        raise UsageError(f"seeds must be from 1 to {MAX_SEEDS}, not {seeds}.")
    if jobs is not None and jobs < 1:
        raise UsageError(f"jobs must be at least 1, not {jobs}.")
    registry = Registry(plugins)
    suites = known_suites(registry)
    if suite not in suites:
        raise unknown("suite", suite, suites)
    specs = methods if isinstance(methods, Sequence) and not isinstance(methods, str) else [methods]
    variants = configure(specs, registry.methods, suites[suite].recipe, settings or {}, preset)
    chosen = choose_device(device)
    request = FeatureRequest(backbone, preprocess, image_size, device, skip_broken)
    runs = plan_runs(variants, suites[suite], tasks, seeds, request, registry)

    store = Store.of(suite)
    done = {record.key: record for r in runs if (record := store.get(r.record.key)) and record.status == "ok"}
    missing = [r for r in runs if r.record.key not in done]
    say(f"{suite}: {len(missing)} of {len(runs)} runs to do, on {chosen}.")
    if missing:
        workers = jobs or (joblib.cpu_count(only_physical_cores=True) if chosen.type == "cpu" else 1)
        with (
            progress_bar("Running", len(missing), "runs") as advance,
            closing(execute(_jobs(missing), [chosen] * workers, store)) as finished,
        ):
            for records in finished:
                done |= {record.key: record for record in records}
                advance(len(records))
    return Results([_as_planned(done[r.record.key], r.record) for r in runs])


def _jobs(runs: Sequence[Run]) -> list[Job]:
    """One job a fit, task by task, so that a worker can keep its features loaded."""
    jobs: dict[object, list[Run]] = defaultdict(list)
    for r in sorted(runs, key=lambda r: r.record.task):
        jobs[id(r.method), r.record.task, None if r.method.deterministic else r.record.seed].append(r)
    return list(jobs.values())


def _as_planned(record: Record, planned: Record) -> Record:
    """A stored outcome as part of this request, which may differ from the one that made it."""
    context = ("changes", "remarks", "suite_tasks", "planned_tasks", "planned_seeds")
    return replace(record, **{name: getattr(planned, name) for name in context})
