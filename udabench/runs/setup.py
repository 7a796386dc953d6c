"""What `run`, `sweep` and `plot` have in common: a suite, its features, and somewhere to compute."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict

from udabench.arguments import listed
from udabench.backbones.name import checked_scale
from udabench.console import progress_bar, say
from udabench.devices import candidate_devices
from udabench.errors import UsageError, refuse_unknown
from udabench.features.finder import FeatureRequest
from udabench.home import checkpoint_file
from udabench.methods.method import NEEDS_NAMES
from udabench.methods.settings import MethodSpec, Variant, configure, settings_of
from udabench.plugins.reads import locate
from udabench.plugins.registry import PluginFiles, Registry
from udabench.records.record import Record
from udabench.records.row_names import (
    DEFAULT_BASELINE,
    SOURCE_ONLY,
    PlannedRow,
    find_baselines,
    label,
    shared_changes,
)
from udabench.records.store import Store
from udabench.runs.cluster import Cluster
from udabench.runs.plan import Run, as_json, plan_runs, reusable
from udabench.runs.pool import Machine
from udabench.slurm import Slurm
from udabench.suites.ceiling import TargetSupervised
from udabench.suites.known import suite_named
from udabench.suites.metrics import check_metric
from udabench.suites.resolved import ResolvedSuite, resolve
from udabench.suites.suite import name_with_shots
from udabench.training.loss_method import cached_views_of, fine_tunes, lack_of_images

MAX_SEEDS = 1000
MAX_RUNS = 200_000

Methods = MethodSpec | Sequence[MethodSpec]


class Options(TypedDict, total=False):
    """`udabench.run` documents these."""

    backbone: str | None
    tasks: Iterable[str]
    seeds: int
    shots: int | None
    settings: Mapping[str, Any] | None
    preset: str | None
    plugins: PluginFiles
    preprocess: str | None
    image_size: int | None
    scale: str | None
    skip_broken: bool
    yes: bool
    jobs: int | None
    device: str | None
    stack: int | None
    slurm: Mapping[str, Any] | None
    pdb: bool
    redo: bool
    baseline: str | None
    metric: str | None


class Setup:
    """Checks a request at once. Features are found, or extracted, only when runs are planned."""

    def __init__(self, suite: str, options: Options) -> None:
        refuse_unknown("option", options, Options.__annotations__)
        self._options, self._seeds = options, options.get("seeds", 5)
        if not 1 <= self._seeds <= MAX_SEEDS:
            raise UsageError(f"seeds must be from 1 to {MAX_SEEDS}, not {self._seeds}.")
        jobs, stack, slurm = options.get("jobs"), options.get("stack"), options.get("slurm")
        if any(count is not None and count < 1 for count in (jobs, stack)):
            raise UsageError("jobs and stack must be at least 1.")
        self._plugins = [str(file) for file in listed(options.get("plugins", ()))]
        self.registry = Registry(self._plugins)
        named = suite_named(name_with_shots(suite, options.get("shots")), self.registry)
        if (options.get("shots") or named.shots) != named.shots:
            raise UsageError(
                f"The name {named.name} is taken by another suite, so {suite} cannot have shots."
            )
        self.suite = named.with_backbone(options.get("backbone"))
        checked_scale(options.get("scale"))
        check_metric(
            options.get("metric") or self.suite.metric, self.suite.name, bool(self.suite.split.target_only)
        )
        self._inputs: set[Path] = set()
        machine = Machine(options.get("device"), jobs, stack, options.get("pdb", False))
        self._slurm = None if slurm is None else Slurm(slurm)
        self._where = Cluster(self._slurm, machine) if self._slurm else machine
        if not self._slurm:
            candidate_devices(machine.device)

    def variants(self, methods: Methods) -> list[Variant]:
        specs = listed(methods)
        if not specs:
            raise UsageError("Name at least one method.")
        known = self.registry.methods | {TargetSupervised.name: TargetSupervised}
        settings = self._options.get("settings") or {}
        return configure(specs, known, self.suite.recipe, settings, self._options.get("preset"))

    @cached_property
    def resolved(self) -> ResolvedSuite:
        wanted = {field.name for field in fields(FeatureRequest)}
        chosen: dict[str, Any] = {name: value for name, value in self._options.items() if name in wanted}
        request = replace(FeatureRequest(**chosen), slurm=self._slurm)
        return resolve(self.suite, listed(self._options.get("tasks", ())), request, self.registry)

    @property
    def inputs(self) -> list[Path]:
        """The user's files that the runs have read, which no output may replace."""
        return [*self._inputs, *self.registry.files]

    def plan(self, variants: Sequence[Variant], keep: Iterable[str] = ()) -> list[Run]:
        if (count := len(variants) * len(self.resolved.tasks) * self._seeds) > MAX_RUNS:
            raise UsageError(f"That makes {count:,} runs; one command does at most {MAX_RUNS:,}.")
        for variant in variants:
            if lack := self._lack(variant):
                raise UsageError(lack)
        return plan_runs(variants, self.resolved, self._seeds, self._plugins, frozenset(keep))

    def run(self, variants: Sequence[Variant], keep: Iterable[str] = ()) -> list[Record]:
        variants = list(filter(self.keeps, variants)) or variants
        return self.complete(self.plan(variants, keep), Store.of(self.suite.name)) if variants else []

    def keeps(self, variant: Variant) -> bool:
        """Only a group's member is left out. A group never starts to extract views, which takes long."""
        if not variant.of_group:
            return True
        if self._lack(variant):
            return fine_tunes(variant.method)  # the user asked for that, and must hear why not
        views = cached_views_of(variant.method)
        if not views or self.resolved.has_views(views):
            return True
        say(f"Leaving out {variant.method.name}, whose views are not cached. Name it to extract them.")
        return False

    def _lack(self, variant: Variant) -> str:
        """Why the method cannot run on these features, if it cannot."""
        method = variant.method
        if method.needs_class_names and not self._may_have_class_names:
            return f"{method.name} {NEEDS_NAMES}"
        return "" if self.resolved.features.images else lack_of_images(method)

    @cached_property
    def _may_have_class_names(self) -> bool:
        return all(files.may_have_class_names for files in self.resolved.tasks.values())

    def complete(self, runs: Sequence[Run], store: Store, noun: str = "runs") -> list[Record]:
        """The runs' records, from the store where it has them."""
        stored = {run.record.key: record for run in runs if (record := reusable(run, store))}
        discarded = list(stored.values()) if self._options.get("redo") else []
        done = {} if discarded else stored
        missing = [run for run in runs if run.record.key not in done]
        say(f"{self.suite.name}: {len(missing)} of {len(runs)} {noun} to do.")
        for run in runs if self._options.get("redo") else ():
            checkpoint_file(run.record.key).unlink(missing_ok=True)
        try:
            for record in discarded:  # first, so that a stop leaves no mixture of old and new
                store.withdraw(record.key)
            done |= self._execute(missing, store) if missing else {}
        finally:
            if not any(store.versions(record.key) for record in discarded):  # nothing could run
                for record in discarded:
                    store.amend(record)
        for run in runs:
            self._inputs.update(locate(name, run.origin.folder) for name in done[run.record.key].reads)
        self._inputs.update(map(Path, {file for run in runs for file in run.origin.sources}))
        records = [_as_planned(done[run.record.key], run.record) for run in runs]
        store.mark_current(records, amended=[r for r in records if r.remarks != done[r.key].remarks])
        return records

    def _execute(self, runs: Sequence[Run], store: Store) -> dict[str, Record]:
        done: dict[str, Record] = {}
        with (
            progress_bar("Running", len(runs), "runs") as advance,
            closing(self._where.execute(runs, store)) as ends,
        ):
            for records in ends:
                done |= {record.key: record for record in records}
                advance(len(records))
        return done


def check_baseline(name: str | None, variants: Sequence[Variant], swept: Collection[str] = ()) -> None:
    """Refuse a baseline that will be no row of the table, or several. A sweep's rows are named only later."""
    wanted = SOURCE_ONLY if name == DEFAULT_BASELINE else name or ""
    if name and not wanted.startswith(tuple(swept)):
        rows = [
            PlannedRow(v.method.name, as_json(v.changes), as_json(settings_of(v.method)))
            for v in variants
            if not v.method._uses_target_labels
        ]
        shared = shared_changes(rows)
        find_baselines([(label(row, hiding=shared), row) for row in rows], name)


def _as_planned(record: Record, planned: Record) -> Record:
    """A stored outcome as part of this request, which may differ from the one that made it."""
    context = ("changes", "remarks", "plugins", "suite_tasks", "planned_tasks", "planned_seeds")
    return replace(record, **{name: getattr(planned, name) for name in context})
