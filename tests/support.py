"""Generated data, and ways to call the CLI."""

import json
import subprocess
import sys
import textwrap
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image

import udabench
from udabench.cli import main


def slow(*values):
    """A case that `make reproduce` runs, where a quicker one of the same test is always run."""
    return pytest.param(*values, marks=pytest.mark.reproduce)


def slow_if_variant(methods):
    """These share nearly all of their code with `wudm` or `bjda`."""
    return [slow(name) if name in ("udm", "ruda", "bjda-pl", "bjda-triplet") else name for name in methods]


def cli(*arguments, code=0):
    """Call the CLI in this process. A traceback is always a failure."""
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def runs(*arguments, code=0):
    """`udabench run` with one job, as a list of dicts."""
    return json.loads(cli("run", "--jobs", 1, "--format", "json", *arguments, code=code).stdout)


def spawn(*arguments, **options):
    command = [sys.executable, "-m", "udabench", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def normal(seed, *shape):
    return torch.from_numpy(np.random.default_rng([seed, *shape]).normal(size=shape))


def shifted(domain, classes=4, per_class=15, width=12):
    """Gaussian classes, sorted by class as files are. Each domain number has its own offset."""
    centres = np.random.default_rng(0).normal(size=(classes, width))
    rng = np.random.default_rng([1, domain])
    labels = np.repeat(np.arange(classes), per_class)
    features = centres[labels] + 0.6 * rng.normal(size=width) + 0.8 * rng.normal(size=(len(labels), width))
    return features.astype(np.float32), labels


def make_task(seed=0, dtype=torch.float32, per_class=15, device="cpu", **shape):
    (source, labels), (target, _) = (
        shifted(domain, per_class=per_class + domain, **shape) for domain in (0, 1)
    )
    source, target = (torch.from_numpy(features).to(device, dtype) for features in (source, target))
    return udabench.Task(source, torch.from_numpy(labels).to(device), target, int(labels.max()) + 1, seed)


def with_noisy_views(task):
    """Two weak and two strong views of each row."""
    random, spreads = torch.Generator().manual_seed(0), torch.tensor([0.1, 0.7])[:, None, None]
    source, target = (
        rows[:, None, None] + spreads * torch.randn(len(rows), 2, 2, rows.shape[1], generator=random)
        for rows in (task.source_features, task.target_features)
    )
    return replace(task, source_views=source, target_views=target)


def import_arrays(name, domains, backbone="made-up", **options):
    """`domains` maps each name to the arrays of its .npz."""
    files = {domain: Path(f"domain{number}.npz") for number, domain in enumerate(domains)}
    for domain, arrays in domains.items():
        np.savez(files[domain], **arrays)
    return udabench.import_features(name, backbone, files, **options)


def alike(domains, arrays):
    """These arrays for each domain, moved by a hair, since one set of samples cannot be two domains."""
    return {
        domain: arrays | {"features": np.asarray(arrays["features"]) * (1 + number / 1000)}
        for number, domain in enumerate(domains)
    }


def import_shifted(name, domains="ab", **shape):
    arrays = [
        dict(zip(("features", "labels"), shifted(n, **shape), strict=True)) for n in range(len(domains))
    ]
    import_arrays(name, dict(zip(domains, arrays, strict=True)))


def write_image(path, seed, stripe=0):
    """Noise, with one bright stripe that gives the class away."""
    pixels = np.random.default_rng(seed).integers(0, 90, (16, 16, 3), dtype=np.uint8)
    pixels[2 * (stripe % 8) : 2 * (stripe % 8) + 2] += 160
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def write_tree(root, domains=("a", "b"), classes=("cat", "dog"), per_class=3, inner="", name="{}.png"):
    for d, domain in enumerate(domains):
        for c, label in enumerate(classes):
            for number in range(per_class):
                write_image(Path(root, domain, inner, label, name.format(number)), [d, c, number], stripe=c)
    return Path(root)


def write_plugin(body, hook="udabench_methods", offers="Mine", file="mine.py"):
    header = "from dataclasses import dataclass\nimport torch\nimport udabench\n\n"
    footer = f"\n\n@udabench.hookimpl\ndef {hook}():\n    return [{offers}]\n"
    Path(file).write_text(header + textwrap.dedent(body) + footer)
    return file


def write_method(fit, file="mine.py", name="mine"):
    """A plugin whose method has the given body for `fit(self, task)`."""
    lines = textwrap.indent(textwrap.dedent(fit), " " * 8)
    start = f"@dataclass(frozen=True)\nclass Mine(udabench.Method):\n    name = {name!r}\n"
    return write_plugin(f"{start}    def fit(self, task):\n{lines}\n", file=file)


def predicting(label):
    return f"return lambda x: torch.eye(task.num_classes)[{label}].expand(len(x), -1)"


def mean_accuracy(results):
    """By row label."""
    return results.to_frame().groupby("label")["accuracy"].mean()
