import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import udabench
from support import alike, cli, import_arrays, runs, shifted, write_tree

GOOD = {"features": np.eye(4), "labels": [0, 0, 1, 1]}


def test_two_label_orders_align_by_name():
    features, labels = shifted(0)
    names = np.array(["w", "x", "y", "z"])
    first = {"features": features, "labels": labels, "classes": names}
    second = {"features": features + 1e-3, "labels": 3 - labels, "classes": names[::-1]}
    import_arrays(
        "own", {"a": first, "b": second, "c": {"features": features - 1e-3, "labels": names[labels]}}
    )
    assert [run["accuracy"] for run in runs("1nn", "--suite", "own", "--seeds", 1)] == [100] * 6


def test_bare_labels_of_a_built_in_dataset_are_its_sorted_classes():
    (file,) = import_arrays("office31", {"Amazon": GOOD | {"labels": [0, 0, 30, 30]}})
    assert (file.domain, file.classes) == ("amazon", ["back_pack", "trash_can"])


def test_imported_features_are_kept_safe(home):
    import_arrays("own", alike("ab", GOOD))
    command = ["import", "own", "--backbone", "made-up", "a=domain0.npz"]
    assert "--replace" in cli(*command, code=1).stderr
    cli(*command, "--replace")
    shutil.rmtree(home / "feature_cache", ignore_errors=True)
    assert runs("1nn", "--suite", "own")[0]["backbone"] == "made-up"


def test_several_sets_of_features_need_a_choice():
    for backbone in ("one", "two"):
        import_arrays("own", alike("ab", GOOD), backbone)
    assert "one, two" in cli("run", "1nn", "--suite", "own", code=2).stderr


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"a": np.eye(4), "b": np.eye(4)}, "--features-key"),
        (GOOD | {"features": np.diag([1, 1, np.inf, 1])}, "row 3 is inf"),
        (GOOD | {"features": np.eye(4, 3)}, "it has 3 columns"),
        (GOOD | {"labels": [0, 1]}, "2 labels"),
        (GOOD | {"labels": [0, 0.5, 1, 1]}, "whole numbers"),
        (GOOD | {"labels": [1, 1, 1, 1]}, "single class"),
        (GOOD | {"labels": [0, 1, 2, 2], "classes": ["x", "y"]}, "0 to 2"),
        (GOOD | {"labels": np.array([{}, 1, 2, 3])}, "pickle"),
    ],
)
def test_a_bad_file_is_refused_and_nothing_is_kept(home, arrays, cause):
    np.savez("a.npz", **GOOD)
    np.savez("b.npz", **arrays)
    assert cause in cli("import", "own", "--backbone", "x", "a=a.npz", "b=b.npz", code=1).stderr
    assert not list(home.rglob("*.h5"))


def test_a_file_that_is_no_archive_is_refused():
    Path("a.npz").write_text("<html>")
    assert "a.npz" in cli("import", "own", "--backbone", "x", "a=a.npz", code=1).stderr


def test_names_cannot_leave_the_home(home):
    files = import_arrays("../up", alike(["../../a", ".b"], GOOD), "../x")
    assert all(file.path.parent == home / "data/imported" for file in files)
    assert len(runs("1nn", "--suite", "../up", "--seeds", 1)) == 2
    assert len(list(home.glob("results/*/*.json"))) == 2


def test_a_damaged_import_stops_only_its_own_runs():
    (file, *_) = import_arrays("own", alike("abc", GOOD))
    import_arrays("own", alike("ab", GOOD), "sound")
    import_arrays("other", alike("ab", GOOD))
    file.path.write_bytes(file.path.read_bytes()[:100])
    assert len(runs("1nn", "--suite", "other", "--seeds", 1)) == 2
    assert len(runs("1nn", "--suite", "own", "--backbone", "sound", "--seeds", 1)) == 2
    assert all("own" in cli("list", what).stdout for what in ("suites", "datasets"))
    assert "--replace" in cli("run", "1nn", "--suite", "own", "--backbone", "made-up", code=1).stderr
    cli("import", "own", "--backbone", "made-up", "a=domain0.npz", "--replace")
    assert len(runs("1nn", "--suite", "own", "--backbone", "made-up", "--seeds", 1)) == 6


def test_imports_that_hide_images_say_so():
    cli("data", "add", "own", write_tree("tree", "abc"))
    import_arrays("own", alike("ab", GOOD), "pixels")
    done = cli("run", "1nn", "--suite", "own", "--backbone", "pixels", "--jobs", 1)
    assert "not its images. They leave out the domain c" in done.stderr
    assert "The features were imported" in done.stdout


def test_mistyped_names_are_refused():
    np.savez("a.npz", **GOOD)
    command = ["import", "own", "amazon=a.npz", "--backbone"]
    assert "Did you mean amazon" in cli(*command, "x", "--tuned-on", "amazn", code=2).stderr
    assert "`@` is reserved" in cli(*command, "ViT-L/14@336px", code=2).stderr
    assert "; fine-tuned on amazon." in cli(*command, "x", "--tuned-on", "Amazon").stderr


def test_labels_without_their_classes_are_damage_and_the_file_is_named(toy, home):
    file = min(home.glob("data/imported/*.h5"))
    with h5py.File(file, "r+") as content:
        del content["classes"]
    assert f"{file} is damaged" in cli("run", "1nn", "--suite", "toy", "--task", "a:b", code=1).stderr


def test_labels_that_come_with_their_rows_need_no_word_on_their_origin(capsys):
    udabench.import_features("own", "x", {"a": ([[0.1], [0.8]], ["ill", "well"])})
    assert "a: 2 rows of 1 feature; 2 classes: ill, well." in capsys.readouterr().err
