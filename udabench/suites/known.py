"""The suites that this home can run: those that plugins declare, and one for each dataset of the user's."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from udabench.datasets.links import added_datasets
from udabench.datasets.local import added_domains
from udabench.errors import UsageError, unknown
from udabench.features.imported import dataset_named, imported_datasets, imported_files
from udabench.plugins.registry import Registry
from udabench.suites.split import Split
from udabench.suites.suite import Suite, all_to_one

_SOURCE_FREE = "-source-free"


def known_suites(registry: Registry) -> dict[str, Suite]:
    """Each closed-set suite with three domains or more also has a multi-source form, `<name>-multi`."""
    datasets = [*registry.datasets, *added_datasets(), *imported_datasets()]
    suites = {name: Suite(name, name) for name in datasets} | registry.suites
    for name, declared in registry.datasets.items():
        if dataset_named(name, registry) is not declared:  # the user's own dataset keeps its suite
            suites[name] = Suite(name, name)
    pooled = [
        _multi_source(suite)
        for suite in suites.values()
        if not (suite.target_classes or suite.split.named or suite.multi_source)
        and len(_domains(suite, registry)) > 2
    ]
    return {suite.name: suite for suite in pooled} | suites


def suite_named(name: str, registry: Registry) -> Suite:
    return _form(name, known_suites(registry))


def _form(name: str, suites: Mapping[str, Suite]) -> Suite:
    """Any suite also has the forms `<name>-3shot`, `<name>-source-free` and `<name>:target-only=a,b`."""
    if name in suites:
        return suites[name]
    if few := re.fullmatch(r"(.+)-([1-9]\d{0,3})shot", name):
        if (suite := _form(few[1], suites)).shots:
            raise UsageError(f"{few[1]} has shots already.")
        return replace(suite, name=name, shots=int(few[2]))
    if _SOURCE_FREE in name:
        return replace(_form(name.replace(_SOURCE_FREE, "", 1), suites), name=name, source_free=True)
    base, *parts = name.split(":")
    if parts:
        suite, split = _form(base, suites), Split.parse(parts)
        if suite.split.named or suite.target_classes:
            raise UsageError(f"{base} has a split of its own. Start from {suite.dataset}.")
        return replace(suite, name=name, split=split, metric="" if split.target_only else suite.metric)
    raise unknown("suite", name, suites)


def _domains(suite: Suite, registry: Registry) -> Collection[str]:
    if suite.tasks:
        return {domain for pair in suite.tasks for domain in pair if "+" not in domain}
    if suite.dataset in registry.datasets and (
        declared := dataset_named(suite.dataset, registry).domain_names
    ):
        return declared
    return {*added_domains(suite.dataset), *(file.domain for file in imported_files(suite.dataset))}


def _multi_source(suite: Suite) -> Suite:
    domains = list(dict.fromkeys(domain for pair in suite.tasks for domain in pair))
    targets = {target for _, target in suite.tasks}
    tasks = [pair for pair in all_to_one(domains) if pair[1] in targets]
    return replace(suite, name=f"{suite.name}-multi", tasks=tasks, multi_source=True)
