"""Every run gets every metric, and a table can show any of them."""

import csv
import io
import json
from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score, recall_score

import udabench
from support import cli, import_arrays, runs, shifted, write_plugin
from test_reports import records, stored
from udabench.records.record import Record
from udabench.records.store import Store
from udabench.reports.figures.sweeps import _trials
from udabench.suites.metrics import METRICS
from udabench.suites.scoring import score

ONE = ["--suite", "toy", "--seeds", 1]


def by_sklearn(predicted, labels):
    over_the_targets_classes = {"labels": np.unique(labels), "average": "macro"}
    return {
        "accuracy": 100 * accuracy_score(labels, predicted),
        "mean_class_accuracy": 100 * recall_score(labels, predicted, **over_the_targets_classes),
        "macro_f1": 100 * f1_score(labels, predicted, **over_the_targets_classes),
    }


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 7)), min_size=1, max_size=40))
def test_scores_are_scikit_learns(pairs):
    predicted, labels = np.array(pairs).T
    assert score(predicted, labels) == pytest.approx(by_sklearn(predicted, labels))


@pytest.mark.parametrize(
    ("source_classes", "target_classes"),
    [([0, 1, 2, 3, 4, 5], [1, 4]), ([0, 1, 2, 3], [0, 1, 2, 3, 4, 5]), ([0, 1, 2, 3], [2, 3, 4, 5])],
    ids=["partial target", "classes that the source lacks", "both"],
)
def test_a_run_is_scored_over_the_targets_classes(source_classes, target_classes):
    domains = {}
    for number, kept in enumerate([source_classes, target_classes]):
        features, labels = shifted(number, classes=6, width=2)
        rows = np.flatnonzero(np.isin(labels, kept))[7:]  # so the classes are of unequal sizes
        domains["ab"[number]] = {"features": features[rows], "labels": labels[rows]}
    import_arrays("toy", domains)
    (run,) = runs("1nn", *ONE, "--task", "a:b")
    predicted, labels = Store.of("toy").arrays(run["key"])["predicted"], domains["b"]["labels"]
    assert set(predicted) != set(labels)
    assert {name: run[name] for name in METRICS if run[name] is not None} == pytest.approx(
        by_sklearn(predicted, labels)
    )


def test_each_metric_is_a_field_of_records_and_of_their_listings(toy):
    assert METRICS.keys() <= {field.name for field in fields(Record)}
    suite = "toy:target-only=3"
    run, _ = runs("linear", "--suite", suite, "--seeds", 1)
    line, _ = csv.DictReader(io.StringIO(cli("report", "--suite", suite, "--format", "csv").stdout))
    frame = udabench.report(suite).to_frame().set_index("key")
    for name in METRICS:
        assert float(line[name]) == frame[name][line["key"]]
        assert run[name] == frame[name][run["key"]]


def test_a_suite_names_its_metric(toy):
    plugin = write_plugin("", "udabench_suites", 'udabench.Suite("f1", "toy", metric="macro_f1")')
    results = udabench.run("1nn", "f1", plugins=plugin, backbone="made-up", seeds=1, jobs=1)
    (table,) = results.tables()
    assert "macro-F1 (%)" in table.title
    assert table.rows[0].cells[0].mean == results.records[0].macro_f1 != results.records[0].accuracy
    with pytest.raises(udabench.UsageError, match="Did you mean macro_f1"):
        udabench.Suite("f1", "toy", metric="macro-f1")


def test_best_marks_and_statistics_follow_the_metric():
    stored(
        [replace(record, macro_f1=40) for record in records("source-only", [[70], [70]])],
        [replace(record, macro_f1=45) for record in records("m", [[60], [60]])],
    )
    for metric, best, gain in [(None, "source-only | **70.0**", -10), ("macro_f1", "m | **45.0**", 5)]:
        options = ["--suite", "s", "--stats", *(["--metric", metric] if metric else [])]
        assert f"| {best} |" in cli("report", *options, "--format", "markdown").stdout
        entry = json.loads(cli("report", *options, "--format", "json").stdout)[1]
        assert (entry["metric"], entry["gain"]) == (metric or "accuracy", gain)
        assert udabench.report("s", metric=metric).compare().gain[1] == gain
    assert udabench.plot("time", "s", metric="macro_f1").axes[0].get_ylabel() == "Mean macro-F1 (%)"


@pytest.mark.parametrize(
    "command",
    [["run", "1nn", *ONE], ["sweep", "linear", "--grid", "c=1,9", *ONE], ["run", "study.toml"]],
    ids=["run", "sweep", "study"],
)
def test_another_metric_needs_no_run_and_changes_no_record(toy, tmp_path, command):
    (tmp_path / "study.toml").write_text('suites = "toy"\nmethods = ["1nn"]\nseeds = 1')
    cli(*command, "--jobs", 1)
    again = cli(*command, "--metric", "macro_f1")
    assert "toy: 0 of" in again.stderr
    assert "macro-F1 (%)" in again.stdout
    assert ("The oracle chose by accuracy." in again.stdout) == (command[0] == "sweep")
    assert {record.metric for record in udabench.report("toy").records} == {"accuracy"}


def test_a_sweeps_plot_follows_the_metric(toy):
    choice, _ = udabench.sweep("linear", "toy", {"c": [1, 9]}, tasks="a:b", seeds=1, jobs=1).records
    line, _ = udabench.plot("sweep", "toy", metric="macro_f1").axes[0].lines
    assert list(line.get_ydata()) == [trial.macro_f1 for trial in _trials(choice)]


def test_a_metric_that_cannot_be_shown_is_refused(toy, home):
    with pytest.raises(udabench.UsageError, match="Unknown metric"):
        udabench.run("1nn", "toy", metric="auc")
    assert not (home / "results").exists()
    refused = cli("report", "--suite", "imageclef", "--published", "--metric", "macro_f1", code=2)
    assert "are accuracies" in refused.stderr
