"""Which stored records a report shows."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from udabench.console import say
from udabench.errors import UdabenchError, unknown
from udabench.features.label import Label
from udabench.protocols.suite import select_pairs
from udabench.reports.table import label
from udabench.results.record import Record
from udabench.results.store import Store, stored_suites


def stored_records(
    suite: str, backbone: str | None, methods: Sequence[str], tasks: Sequence[str], seeds: int | None
) -> list[Record]:
    """Of each method the newest version, on the newest features."""
    records = Store.of(suite).records()
    if not records:
        others = [name for name in stored_suites() if name != suite]
        hint = f" There are some for: {', '.join(others)}." if others else ""
        raise UdabenchError(f"There are no results for '{suite}' here. Make some with `udabench run`.{hint}")
    if backbone:
        records = _on_backbone(records, backbone)
    records = _newest(records)
    if methods:
        records = _of_methods(records, methods)
    else:
        records.sort(key=lambda record: (record.method != "source-only", record.method, label(record)))
    if tasks:
        pairs = select_pairs(list(dict.fromkeys(record.task for record in records)), tasks)
        records = [replace(r, planned_tasks=[list(p) for p in pairs]) for r in records if r.task in pairs]
    if seeds:
        records = [replace(record, planned_seeds=seeds) for record in records if record.seed < seeds]
    return records


def _on_backbone(records: list[Record], name: str) -> list[Record]:
    """A name without a weight tag matches any tag, unless it is also stored as it is."""
    wanted = Label.parse(name)
    stored = {text: Label.parse(text) for text in {record.backbone for record in records}}
    matches = [text for text, have in stored.items() if have == wanted] or [
        text for text, have in stored.items() if replace(have, backbone=have.backbone.split(".")[0]) == wanted
    ]
    if not matches:
        raise unknown("backbone among the results", name, stored)
    return [record for record in records if record.backbone in matches]


def _of_methods(records: list[Record], methods: Sequence[str]) -> list[Record]:
    """In the order asked for. A bare name takes all of the method's variants."""
    names = [(record.method, label(record)) for record in records]
    chosen: dict[str, Record] = {}
    for method in methods:
        if not (found := {r.key: r for r, both in zip(records, names, strict=True) if method in both}):
            raise unknown("method among the results", method, sorted({text for _, text in names}))
        chosen |= found
    return list(chosen.values())


def _newest(records: list[Record]) -> list[Record]:
    """From records in order of age, those that agree with the latest rules, features and code."""
    features = {(r.backbone, domain): digest for r in records for domain, digest in r.features.items()}
    current = [
        record
        for record in records
        if record.protocol == records[-1].protocol
        and all(features[record.backbone, domain] == digest for domain, digest in record.features.items())
    ]
    current = _latest(current, lambda r: (r.backbone, r.method), lambda r: r.code)
    plain, chosen = ([r for r in current if bool(r.selection) is swept] for swept in (False, True))
    chosen = _latest(chosen, lambda r: (r.backbone, r.selection["validator"]), lambda r: r.selection["code"])
    if hidden := len(records) - len(plain) - len(chosen):
        say(f"{hidden} runs of older code or features are not shown.")
    return plain + chosen


def _latest(
    records: list[Record], group: Callable[[Record], Hashable], version: Callable[[Record], object]
) -> list[Record]:
    newest = {group(record): version(record) for record in records}
    return [record for record in records if version(record) == newest[group(record)]]
