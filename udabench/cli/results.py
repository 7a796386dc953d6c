"""Commands that make and show results."""

import sys
from pathlib import Path
from typing import Any

import click

import udabench
from udabench.cli import options
from udabench.cli.output import print_results


@click.command()
@click.argument("methods", nargs=-1, required=True, metavar="METHOD...")
@options.suite
@click.option("--backbone", metavar="B", help="[default: the suite's own]")
@options.tasks
@click.option("--seeds", type=int, default=5, show_default=True)
@click.option("--set", "assignments", multiple=True, metavar="[METHOD.]KEY=VALUE", help="Change a setting.")
@click.option("--preset", metavar="NAME", help="`paper` uses each paper's own recipe.")
@options.plugins
@options.extraction
@options.yes
@options.machine
@options.output
def run(assignments: tuple[str, ...], format_: str, output: Path | None, **choices: Any) -> None:
    """Compare methods on a suite. Only runs without a record are done.

    A METHOD may carry settings, so one table can hold variants: bjda bjda:lr=0.003,steps=600
    """
    from udabench.methods.settings import parse_assignments

    results = udabench.run(settings=parse_assignments(assignments), **choices)
    print_results(results, format_, output)
    sys.exit(1 if results.failed else 0)


@click.command()
@options.suite
@click.option("--backbone", metavar="B", help="[default: a table for each]")
@click.option("--method", "methods", multiple=True, metavar="M", help="Only this method.")
@options.tasks
@click.option("--seeds", type=click.IntRange(1), metavar="N", help="Only the first N seeds.")
@options.output
def report(format_: str, output: Path | None, **choices: Any) -> None:
    """Print a suite's table from the stored records."""
    print_results(udabench.report(**choices), format_, output)


COMMANDS = [run, report]
