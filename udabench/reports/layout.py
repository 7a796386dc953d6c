"""A user's choices about what a table shows, and in which order. None of them changes a figure."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from udabench.arguments import listed
from udabench.errors import UsageError, refuse_unknown, unknown
from udabench.records.record import ORACLE, Record
from udabench.records.row_names import label, named
from udabench.reports import EXTRA_COLUMNS, HIDEABLE
from udabench.reports.table import Row, Table

_BETWEEN_ROWS = re.compile(r",(?!\w+=)(?![^(]*\))")  # not the commas within a label


@dataclass(frozen=True)
class Layout:
    """`Results.arranged` documents the fields. Rows are given as for `report --method`."""

    names: Mapping[str, str] = field(default_factory=dict)
    order: Sequence[str] = ()
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    sort: bool = False
    hide: Sequence[str] = ()
    columns: Sequence[str] = ()

    def changed(self, **changes: Any) -> Self:
        """Names, hidden parts and columns are added. An order or groups take the place of earlier ones."""
        refuse_unknown("key of a table", changes, vars(self))
        names, groups = (changes.get(key) or {} for key in ("names", "groups"))
        if not (isinstance(names, Mapping) and isinstance(groups, Mapping)):
            raise UsageError("names must map rows to names, and groups must map titles to rows.")
        if not isinstance(changes.get("sort", False), bool):
            raise UsageError(f"sort must be true or false, not {changes['sort']!r}.")
        hide, columns = ([word.lower() for word in _texts(changes.get(k, ()))] for k in ("hide", "columns"))
        refuse_unknown("part to hide", hide, HIDEABLE)
        refuse_unknown("column", columns, EXTRA_COLUMNS)
        if not all(text.strip() for text in _texts([*names.values(), *groups])):
            raise UsageError("A row's name and a group's title cannot be empty.")
        return replace(
            self,
            names={**self.names, **names},
            order=_rows(changes.get("order", ())) or self.order,
            groups={title: _rows(rows) for title, rows in groups.items()} or self.groups,
            sort=self.sort or changes.get("sort", False),
            hide=[*self.hide, *hide],
            columns=list(dict.fromkeys([*self.columns, *columns])),
        )

    def check(self, records: Sequence[Record]) -> None:
        for row in (*self.names, *self.order, *(row for rows in self.groups.values() for row in rows)):
            if not named(records, row):
                raise unknown("row", row, sorted(set(map(label, records))))

    def shown(self, records: Sequence[Record]) -> list[Record]:
        hidden = ORACLE if ORACLE in self.hide else ""
        return [record for record in records if record.selection.get("validator") != hidden]

    def ordered(self, table: Table) -> Table:
        """Rows without a group come first, and unranked ones last."""
        rows = [row for row in table.rows if row.ranked]
        if self.sort and table.tasks:
            rows.sort(key=lambda row: -(table.average(row) or 0))
        rows = _picked(rows, self.order, then_others=True)
        grouped: dict[int, Row] = {}
        for title, members in self.groups.items():
            for row in _picked(rows, members, then_others=False) if not self.sort else _among(rows, members):
                if grouped.setdefault(id(row), replace(row, group=title)).group != title:
                    raise UsageError(f"The row {row.label} is in two groups.")
        loose = [row for row in rows if id(row) not in grouped]
        unranked = _picked([row for row in table.rows if not row.ranked], self.order, then_others=True)
        return replace(table, rows=[*loose, *grouped.values(), *unranked])


def _picked(rows: Sequence[Row], wanted: Sequence[str], then_others: bool) -> list[Row]:
    found = [row for name in wanted for row in _among(rows, [name])]
    return list({id(row): row for row in ([*found, *rows] if then_others else found)}.values())


def _among(rows: Sequence[Row], wanted: Sequence[str]) -> list[Row]:
    firsts = [row.records[0] for row in rows if row.records]
    keys = {record.key for name in wanted for record in named(firsts, name)}
    return [row for row in rows if row.records and row.records[0].key in keys]


def _rows(given: str | Iterable[str]) -> list[str]:
    """A text may hold several, between commas."""
    return [row.strip() for text in _texts(given) for row in _BETWEEN_ROWS.split(text) if row.strip()]


def _texts(given: Any) -> list[str]:
    texts = listed(given)
    if odd := [each for each in texts if not isinstance(each, str)]:
        raise UsageError(f"A table's rows, names and columns are given as text, not as {odd[0]!r}.")
    return texts
