"""Results, fresh from `run` or read back by `report`."""

from __future__ import annotations  # or `inspect.signature` would look for pandas, which loads late

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from udabench.arguments import group_by
from udabench.errors import UdabenchError, UsageError, first_few, refuse_unknown
from udabench.records.datasets import on_development_data
from udabench.records.record import Record
from udabench.records.row_names import DEFAULT_BASELINE, label
from udabench.reports import FORMATS, formats
from udabench.reports.columns import COLUMNS, Column
from udabench.reports.latex import as_latex
from udabench.reports.layout import Arrangement, Layout
from udabench.reports.published import Published
from udabench.reports.table import Table, build_table
from udabench.reports.terminal import as_text
from udabench.suites.metrics import METRICS, check_metric

if TYPE_CHECKING:
    import pandas as pd

    from udabench.reports.overview import Overview


@dataclass(frozen=True, repr=False)
class Results:
    """The runs that `run`, `sweep`, `run_experiment` or `report` returns. Printing it shows the tables.

    Attributes
    ----------
    records : list
        One record for each run, with the fields that `docs/results.md` lists as its attributes.
    metric : str or None
        The score in tables and statistics, if it is not the suite's own.
    """

    records: Sequence[Record]
    failed_trials: Sequence[Record] = ()  # the fits of a sweep that failed; no table lists them
    published: Published | None = None
    inputs: Sequence[Path] = ()  # the user's files behind the runs, which no output may replace
    metric: str | None = None
    layout: Layout = field(default_factory=Layout)

    def __post_init__(self) -> None:
        if not self.metric:
            return
        refuse_unknown("metric", [self.metric], METRICS)
        for record in self.records:
            if record.status == "ok":
                check_metric(self.metric, record.suite, has_unknown=record.h_score is not None)
        title = METRICS[self.metric].title
        if self.published and self.metric != "accuracy":
            raise UsageError(f"The published figures are accuracies, so a table of {title} cannot show them.")
        lacking = [r for r in self.records if r.status == "ok" and getattr(r, self.metric) is None]
        if lacking:
            raise UdabenchError(
                f"An earlier udabench stored no {title} for {first_few(dict.fromkeys(map(label, lacking)))}. "
                "Run them again, or choose other rows with --method."
            )

    @property
    def failed(self) -> list[Record]:
        """The records of the runs that failed, a sweep's candidates included. Each has an `error`."""
        runs = [*self.records, *self.failed_trials]
        return list({record.key: record for record in runs if record.status == "failed"}.values())

    def arranged(
        self,
        *,
        names: Mapping[str, str] | None = None,
        order: Iterable[str] = (),
        groups: Mapping[str, Iterable[str]] | None = None,
        sort: bool = False,
        hide: Iterable[str] = (),
        columns: Iterable[str] = (),
    ) -> Self:
        """Return the same results, laid out for a paper. A row is given by its label or its method's name.

        Parameters
        ----------
        names : dict
            By row, the name to show.
        order : list of str
            The rows that come first.
        groups : dict
            By title, the rows that stand under it.
        sort : bool
            Whether the highest average comes first, among all rows or within each group.
        hide : list of {"time", "oracle"}
        columns : list of {"calibration", "a-distance"}
            Columns to add.

        Examples
        --------
        >>> labels = torch.arange(20) % 2
        >>> domains = {name: (torch.eye(2)[labels] + torch.rand(20, 2) / 10, labels) for name in "ab"}
        >>> files = udabench.import_features("toy", "made-up", domains)
        >>> results = udabench.run("1nn", "toy", seeds=1, jobs=1)
        >>> print(results.arranged(names={"1nn": "Ours"}, hide="time").format("markdown"))
        toy, ...
        | Ours | 100.0 | 100.0 | 100.0 |
        ...
        """
        changes = {"names": names, "order": order, "groups": groups, "hide": hide, "columns": columns}
        layout = self.layout.changed(**changes, sort=sort)
        layout.applied_to(self.records)  # refuses an unknown row at once
        return replace(self, layout=layout)

    def tables(self) -> list[Table]:
        shown, timed = self._arrangement, "time" not in self.layout.hide
        groups = group_by(shown.records, lambda record: (record.suite, record.backbone))
        tables = [build_table(records, self.metric, shown.names, timed) for records in groups]
        for column in self._columns():
            tables = list(map(column.added_to, tables))
        if self.published:
            tables = [self.published.under(table) for table in tables] or [self.published.alone(timed)]
        return list(map(shown.ordered, tables))

    def to_frame(self) -> pd.DataFrame:
        """Return a data frame with one row for each run: its table row's `label` and its main fields."""
        import pandas as pd

        return pd.DataFrame(self._runs())

    def compare(self, baseline: str = DEFAULT_BASELINE) -> pd.DataFrame:
        """Test each method against the row `baseline`, as `docs/statistics.md` describes.

        By default that is the source-only row with the highest average. Its `verdict` is "baseline".

        Returns
        -------
        DataFrame
            One row for each method, with its `label`, `verdict`, `mean_rank`, `gain`, the interval from
            `low` to `high`, `p`, its `worst` gain, and the number of tasks with `negative_transfer`.
        """
        import pandas as pd

        return pd.DataFrame(self._comparisons(baseline))

    def overview(self, baseline: str = DEFAULT_BASELINE) -> pd.DataFrame:
        """Rank the methods across two or more suites or backbones, each of which counts once.

        Returns
        -------
        DataFrame
            One row for each method, best first: its `label`, `mean_rank`, mean `gain` over the row
            `baseline`, `gain_elsewhere` than on development datasets, `worst` gain, and `gains` by suite.
        """
        import pandas as pd

        return pd.DataFrame(map(asdict, self._overview(baseline).standings()))

    def format(
        self, name: str = "table", styled: bool = False, baseline: str | None = None, overview: bool = False
    ) -> str:
        """Return the results as the text that the command line prints.

        Parameters
        ----------
        name : str
            One of table, markdown, latex and html for tables, or json or csv for an entry for each run.
        styled : bool
            Whether the format table uses bold type, if stdout is a terminal.
        baseline : str
            Add statistics against this row, or `"best-source-only"`. In JSON and CSV, they replace the runs.
        overview : bool
            Give one table across the suites, in place of a table for each.
        """
        refuse_unknown("format", [name], FORMATS)
        if name in ("json", "csv"):
            if overview:
                entries = list(map(asdict, self._overview(baseline).standings()))
            else:
                entries = self._comparisons(baseline) if baseline else self._runs()
            return formats.as_json(entries) if name == "json" else formats.as_csv(entries)
        across = self._arrangement.ordered(self._overview(baseline).table()) if overview else None
        tables = self.tables()
        if name == "html":
            from udabench.reports.page import as_html

            with suppress(UsageError):  # a page has an overview wherever it can
                across = across or self._overview(baseline).table()
            return as_html(tables, baseline, across)
        if across:
            tables = [across]
        elif baseline:
            from udabench.reports.statistics import comparison_table

            tables = [each for table in tables for each in (table, comparison_table(table, baseline))]
        if name == "table":
            return "\n".join(as_text(table, styled) for table in tables)
        return "\n".join(map(formats.as_markdown if name == "markdown" else as_latex, tables))

    def _runs(self) -> list[dict[str, Any]]:
        published = self.published.entries() if self.published else []
        blank = dict.fromkeys(["label", *formats.RUN_FIELDS, "development_data"])
        shown, columns = self._arrangement, self._columns()
        rows = [row for table in self.tables() for row in table.rows] if shown.names else []
        names = {
            run.key: {"label": row.label} for row in rows for run in row.records if run.key in shown.names
        }
        runs = [
            formats.run_fields(run) | names.get(run.key, {}) | {each.field: each.of(run) for each in columns}
            for run in shown.records
        ]
        blank |= dict.fromkeys(column.field for column in columns)
        return [*runs, *(blank | entry for entry in published)]

    def _columns(self) -> list[Column]:
        return [COLUMNS[name] for name in self.layout.columns]

    @cached_property
    def _arrangement(self) -> Arrangement:
        return self.layout.applied_to(self.records)

    def _overview(self, baseline: str | None) -> Overview:
        from udabench.reports.overview import Overview

        return Overview(self.tables(), baseline or DEFAULT_BASELINE, self._arrangement.names)

    def _comparisons(self, baseline: str) -> list[dict[str, Any]]:
        from udabench.reports.statistics import compare

        entries = []
        for table in self.tables():
            ranked = [row for row in table.rows if row.ranked]
            for row, comparison in zip(ranked, compare(table, baseline), strict=True):
                run = row.records[0]
                entry = {"suite": run.suite, "backbone": run.backbone, **asdict(comparison)}
                entry |= {"metric": run.metric, "head": "/".join(row.heads) or None}
                entries.append(entry | {"development_data": on_development_data(run)})
        return entries

    def __repr__(self) -> str:
        return self.format()

    def _repr_html_(self) -> str:
        return "\n".join(map(formats.as_html_table, self.tables()))
