"""Results, fresh from `run` or read back by `report`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from udabench.console import say
from udabench.errors import UdabenchError, unknown
from udabench.features.label import Label
from udabench.protocols.suite import select_pairs
from udabench.reports import FORMATS, formats
from udabench.reports.table import Table, build_table, label
from udabench.reports.terminal import TerminalTable, to_text
from udabench.results.record import Record
from udabench.results.store import Store, stored_suites

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Results:
    """The runs of one suite. Printing it shows the table."""

    records: Sequence[Record]

    @property
    def failed(self) -> list[Record]:
        return [record for record in self.records if record.status == "failed"]

    def tables(self) -> list[Table]:
        """One for each backbone."""
        backbones = dict.fromkeys(record.backbone for record in self.records)
        return [build_table([r for r in self.records if r.backbone == backbone]) for backbone in backbones]

    def to_frame(self) -> "pd.DataFrame":
        """One row a run."""
        import pandas as pd

        return pd.DataFrame(map(formats.run_fields, self.records))

    def format(self, name: str = "table", styled: bool = False) -> str:
        """As "table", "markdown" or "latex"; or, one entry a run, as "json" or "csv"."""
        match name:
            case "table":
                return to_text(map(TerminalTable, self.tables()), styled)
            case "markdown":
                return "\n".join(map(formats.as_markdown, self.tables()))
            case "latex":
                return "\n".join(map(formats.as_latex, self.tables()))
            case "json":
                return formats.as_json(self.records)
            case "csv":
                return formats.as_csv(self.records)
        raise unknown("format", name, FORMATS)

    def __repr__(self) -> str:
        return self.format()


def report(
    suite: str,
    *,
    backbone: str | None = None,
    methods: Iterable[str] = (),
    tasks: Iterable[str] = (),
    seeds: int | None = None,
) -> Results:
    """The stored runs of a suite: of each method the newest version, on the newest features."""
    records = sorted(Store.of(suite).records(), key=lambda record: record.created)
    if not records:
        others = [name for name in stored_suites() if name != suite]
        hint = f" There are some for: {', '.join(others)}." if others else ""
        raise UdabenchError(f"There are no results for '{suite}' here. Make some with `udabench run`.{hint}")
    if backbone:
        records = _on_backbone(records, backbone)
    records = _newest(records)
    if methods := list(methods):
        records = _of_methods(records, methods)
    else:
        records.sort(key=lambda record: (record.method != "source-only", record.method, label(record)))
    if tasks := list(tasks):
        pairs = select_pairs(list(dict.fromkeys(record.task for record in records)), tasks)
        records = [replace(r, planned_tasks=[list(p) for p in pairs]) for r in records if r.task in pairs]
    if seeds:
        records = [replace(record, planned_seeds=seeds) for record in records if record.seed < seeds]
    return Results(records)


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
    code = {(record.backbone, record.method): record.code for record in current}
    current = [record for record in current if record.code == code[record.backbone, record.method]]
    if hidden := len(records) - len(current):
        say(f"{hidden} runs of older code or features are not shown.")
    return current
