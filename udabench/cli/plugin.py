"""Commands for plugin authors."""

import click

COMMANDS: list[click.Command] = []
