"""Naming, ordering and grouping rows; the optional columns; and the table across suites."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm

import udabench
from support import cli, import_shifted, runs, shifted
from test_reports import records
from udabench.records.store import Store
from udabench.reports.columns import a_distance
from udabench.suites.suite import select_pairs

QUICK = "--suite", "toy", "--seeds", 1, "--jobs", 1


def store(suite, dataset="", **scores):
    for method, values in scores.items():
        made = records(method.replace("_", "-"), [[value] for value in values], suite=suite, dataset=dataset)
        for record in made:
            Store.of(suite).save(replace(record, key=suite + record.key), {})


@pytest.fixture
def rows():
    store("s", source_only=[50, 60], dann=[55, 65], cdan=[70, 60], bjda=[80, 90])
    changes = {"lr": 0.01, "weight": 0.0}
    for record in records("bjda", [[52], [62]], changes=changes, settings=changes):
        Store.of("s").save(record, {})


def first_column(*options, command=("report", "--suite", "s")):
    return re.findall(r"^\| (.*?) \|", cli(*command, *options, "--format", "markdown").stdout, re.M)[2:]


def test_rows_are_named_ordered_and_grouped(rows):
    ablation = "bjda:lr=.01,weight=0"
    names = "--name", "bjda=Ours", "--name", f"{ablation}=Ours (λ=0)"
    assert first_column(*names) == ["source-only", "Ours", "Ours (λ=0)", "cdan", "dann"]
    assert first_column(*names[:2])[1:3] == ["Ours", "Ours:lr=0.01,weight=0.0"]
    assert first_column(*names, "--order", f"dann,{ablation}, cdan")[:3] == ["dann", "Ours (λ=0)", "cdan"]
    assert first_column(*names, "--sort") == ["Ours", "cdan", "dann", "Ours (λ=0)", "source-only"]
    groups = "--group", "Adversarial=dann,cdan", "--group", "New=bjda"
    grouped = ["source-only", "*Adversarial*", "dann", "cdan", "*New*", "Ours", "Ours (λ=0)"]
    assert first_column(*names, *groups) == grouped
    assert first_column(*names, *groups, "--stats") == [*grouped, "Method", ":--", *grouped]
    assert first_column(*groups, "--sort")[2:4] == ["cdan", "dann"]


@pytest.mark.parametrize("format_", ["table", "markdown", "latex", "html"])
def test_a_layout_shows_in_every_format_and_changes_no_figure(rows, format_):
    layout = "--name", "cdan=Mine", "--group", "Others=dann", "--hide", "time", "--sort"
    text = cli("report", "--suite", "s", "--format", format_, *layout).stdout
    assert all(word in text for word in ("Mine", "Others"))
    assert not re.search(r"\bTime\b", text)
    assert re.search(r"Mine\D*70.0\D*60.0\D*65.0", text)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--name", "Ours=bjda"], "Unknown row among the runs 'Ours'"),
        (["--name", "bjda"], "ROW=NAME"),
        (["--name", "dann="], "cannot be empty"),
        (["--name", "dann=cdan"], "Two rows"),
        (["--order", "dan"], "dann"),
        (["--group", "A=dann", "--group", "B=dann"], "two groups"),
        (["--overview"], "two or more suites"),
    ],
)
def test_a_layout_that_cannot_be_says_why(rows, options, message):
    assert message in cli("report", "--suite", "s", *options, code=2).stderr


def test_a_name_keeps_the_marks_and_the_oracle_can_go(toy):
    sweep = "sweep", "linear", "--grid", "c=1,100", *QUICK
    assert first_column("--name", "linear=Ours", command=sweep) == [
        "Ours (c by anchor)",
        "Ours (c by oracle) †",
    ]
    assert first_column("--name", "linear (c by oracle)=Best", command=sweep)[1] == "Best †"
    text = cli(*sweep, "--name", "linear=Ours", "--hide", "oracle").stdout
    assert "Ours tried 2 settings" in text
    assert not re.search("linear|oracle|†", text)
    assert {run["label"] for run in runs(*QUICK[:4], "1nn", "--name", "1nn=Ours")} == {"Ours"}


def test_a_study_lays_out_its_tables_and_the_command_line_adds_to_that(toy):
    study = 'suites = "toy"\nseeds = 1\nmethods = ["1nn", "linear"]\n[table]\n'
    Path("s.toml").write_text(study + 'names = { linear = "Ours" }\norder = ["linear"]\nhide = "time"')
    assert first_column("--name", "1nn=NN", command=("run", "s.toml", "--jobs", 1)) == ["Ours", "NN"]
    ours = [run for run in runs("s.toml", "--column", "a-distance") if run["label"] == "Ours"]
    assert [bool(run["a_distance"]) for run in ours] == [True, True]
    for line, message in {'name = "x"': "names", "order = [1]": "as text", 'names = "x"': "must map"}.items():
        Path("s.toml").write_text(study + line)
        assert message in cli("run", "s.toml", code=2).stderr


def test_a_star_in_a_task_stands_for_any_text():
    pairs = [("batch1", "batch2"), ("batch1", "b[3]"), ("batch10", "batch2"), ("*", "batch2")]
    assert select_pairs(pairs, ["Batch1:*"]) == pairs[:2]
    assert select_pairs(pairs, ["*:b[3]"]) == pairs[1:2]
    assert select_pairs(pairs, ["*:batch2"]) == pairs[3:]
    with pytest.raises(udabench.UsageError, match="Unknown task"):
        select_pairs(pairs, ["batch?:*"])


@pytest.mark.parametrize("gap", [0, 1, 2, 8])
def test_the_a_distance_of_two_gaussians_is_near_its_closed_form(gap):
    source, target = np.random.default_rng(0).normal(size=(2, 1500, 8))
    target[:, 0] += gap
    assert a_distance(source * 1000, target[:1000] * 1000) == pytest.approx(
        2 - 4 * norm.cdf(-gap / 2), abs=0.2
    )


def test_the_optional_columns(toy):
    options = "source-only:steps=20", "1nn", *QUICK[:4], "--task", "a:b"
    assert "--keep embedding" in cli("run", *options, "--column", "a-distance", "--jobs", 1).stdout
    deep, nearest = runs(*options, "--column", "a-distance", "--keep", "probs")
    assert 0 < deep["a_distance"] <= 2
    assert nearest["a_distance"] is None
    assert nearest["calibration_error"] == pytest.approx(100 - nearest["accuracy"])  # it is always certain
    probs = Store.of("toy").arrays(deep["key"], "probs")["probs"]
    gaps, bins = (
        probs.max(1) - (probs.argmax(1) == shifted(1)[1]),
        np.digitize(probs.max(1), np.arange(10) / 10),
    )
    by_bin = [abs(gaps[bins == each].mean()) * (bins == each).mean() for each in set(bins)]
    assert deep["calibration_error"] == pytest.approx(100 * sum(by_bin), abs=1e-3)
    table = cli("report", "--suite", "toy", "--column", "calibration", "--format", "markdown").stdout
    assert f"| {deep['calibration_error']:.1f} |\n" in table


def test_the_overview_counts_each_suite_once_and_ranks_only_complete_rows():
    store("one", "office31", source_only=[50, 50], x=[60, 40], y=[70, 60], lone=[99, 99])
    store("two", source_only=[20, 30], x=[40, 50], y=[10, 30])
    x, y, base, lone = json.loads(cli("report", "--overview", "--format", "json").stdout)
    assert [each["mean_rank"] for each in (x, y, base, lone)] == [1.75, 1.875, 2.375, None]
    assert [x[key] for key in ("label", "gain", "gain_elsewhere", "worst")] == ["x", 10, 20, 0]
    assert (y["gains"], lone["gains"]) == ({"one": 15, "two": -5}, {"one": 49})
    table = cli("report", "--suite", "two", "--suite", "one", "--overview", "--format", "markdown").stdout
    assert "| y | 1.9 | +5.0 | -5.0 | -5.0 | -5.0 | +15.0 |" in table
    assert udabench.report(methods=["x", "y"]).overview("y").gain.tolist() == [5, 0]
    assert (
        "source-only lacks results on one, two" in cli("report", "--method", "x", "--overview", code=2).stderr
    )
    assert (
        "Of the methods that ran everywhere, x has the best mean rank, 1.8"
        in cli("report", "--format", "html").stdout
    )


def test_a_name_means_the_same_rows_in_every_table(rows):
    for record in records("bjda", [[1], [2]], suite="t", changes={"lr": 0.01, "weight": 0.0}):
        Store.of("t").save(replace(record, key=f"t{record.key}"), {})
    assert first_column("--name", "bjda=Ours", command=["report"])[-1] == "Ours:lr=0.01,weight=0.0"


def test_an_overview_leaves_out_a_suite_without_the_baseline_and_claims_nothing_for_one_row():
    store("one", source_only=[50, 50], x=[90, 90])
    store("two", source_only=[20, 30], y=[90, 90])
    store("three", x=[40, 50])
    text = cli("report", "--overview", "--name", "source-only=ERM", "--format", "markdown").stdout
    assert all(part in text for part in ("gain over ERM", "lacks results there: three"))
    assert "best mean rank" not in cli("report", "--format", "html").stdout


def test_a_page_opens_with_its_finding(rows):
    def finding(*methods):
        page = udabench.report("s", methods=methods).format("html")
        return re.search(r"<body>\s*<section>\s*<h1.*?>(.*?)</h1>", page)[1]

    assert finding() == (
        "On s with f, bjda has the highest accuracy, 85.0%. That is 30.0 points above source-only. "
        "There are too few tasks to test that gain."
    )
    assert finding("dann", "cdan") == "On s with f, cdan has the highest accuracy, 65.0%."
    assert finding("source-only") == "On s with f, source-only has an average accuracy of 55.0%."


def test_a_run_takes_a_star(toy):
    import_shifted("three", "abc")
    assert [run["target"] for run in runs("1nn", "--suite", "three", "--seeds", 1, "--task", "a:*")] == [
        "b",
        "c",
    ]
