"""Commands that make and show results."""

import sys
from typing import Any

import click

import udabench
from udabench.cli import options
from udabench.cli.output import Output, print_listing
from udabench.console import say
from udabench.records import SIDE_FILES
from udabench.reports.figures import KINDS
from udabench.selection import DEFAULT_VALIDATOR


@click.command()
@click.argument("methods", nargs=-1, required=True, metavar="METHOD...|EXPERIMENT.toml")
@click.option("--suite", metavar="NAME", help="See `udabench list suites`.")
@options.study
@click.option("--keep", multiple=True, type=click.Choice(SIDE_FILES), help="Store this beside each record.")
@options.output
def run(methods: tuple[str, ...], suite: str | None, keep: tuple[str, ...], **choices: Any) -> None:
    """Compare methods on a suite, or do a whole study. Only runs without a record are done.

    A METHOD may carry settings, so one table can hold variants: bjda bjda:lr=0.001,steps=600

    `target-supervised` adds a ceiling that uses target labels.
    """
    output = Output.taken_from(choices, *methods)
    choices["baseline"] = output.baseline
    keep += output.side_files
    if any(method.endswith(".toml") and "=" not in method for method in methods):
        if suite or len(methods) > 1:
            raise click.UsageError("An experiment file stands alone, without methods or --suite.")
        results = udabench.run_experiment(methods[0], keep=keep, **_given(choices))
    elif suite:
        results = udabench.run(methods, suite, keep=keep, **_given(choices))
    else:
        raise click.UsageError("Missing option '--suite'.")
    output.show(results)
    sys.exit(1 if results.failed else 0)


@click.command()
@click.argument("methods", nargs=-1, required=True, metavar="METHOD...")
@options.suite
@click.option(
    "--grid",
    multiple=True,
    required=True,
    metavar="[METHOD.]KEY=VALUES",
    help="Values to try: lr=0.003,0.01 or, with --budget, lr=0.001..0.1.",
)
@click.option("--budget", type=int, metavar="N", help="Try N random settings of each method.")
@click.option(
    "--select",
    multiple=True,
    default=[DEFAULT_VALIDATOR],
    show_default=True,
    metavar="VALIDATOR",
    help="The validator that chooses; `all` compares them.",
)
@click.option("--candidates", is_flag=True, help="Also show a row for each setting.")
@options.study
@options.output
def sweep(grid: tuple[str, ...], **choices: Any) -> None:
    """Try settings, and choose among them without target labels. A stopped sweep resumes.

    The oracle's choice, which reads target labels, is shown below and marked.
    """
    from udabench.methods.settings import parse_assignments

    if len(axes := parse_assignments(grid)) < len(grid):
        raise click.UsageError("Give each setting one --grid, with all of its values: lr=0.003,0.01.")
    output = Output.taken_from(choices)
    if output.side_files:
        raise click.UsageError("A sweep keeps no embeddings, so its rows have no A-distance.")
    results = udabench.sweep(grid=axes, baseline=output.baseline, **_given(choices))
    output.show(results)
    sys.exit(1 if results.failed else 0)


@click.command()
@click.argument("methods", nargs=-1, required=True, metavar="METHOD...")
@click.option("--set", "settings", multiple=True, metavar="[METHOD.]KEY=VALUE", help="Change a setting.")
@click.option("--redo", is_flag=True, help="Do the tries again, even those that have a record.")
@options.plugins
@options.yes
@options.device
@options.machine
def tune(**choices: Any) -> None:
    """Choose deep methods' defaults by the search that the built-in ones had.

    Each gets eight tries of head, learning rate and main weights, on four tasks of the development datasets.
    """
    from udabench.arguments import group_by
    from udabench.records.row_names import assignments

    for tries in group_by(udabench.tune(**_given(choices)), lambda each: each.method):
        rows = []
        for each in tries:
            figures = [f"{score:.1f}".replace("nan", "failed") for score in each.scores.values()]
            rows.append([assignments(each.settings, " "), *figures, f"{each.rank:.2f}"])
        print_listing(
            [tries[0].method, *(task.replace(":", "\n→") for task in tries[0].scores), "Rank"], rows
        )
        chosen = (f"{each.method}:{assignments(each.settings, ',')}" for each in tries if each.chosen)
        click.echo(f"Chosen: {' '.join(chosen)}\n")


@click.command()
@click.option("--suite", multiple=True, metavar="NAME", help="[default: a table for each]")
@click.option("--backbone", metavar="B", help="[default: a table for each]")
@click.option("--method", "methods", multiple=True, metavar="M", help="Only this method.")
@options.tasks
@click.option("--seeds", type=click.IntRange(1), metavar="N", help="Only the first N seeds.")
@options.shots
@click.option("--published", is_flag=True, help="Add the BJDA paper's figures, marked and unranked.")
@options.output
def report(**choices: Any) -> None:
    """Print tables from the stored records."""
    output = Output.taken_from(choices)
    output.show(udabench.report(**choices))


@click.command()
@options.suite
@click.option("--backbone", metavar="B", help="Only on this backbone.")
@click.option("--method", "methods", multiple=True, metavar="M", help="Only this method, or this row.")
@options.tasks
def forget(**choices: Any) -> None:
    """Delete the stored runs that match all the options given."""
    say(f"Forgot {udabench.forget(**choices)} runs.")


@click.command(epilog="\b\n" + "\n".join(f"{kind:<11}{about}" for kind, about in KINDS.items()))
@click.argument("kind", type=click.Choice(list(KINDS), case_sensitive=False), metavar="KIND")
@click.argument("methods", nargs=-1, metavar="[METHOD]...")
@options.suite
@click.option("--backbone", metavar="B", help="Needed if there are results on several backbones.")
@options.tasks
@options.metric
@options.plugins
@options.device
@click.option("-o", "--output", metavar="FILE", help="A .png, .svg or .pdf file.  [default: KIND.png]")
def plot(kind: str, output: str | None, **choices: Any) -> None:
    """Draw stored results. Only `embedding` fits anything, and it needs its METHODs named."""
    output = output or f"{kind}.png"
    udabench.plot(kind, output=output, **choices)
    click.echo(output)


def _given(choices: dict[str, Any]) -> dict[str, Any]:
    """The options that were typed, so that the others keep the API's or the experiment's values."""
    from udabench.methods.settings import parse_assignments

    choices["settings"] = parse_assignments(choices["settings"])
    return {key: value for key, value in choices.items() if value not in (None, ())}
