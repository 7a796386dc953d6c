"""Options that several commands share."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from udabench.backbones.name import SCALES
from udabench.reports import EXTRA_COLUMNS, FORMATS, HIDEABLE
from udabench.suites.metrics import METRICS

_LISTS_OF_LINES = ("setup", "teardown", "srun_args")  # submitit's parameters that may be given several times


def _together(*options: Callable) -> Callable:
    def decorate(command: Callable) -> Callable:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _submitit_parameters(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict | None:
    parameters: dict[str, Any] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals:
            raise click.BadParameter(f"it is written KEY=VALUE, not '{text}'.")
        if key.endswith(_LISTS_OF_LINES):
            parameters.setdefault(key, []).append(value)
        elif re.fullmatch(r"true|false|(0|[1-9]\d*)(\.\d+)?", value.lower()):
            parameters[key] = json.loads(value.lower())
        else:
            parameters[key] = value
    return parameters or None


def _row_names(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    """Both a row's label and its name may hold `=`."""
    return dict(_halves(r"([^:=]+(?::(?:\w+=[^,= ]*,?)*[^=]*)?)=(.*)", text, "ROW=NAME") for text in texts)


def _row_groups(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for title, rows in (_halves("([^=]*)=(.+)", text, "TITLE=ROW,ROW") for text in texts):
        groups.setdefault(title, []).append(rows)
    return groups


def _halves(pattern: str, text: str, form: str) -> tuple[str, str]:
    if not (match := re.fullmatch(pattern, text)):
        raise click.BadParameter(f"it is written {form}, not '{text}'.")
    return match[1].strip(), match[2].strip()


plugins = click.option("--plugin", "plugins", multiple=True, metavar="FILE.py", help="Load a plugin file.")
suite = click.option("--suite", required=True, metavar="NAME", help="See `udabench list suites`.")
tasks = click.option(
    "--task", "tasks", multiple=True, metavar="SOURCE:TARGET", help="Only this task; * stands for any text."
)
shots = click.option("--shots", type=int, metavar="N", help="With N labelled target rows of each class.")
device = click.option("--device", metavar="D", help="cpu, cuda, cuda:N or mps.  [default: a GPU if any]")
extraction = _together(
    click.option("--preprocess", metavar="native|squash", help="The backbone's crop (default), or none."),
    click.option("--image-size", type=int, metavar="PIXELS", help="[default: the backbone's own size]"),
    click.option("--skip-broken", is_flag=True, help="Leave unreadable images out, and record that."),
    device,
)
scale = click.option(
    "--scale",
    type=click.Choice(SCALES, case_sensitive=False),
    help="How features are scaled for every method.  [default: the suite's way, or auto]",
)
similar_labels = click.option(
    "--similar-labels",
    type=click.Choice(["keep", "merge"]),
    help="Whether labels such as Cat and cat, or 7 and 07, are one class.",
)
reading = _together(
    click.option("--label-column", metavar="NAME", help="A column or array; or first, last or none."),
    click.option("--features-key", metavar="NAME", help="The array with the features."),
    click.option("--domain-column", metavar="NAME", help="The column or array with each row's domain."),
    click.option("--id-column", metavar="NAME", help="The column with the rows' names."),
    click.option("--categorical", multiple=True, metavar="NAME", help="Read this column as categories."),
    click.option("--numeric", multiple=True, metavar="NAME", help="This column is a feature, not an ID."),
    click.option("--ignore", multiple=True, metavar="NAME", help="A column to leave out."),
    click.option("--header/--no-header", default=None, help="Whether the first line names the columns."),
    click.option("--transpose", is_flag=True, help="The files have a column for each sample."),
    similar_labels,
)
slurm = click.option(
    "--slurm",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_submitit_parameters,
    help="Submit to Slurm with this submitit parameter, such as slurm_partition=gpu.",
)
machine = _together(
    click.option("--jobs", type=int, metavar="N", help="Worker processes.  [default: one per core or GPU]"),
    click.option(
        "--stack", type=int, metavar="N", help="How many runs train together.  [default: all that fit a GPU]"
    ),
    slurm,
    click.option("--pdb", is_flag=True, help="Open the debugger where a method fails."),
)
yes = click.option("--yes", is_flag=True, help="Download a missing dataset without asking.")
study = _together(
    click.option("--backbone", metavar="B", help="[default: the suite's own]"),
    tasks,
    click.option("--seeds", type=int, metavar="N", help="[default: 5]"),
    shots,
    click.option("--set", "settings", multiple=True, metavar="[METHOD.]KEY=VALUE", help="Change a setting."),
    click.option("--preset", metavar="NAME", help="`paper` uses each paper's own recipe."),
    click.option("--redo", is_flag=True, help="Discard these runs' records, and do them again."),
    scale,
    plugins,
    extraction,
    yes,
    machine,
)
metric = click.option(
    "--metric",
    type=click.Choice(list(METRICS), case_sensitive=False),
    help="The score to show.  [default: the suite's own]",
)
_layout = _together(
    click.option(
        "--name", "names", multiple=True, metavar="ROW=NAME", callback=_row_names, help="Rename a row."
    ),
    click.option("--order", multiple=True, metavar="ROW,ROW", help="Put these rows first."),
    click.option(
        "--group",
        "groups",
        multiple=True,
        metavar="TITLE=ROW,ROW",
        callback=_row_groups,
        help="Put rows under a title.",
    ),
    click.option("--sort", is_flag=True, help="Put the highest average first."),
    click.option(
        "--hide", multiple=True, type=click.Choice(HIDEABLE, case_sensitive=False), help="Leave this out."
    ),
    click.option(
        "--column",
        "columns",
        multiple=True,
        type=click.Choice(EXTRA_COLUMNS, case_sensitive=False),
        help="Add this column.",
    ),
)
output = _together(
    metric,
    _layout,
    click.option("--overview", is_flag=True, help="One table across suites, by mean rank and gain."),
    click.option("--stats", is_flag=True, help="Add gains over the baseline, with tests and ranks."),
    click.option("--baseline", metavar="M", help="Add --stats against this row, not the best source-only."),
    click.option(
        "--format",
        "format_",
        type=click.Choice(FORMATS, case_sensitive=False),
        help="[default: by the ending of -o, or table]",
    ),
    click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write to a file."),
)
