"""From a request to the runs that answer it."""

import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from udabench.backbones.name import BackboneName
from udabench.home import digest
from udabench.methods.method import Method
from udabench.methods.settings import Variant, settings_of
from udabench.plugins.code import code_digest, folder_of, source_hashes
from udabench.plugins.reads import are_unchanged, reads_of
from udabench.plugins.values import Values, values_digest, values_of
from udabench.records.record import Record
from udabench.records.store import Store
from udabench.runs.core_code import core_digest
from udabench.runs.loading import Refit
from udabench.suites.resolved import ResolvedSuite
from udabench.suites.suite import Pair
from udabench.suites.tasks import TaskFiles
from udabench.training.loss_method import cached_views_of, fine_tunes
from udabench.training.tunable import check_tunable


@dataclass(frozen=True)
class Origin:
    """Where a method's code lay when its runs were planned, for another process to check."""

    folder: Path
    sources: dict[str, str]  # each file's hash
    values: Values  # those that its code names


@dataclass(frozen=True)
class Run:
    method: Method
    origin: Origin
    files: TaskFiles
    record: Record  # without its outcome
    keep: frozenset[str] = frozenset()  # side files
    refit: Refit | None = None
    threads: int = 1  # more only for fine-tuning on a CPU


def plan_runs(
    variants: Sequence[Variant], resolved: ResolvedSuite, seeds: int, plugins: list[str], keep: frozenset[str]
) -> list[Run]:
    """One run for each method, task and seed."""
    suite = resolved.suite
    runs, nonce = [], uuid.uuid4().hex
    for variant in variants:
        settings, code = as_json(settings_of(variant.method)), code_version(variant.method, nonce)
        cls = type(variant.method)
        origin = Origin(folder_of(cls), source_hashes(cls), values_of(cls))
        reads = reads_of(origin.folder)
        for (pair, task), seed in product(_tasks_for(variant.method, resolved).items(), range(seeds)):
            identity: dict[str, Any] = {
                "method": variant.method.name,
                "settings": settings,
                "code": code,
                "suite": suite.name,
                "protocol": suite.rules,
                "backbone": resolved.backbone,
                "features": task.digests,
                "source": pair[0],
                "target": pair[1],
                "seed": seed,
            }
            record = Record(
                key=digest(identity, task.scale)[:32],
                changes=as_json(variant.changes),
                reads=reads,
                dataset=suite.dataset,
                metric=suite.metric,
                remarks=resolved.remarks[pair],
                uses_target_labels=variant.method._uses_target_labels,
                plugins=plugins,
                core=core_digest()[:12],
                suite_tasks=resolved.size,
                planned_tasks=[list(pair) for pair in resolved.tasks],
                planned_seeds=seeds,
                **identity,
            )
            runs.append(Run(variant.method, origin, task, record, keep))
    return runs


def _tasks_for(method: Method, resolved: ResolvedSuite) -> dict[Pair, TaskFiles]:
    if fine_tunes(method):
        scale = next(iter(resolved.tasks.values())).scale
        check_tunable(
            BackboneName.parse(resolved.backbone), "each-domain" if resolved.suite.histograms else scale
        )
        return resolved.with_images()
    views = cached_views_of(method)
    return resolved.with_views(views) if views else resolved.tasks


def reusable(run: Run, store: Store) -> Record | None:
    """The run's stored success, unless a file that its plugin read has changed since."""
    record = store.reuse(run.record.key, run.keep)
    return record if record and are_unchanged(record.reads, run.origin.folder) else None


def code_version(method: Method, nonce: str) -> str:
    """A method whose code or settings cannot be identified gets a version of its own each time."""
    settings = settings_of(method)
    code = code_digest(type(method))
    opaque = json.dumps(settings, default=repr) != json.dumps(settings, default=lambda _: None)
    return nonce if opaque or not code else digest(code, values_digest(type(method)), core_digest())[:32]


def as_json(values: dict[str, Any]) -> dict[str, Any]:
    """Values as they will read back. Strict JSON has no infinity, so that becomes text."""
    return json.loads(json.dumps(values, default=repr), parse_constant=lambda name: str(float(name)))
