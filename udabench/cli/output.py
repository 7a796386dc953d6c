"""What commands print to stdout."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from udabench.console import say
from udabench.errors import UsageError, first_few
from udabench.records.row_names import DEFAULT_BASELINE, label
from udabench.reports import ENDINGS
from udabench.writing import check_output, write

if TYPE_CHECKING:
    from udabench import Results
    from udabench.features.file import FeatureFile


def print_listing(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from udabench.reports.terminal import listing

    _print(listing(headers, rows))


def print_feature_files(files: Iterable[FeatureFile]) -> None:
    rows = []
    for file in files:
        made_in = file.facts.get("precision", "imported")
        rows += [(file.facts["dataset"], file.domain, file.facts["backbone"], file.rows, file.width, made_in)]
    print_listing(["Dataset", "Domain", "Features", "Rows", "Width", "Made in"], rows)


@dataclass(frozen=True)
class Output:
    """How results are to be shown."""

    format: str = "table"
    file: Path | None = None
    baseline: str | None = None
    overview: bool = False
    layout: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def taken_from(cls, choices: dict[str, Any], *inputs: str) -> Output:
        """Remove `options.output` from a command's choices, and check the file before any work is done."""
        from udabench.reports.layout import Layout

        stats, baseline, format_, file = map(choices.pop, ("stats", "baseline", "format_", "output"))
        if file:
            from udabench.features.imported import known_data_files

            if not file.parent.is_dir():
                raise click.UsageError(f"There is no folder {file.parent}.")
            endings = [ending for ending, implied in ENDINGS.items() if format_ in (None, implied)]
            protected = chain(inputs, choices.get("plugins", ()), known_data_files(file))
            check_output(file, [*endings, ".txt"], protected)
            format_ = format_ or ENDINGS.get(file.suffix.lower())
        layout = {key.name: choices.pop(key.name) for key in fields(Layout)}
        Layout().changed(**layout)  # checks all that it can without the rows
        baseline = baseline or (DEFAULT_BASELINE if stats else None)
        return cls(format_ or "table", file, baseline, choices.pop("overview"), layout)

    @property
    def side_files(self) -> tuple[str, ...]:
        from udabench.reports.layout import Layout

        return tuple(Layout().changed(**self.layout).side_files)

    def show(self, results: Results) -> None:
        """Print or save the results, and name each cause of failure once."""
        try:
            arranged = results.arranged(**self.layout)
            text = arranged.format(self.format, not self.file, self.baseline, self.overview)
        except UsageError as refusal:
            raise UsageError(f"{refusal} The runs are stored, and will not be done again.") from refusal
        if self.file:
            write(self.file, text.encode(), results.inputs)
        else:
            _print(text)
        failures = defaultdict(list)
        for run in results.failed:
            failures[label(run), run.error].append(f"{run.source}:{run.target} seed {run.seed}")
        for (method, error), runs in failures.items():
            say(f"{method} failed on {first_few(runs, 2)}: {error}")


def _print(text: str) -> None:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]  # tables hold → and ±
    click.echo(text, nl=False)
