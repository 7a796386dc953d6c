"""From a request to the runs that answer it."""

import json
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from udabench.console import warn
from udabench.datasets.local import declaration
from udabench.errors import UdabenchError, some
from udabench.features.source import FeatureRequest, FeatureSource
from udabench.home import digest
from udabench.methods.method import Method
from udabench.methods.settings import Variant, settings_of
from udabench.plugins.registry import Registry
from udabench.plugins.source import code_digest, core_digest
from udabench.protocols.suite import Pair, Suite, select_pairs
from udabench.protocols.tasks import TaskFiles
from udabench.results.record import Record


@dataclass(frozen=True)
class Run:
    method: Method
    files: TaskFiles
    record: Record  # without its outcome


def plan_runs(
    variants: Sequence[Variant],
    suite: Suite,
    tasks: Iterable[str],
    seeds: int,
    request: FeatureRequest,
    registry: Registry,
) -> list[Run]:
    """One run for each method, task and seed. Features that are lacking are extracted on the way."""
    dataset = declaration(suite.dataset, registry)
    source = FeatureSource(dataset, suite.backbone, request, registry)
    all_pairs = suite.pairs(dataset.domain_names or source.labelled_domains)
    pairs, absences = _runnable(select_pairs(all_pairs, tasks) if all_pairs else [], source.labelled_domains)

    files = source.files(dict.fromkeys(domain for pair in pairs for domain in pair))
    remarks = {domain: dataset.differences(file.found()) for domain, file in files.items()}
    for domain, file in files.items():
        if skipped := file.strings("skipped"):
            remarks[domain].append(f"Unreadable images of {domain} were skipped: {some(skipped)}.")
    task_files = {pair: TaskFiles(files[pair[0]], files[pair[1]]) for pair in pairs}
    task_remarks = {(s, t): absences + remarks[s] + remarks[t] + task_files[s, t].remarks() for s, t in pairs}

    runs = []
    for variant in variants:
        settings, code = _as_json(settings_of(variant.method)), _code(variant.method)
        for (pair, task), seed in product(task_files.items(), range(seeds)):
            identity: dict[str, Any] = {
                "method": variant.method.name,
                "settings": settings,
                "code": code,
                "suite": suite.name,
                "protocol": digest(suite.version, suite.metric),
                "backbone": str(source.label),
                "features": task.digests,
                "source": pair[0],
                "target": pair[1],
                "seed": seed,
            }
            record = Record(
                key=digest(identity)[:32],
                changes=_as_json(variant.changes),
                metric=suite.metric,
                remarks=task_remarks[pair],
                suite_tasks=len(all_pairs),
                planned_tasks=[list(pair) for pair in pairs],
                planned_seeds=seeds,
                **identity,
            )
            runs.append(Run(variant.method, task, record))
    return runs


def _runnable(pairs: Sequence[Pair], present: Sequence[str]) -> tuple[list[Pair], list[str]]:
    """The pairs whose domains are there, and a remark if that is not all of them."""
    absent = sorted({domain for pair in pairs for domain in pair} - set(present))
    runnable = [pair for pair in pairs if set(pair) <= set(present)]
    if not runnable:
        lacking = f"; lacking: {some(absent)}" if absent else ""
        raise UdabenchError(
            f"A task needs two labelled domains. Present: {some(present) or 'none'}{lacking}."
        )
    if not absent:
        return runnable, []
    remark = f"No labelled data for {some(absent)}, so {len(pairs) - len(runnable)} of the tasks did not run."
    warn(remark)
    return runnable, [remark]


def _code(method: Method) -> str:
    """A method whose code or settings cannot be identified gets a version of its own each time."""
    settings = settings_of(method)
    code = code_digest(type(method))
    opaque = json.dumps(settings, default=repr) != json.dumps(settings, default=lambda _: None)
    return uuid.uuid4().hex if opaque or not code else digest(code, core_digest())[:32]


def _as_json(values: dict[str, Any]) -> dict[str, Any]:
    """Values as they will read back. Strict JSON has no infinity, so that becomes text."""
    return json.loads(json.dumps(values, default=repr), parse_constant=lambda name: str(float(name)))
