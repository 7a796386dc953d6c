"""`udabench predict`."""

import os
from itertools import chain
from pathlib import Path
from typing import Any

import click

import udabench
from udabench.cli import options
from udabench.console import say
from udabench.writing import check_output, write

_FILE = click.Path(dir_okay=False, path_type=Path)
_FOR_A_NEW_MODEL = ["source", "classes", "unknown", "source_labels", "target_labels"]
_FOR_A_NEW_MODEL += ["backbone", "scale", "preprocess", "image_size"]
_FOR_ADAPTING = ["method", "save", "settings", "preset", "seed"]


@click.command()
@click.argument("method", required=False)
@click.option("--source", metavar="PATH", help="Labelled class folders, image list or feature file.")
@click.option("--target", required=True, metavar="PATH", help="The images or feature file to label.")
@click.option("-o", "--output", type=_FILE, help="The CSV file to write.  [default: stdout]")
@click.option("--save", type=_FILE, help="Keep the adapted model in this .safetensors file.")
@click.option("--model", type=_FILE, help="Apply a saved model, in place of METHOD and --source.")
@click.option("--adapt", is_flag=True, help="Adapt the saved model to the target first, by any METHOD given.")
@click.option("--classes", metavar="A,B,...", help="Label images by these names, in place of --source.")
@click.option("--unknown", is_flag=True, help='Allow the answer "unknown", for a sample of no known class.')
@click.option(
    "--backbone",
    metavar="B",
    help="The backbone for images.  [default: resnet50, or clip-vit-b32 with --classes]",
)
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="Change a setting.")
@click.option("--preset", metavar="NAME", help="`paper` uses the paper's own recipe.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), metavar="N", default=0, show_default=True)
@click.option("--source-labels", metavar="FILE", help="The source's labels, in a file of their own.")
@click.option("--target-labels", metavar="FILE", help="Use these labels of a few target rows: sample,class.")
@click.option("--suggest", type=click.IntRange(1, 1000), metavar="N", help="Name N rows to label next.")
@click.option("--report", type=_FILE, help="Write the trust report, with pictures, to this .html file.")
@options.reading
@options.scale
@options.extraction
@options.plugins
def predict(
    output: Path | None,
    report: Path | None,
    model: Path | None,
    adapt: bool,
    suggest: int | None,
    plugins: tuple[str, ...],
    **choices: Any,
) -> None:
    """Label your own data, and report how far to trust the result.

    The METHOD to start with is `auto`. The target needs no labels, and only --target-labels are ever used.
    """
    from udabench.features.imported import known_data_files
    from udabench.importing.domains import files_of
    from udabench.methods.settings import parse_assignments

    inputs = files_of(
        model, *(choices[key] for key in ("source", "source_labels", "target", "target_labels"))
    )
    for file, endings in ((output, [".csv", ".txt"]), (report, [".html", ".htm"])):
        if file:
            check_output(file, endings, chain(inputs, plugins, known_data_files(file)))
    files = [os.path.realpath(file) for file in (output, report, choices["save"]) if file]
    if len(set(files)) < len(files):
        raise udabench.UsageError("-o, --report and --save each need a file of their own.")
    if choices["classes"] and (report or suggest):
        raise udabench.UsageError("--report and --suggest need a source, so they do not go with --classes.")
    choices["settings"] = parse_assignments(choices["settings"])
    if model:
        unwanted = _FOR_A_NEW_MODEL if adapt else [*_FOR_A_NEW_MODEL, *_FOR_ADAPTING]
        if extra := [key for key in unwanted if choices[key]]:
            how = "adapted with the target alone" if adapt else "applied as it is, unless you --adapt it"
            raise udabench.UsageError(f"A saved model is {how}, so drop: {', '.join(extra)}.")
        wanted = {key: value for key, value in choices.items() if key not in unwanted}
        if adapt:
            predictions = udabench.adapt(model, plugins=plugins, **wanted)
        else:
            predictions = udabench.load_model(model, plugins=plugins).predict(**wanted)
    elif adapt:
        raise udabench.UsageError("--adapt needs a saved --model.")
    elif choices["classes"] is not None or (choices["method"] and choices["source"]):
        predictions = udabench.predict(choices.pop("method") or "auto", plugins=plugins, **choices)
    else:
        raise udabench.UsageError(
            "Give a METHOD (`auto` is the one to start with) and --source; or --classes, or --model."
        )
    content = predictions.to_csv().encode()
    if output:
        write(output, content, [*inputs, *predictions.model.inputs])
        say(f"Wrote {len(predictions.samples)} predictions to {output}.")
    else:
        click.echo(content, nl=False)
    if suggest or choices["target_labels"]:
        say(f"Label next: {', '.join(map(str, predictions.suggest(suggest or 10))) or 'none'}")
    if report:
        write(report, predictions.to_html().encode(), [*inputs, *predictions.model.inputs])
        say(f"Wrote the trust report to {report}.")
