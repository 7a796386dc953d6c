"""`udabench demo`."""

import sys

import click

import udabench
from udabench.cli import options
from udabench.cli.output import print_results
from udabench.console import say


@click.command()
@click.option("--backbone", default="resnet18.a1_in1k@64", show_default=True, help="`pixels` works offline.")
@options.device
def demo(backbone: str, device: str | None) -> None:
    """Go from images to a table, with no dataset to download."""
    from udabench.datasets.demo import NAME, write_images
    from udabench.home import data_folder

    say("Drawing two small domains: handwritten digits, and digits from fonts.")
    write_images(data_folder() / NAME)
    udabench.add_dataset(NAME, data_folder() / NAME)
    methods, settings = ["source-only", "linear", "1nn", "bjda"], {"batch_size": 64}
    results = udabench.run(methods, NAME, backbone=backbone, seeds=2, settings=settings, device=device)
    print_results(results)
    say(f"\nNext:  udabench report --suite {NAME} --format latex\n       udabench list methods")
    sys.exit(1 if results.failed else 0)


COMMANDS = [demo]
