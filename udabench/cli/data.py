"""Commands that bring in images and features."""

from collections.abc import Sequence
from os.path import commonpath, dirname, isfile, relpath
from typing import TYPE_CHECKING, Any

import click

import udabench
from udabench.cli import options
from udabench.cli.output import print_feature_files, print_listing
from udabench.errors import first_few

if TYPE_CHECKING:
    from udabench.datasets.dataset import DomainSummary


def _by_domain(texts: Sequence[str]) -> dict[str, str]:
    files: dict[str, str] = {}
    for text in texts:
        domain, _equals, file = text.partition("=")
        if not (domain and file) or domain in files:
            raise udabench.UsageError(f"Name each domain once, as DOMAIN=FILE; not '{text}'.")
        files[domain] = file
    return files


def _print_domains(domains: Sequence[DomainSummary]) -> None:
    from udabench.datasets.names import union

    top = commonpath([dirname(domain.origin) for domain in domains])
    rows = [(d.name, d.size, len(d.classes) or "unlabelled", relpath(d.origin, top)) for d in domains]
    print_listing(["Domain", "Images" if domains[0].content else "Rows", "Classes", "Read from"], rows)
    click.echo()
    print_listing(["In", "Classes"], [(top, first_few(union(domain.classes for domain in domains), 12))])


@click.group()
def data() -> None:
    """Manage datasets."""


@data.command()
@click.argument("name")
@click.option("--url", metavar="URL", help="A mirror of your own: the archive, or the folder of the files.")
@click.option("--replace", is_flag=True, help="Download it even if it is here.")
@options.plugins
def fetch(**choices: Any) -> None:
    """Download and verify a dataset, and unpack its images or import its features."""
    _print_domains(udabench.fetch_dataset(**choices))


@data.command()
@click.argument("name")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--list", "lists", multiple=True, metavar="DOMAIN=FILE", help="The image list of a domain.")
@click.option("--ignore-lists", is_flag=True, help="Read only the class folders, and no image list.")
@click.option("--replace", is_flag=True, help="Delete what was unpacked, fetched or imported before.")
@options.similar_labels
@options.plugins
def add(name: str, paths: Sequence[str], lists: Sequence[str], ignore_lists: bool, **choices: Any) -> None:
    """Use a folder of images in place, or unpack zip or tar archives.

    The layout is <domain>/<class>/<image>, or a list of `path label` lines for each domain. A NAME that is
    not built in makes a dataset, and a suite, of your own. For a dataset that was published as features,
    such as gas-drift, give the folder with its files.
    """
    chosen = _by_domain(lists) if lists or ignore_lists else None
    _print_domains(udabench.add_dataset(name, *paths, lists=chosen, **choices))


@click.command()
@click.option(
    "--backbone",
    default="resnet50",
    show_default=True,
    help="A timm model, ARCHITECTURE:CHECKPOINT, `pixels`, or A+B.",
)
@click.option("--dataset", "datasets", multiple=True, metavar="NAME", help="[default: all that are present]")
@click.option("--views", default=0, metavar="N", help="Also N weakly and N strongly augmented views.")
@click.option(
    "--augmentation",
    type=click.Choice(["standard", "mild"], case_sensitive=False),
    default="standard",
    help="Of the views. `mild` suits digits and text, as it never flips.",
)
@options.extraction
@options.slurm
@options.plugins
def extract(**choices: Any) -> None:
    """Cache a backbone's features. A stopped extraction resumes."""
    print_feature_files(udabench.extract(**choices))


@click.command("import")
@click.argument("name")
@click.argument("files", nargs=-1, required=True, metavar="DOMAIN=FILE...")
@click.option("--backbone", required=True, metavar="LABEL", help="Any name for these features.")
@click.option("--labels", multiple=True, metavar="DOMAIN=FILE", help="Read a domain's labels from this file.")
@options.reading
@click.option("--labels-from", type=click.IntRange(0, 1), metavar="0|1", help="The first class's number.")
@click.option("--tuned-on", metavar="DOMAIN", help="Fine-tuned on this domain, so it is the only source.")
@click.option("--replace", is_flag=True, help="Overwrite features imported earlier.")
@options.plugins
def import_(files: Sequence[str], labels: Sequence[str], **choices: Any) -> None:
    """Import ready-made features, for a built-in dataset or a new one.

    A FILE is CSV, TSV, Excel, Parquet, svmlight, .npz, .npy, .mat, HDF5 or .pt, with a row for each sample.
    Where domains share a file, name each one's part: a=all.mat:Xs,Ys or a=book.xlsx:SHEET. One table with
    a --domain-column needs no DOMAIN=.
    """
    is_one_table = choices["domain_column"] and len(files) == 1 and ("=" not in files[0] or isfile(files[0]))
    choices["labels"] = _by_domain(labels) or None
    choices["files"] = files[0] if is_one_table else _by_domain(files)
    print_feature_files(udabench.import_features(**choices))
