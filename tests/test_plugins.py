import ast
import importlib
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch

import udabench
import udabench_methods
from support import cli, predicting, runs, spawn, write_method, write_plugin

pytestmark = pytest.mark.usefixtures("toy")
ONE_RUN = ["--suite", "toy", "--task", "a:b", "--seeds", 1]


def test_a_loss_method_in_a_file_runs_in_workers():
    plugin = write_plugin("""
        from udabench.blocks import entropy

        @dataclass(frozen=True)
        class Mine(udabench.LossMethod):
            name = "mine"
            weight: float = 0.1
            steps: int = 15

            def loss(self, source, target, progress):
                print("chatter")
                return {"entropy": self.weight * progress * entropy(target.probs).mean()}
    """)
    done = runs("mine:weight=1", "--plugin", plugin, "--suite", "toy", "--seeds", 1, "--jobs", 2)
    assert [(run["settings"]["weight"], run["settings"]["steps"]) for run in done] == [(1.0, 15)] * 2
    assert min(run["accuracy"] for run in done) > 60


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("import no_such_module", "no_such_module"),
        ("def broken(:", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("x = 1", "implements no hook"),
        ("import udabench\n@udabench.hookimpl\ndef udabench_method(): ...", "Did you mean udabench_methods"),
        ("import udabench\n@udabench.hookimpl\ndef udabench_methods(): 1 / 0", "ZeroDivisionError"),
        ("import udabench\n@udabench.hookimpl\ndef udabench_methods(): return [3]", "not a udabench.Method"),
    ],
)
def test_a_broken_plugin_is_reported_and_the_rest_work(source, problem):
    Path("broken.py").write_text(source)
    plugins = ["--plugin", "broken.py", "--plugin", write_method(predicting(0))]
    result = cli("run", "mine", "1nn", *ONE_RUN, *plugins, "--jobs", 1)
    assert "broken.py" in result.stderr
    assert problem in result.stderr


def test_a_duplicate_name_is_reported_and_cannot_replace_a_built_in():
    result = cli("run", "1nn", *ONE_RUN, "--plugin", write_method("1 / 0", name="1nn"))
    assert "Duplicate method name '1nn'" in result.stderr


def test_entry_points_load_one_by_one(monkeypatch):
    write_method(predicting(0), file="installed_plugin.py")
    Path("fake-1.dist-info").mkdir()
    Path("fake-1.dist-info/METADATA").write_text("Name: fake\nVersion: 1\n")
    Path("fake-1.dist-info/entry_points.txt").write_text(
        "[udabench]\na = absent_plugin\nb = installed_plugin\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    assert runs("mine", *ONE_RUN)[0]["accuracy"] == 25
    assert "absent_plugin" in cli("list", "plugins").stdout


def test_a_plugin_may_declare_a_suite():
    suite = 'udabench.Suite("short", "toy", [("b", "a")], recipe={"steps": 3})'
    plugin = write_plugin("", "udabench_suites", suite)
    (run,) = runs("source-only", "--suite", "short", "--seeds", 1, "--plugin", plugin)
    assert (run["source"], run["settings"]["steps"]) == ("b", 3)


def test_an_edit_to_a_plugin_or_its_helper_is_never_served_old_numbers():
    def accuracy(helper, expression="RIGHT"):
        Path("plugin_helper.py").write_text(f"RIGHT = {helper}\n")
        body = f"""
            from udabench.blocks import NearestNeighbour
            labels = task.source_labels if {expression} else 0 * task.source_labels
            return NearestNeighbour(task.source_features, labels, task.num_classes)
        """
        plugin = Path(write_method(body))
        plugin.write_text("from plugin_helper import RIGHT\n" + plugin.read_text())
        return runs("mine", *ONE_RUN, "--plugin", plugin)[0]["accuracy"]

    assert accuracy(0) == 25
    assert accuracy(1) > 50
    assert accuracy(1, "not RIGHT") == 25
    assert len(udabench.report("toy").records) == 1


def test_a_class_without_source_is_never_served_from_the_store():
    def run(label):
        @dataclass(frozen=True)
        class Constant(udabench.Method):
            name = "constant"

            def fit(self, task):
                return lambda rows: torch.eye(4)[label].expand(len(rows), -1)

        return udabench.run(Constant, "toy", tasks=["a:b"], seeds=1).records[0]

    assert run(0).key != run(1).key


def test_built_in_methods_use_public_names_only_and_the_core_knows_none_of_them():
    def imported(package):
        trees = (ast.parse(file.read_text()) for file in Path(package.__file__).parent.rglob("*.py"))
        nodes = [node for tree in trees for node in ast.walk(tree)]
        plain = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
        return plain | {node.module for node in nodes if isinstance(node, ast.ImportFrom)}

    assert {name for name in imported(udabench_methods) if name.startswith("udabench.")} <= {
        "udabench.blocks"
    }
    assert not [name for name in imported(udabench) if name.startswith("udabench_methods")]


def test_an_error_shows_the_authors_frames_and_pdb_stops_there():
    plugin = write_plugin("""
        def helper(rows):
            culprit = "found me"
            return torch.nn.functional.one_hot(rows)

        @dataclass(frozen=True)
        class Mine(udabench.LossMethod):
            name = "mine"
            def loss(self, source, target, progress):
                return helper(target.probs)
    """)
    error = runs("mine", *ONE_RUN, "--plugin", plugin, code=1)[0]["error"]
    assert re.findall(r'(\w+\.py)", line \d+, in (\w+)', error) == [
        ("mine.py", "loss"),
        ("mine.py", "helper"),
    ]
    process = spawn("run", "mine", "--suite", "toy", "--plugin", plugin, "--pdb", stdin=subprocess.PIPE)
    assert "found me" in "".join(process.communicate("p culprit\nq\n"))
    assert process.returncode == 1


def test_a_class_from_a_notebook_runs_in_workers():
    cell = """if True:
        from dataclasses import dataclass
        import udabench

        @dataclass(frozen=True)
        class Mine(udabench.LossMethod):
            name = "mine"

        print(udabench.run([Mine(steps=10)], "toy", seeds=1, jobs=2).to_frame().accuracy.min())
    """
    assert float(subprocess.run([sys.executable, "-c", cell], capture_output=True, check=True).stdout) > 60


def test_an_edit_after_the_import_does_not_get_the_old_codes_numbers(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    plugin = write_method(predicting(0), file="edited_late.py")
    loaded = importlib.import_module("edited_late").Mine
    write_method(
        "return udabench.blocks.NearestNeighbour(task.source_features, task.source_labels, 4)", plugin
    )
    assert {record.accuracy for record in udabench.run(loaded, "toy", seeds=1, jobs=2).records} == {25}
    assert runs("mine", *ONE_RUN, "--plugin", plugin)[0]["accuracy"] > 50


def test_two_plugins_keep_their_own_helpers_of_one_name():
    plugins = []
    for name in ("first", "second"):
        Path(name).mkdir()
        Path(name, "their_helper.py").write_text(f"NAME = {name!r}")
        file = Path(write_method("raise ValueError(their_helper.NAME)", f"{name}/method.py", name))
        file.write_text("import their_helper\n" + file.read_text())
        plugins += ["--plugin", file]
    done = runs("first", "second", *ONE_RUN, *plugins, "--jobs", 2, code=1)
    assert [run["error"].splitlines()[0] for run in done] == ["ValueError: first", "ValueError: second"]


@pytest.mark.parametrize(
    ("decorator", "line", "remedy"),
    [("@dataclass(frozen=True)", "lr = 0.5", "`lr: float = ...`"), ("", "weight: float = 1.0", "@dataclass")],
)
def test_a_setting_that_python_would_ignore_is_refused(decorator, line, remedy):
    plugin = write_plugin(f"{decorator}\nclass Mine(udabench.LossMethod):\n    name = 'mine'\n    {line}")
    assert remedy in cli("run", "mine", *ONE_RUN, "--plugin", plugin, code=2).stderr


def test_a_setting_may_have_an_alias_or_a_type_that_is_never_imported(toy):
    plugin = write_plugin("""
        from typing import TYPE_CHECKING, Literal
        if TYPE_CHECKING:
            from collections.abc import Sequence

        type Kind = Literal["soft", "hard"]

        @dataclass(frozen=True)
        class Mine(udabench.LossMethod):
            name = "mine"
            kind: Kind = "soft"
            other: Kind | None = None
            sizes: Sequence[int] = (1,)
    """)
    options = "--suite", "toy", "--seeds", 1, "--task", "a:b", "--plugin", plugin
    (run,) = runs("mine:steps=1,kind=hard,other=soft,sizes=[2]", *options)
    assert [run["settings"][key] for key in ("kind", "other", "sizes")] == ["hard", "soft", [2]]
    assert "soft or hard" in cli("run", "mine:kind=odd", *options, code=2).stderr
