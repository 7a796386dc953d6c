"""A few labelled rows of the target, in `predict` and as a protocol."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import udabench
from support import cli, import_arrays, runs, shifted, slow, write_method
from udabench.records.store import Store

NAMES = np.array(["cat", "dog", "fox", "owl"])


def swapped(seed):
    """The target's first two classes lie where each other's did, which only labels can tell."""
    random, labels = np.random.default_rng(seed), np.arange(240) % 4
    noise = random.normal(0, 0.6, (2, 240, 8))
    target = 3 * np.eye(8)[np.array([1, 0, 2, 3])[labels]] + 3 * np.eye(8)[4 + labels] + noise[1]
    return (3 * np.eye(8)[labels] + noise[0], NAMES[labels]), target, NAMES[labels]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", ["auto", "linear", slow("source-only:steps=80,batch_size=32")])
def test_a_few_labels_mend_what_adapting_cannot(seed, method):
    source, target, truth = swapped(seed)
    without = np.mean(udabench.predict(method, source, target).labels == truth)
    predictions = udabench.predict(method, source, target, target_labels=dict(enumerate(truth[:12], 1)))
    assert np.mean(predictions.labels[12:] == truth[12:]) > without + 0.2
    assert (predictions.confidence[:12] == 1).all()
    assert predictions.trust.rows == 228


@pytest.mark.parametrize("seed", range(3))
def test_suggestions_cover_the_clusters_and_are_not_labelled_yet(seed):
    source, target, truth = swapped(seed)
    suggested = udabench.predict("auto", source, target, target_labels={1: "cat"}).suggest(8)
    assert len(set(suggested) - {1}) == 8
    assert set(truth[np.array(suggested) - 1]) == set(NAMES)


@pytest.mark.parametrize("seed", range(3))
def test_an_outlier_is_never_suggested(seed):
    source, target, _ = swapped(seed)
    target[:2] = 30 * np.random.default_rng(seed).normal(size=target[:2].shape)
    assert not {1, 2} & set(udabench.predict("auto", source, target).suggest(8))


def labelled(labels, ids=False, code=0):
    Path("source.csv").write_text("x,z,label\n0.1,0,cat\n0.9,0,dog\n0.2,0,cat\n0.8,0,dog")
    rows = [f"{name}.png,{x},0" if ids else f"{x},0" for name, x in zip("abc", (0.1, 0.15, 0.9), strict=True)]
    Path("target.csv").write_text("\n".join(["id,x,z" if ids else "x,z", *rows]))
    Path("few.csv").write_text(labels)
    files = ["--source", "source.csv", "--target", "target.csv", "--target-labels", "few.csv"]
    result = cli("predict", "1nn", *files, *(["--id-column", "id"] if ids else []), code=code)
    if code:
        return result.stderr
    assert "Label next: " in result.stderr
    return {
        n: row["class"]
        for n, row in enumerate(csv.DictReader(result.stdout.splitlines()))
        if row["confidence"] == "1.0000"
    }


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("sample,class\n2,dog", False),
        ("Sample;Class\r\n\r\n2; Dog\r\n", False),
        ("My labels\nsample\tlabel\n2\tdog\n3\t?\n", False),
        ("sample,class,confidence,unlike_source\n1,,0.5,0\n2,dog,0.7,0\n3,,0.6,0", False),
        (",label\n0,\n1,dog\n2,", False),
        ("?\ndog\n?", False),
        ("id,label\nb.png,dog", True),
        ("b dog", True),
        ("path,label\nphotos\\b.png,dog\nb.png,dog", True),
    ],
)
def test_labels_are_read_as_users_write_them(text, ids):
    assert labelled(text, ids) == {1: "dog"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sample,class\n2,dgo", "'dgo' is none of the source's classes: cat, dog"),
        ("sample,class\n0,dog", "0 samples named '0'. Its samples are 1, 2, 3"),
        ("sample,class\n2,dog\n2,cat", "gives 2 two classes"),
        ("2,dog", "count from 0 or from 1"),
        (",label\n1,dog", "count from 0 or from 1"),
        ("dog\ncat", "2 labels for 3 rows"),
        ("sample,class\n2,", "no labels"),
        ("cat\ndog\ncat", "labels every row"),
    ],
)
def test_labels_that_could_be_misplaced_are_refused(text, cause):
    assert cause in labelled(text, code=1)


@pytest.mark.parametrize("labels", [[None, 1, None], np.array([-1, 1, -1]), pd.Series([np.nan, 1, np.nan])])
def test_labels_from_python_may_have_an_entry_for_each_row(labels):
    predictions = udabench.predict(
        "1nn", ([[0.0], [9.0]], [0, 1]), [[0.0], [2.0], [2.1]], target_labels=labels
    )
    assert predictions.labels.tolist() == [0, 1, 1]


def test_shots_reach_the_method_and_only_the_other_rows_are_scored(toy):
    plugin = write_method("""
        rows, labels = task.source_features[-task.shots :], task.source_labels[-task.shots :]
        assert len(rows.unique(dim=0)) == 8 and len(labels.bincount().unique()) == 1
        assert torch.cdist(rows, task.target_features).min() > 0.1 and len(task.target_features) == 52
        assert task.source_domains.tolist() == [0] * 60 + [1] * task.shots
        return lambda x: torch.eye(4)[labels[torch.cdist(x, rows).argmin(1)]]
    """)
    options = ["--suite", "toy", "--task", "a:b", "--seeds", 1]
    (run,) = runs("mine", *options, "--shots", 2, "--plugin", plugin)
    assert (run["suite"], run["accuracy"] > 60) == ("toy-2shot", True)
    assert len(Store.of("toy-2shot").arrays(run["key"])["predicted"]) == 52
    runs("1nn", *options)
    assert "mine" not in cli("report", "--suite", "toy").stdout
    table = cli("report", "--suite", "toy", "--shots", 2).stdout
    assert ("Uses target labels" in table, "1nn" in table) == (True, False)
    assert table == cli("report", "--suite", "toy-2shot").stdout


def test_shots_never_take_over_half_of_a_class(toy):
    (run,) = runs("auto", "--suite", "toy", "--task", "a:b", "--seeds", 1, "--shots", 99)
    assert len(Store.of("toy-99shot").arrays(run["key"])["predicted"]) == 32
    assert "shots must be" in cli("run", "1nn", "--suite", "toy", "--shots", -1, code=2).stderr


def test_a_sweep_with_refits_runs_with_shots(toy):
    options = {"tasks": ["a:b"], "seeds": 1, "jobs": 1, "shots": 1}
    assert not udabench.sweep("auto", "toy", {"neighbours": [2, 4]}, select="reverse", **options).failed


def test_the_order_of_a_file_does_not_choose_the_shots():
    (source, labels), (target, truth), scores = shifted(0), shifted(1), []
    for name, order in {"sorted": slice(None), "turned": slice(None, None, -1)}.items():
        domains = {
            "a": {"features": source, "labels": labels},
            "b": {"features": target[order], "labels": truth[order]},
        }
        import_arrays(name, domains)
        (run,) = runs("linear", "--suite", name, "--task", "a:b", "--seeds", 1, "--shots", 2)
        scores.append(Store.of(f"{name}-2shot").arrays(run["key"])["confidence"][order])
    np.testing.assert_array_equal(*scores)


@pytest.mark.parametrize("seed", range(3))
def test_labels_that_contradict_the_predictions_lower_the_estimate(seed):
    source, _, truth = swapped(seed)
    target = source[0] + np.random.default_rng(seed).normal(0, 0.1, source[0].shape)
    turned = np.roll(truth, 1)
    trust = udabench.predict("linear", source, target, target_labels=dict(enumerate(turned[:8], 1))).trust
    assert (trust.checked[0] < 4, trust.checked[1], trust.accuracy < 60) == (True, 8, True)
    assert "your labels" in trust.warning


def test_the_named_column_of_labels_wins_and_an_index_is_no_id():
    source = pd.DataFrame({"x": [0.1, 0.9], "true": ["cat", "dog"]})
    target = pd.DataFrame({"id": [1, 2, 3], "x": [0.1, 0.2, 0.9]})
    corrected = pd.DataFrame({"sample": [2], "class": ["cat"], "true": ["dog"]})
    for labels in (
        corrected,
        corrected.drop(columns="true").assign(**{"class": "dog"}),
        pd.Series([None, "dog", None]),
    ):
        predictions = udabench.predict("1nn", source, target, label_column="true", target_labels=labels)
        assert (predictions.confidence == 1).tolist() == [False, True, False]
        assert predictions.labels[1] == "dog"
