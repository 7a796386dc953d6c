"""A user's choices about what a table shows, and in which order. None of them changes a figure."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from udabench.arguments import listed
from udabench.errors import UsageError, refuse_unknown, unknown
from udabench.records.record import ORACLE, Record
from udabench.records.row_names import identity, label, named
from udabench.reports import EXTRA_COLUMNS, HIDEABLE
from udabench.reports.table import Names, Row, Table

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

    def changed(self, /, **changes: Any) -> Self:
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
        if not all(text.strip() for text in _texts([*names, *names.values(), *groups])):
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

    @property
    def side_files(self) -> list[str]:
        """What runs must keep for it."""
        return ["embedding"] if "a-distance" in self.columns else []

    def applied_to(self, records: Sequence[Record]) -> Arrangement:
        """Rows are looked up among all records, so that a name means the same in every table."""
        hidden = ORACLE if ORACLE in self.hide else ""
        shown = [record for record in records if record.selection.get("validator") != hidden]
        if records and not shown:
            raise UsageError("There is no row left to show without the oracle's.")
        rows = {}
        for row in (*self.names, *self.order, *(row for members in self.groups.values() for row in members)):
            if not named(records, row):
                raise unknown("row among the runs", row, sorted(set(map(label, records))))
            rows[row] = {record.key: record for record in named(shown, row)}
        return Arrangement(self, shown, rows)


@dataclass(frozen=True)
class Arrangement:
    """A layout, with the runs that it shows and those that each of its rows stands for."""

    layout: Layout
    records: Sequence[Record]
    rows: Mapping[str, Mapping[str, Record]]  # by key

    @cached_property
    def names(self) -> Names:
        """One that is given to fewer runs wins."""
        names: dict[str, tuple[str, bool]] = {}
        for row in sorted(self.layout.names, key=lambda row: -len(self.rows[row])):
            is_alone = len(set(map(identity, self.rows[row].values()))) == 1
            names |= dict.fromkeys(self.rows[row], (self.layout.names[row], is_alone))
        return names

    def ordered(self, table: Table) -> Table:
        """Rows without a group come first, and unranked ones last."""
        groups = self.layout.groups
        members = [row for rows in groups.values() for row in rows]

        def grouped(row: Row) -> Row:
            titles = [title for title, rows in groups.items() if self._place(row, rows) < len(rows)]
            if len(titles) > 1:
                raise UsageError(f"The row {row.label} is in two groups.")
            return replace(row, group=titles[0]) if titles and row.ranked else row

        def position(row: Row) -> tuple[float, ...]:
            sorts = self.layout.sort and table.tasks and row.records
            within = -(table.average(row) or 0) if sorts else self._place(row, members)
            return not row.ranked, ["", *groups].index(row.group), self._place(row, self.layout.order), within

        return replace(table, rows=sorted(map(grouped, table.rows), key=position))

    def _place(self, row: Row, among: Sequence[str]) -> int:
        """Past the end, if it is not among them."""
        key = row.records[0].key if row.records else None
        return next((place for place, name in enumerate(among) if key in self.rows[name]), len(among))


def _rows(given: str | Iterable[str]) -> list[str]:
    """A text may hold several, between commas."""
    return [row.strip() for text in _texts(given) for row in _BETWEEN_ROWS.split(text) if row.strip()]


def _texts(given: Any) -> list[str]:
    texts = listed(given)
    if odd := [each for each in texts if not isinstance(each, str)]:
        raise UsageError(f"A table's rows, names and columns are given as text, not as {odd[0]!r}.")
    return texts
