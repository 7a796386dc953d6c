"""Results, fresh from `run` or read back by `report`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from udabench.arguments import group_by
from udabench.errors import UdabenchError, UsageError, first_few, refuse_unknown
from udabench.records.datasets import on_development_data
from udabench.records.record import Record
from udabench.records.row_names import DEFAULT_BASELINE, label
from udabench.reports import FORMATS, formats
from udabench.reports.published import Published
from udabench.reports.table import Table, build_table
from udabench.reports.terminal import as_text
from udabench.suites.metrics import METRICS, check_metric

if TYPE_CHECKING:
    import pandas as pd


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

    def tables(self) -> list[Table]:
        groups = group_by(self.records, lambda record: (record.suite, record.backbone))
        tables = [build_table(records, self.metric) for records in groups]
        if not self.published:
            return tables
        return [self.published.under(table) for table in tables] or [self.published.alone()]

    def to_frame(self) -> "pd.DataFrame":
        """Return a data frame with one row for each run: its table row's `label` and its main fields."""
        import pandas as pd

        return pd.DataFrame(self._runs())

    def compare(self, baseline: str = DEFAULT_BASELINE) -> "pd.DataFrame":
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

    def format(self, name: str = "table", styled: bool = False, baseline: str | None = None) -> str:
        """Return the results as the text that the command line prints.

        Parameters
        ----------
        name : str
            One of table, markdown, latex and html for tables, or json or csv for an entry for each run.
        styled : bool
            Whether the format table uses bold type, if stdout is a terminal.
        baseline : str
            Add statistics against this row, or `"best-source-only"`. In JSON and CSV, they replace the runs.
        """
        refuse_unknown("format", [name], FORMATS)
        if name in ("json", "csv"):
            entries = self._comparisons(baseline) if baseline else self._runs()
            return formats.as_json(entries) if name == "json" else formats.as_csv(entries)
        tables = self.tables()
        if name == "html":
            from udabench.reports.page import as_html

            return as_html(tables, baseline)
        if baseline:
            from udabench.reports.statistics import comparison_table

            tables = [each for table in tables for each in (table, comparison_table(table, baseline))]
        if name == "table":
            return "\n".join(as_text(table, styled) for table in tables)
        return "\n".join(map(formats.as_markdown if name == "markdown" else formats.as_latex, tables))

    def _runs(self) -> list[dict[str, Any]]:
        published = self.published.entries() if self.published else []
        blank = dict.fromkeys(["label", *formats.RUN_FIELDS, "development_data"])
        return [*map(formats.run_fields, self.records), *(blank | entry for entry in published)]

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
