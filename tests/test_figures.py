"""The command that regenerates the docs' figures."""

import os
import subprocess
from pathlib import Path

import click
import pytest

ROOT = Path(__file__).parent.parent
PAGE = "Before\n\n<!-- figure: sum -->\n```sh\n{}\n```\n\nold\n<!-- end -->\n\nAfter\n"


@pytest.fixture
def tool(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks import figures

    return figures


def test_every_marked_figure_is_found_under_a_name_of_its_own(tool):
    marks = sum(
        page.read_text().count("<!-- figure:") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    )
    assert len({figure.name for figure in tool.figures(ROOT)}) == marks > 0


def test_a_figure_becomes_its_commands_output_and_names_the_commit(tool):
    (page := Path("README.md")).write_text(PAGE.format(r"printf '| %s |\\1\n' $((2 + 3))"))
    next(tool.figures(Path())).regenerate("abc1234", dict(os.environ))
    (figure,) = tool.figures(Path())
    assert figure.text.startswith("\n| 5 |\\1\n\n*Measured")
    assert (figure.is_from("abc1234"), figure.is_from("abc1235")) == (True, False)
    assert page.read_text().startswith("Before")
    assert page.read_text().endswith("<!-- end -->\n\nAfter\n")


def test_a_command_that_fails_leaves_its_figure(tool):
    (page := Path("README.md")).write_text(text := PAGE.format("false | cat\necho 1"))
    with pytest.raises(click.ClickException, match="failed"):
        next(tool.figures(Path())).regenerate("abc1234", dict(os.environ))
    assert page.read_text() == text


def test_no_commit_is_named_for_code_that_has_changed(tool):
    subprocess.run(["git", "init", "--quiet"], check=True)
    Path("udabench").mkdir()
    Path("udabench/new.py").touch()
    with pytest.raises(click.ClickException, match="commit these first"):
        tool.frozen_commit()
