"""What is shipped installs and works outside the checkout."""

import os
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest

from support import cli, runs

ROOT = Path(__file__).parent.parent


def call(*command):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_every_package_is_shipped():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    present = {".".join(file.parent.relative_to(ROOT).parts) for file in ROOT.glob("udabench/**/__init__.py")}
    assert present <= set(listed)


def test_a_new_plugin_works_unedited(toy):
    cli("plugin", "new", "my-idea")
    assert not [
        file for file in Path("my-idea").iterdir() if "example" in file.name + file.read_text().lower()
    ]
    project = tomllib.loads(Path("my-idea/pyproject.toml").read_text())["project"]
    plugin = ["--plugin", f"my-idea/{project['entry-points']['udabench']['my-idea']}.py"]
    assert "failed" not in cli("plugin", "check", "my-idea", *plugin).stdout
    assert runs("my-idea:steps=10", "--suite", "toy", "--seeds", 1, *plugin)[0]["accuracy"] > 60
    assert "exists already" in cli("plugin", "new", "my-idea", code=1).stderr


@pytest.mark.parametrize("name", ["My Idea", "../up", "2d", "bjda", "all"])
def test_a_name_that_would_not_work_is_refused(name):
    assert name in cli("plugin", "new", name, code=2).stderr


@pytest.mark.reproduce
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_install_runs_the_demo_and_takes_a_new_plugin(origin):
    """The new environment borrows this one's dependencies, since torch is large."""
    package = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        call(sys.executable, "-m", "build", "--outdir", "dist", ROOT)
        (package,) = Path("dist").glob("*.whl")
    venv.create("fresh", with_pip=True)
    programs = Path("fresh/bin").resolve()
    call(programs / "pip", "install", "--no-deps", package)
    (site,) = Path("fresh").glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert str(site) in call(programs / "python", "-c", "import udabench; print(udabench.__file__)")
    assert "bjda" in call(programs / "udabench", "demo")
    assert "<table" in call(programs / "udabench", "report", "--suite", "demo-digits", "--format", "html")

    call(programs / "udabench", "plugin", "new", "my-idea")
    call(programs / "pip", "install", "./my-idea")
    call(programs / "python", "-m", "pytest", "my-idea")
    assert "my-idea" in call(programs / "udabench", "run", "my-idea", "--suite", "demo-digits", "--seeds", 1)
