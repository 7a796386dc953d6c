"""Regenerating the docs' figures. A page holds each between two comments, below the command that makes it:

<!-- figure: NAME -->
```sh
COMMAND
```
What the command printed, and then the commit and the machine.
<!-- end -->
"""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click
import joblib
import torch

from udabench.devices import CPU, has_bfloat16

_CODE = ("udabench", "plugins")
_FIGURE = re.compile(r"(<!-- figure: (\S+) -->\n```sh\n(.*?)\n```\n)(.*?)<!-- end -->", re.DOTALL)


@dataclass(frozen=True)
class Figure:
    page: Path
    name: str
    command: str
    text: str

    def is_from(self, commit: str) -> bool:
        return f"Measured at commit `{commit}`" in self.text

    def regenerate(self, commit: str, environment: dict[str, str]) -> None:
        """The page is read again afterwards, since it may have been edited in the meantime."""
        shell = ["bash", "-e", "-o", "pipefail", "-c", self.command]
        ran = subprocess.run(shell, env=environment, stdout=subprocess.PIPE, text=True)
        if ran.returncode:
            raise click.ClickException(
                f"The command of '{self.name}' failed, so its figure was left as it is."
            )
        printed = ran.stdout.strip()
        if printed and not re.search(r"^\|", printed, re.MULTILINE):
            printed = f"```text\n{printed}\n```"
        text = "\n\n".join(filter(None, [printed, f"*Measured at commit `{commit}`, on {_machine()}.*"]))

        def renewed(found: re.Match) -> str:
            return f"{found[1]}\n{text}\n<!-- end -->" if found[2] == self.name else found[0]

        self.page.write_text(_FIGURE.sub(renewed, self.page.read_text("utf-8")), "utf-8")


def figures(root: Path) -> Iterator[Figure]:
    for page in [root / "README.md", *sorted(root.glob("docs/*.md"))]:
        for _, name, command, text in _FIGURE.findall(page.read_text("utf-8")):
            yield Figure(page, name, command, text)


def frozen_commit() -> str:
    """The last one that changed the product's code, so that committing a figure outdates no other."""
    if changed := _git("status", "--porcelain", "--", *_CODE, "benchmarks"):
        raise click.ClickException(f"A figure names its commit, so commit these first:\n{changed}")
    return _git("log", "-1", "--format=%h", "--abbrev=7", "--", *_CODE)


def environment_with(data: Path, home: Path) -> dict[str, str]:
    """For commands that find the real data in their home. Runs that are stored there are not done again."""
    programs = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": programs, "UDABENCH_HOME": str(home), "UDABENCH_TEST_DATA": str(data)}
    if not (ready := home / ".ready").exists():
        added = [
            subprocess.run(["udabench", *each], env=environment, stdout=sys.stderr) for each in _adding(data)
        ]
        if not any(each.returncode for each in added):
            ready.touch()
    return environment


def _adding(data: Path) -> Iterator[list[str | Path]]:
    """A dataset that is missing matters only to the figures that need it."""
    for name in ("office31", "pacs", "digits", "coil20", "gas-drift"):
        yield ["data", "add", name, data / name]
    yield ["data", "add", "amazon-reviews", data / "amazon-5000"]
    for name, backbone in {"office31": "resnet50", "office-caltech10": "surf"}.items():
        files = [*data.glob(f"{name}-{backbone}/*.npz"), *data.glob(f"{name}-{backbone}/*.mat")]
        yield [
            "import",
            name,
            "--replace",
            "--backbone",
            backbone,
            *(f"{f.stem.split('_')[0]}={f}" for f in files),
        ]


def _git(*arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], text=True).strip()


def _machine() -> str:
    cores, kind = joblib.cpu_count(only_physical_cores=True), torch.backends.cpu.get_cpu_capability()
    device = f"{cores} {kind} cores {'with' if has_bfloat16(CPU) else 'without'} bfloat16"
    if torch.cuda.is_available():
        device = f"{torch.cuda.get_device_name()} beside {device}"
    return f"{device}, with torch {torch.__version__.partition('+')[0]}"
