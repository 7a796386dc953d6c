"""Tables mark development datasets, name each row's head, and take gains against the better source-only."""

import csv
import io
import json
import re
from dataclasses import dataclass, replace
from itertools import permutations

import pytest

import udabench
from support import cli, import_shifted, runs
from test_reports import records, stored
from udabench.methods.settings import configure
from udabench.plugins.registry import Registry
from udabench.records.store import Store
from udabench.selection.tuning import PANELS
from udabench.suites.catalog import DIGITS

TABLES = ["table", "markdown", "latex", "html"]
OFFICE = list(permutations(["amazon", "dslr", "webcam"], 2))
BRIEFLY = ["--suite", "toy", "--task", "a:b", "--seeds", 1, "--set", "steps=2", "--set", "batch_size=8"]
BOTH = ["source-only:head=mlp", "source-only:head=bottleneck"]


def deep(method, head, score, changed=False, seeds=2, **fields):
    """A row on Office-31's six tasks. `changed` says that the head is not the method's default."""
    settings = {"head": head, "steps": 300, "epochs": 0, "batch_size": 128}
    scores = [[score and score + task * len(method) / 9 + seed for seed in range(seeds)] for task in range(6)]
    found = records(
        method, scores, OFFICE, settings=settings, changes={"head": head} if changed else {}, **fields
    )
    return [replace(record, key=record.key + head) for record in found]


def mixed(mlp=70, bottleneck=75, seeds=2):
    return udabench.Results(
        deep("source-only", "mlp", mlp, seeds=seeds)
        + deep("source-only", "bottleneck", bottleneck, changed=True, seeds=seeds)
        + deep("bjda-triplet", "mlp", 80, seeds=seeds)
        + deep("deep-coral", "bottleneck", 82, seeds=seeds)
        + records("1nn", [[90] * seeds] * 5 + [[100] * seeds], OFFICE)
    )


def notes(results):
    return " ".join(results.tables()[0].notes)


@pytest.mark.parametrize(
    "suite",
    [
        *sorted({suite.partition(":")[0] for panel in PANELS.values() for suite in panel}),
        *("office31-multi", "office31-refurb", "office-caltech10-surf", "office-caltech10-decaf", "digits"),
    ],
)
def test_a_development_dataset_is_marked_even_in_records_that_name_only_their_suite(suite):
    assert "Development dataset" in notes(udabench.Results(records("m", [[1], [2]], suite=suite)))


@pytest.mark.parametrize(("dataset", "marked"), [("office31", True), ("office-home", False)])
def test_every_format_marks_it_whatever_the_suite_is_called(dataset, marked):
    results = udabench.Results(records("source-only", [[1], [2]], dataset=dataset))
    for format_ in TABLES:
        assert results.format(format_, baseline="source-only").count("Development dataset") == 2 * marked
    for baseline in (None, "source-only"):
        assert json.loads(results.format("json", baseline=baseline))[0]["development_data"] is marked
        line, *_ = csv.DictReader(io.StringIO(results.format("csv", baseline=baseline)))
        assert line["development_data"] == str(marked)


def test_heads_that_differ_get_a_column():
    results = mixed()
    assert "| deep-coral | bottleneck | 82.5" in results.format("markdown")
    assert "| 1nn |  | **90.0" in results.format("markdown")
    assert all(text in results.format("latex") for text in ("{llrrrrrrrr}", "\nbjda-triplet & mlp & 80.5"))
    assert 'deep-coral</th><td class="head">bottleneck</td>' in results.format("html")
    heads = ["mlp", "bottleneck", "mlp", "bottleneck", None]
    assert [run["head"] for run in json.loads(results.format("json"))[::12]] == heads
    assert [row["head"] for row in json.loads(results.format("json", baseline="1nn"))] == heads
    assert not re.search("head|differ", notes(results))


@pytest.mark.parametrize("seeds", [1, 2])
def test_office31s_tables_keep_to_one_panel_of_80_columns(seeds):
    text = mixed(seeds=seeds).format(baseline="best-source-only")
    assert max(map(len, text.splitlines())) <= 80
    assert len(re.findall("(?m)^Method", text)) == 2
    for name in ("source-only +mlp", "source-only:head=bottleneck", "deep-coral +bottleneck"):
        assert re.search(rf"(?m)^{name} +\d", text)


def test_a_head_that_all_deep_rows_share_gets_a_note():
    shallow = records("own", [[1]] * 6, OFFICE, settings={"head": "something else"})
    results = udabench.Results(deep("a", "mlp", 1) + deep("b", "mlp", 2) + shallow)
    for format_ in TABLES:
        assert "Deep methods use the mlp head." in results.format(format_)
        assert not re.search(r"\bHead\b", results.format(format_))
    assert "head" not in notes(udabench.Results(shallow))


def test_a_sweep_that_chose_several_heads_names_them():
    selection = {
        "validator": "v",
        "grid": {"head": "mlp,bottleneck"},
        "budget": None,
        "candidates": 2,
        "usable": 2,
    }
    one, other = (deep("m", head, 1, selection=selection) for head in ("mlp", "bottleneck"))
    assert "| m (head by v) | bottleneck/mlp |" in udabench.Results(one[:6] + other[6:]).format("markdown")


@dataclass(frozen=True)
class Plain(udabench.LossMethod):
    name = "plain"


@dataclass(frozen=True)
class Twin(Plain):
    name = "twin"


@dataclass(frozen=True)
class Tuned(Plain):
    name = "tuned"
    head: str = "bottleneck"
    nesterov: bool = True
    head_dropout: float = 0.5


def test_tuned_defaults_make_no_note_and_no_long_labels(toy):
    def run(**settings):
        settings |= {"steps": 2, "batch_size": 8}
        return udabench.run([Plain, Twin, Tuned], "toy", settings=settings, tasks="a:b", seeds=1, jobs=1)

    assert not re.search("head|nesterov|differ", notes(run()))
    alike = run(head="bottleneck", nesterov=True)
    assert [row.label for row in alike.tables()[0].rows] == ["plain", "twin", "tuned"]
    assert "Settings: batch_size=8, head=bottleneck, nesterov=True, steps=2." in notes(alike)


@pytest.mark.parametrize(
    ("mlp", "bottleneck", "better"),
    [(70, 75, BOTH[1]), (75, 70, "source-only"), (70, 70, "source-only"), (None, 70, BOTH[1])],
)
def test_the_default_baseline_is_the_better_source_only(mlp, bottleneck, better):
    stored(mixed(mlp, bottleneck).records)
    assert udabench.report("s").compare().query("verdict == 'baseline'").label.tolist() == [better]
    for options in (["--stats", "--format", "markdown"], ["--format", "html"]):
        text = cli("report", "--suite", "s", *options).stdout
        assert f"gain over {better} (points)" in text
        assert "row with the highest Avg" in text
        assert "also run" not in text


@pytest.mark.parametrize("name", ["source-only", "source-only:", "source-only:head=mlp"])
def test_a_label_picks_its_row_even_if_that_is_the_worse(name):
    text = mixed().format("markdown", baseline=name)
    assert "gain over source-only (points)" in text
    assert "highest Avg" not in text


def test_the_statistics_say_how_to_add_a_heads_source_only():
    results = udabench.Results(deep("source-only", "mlp", 70) + deep("cdan", "bottleneck", 80))
    assert "also run source-only:head=bottleneck." in results.format("markdown", baseline="best-source-only")


@pytest.mark.parametrize("typed", BOTH)
def test_a_row_may_be_named_with_its_head_even_where_that_is_the_default(toy, typed):
    head = typed.partition("=")[2]
    compared = runs(*BOTH, *BRIEFLY, "--baseline", typed)
    assert [row["head"] for row in compared if row["verdict"] == "baseline"] == [head]
    assert len(runs(*BOTH, *BRIEFLY, "--stats")) == 2
    assert [record.head for record in udabench.report("toy", methods=typed).records] == [head]
    assert udabench.forget("toy", methods=typed) == 1
    assert [record.head != head for record in Store.of("toy").records()] == [True]


@pytest.mark.parametrize(
    ("spec", "recipe", "settings", "heads"),
    [
        ("all", {}, {}, ["bottleneck", "mlp"]),
        ("all:", {}, {}, ["bottleneck", "mlp"]),
        ("all:steps=3", {}, {}, ["bottleneck", "mlp"]),
        ("all:head=mlp", {}, {}, ["mlp"]),
        ("all", {}, {"head": "bottleneck"}, ["bottleneck"]),
        ("all", {}, {"source-only.head": "mlp"}, ["mlp"]),
        ("all", DIGITS.recipe, {}, ["lenet"]),
    ],
)
def test_all_brings_source_only_with_both_heads_unless_one_is_fixed(spec, recipe, settings, heads):
    known = {"source-only": Registry().methods["source-only"]}
    assert sorted(each.method.head for each in configure([spec], known, recipe, settings, None)) == heads


def test_a_suites_head_replaces_a_methods_tuned_one():
    suites, users = configure([Tuned, Tuned(head="mlp")], {}, DIGITS.recipe, {}, None)
    assert (suites.method.head, suites.changes, users.method.head) == ("lenet", {}, "mlp")


def test_a_users_own_dataset_under_a_built_in_name_is_no_development_data(monkeypatch):
    with monkeypatch.context() as before_it_was_built_in:
        before_it_was_built_in.setattr("udabench.plugins.registry._CORE_PLUGINS", ())
        import_shifted("gas-drift")
    assert not runs("1nn", "--suite", "gas-drift", "--seeds", 1)[0]["development_data"]
