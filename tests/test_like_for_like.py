"""A table says what sets a row or its data apart, and shows no figure that has stopped being true."""

import json
import shutil

import h5py
import numpy as np
import pytest

import udabench
from support import cli, import_arrays, import_shifted, runs, shifted, write_image, write_tree
from udabench.records.store import Store

ONE = ["--suite", "toy", "--seeds", 1]


def table_of(suite="toy", **options):
    (table,) = udabench.report(suite, **options).tables()
    return table


def labels_of(suite="toy", **options):
    return [row.label for row in table_of(suite, **options).rows]


def averages():
    return {row.label: row.cells[-2].mean for row in table_of().rows}


def import_b(labels=lambda labels: labels, **options):
    features, own = shifted(1)
    import_arrays("toy", {"b": {"features": features, "labels": labels(own)}}, replace=True, **options)


def test_rows_are_marked_once_a_domain_is_imported_again(toy):
    (first, _) = runs("1nn", *ONE)
    import_b()
    assert labels_of() == ["1nn"]
    import_b(lambda labels: (labels + 1) % 4)
    assert labels_of() == ["1nn (outdated)"]
    assert "the data of b has changed" in " ".join(table_of().notes)
    assert list(udabench.report("toy").to_frame().outdated) == [("b",)] * 2

    assert runs("1nn", *ONE)[0]["accuracy"] < 30 < first["accuracy"]
    assert labels_of() == ["1nn"]
    import_b()
    assert (labels_of(), table_of().rows[0].cells[0].mean) == (["1nn"], first["accuracy"])


@pytest.mark.parametrize("backbone", ["pixels", "pixels@4+pixels@8"])
@pytest.mark.parametrize("command", [["data", "add", "own", "tree"], ["extract", "--backbone"]])
def test_rows_are_marked_once_changed_images_are_added_or_extracted(command, backbone):
    udabench.add_dataset("own", write_tree("tree"))
    runs("1nn", "--suite", "own", "--backbone", backbone)
    command = [*command, backbone] if command[0] == "extract" else command
    cli(*command)
    assert labels_of("own") == ["1nn"]
    shutil.move("tree/b/cat/0.png", "tree/b/dog/9.png")
    cli(*command)
    assert labels_of("own") == ["1nn (outdated)"]
    runs("1nn", "--suite", "own", "--backbone", backbone)
    assert labels_of("own") == ["1nn"]


def test_results_without_their_features_are_shown_as_they_are(toy, home):
    runs("1nn", *ONE)
    shutil.rmtree(home / "data")
    assert labels_of() == ["1nn"]


def test_longer_training_is_recorded_and_stated(toy):
    methods = ["source-only", "adda", "shot", "mcd", "ruda", "1nn"]
    done = runs(*methods, *ONE, "--task", "a:b", "--set", "steps=4", "--set", "batch_size=8")
    counts = [tuple(run["training"].values()) for run in done]
    assert counts == [(4, 4, 4), (4, 6, 6), (4, 6, 6), (4, 4, 12), (4, 6, 10), ()]
    (note,) = (note for note in table_of().notes if "budget" in note)
    assert "adda, shot: 6 steps on a budget of 4; mcd: 12 updates in 4 steps on a budget of 4" in note
    assert "source-only" not in note
    assert not [note for note in table_of(methods=["source-only", "1nn"]).notes if "budget" in note]


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_one_file_cannot_be_both_domains(order):
    features, labels = shifted(0)
    twin = {"features": features[order], "labels": labels[order]}
    import_arrays("toy", {"a": {"features": features, "labels": labels}, "b": twin})
    refused = cli("run", "1nn", *ONE, code=1)
    assert "a and b hold the same samples" in refused.stderr
    assert "100.0" not in refused.stdout


def test_one_folder_cannot_be_both_domains():
    shutil.copytree(write_tree("tree", "a") / "a", "tree/b")
    assert "hold the same images" in cli("data", "add", "own", "tree").stderr
    assert (
        "hold the same samples" in cli("run", "1nn", "--suite", "own", "--backbone", "pixels", code=1).stderr
    )


def test_partly_shared_samples_are_counted():
    (a, labels), (b, _) = shifted(0), shifted(1)
    b[:7] = a[:7]
    import_arrays("toy", {"a": {"features": a, "labels": labels}, "b": {"features": b, "labels": labels}})
    write_image(write_tree("tree") / "b/cat/copy.png", [0, 0, 0])
    udabench.add_dataset("own", "tree")
    assert [run["shared_rows"] for run in runs("1nn", *ONE)] == [7, 7]
    assert "also in the source: 7 in a→b, 7 in b→a" in " ".join(table_of().notes)
    assert [
        run["shared_rows"] for run in runs("1nn", "--suite", "own", "--backbone", "pixels", "--seeds", 1)
    ] == [1, 1]


@pytest.mark.parametrize("extra", ["1nn", "coral"])
def test_an_extra_task_costs_no_row_its_average_and_can_be_forgotten(extra):
    import_shifted("toy", "abc")
    runs("1nn", "linear", *ONE, "--task", "a:b", "--task", "b:a")
    before, compared = averages(), udabench.report("toy").compare("linear")
    runs(extra, *ONE, "--task", "a:c")
    assert before.items() <= averages().items()
    assert "Avg leaves out A→C" in " ".join(table_of().notes)
    assert set(compared.gain.dropna()) == set(udabench.report("toy").compare("linear").gain.dropna())
    assert "Forgot 1 runs" in cli("forget", "--suite", "toy", "--task", "a:c").stderr
    assert (averages(), len(table_of().tasks)) == (before, 2)


def test_a_quick_try_does_not_shrink_the_others_average():
    import_shifted("toy", "abc")
    runs("1nn", *ONE)
    before = averages()
    runs("linear", *ONE, "--task", "a:b")
    assert averages() == before | {"linear": None}


def test_forgetting_takes_only_what_is_named(toy, home):
    runs("1nn", "linear", "linear:c=2", *ONE, "--keep", "probs")
    assert "--method" in cli("forget", "--suite", "toy", code=2).stderr
    assert "Unknown method" in cli("forget", "--suite", "toy", "--method", "spl", code=2).stderr
    assert labels_of(methods="linear:") == ["linear"]
    runs("source-only:steps=1,lr=0.1", "source-only:steps=2,lr=0.1", *ONE)
    assert "in full" in cli("forget", "--suite", "toy", "--method", "source-only:lr=0.1", code=2).stderr
    assert udabench.forget("toy", methods="source-only") == 4
    assert udabench.forget("toy", methods="linear:c=2.0") == 2
    assert udabench.forget("toy", tasks="b:a") == 2
    assert (labels_of(), table_of().tasks) == (["1nn", "linear"], [("a", "b")])
    assert len(list(home.glob("results/toy/[!.]*"))) == 2 * 4


def test_forgetting_a_sweep_takes_its_fits_with_it(toy):
    udabench.sweep("linear", "toy", {"c": [1, 2]}, seeds=1, jobs=1, select="infomax")
    udabench.sweep("spl", "toy", {"rounds": [1, 2]}, seeds=1, jobs=1, select="infomax")
    udabench.forget("toy", methods="linear", tasks="a:b")
    left = {(trial.method, trial.source) for trial in Store.of("toy").trials.records()}
    assert left == {("linear", "b"), ("spl", "a"), ("spl", "b")}


def test_every_printed_label_names_its_row(toy):
    few = {"seeds": 1, "jobs": 1, "settings": {"steps": 2, "batch_size": 4}}
    printed = udabench.run(["bjda:lr=0.001", "bjda:weight=0.1", "target-supervised"], "toy", **few).tables()
    runs("source-only:steps=1", *ONE)
    for grid in ([1, 10], [2, 20]):
        printed += udabench.sweep("linear", "toy", {"c": grid}, seeds=1, jobs=1).tables()
    for row in [row for table in (printed[0], table_of()) for row in table.rows]:
        assert {r.key for r in udabench.report("toy", methods=row.label).records} == {
            r.key for r in row.records
        }
    assert len(labels_of(methods=printed[1].rows[0].label)) == 2


@pytest.mark.parametrize(
    ("suite", "method", "row"),
    [
        ("office-home", "bjda-pl", "BJDA+PL"),
        ("imageclef", "bjda-triplet", "BJDA triplet"),
        ("imageclef", "bjda:alignment=lmmd", "BJDA LMMD"),
        ("imageclef", "bjda:lr=0.001", "BJDA"),
    ],
)
def test_a_methods_published_row_is_found_by_its_name_here(suite, method, row):
    found = labels_of(suite, methods=["source-only", method], published=True)
    assert [label.partition(" (")[0] for label in found] == ["Source-only", row]


@pytest.mark.parametrize(
    "damage",
    [
        *({"accuracy": value} for value in (None, "90", 190, -1, True, float("nan"))),
        *(
            {"seed": "0"},
            {"seed": 7},
            {"seconds": None},
            {"metric": "key"},
            {"status": "fine"},
            {"settings": []},
        ),
        *({"features": {"a": 1}}, {"planned_tasks": [["x"]]}, {"remarks": [3]}, {"selection": {"grid": 1}}),
        *({"training": {"steps": 1}}, {"created": 5}, {"key": "../x"}, {"backbone": "a@b"}, {"outdated": 1}),
    ],
    ids=str,
)
def test_a_record_that_cannot_be_true_is_named_and_left_out(toy, home, damage):
    run, *_ = runs("1nn", "linear", *ONE)
    file = home / f"results/toy/{run['key']}.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | damage))
    shown = cli("report", "--suite", "toy")
    assert file.name in shown.stderr
    assert "0/1" in shown.stdout
    assert runs("1nn", *ONE)[0]["accuracy"] == run["accuracy"]


@pytest.mark.parametrize("content", ["[]", '{"x": 1}', "{"])
def test_a_damaged_list_of_uses_is_named_and_renewed(toy, home, content):
    runs("1nn", *ONE)
    (home / "results/toy/.last-used").write_text(content)
    assert ".last-used is damaged" in cli("report", "--suite", "toy").stderr
    runs("1nn", *ONE)
    assert not cli("report", "--suite", "toy").stderr


@pytest.mark.parametrize("lacking", ["domain", "dataset", "backbone", "digest", "format_version"])
def test_a_feature_file_without_an_attribute_is_named(toy, home, lacking):
    path = next(home.glob("data/imported/*.h5"))
    with h5py.File(path, "r+") as file:
        del file.attrs[lacking]
    assert path.name in cli("list", "cache").stderr
    assert path.name in cli("run", "1nn", *ONE, code=1).stderr


def test_a_foreign_file_in_the_cache_is_named_and_left_alone(home):
    udabench.add_dataset("own", write_tree("tree"))
    (home / "feature_cache").mkdir()
    with h5py.File(home / "feature_cache/mine.h5", "w") as file:
        file.attrs["format_version"], file["features"] = 1, np.eye(2)
    assert "mine.h5" in cli("run", "1nn", "--suite", "own", "--backbone", "pixels").stderr
    assert (home / "feature_cache/mine.h5").exists()


@pytest.mark.parametrize(
    "command",
    [
        ["run", "1nn", "linear", "--suite", "toy", "--stats"],
        ["run", "1nn", "target-supervised", "--suite", "toy", "--baseline", "target-supervised"],
        ["run", "linear:c=1", "linear:c=2", "--suite", "toy", "--baseline", "linear"],
        ["sweep", "linear", "--suite", "toy", "--grid", "c=1,2", "--stats"],
        ["run", "study.toml", "--stats"],
    ],
)
def test_a_missing_baseline_is_refused_before_any_work(toy, home, tmp_path, command):
    (tmp_path / "study.toml").write_text('suites = "toy"\nmethods = ["1nn"]')
    assert "--baseline" in cli(*command, code=2).stderr
    assert not (home / "results").exists()
