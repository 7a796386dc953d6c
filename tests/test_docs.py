"""The docs' examples run as written, on a demo that is shrunk to need no download and little time."""

import re
import runpy
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

import udabench
from support import cli
from udabench.plugins import hooks
from udabench.suites import catalog

ROOT = Path(__file__).parent.parent


def follow(page, until=None):
    """Write the files that a page shows, each named by its first line, and run its commands."""
    text = (ROOT / page).read_text()
    for language, body in re.findall(r"```(\w+)\n(.*?)```", text[: until and text.index(until)], re.DOTALL):
        if language == "sh":
            for program, *arguments in map(shlex.split, body.replace("\\\n", "").splitlines()):
                if program == "python":
                    runpy.run_path(*arguments)
                else:
                    assert "Warning: plugin" not in cli(*arguments).stderr
        elif language == "python" or body.startswith("# "):
            Path(body.splitlines()[0].removeprefix("# ")).write_text(body)


@pytest.fixture
def small_demo(monkeypatch):
    monkeypatch.delenv("UDABENCH_HOME")
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr("udabench.datasets.demo._PER_CLASS", 6)
    recipe = {"steps": 8, "batch_size": 16, "lr": 0.01}
    monkeypatch.setattr(catalog, "DEMO", replace(catalog.DEMO, backbone="pixels", recipe=recipe))


def test_the_demo_runs_without_weights(small_demo):
    assert "bjda" in cli("demo", "--backbone", "pixels").stdout
    assert min(record.accuracy for record in udabench.report("demo-digits").records) > 25


def test_the_tutorial_ends_in_a_latex_table(small_demo):
    follow("docs/tutorial.md")
    assert len(Path("my_idea.py").read_text().splitlines()) <= 20
    assert all(f"\n{method} & " in Path("table.tex").read_text() for method in ("my-idea", "bjda"))


@pytest.mark.reproduce
def test_every_hook_has_an_example_that_runs(small_demo):
    follow("docs/plugins.md")
    follow("docs/extending.md")
    examples = "".join(file.read_text() for file in Path().glob("*.py"))
    assert all(f"def {hook}(" in examples for hook in vars(hooks) if hook.startswith("udabench_"))
    for file, name in {"mean_teacher.py": "mean-teacher", "neighbours.py": "neighbours"}.items():
        assert len(Path(file).read_text().splitlines()) < 40
        verdicts = {finding.check: finding.verdict for finding in udabench.check_method(name, plugins=file)}
        assert verdicts["can be stacked"] == verdicts["loss terms train"] == "ok"


def test_two_csv_files_become_a_suite(small_demo):
    follow("docs/data.md", until="## Tables")
    records = udabench.report("clinics").records
    assert {record.task for record in records} == {("north", "south"), ("south", "north")}
    assert all(Path("results", "clinics", f"{record.key}.json").exists() for record in records)
