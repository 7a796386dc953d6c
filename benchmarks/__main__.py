"""`python -m benchmarks PART`. Each part prints Markdown tables. Run it on a quiet machine."""

import shutil
import statistics
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import torch

from benchmarks.generated import Pictures
from benchmarks.measure import measure, print_header, print_row, udabench
from benchmarks.peer import PLAIN, SKADA_DEEP, SKADA_SHALLOW
from benchmarks.plain_loops import HEADS
from benchmarks.shapes import SHAPES, write_domains, write_table
from benchmarks.tables import Comparison, cases
from udabench.devices import has_bfloat16

data_option = click.option(
    "--data", envvar="UDABENCH_TEST_DATA", type=click.Path(exists=True, path_type=Path)
)
device_option = click.option("--device", default="cpu", show_default=True)


@click.group()
@click.pass_context
def main(context: click.Context) -> None:
    """Time udabench and its peers in turn."""
    context.obj = Path(context.with_resource(TemporaryDirectory()))


def _imported(shape: str, home: Path, data: Path | None) -> dict[str, Path]:
    files = write_domains(shape, home, data)
    udabench(
        "import",
        f"bench-{shape}",
        "--backbone",
        "features",
        *(f"{d}={f}" for d, f in files.items()),
        home=home,
    )
    return files


@main.command()
@click.option("--method", "methods", multiple=True, default=[*SKADA_DEEP, *SKADA_SHALLOW, *PLAIN])
@click.option(
    "--shape", "shapes", multiple=True, default=["office31", "imageclef", "office-home", "domainnet"]
)
@click.option("--head", "heads", multiple=True, default=list(HEADS))
@click.option("--seeds", default=5, show_default=True)
@click.option("--steps", default=300, show_default=True)
@click.option("--precision", default="auto", show_default=True)
@device_option
@data_option
@click.pass_obj
def tables(
    home: Path,
    methods: list[str],
    shapes: list[str],
    heads: list[str],
    seeds: int,
    steps: int,
    precision: str,
    device: str,
    data: Path | None,
) -> None:
    """A method's whole table: the same features, head, batch and steps on both sides."""
    comparison, ratios = Comparison(home, seeds, steps, precision, device), defaultdict(list)
    print_header(*Comparison.COLUMNS)
    for shape in (shape for shape in shapes if data or shape != "office31"):
        files = _imported(shape, home, data)
        for method, head in cases(methods, heads, shape):
            ratio = comparison.printed(shape, files, method, head)
            ratios["a plain loop" if method in PLAIN else "skada"].append(ratio)
    for peer, values in ratios.items():
        mean, least = statistics.geometric_mean(values), min(values)
        print(
            f"\nAgainst {peer}, the ratios' geometric mean is **{mean:.2f}**, and the least is {least:.2f}."
        )


@main.command()
@click.option("--method", default="bjda", show_default=True)
@device_option
@click.pass_obj
def scale(home: Path, method: str, device: str) -> None:
    """One task at a tenth of DomainNet's size and at its full size, with a step for every 100 rows."""
    print_header("Rows a domain", "Steps", "Seconds", "Peak GB", "Stored KB a run")
    for shape in ("domainnet-tenth", "domainnet"):
        _imported(shape, home, None)
        rows, options = SHAPES[shape].rows, ["--suite", f"bench-{shape}", "--task", "a:b", "--seeds", 1]
        run = udabench("run", f"{method}:steps={rows // 100}", *options, "--device", device, home=home)
        stored = sum(file.stat().st_size for file in (home / "results" / f"bench-{shape}").iterdir())
        print_row([rows, rows // 100, f"{run.seconds:.1f}", f"{run.gigabytes:.2f}", round(stored / 1000)])


@main.command()
@click.option("--backbone", default="resnet50.tv_in1k", show_default=True)
@click.option("--domain", default="webcam", show_default=True)
@device_option
@data_option
@click.pass_obj
def extraction(home: Path, backbone: str, domain: str, device: str, data: Path | None) -> None:
    """An Office-31 domain, against a timm DataLoader loop and against the network's bare arithmetic."""
    import h5py

    if not data:
        raise click.UsageError("This needs the Office-31 images: pass --data.")
    folder = shutil.copytree(data / "office31" / domain / "images", home / "images" / domain)
    udabench("data", "add", "office31", folder.parent, home=home)
    # This comes first, so that neither side pays for fetching the weights.
    rates = measure(["-m", "benchmarks.extraction", "rates", folder, backbone, device], home).result
    plain = measure(
        ["-m", "benchmarks.extraction", "plain", folder, backbone, device, home / "plain.npy"], home
    )
    ours = udabench("extract", "--backbone", backbone, "--device", device, home=home)
    theirs = np.load(home / "plain.npy")
    with h5py.File(next(home.glob("feature_cache/*.h5"))) as file:
        features = file["features"][:]
    cosine = (features * theirs).sum(1) / np.linalg.norm(features, axis=1) / np.linalg.norm(theirs, axis=1)
    print_header("Images", "Plain s", "Ours s", "Ratio", "Plain GB", "Ours GB", "Lowest cosine", *rates)
    figures = (plain.seconds, ours.seconds, plain.seconds / ours.seconds, plain.gigabytes, ours.gigabytes)
    print_row([len(features), *(f"{v:.1f}" for v in figures), f"{cosine.min():.6f}", *rates.values()])


@main.command()
@click.option("--architecture", default="resnet18", show_default=True, help="A ResNet.")
@click.option("--part", "parts", multiple=True, default=["all", "last"])
@click.option("--side", default=96, show_default=True)
@click.option("--images", default=400, show_default=True, help="In each domain.")
@click.option("--steps", default=200, show_default=True)
@device_option
@click.pass_obj
def finetuning(
    home: Path, architecture: str, parts: list[str], side: int, images: int, steps: int, device: str
) -> None:
    """One run of DANN on generated images, against a plain loop in float32."""
    pictures = Pictures(home, images, architecture, side, device)
    print(f"The frozen features, which are extracted once, take {pictures.extracted().seconds:.0f} s.")
    print_header(
        "finetune", "Settings", "Plain s", "Ours s", "Ratio", "Plain GB", "Ours GB", "Plain %", "Ours %"
    )
    for part in parts:
        plain = pictures.fine_tuned_plainly(part, steps)
        settings = ["precision=float32", *["precision=auto"] * has_bfloat16(torch.device(device))]
        for setting in [*settings, f"{settings[-1]},cached_views=0"] if part == "last" else settings:
            ours = pictures.fine_tuned(part, steps, setting)
            figures = (
                plain.seconds,
                ours.seconds,
                plain.seconds / ours.seconds,
                plain.gigabytes,
                ours.gigabytes,
            )
            accuracies = plain.result, ours.result[0]["accuracy"]
            print_row([part, setting, *(f"{value:.1f}" for value in (*figures, *accuracies))])


@main.command("gpu-check")
@click.option("--device", default="cuda:0", show_default=True)
@click.option("--trial", is_flag=True, help="Tiny sizes, to see that it works.")
@click.option(
    "-o", "--output", default="build/gpu-check.md", type=click.Path(path_type=Path), show_default=True
)
@click.pass_obj
def check_gpu(home: Path, device: str, trial: bool, output: Path) -> None:
    """The GPU tests and benchmarks, with no network or dataset."""
    from benchmarks import gpu_check

    if device.startswith("cuda") and not torch.cuda.is_available():
        raise click.ClickException("This torch finds no CUDA device. To try the check: --device cpu --trial")
    table, passed = gpu_check.report(home, device, gpu_check.TRIAL if trial else gpu_check.FULL)
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(table)
    print(f"\n{table}")
    if not passed:
        raise click.ClickException("A part failed or ran out of time. Its messages are above.")


@main.command()
@click.option("--gigabytes", default=1.0, show_default=True)
@click.option("--width", "widths", multiple=True, default=[20, 2048])
@click.pass_obj
def imports(home: Path, gigabytes: float, widths: list[int]) -> None:
    """A large CSV file, against `pandas.read_csv` alone."""
    print_header("Rows", "Columns", "pandas s", "Ours s", "Ratio", "pandas GB", "Ours GB", "Array GB")
    for width in widths:
        rows = write_table(home / "table.csv", width, gigabytes)
        plain = measure(["-c", "import pandas, sys; pandas.read_csv(sys.argv[1])", home / "table.csv"], home)
        ours = udabench("import", "big", "--backbone", f"w{width}", f"a={home / 'table.csv'}", home=home)
        times = plain.seconds, ours.seconds, plain.seconds / ours.seconds
        sizes = plain.gigabytes, ours.gigabytes, rows * width * 4 / 1e9
        print_row([rows, width, *(f"{value:.2f}" for value in (*times, *sizes))])


@main.command()
@data_option
def prediction(data: Path | None) -> None:
    """`auto` and the trust report on the development tasks, and on PACS and COIL20 in $UDABENCH_HOME."""
    from benchmarks.altered_tasks import suite_cases
    from benchmarks.prediction import outcomes, print_all
    from benchmarks.prediction_tasks import cases

    if not data:
        raise click.UsageError("This needs the real data: pass --data.")
    held_out = outcomes([*suite_cases("pacs"), *suite_cases("coil20")])
    print_all(outcomes(cases(data)), held_out)


@main.command("unequal-classes")
@click.option("--seeds", default=3, show_default=True)
def unequal_classes(seeds: int) -> None:
    """Methods that align the domains, on targets of Office-31 whose classes are thinned unevenly."""
    from benchmarks.altered_tasks import print_unequal_classes

    print_unequal_classes(seeds)


@main.command("false-unknowns")
@click.argument("suites", metavar="SUITE[/BACKBONE]...", nargs=-1, required=True)
def false_unknowns(suites: list[str]) -> None:
    """How much of a target without unknown classes `auto` rejects."""
    from benchmarks.altered_tasks import print_false_unknowns

    print_false_unknowns(suites)


@main.command()
def regret() -> None:
    """What each validator's choices lose against the oracle's. It needs the datasets in $UDABENCH_HOME."""
    from benchmarks.regret import print_regrets

    print_regrets()


@main.command()
@click.option("--rows", default=100_000, show_default=True)
@click.option("--width", default=512, show_default=True)
@click.option("--classes", default=30, show_default=True)
@click.pass_obj
def predict(home: Path, rows: int, width: int, classes: int) -> None:
    """`predict auto` from one file to another, with this many rows in each domain."""
    random = np.random.default_rng(0)
    centres, labels = random.normal(size=(classes, width)) / 6, random.integers(classes, size=rows)
    print_header("Target", "Seconds", "Peak GB", "Accuracy")
    for name, offset in {"source": 0, "not shifted": 0, "shifted": random.normal(size=width) / 2}.items():
        features = centres[labels] + offset + random.standard_normal((rows, width), np.float32)
        np.savez(home / f"{name}.npz", features=features.astype(np.float32), labels=labels)
        if name != "source":
            files = ["--source", home / "source.npz", "--target", home / f"{name}.npz"]
            run = udabench("predict", "auto", *files, home=home)
            predicted = [int(line.split(",")[1]) for line in run.output.splitlines()[1:]]
            accuracy = 100 * np.mean(predicted == labels)
            print_row([name, f"{run.seconds:.0f}", f"{run.gigabytes:.1f}", f"{accuracy:.1f}"])


@main.command()
@click.pass_obj
def commands(home: Path) -> None:
    """Every command and its function, on a small input and on a large one."""
    from benchmarks.commands import SIZES, seconds

    small, large = (seconds(shape, home / shape) for shape in SIZES)
    print_header("Seconds", "Small, command", "Small, function", "Large, command", "Large, function")
    for title in small:
        print_row(
            [title, *("" if each is None else f"{each:.1f}" for each in (*small[title], *large[title]))]
        )


@main.command()
@click.argument("names", nargs=-1)
@click.option("--list", "only_list", is_flag=True, help="Only say which figures are out of date.")
@click.option("--home", default="build/figures", type=click.Path(path_type=Path), show_default=True)
@data_option
def figures(names: list[str], only_list: bool, home: Path, data: Path | None) -> None:
    """Regenerate the docs' figures: the NAMES, or else all that are older than the code."""
    from benchmarks.figures import environment_with, figures, frozen_commit

    commit, known = frozen_commit(), {figure.name: figure for figure in figures(Path())}
    if unknown := set(names) - known.keys():
        raise click.UsageError(f"There is no figure {unknown.pop()}. There are: {', '.join(known)}.")
    wanted = [known[name] for name in names] or [f for f in known.values() if not f.is_from(commit)]
    if only_list:
        click.echo("".join(f"{figure.page}: {figure.name}\n" for figure in wanted), nl=False)
        return
    if not data:
        raise click.UsageError("This needs the real data: pass --data.")
    environment = environment_with(data.resolve(), home.resolve())
    for figure in wanted:
        click.echo(f"{figure.page}: {figure.name}", err=True)
        figure.regenerate(commit, environment)


main()
