"""A stored score is served only while all that can change it is as it was."""

import ast
import importlib
import json
import shutil
import sys
import textwrap
import types
from pathlib import Path

import pytest

import udabench
from support import (
    cli,
    import_arrays,
    import_shifted,
    predicting,
    runs,
    shifted,
    slow,
    write_method,
    write_plugin,
)
from udabench.plugins.code import local_sources
from udabench.plugins.reads import CORE, is_installed, presume, reads_of
from udabench.plugins.syntax import code_hash
from udabench.runs import core_code
from udabench.runs.execute import _fit

ONE_RUN = ["--suite", "toy", "--task", "a:b", "--seeds", 1]
PREAMBLE = "import importlib, importlib.util, json, pathlib, runpy\nHERE = pathlib.Path(__file__).parent\n"
# What runs during a fit, but cannot change a prediction or a score.
HARMLESS = {
    "memory.py",
    "errors.py",
    "plugins/reads.py",
    "plugins/code.py",
    "plugins/loading.py",
    "records/record.py",
}


@pytest.fixture(autouse=True)
def skewed():
    """Predicting class n scores 10 (n + 1)."""
    (source, labels), (target, _) = shifted(0), shifted(1, per_class=25)
    answers = [0] * 10 + [1] * 20 + [2] * 30 + [3] * 40
    import_arrays(
        "toy", {"a": {"features": source, "labels": labels}, "b": {"features": target, "labels": answers}}
    )


def write_reader(top, inside, folder="."):
    """A plugin that predicts the class `label`, which one of the two pieces of code sets."""
    Path(folder).mkdir(exist_ok=True)
    file = Path(write_method(f"{inside}\n{predicting('label')}", f"{folder}/mine.py"))
    file.write_text(f"{PREAMBLE}{top}\n{file.read_text()}")
    return file


def edit(file, label):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(f"label = {label}\n" if str(file).endswith(".py") else str(label))


@pytest.mark.parametrize(
    ("file", "top", "inside", "jobs"),
    [
        ("kit/__init__.py", "from kit.inner import label", "", 1),
        ("helper.py", "label = importlib.import_module('help' + 'er').label", "", 1),
        ("helper.py", "label = runpy.run_path(str(HERE / ('help' + 'er.py')))['label']", "", 1),
        ("helper.py", "", "from helper import label", 1),
        ("helper.py", "", "label = importlib.import_module('help' + 'er').label", 1),
        slow("helper.py", "", "label = importlib.import_module('help' + 'er').label", 2),
        slow("label.json", "label = json.loads((HERE / f'{\"label\"}.json').read_text())", "", 2),
        ("label.json", "", "label = json.load(open('label.json'))", 1),
        ("../label.json", "", "label = json.load(open(HERE.parent / 'label.json'))", 2),
    ],
)
def test_an_edit_to_what_a_plugin_loads_makes_a_new_run(monkeypatch, file, top, inside, jobs):
    plugin = write_reader(top, inside, "study").resolve()
    monkeypatch.chdir("study")
    Path("kit").mkdir()
    Path("kit/inner.py").write_text("from . import label\n")
    command = ["mine", "--suite", "toy", "--task", "a:b", "--seeds", 3, "--plugin", plugin, "--jobs", jobs]
    for label in (0, 2):
        edit(file, label)
        assert [run["accuracy"] for run in runs(*command)] == [10 * (label + 1)] * 3
        assert "0 of 3 runs to do" in cli("run", *command).stderr


@pytest.mark.parametrize(
    ("file", "top"),
    [
        ("label.json", "NAME = 'label.json'\nlabel = json.loads((HERE / NAME).read_text())"),
        ("its_helper.py", "label = importlib.import_module('its_helper').label"),
    ],
)
def test_so_does_one_under_a_script_that_imports_the_class(monkeypatch, file, top):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write_reader(top, "").rename("imported_method.py")
    for label in (0, 2):
        edit(file, label)
        method = importlib.import_module("imported_method").Mine
        assert udabench.run(method, "toy", tasks="a:b", seeds=1).records[0].accuracy == 10 * (label + 1)
        for module in ("imported_method", "its_helper"):
            sys.modules.pop(module, None)


@pytest.fixture
def load(monkeypatch):
    """Imports `mine.py` afresh, as a new process would."""

    def forget():
        for module in ("mine", "knobs"):
            sys.modules.pop(module, None)

    def load():
        forget()
        return importlib.import_module("mine")

    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield load
    forget()


def one_record(method, **options):
    return udabench.run(method, "toy", **{"tasks": "a:b", "seeds": 1, "jobs": 1} | options).records[0]


@pytest.mark.parametrize(
    ("top", "label"),
    [
        ("K = GIVEN", "K"),
        ("import argparse\nargs = argparse.Namespace(k=GIVEN)", "args.k"),
        ("import numpy\nK = {'k': numpy.int64(GIVEN)}\n@torch.no_grad()\ndef k(): return K['k']", "k()"),
        ("def k(value=GIVEN): return value", "k()"),
        ("import knobs\nknobs.K = GIVEN", "knobs.K"),
        ("class Knobs:\n    k = GIVEN", "Knobs.k"),
    ],
)
def test_a_value_that_is_set_as_a_script_runs_makes_a_new_run(load, monkeypatch, top, label):
    Path("knobs.py").write_text("K = 0")
    write_reader(f"import sys, torch\nGIVEN = int(sys.argv[1])\n{top}", f"label = {label}")
    records = []
    for given in "020":
        monkeypatch.setattr(sys, "argv", ["mine.py", given])
        records.append(one_record(load().Mine))
    assert [record.accuracy for record in records] == [10, 30, 10]
    assert records[2].created == records[0].created


@pytest.mark.parametrize("jobs", [1, 2])
def test_so_does_one_that_is_assigned_between_runs_and_workers_get_it(load, jobs):
    write_reader("K = 0", "label = K + getattr(self, 'k', 0)")
    module = load()
    assert one_record(module.Mine).accuracy == 10
    module.Mine.k, module.K = 1, 2
    assert one_record(module.Mine, seeds=2, jobs=jobs).accuracy == 40


def test_a_plugins_own_state_and_a_scripts_other_variables_make_no_new_run(load):
    write_reader("SEEN, seed = [], 0", "SEEN.append(task.seed)\nlabel = 0")
    module = load()
    first = one_record(module.Mine)
    module.seed = 1
    assert one_record(module.Mine).created == first.created
    assert len(module.SEEN) == 1


def test_a_copied_plugin_answers_for_the_files_beside_the_copy():
    write_reader("", "label = json.load(open(HERE / 'label.json'))", "first")
    edit("first/label.json", 0)
    runs("mine", *ONE_RUN, "--plugin", "first/mine.py")
    shutil.copytree("first", "second")
    assert "0 of 1 runs" in cli("run", "mine", *ONE_RUN, "--plugin", "second/mine.py").stderr
    edit("second/label.json", 1)
    assert runs("mine", *ONE_RUN, "--plugin", "second/mine.py")[0]["accuracy"] == 20


def test_a_report_never_mixes_runs_that_read_different_contents():
    plugin = write_reader("", "label = json.load(open('label.json'))")
    edit("label.json", 0)
    runs("mine", *ONE_RUN, "--plugin", plugin, "--seeds", 3, "--keep", "probs")
    edit("label.json", 1)
    runs("mine", *ONE_RUN, "--plugin", plugin)
    assert [record.accuracy for record in udabench.report("toy").records] == [20]
    assert "1 of 1 runs" in cli("run", "mine", *ONE_RUN, "--plugin", plugin, "--keep", "probs").stderr

    Path("label.json").unlink()
    runs("mine", *ONE_RUN, "--plugin", plugin, code=1)
    assert [record.status for record in udabench.report("toy").records] == ["failed"]
    edit("label.json", 1)
    assert "0 of 1 runs" in cli("run", "mine", *ONE_RUN, "--plugin", plugin).stderr
    assert [record.accuracy for record in udabench.report("toy").records] == [20]


def test_a_plugins_own_log_and_its_libraries_are_no_inputs():
    inside = """
        import sklearn.dummy, tempfile, traceback
        traceback.format_stack()
        open("log.txt", "a").write("x")
        with tempfile.TemporaryDirectory() as folder:
            open(f"{folder}/scratch", "w").write("0")
            label = int(open(f"{folder}/scratch").read())
    """
    inside = textwrap.dedent(inside)
    records = udabench.run(
        ["mine", "linear", "source-only:steps=1"], "toy", seeds=1, plugins=write_reader("", inside), jobs=1
    ).records
    read = {name for record in records for name in record.reads}
    assert read - {"<plugin>/__init__.py"} == {"<plugin>/mine.py"}  # each plugin's own first file


def test_two_plugins_keep_their_own_helpers_when_they_load_them_late():
    plugins = []
    for label, name in enumerate(["first", "second"]):
        file = write_reader("", "from late_helper import label", name)
        file.write_text(file.read_text().replace("'mine'", repr(name)))
        edit(f"{name}/late_helper.py", label)
        plugins += ["--plugin", file]
    assert [run["accuracy"] for run in runs("first", "second", *ONE_RUN, *plugins)] == [10, 20]


def test_a_validator_that_reads_a_file_judges_again_after_an_edit():
    plugin = write_plugin(
        """
        class Mine(udabench.Validator):
            name = "mine"
            def score(self, task, candidates):
                return [number == int(open("label.json").read()) for number in range(2)]
        """,
        "udabench_validators",
    )
    for label, c in enumerate([1, 100]):
        edit("label.json", label)
        options = {"tasks": "a:b", "seeds": 1, "plugins": plugin, "select": "mine"}
        assert udabench.sweep("linear", "toy", {"c": [1, 100]}, **options).records[0].settings["c"] == c


def test_a_file_that_settings_load_or_that_a_plugin_wrote_first_is_an_input():
    plugin = write_plugin("""
        import pathlib

        @dataclass(frozen=True)
        class Mine(udabench.Method):
            name = "mine"
            def __post_init__(self):
                if not (file := pathlib.Path("label.json")).exists():
                    file.write_text("0")
                object.__setattr__(self, "label", int(file.read_text()))
            def fit(self, task):
                return lambda x: torch.eye(4)[self.label].expand(len(x), -1)
    """)
    assert runs("mine", *ONE_RUN, "--plugin", plugin)[0]["accuracy"] == 10
    edit("label.json", 3)
    assert runs("mine", *ONE_RUN, "--plugin", plugin)[0]["accuracy"] == 40


def test_redo_covers_what_cannot_be_seen(monkeypatch):
    plugin = write_reader("import os", "label = int(os.environ['LABEL'])")
    found = []
    for label, options in enumerate([[], [], ["--redo"]]):
        monkeypatch.setenv("LABEL", str(label))
        found.append(runs("mine", *ONE_RUN, "--plugin", plugin, *options)[0]["accuracy"])
    assert found == [10, 10, 30]
    assert json.loads(cli("report", "--suite", "toy", "--format", "json").stdout)[0]["accuracy"] == 30


def test_every_file_that_runs_between_features_and_score_is_in_the_key(monkeypatch):
    def traced(*arguments):
        sys.setprofile(lambda frame, event, _: ran.add((frame.f_code.co_filename, frame.f_code.co_name)))
        try:
            return _fit(*arguments)
        finally:
            sys.setprofile(None)

    ran = set()
    monkeypatch.setattr("udabench.runs.execute._fit", traced)
    import_shifted("both")
    import_arrays(
        "both",
        {d: dict(zip(("features", "labels"), shifted(n + 5), strict=True)) for n, d in enumerate("ab")},
        "other",
    )
    methods = ["bjda:steps=2", "adda:steps=2", "ot-gl", "target-supervised"]
    assert not udabench.run(methods, "both", backbone="made-up+other", seeds=2, jobs=1, stack=2).failed
    files = {
        Path(file) for file, function in ran if function != "<module>" and Path(file).is_relative_to(CORE)
    }
    assert len(files) > 20
    assert {file.relative_to(CORE).as_posix() for file in files - {*core_code.result_files()}} <= HARMLESS


def test_the_key_follows_each_of_those_files_and_misses_none_in_silence(monkeypatch):
    copy = Path(shutil.copytree(CORE, "core", ignore=shutil.ignore_patterns("__pycache__")))
    monkeypatch.setattr(core_code, "CORE", copy)
    digests = {core_code.core_digest.__wrapped__()}
    for file in core_code.result_files():
        file.write_text(file.read_text("utf-8") + "CHANGED = 1\n", "utf-8")
        digests.add(core_code.core_digest.__wrapped__())
    assert len(digests) == 1 + len(core_code.result_files())
    (copy / "devices.py").rename(copy / "hardware.py")
    with pytest.raises(FileNotFoundError, match=r"devices\.py"):
        core_code.result_files()


def reworded(file):
    """With other comments, docstrings and layout."""
    tree = ast.parse(file.read_text("utf-8"))
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [
                ast.Expr(ast.Constant("In other words.")),
                *node.body[bool(ast.get_docstring(node)) :],
            ]
    file.write_text(f"# A remark.\n{ast.unparse(tree)}\n", "utf-8")


def test_rewording_the_core_keeps_the_key(monkeypatch):
    before = core_code.core_digest()
    monkeypatch.setattr(core_code, "CORE", Path(shutil.copytree(CORE, "core")))
    for file in core_code.result_files():
        reworded(file)
    assert core_code.core_digest.__wrapped__() == before


@pytest.mark.parametrize(
    "loading", ["from helper import label", "label = runpy.run_path('helper.py')['label']"]
)
def test_rewording_a_plugin_or_its_helper_keeps_its_results(loading):
    plugin = write_reader(loading, "")
    edit("helper.py", 0)
    runs("mine", *ONE_RUN, "--plugin", plugin)
    reworded(plugin)
    reworded(Path("helper.py"))
    assert "0 of 1 runs" in cli("run", "mine", *ONE_RUN, "--plugin", plugin).stderr


def test_any_other_edit_changes_the_hash():
    sources = ["x = 0", "x = 0.0", "x = False", "x = None", "x = ''", "x = '0'", "x = []", "x = ()", "x = y"]
    sources += [
        "x[:1]",
        "x[1:]",
        "f(a=1)",
        "f(b=1)",
        "from a import b",
        "from .a import b",
        "x = '#1'",
        "x = '#2'",
    ]
    sources += [
        "if a:\n b\nc",
        "if a:\n b\n c",
        "'1'; int(__doc__)",
        "'2'; int(__doc__)",
        "broken (",
        "broken [",
    ]
    sources += ["f'{x}'", "f'{x!r}'", "f'{x:3}'", "def f(*, a=1, b): ...", "def f(*, a, b=1): ..."]
    assert len({code_hash(source.encode()) for source in sources}) == len(sources)


def test_a_library_in_a_folder_of_any_name_is_not_the_plugins_code(tmp_path, monkeypatch):
    for name, text in {"big.py": "", "own.py": "", "mine.py": "import big, own"}.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "big-1.dist-info").mkdir()
    (tmp_path / "big-1.dist-info/RECORD").write_text("big.py,,\n")
    monkeypatch.syspath_prepend(tmp_path)
    module = types.ModuleType("mine")
    module.__file__ = str(tmp_path / "mine.py")
    assert set(local_sources(module)) == {"mine", "own"}
    assert [is_installed(tmp_path / name) for name in ("big.py", "own.py")] == [True, False]


def test_of_installed_files_only_those_of_the_plugins_own_package_count_as_read(tmp_path):
    files = ["big/table.txt", "mine/weights.txt", "notes.txt"]
    for name in files:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("1")
    (tmp_path / "both-1.dist-info").mkdir()
    (tmp_path / "both-1.dist-info/RECORD").write_text("big/table.txt,,\nmine/weights.txt,,\n")
    for folder in (tmp_path, tmp_path / "mine"):
        presume(folder, [tmp_path / name for name in files])
    assert set(reads_of(tmp_path)) == {"<plugin>/notes.txt"}
    assert set(reads_of(tmp_path / "mine")) == {"<plugin>/weights.txt", str(tmp_path / "notes.txt")}
