"""The command line: a thin skin over the Python API. Commands import what they need when they run."""

from typing import Any

import click

from udabench.cli import data, demo, listing, plugin, predict, results
from udabench.console import say
from udabench.errors import UdabenchError, UsageError
from udabench.interrupts import insistent_ctrl_c
from udabench.process import own_process

_COMMANDS = [data.data, data.extract, data.import_, predict.predict, demo.demo, listing.list_, plugin.plugin]
_COMMANDS += [results.run, results.sweep, results.tune, results.report, results.forget, results.plot]


class _Commands(click.Group):
    """Turns what can go wrong into a message and an exit code."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with insistent_ctrl_c(), own_process():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (UdabenchError, OSError) as error:
            say(f"Error: {error}")
            ctx.exit(2 if isinstance(error, UsageError) else 1)
        except KeyboardInterrupt:
            say("Interrupted. Finished work is kept; the same command goes on from there.")
            ctx.exit(130)


@click.group(cls=_Commands, commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="udabench")
def main() -> None:
    """Benchmark unsupervised domain adaptation on cached backbone features.

    Data, features and results live in $UDABENCH_HOME, by default the current folder.
    """
