"""Commands that bring in images and features."""

from typing import Any

import click

import udabench
from udabench.cli import options
from udabench.cli.output import print_feature_files, print_listing


@click.group()
def data() -> None:
    """Manage datasets."""


@data.command()
@click.argument("name")
@click.argument("path")
@options.plugins
def add(name: str, path: str, plugins: tuple[str, ...]) -> None:
    """Use the images in PATH, laid out as <domain>/<class>/<image>, in place.

    A NAME that is not built in makes a dataset, and a suite, of your own.
    """
    found = udabench.add_dataset(name, path, plugins=plugins)
    print_listing(
        ["Domain", "Images", "Classes"], [(d.name, d.size, len(d.classes) or "unlabelled") for d in found]
    )


@click.command()
@click.option("--backbone", default="resnet50", show_default=True, help="A timm model, or `pixels`.")
@click.option("--dataset", "datasets", multiple=True, metavar="NAME", help="[default: all that are present]")
@options.extraction
@options.plugins
def extract(**choices: Any) -> None:
    """Cache a backbone's features. A stopped extraction resumes."""
    print_feature_files(udabench.extract(**choices))


@click.command("import")
@click.argument("name")
@click.argument("assignments", nargs=-1, required=True, metavar="DOMAIN=FILE...")
@click.option("--backbone", required=True, metavar="LABEL", help="What to call these features.")
@click.option("--replace", is_flag=True, help="Overwrite features imported earlier.")
@options.plugins
def import_(name: str, assignments: tuple[str, ...], backbone: str, **choices: Any) -> None:
    """Bring ready-made features, for a built-in dataset or a new one.

    Each .npz holds `features`, and optionally `labels`, `classes` and `paths`.
    """
    files: dict[str, str] = {}
    for assignment in assignments:
        domain, _, file = assignment.partition("=")
        if not (domain and file) or domain in files:
            raise udabench.UsageError(f"Name each domain once, as DOMAIN=FILE; not '{assignment}'.")
        files[domain] = file
    print_feature_files(udabench.import_features(name, backbone, files, **choices))


COMMANDS = [data, extract, import_]
