import csv
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

import udabench
from support import cli, predicting, shifted, write_image, write_method, write_tree

(SOURCE, LABELS), (TARGET, TRUTH) = shifted(0), shifted(1)


def table(text):
    return [(row["sample"], row["class"]) for row in csv.DictReader(text.splitlines())]


def test_images_to_a_table_and_a_saved_model_to_new_images():
    write_tree("tree", ["labelled"], ["cat", "=1+1"])
    for name, stripe in {"new/b.png": 0, "new/cat/a.png": 1, "later/c.png": 1}.items():
        write_image(name, 7, stripe)
    options = ["--source", "tree/labelled", "--target", "new", "--backbone", "pixels@8+pixels@16"]
    cli("predict", "linear", *options, "-o", "out/predictions.csv", "--save", "model.safetensors")
    assert table(Path("out/predictions.csv").read_text()) == [("b.png", "cat"), ("cat/a.png", "'=1+1")]
    shutil.rmtree("tree")
    for target in ("later", "later/c.png"):
        later = cli("predict", "--model", "model.safetensors", "--target", target).stdout
        assert table(later) == [("c.png", "'=1+1")]


def test_lists_keep_their_order():
    write_tree("tree")
    Path("source.txt").write_text("tree/a/cat/0.png 1\ntree/a/dog/0.png 0\n")
    Path("target.txt").write_text("tree/b/dog/2.png\ntree/b/cat/1.png\n")
    predictions = udabench.predict("1nn", "source.txt", "target.txt", backbone="pixels")
    assert predictions.labels.tolist() == ["dog", "cat"]


@pytest.mark.parametrize("method", ["1nn", "linear", "bjda:steps=10,batch_size=16"])
def test_arrays_keep_their_order_and_a_saved_model_predicts_alike(method):
    predictions = udabench.predict(method, (torch.tensor(SOURCE), LABELS - 1), TARGET, save="model")
    assert (predictions.labels == TRUTH - 1).mean() > 0.7
    turned = udabench.predict(method, SOURCE, TARGET[::-1], source_labels=LABELS - 1)
    np.testing.assert_array_equal(turned.probabilities[::-1], predictions.probabilities)
    again = udabench.load_model("model").predict(TARGET).to_frame()
    pd.testing.assert_frame_equal(again, predictions.to_frame(), atol=1e-5)


def test_a_targets_own_labels_are_never_features():
    source = pd.DataFrame(SOURCE).add_prefix("f").assign(label=LABELS)
    source.to_csv("source.csv", index=False)
    target = pd.DataFrame(TARGET).add_prefix("f")
    target.to_csv("none.csv", index=False)
    target.assign(label="?").iloc[:, ::-1].to_csv("reordered.csv", index=False)
    np.savetxt("bare.csv", np.c_[TARGET, TRUTH], delimiter=",")
    np.savez("constant.npz", features=TARGET, labels=-np.ones(len(TARGET)))
    expected = udabench.predict("linear", (SOURCE, LABELS), TARGET).to_csv()
    command = ["predict", "linear", "--source", "source.csv", "--target"]
    for file in ("none.csv", "reordered.csv", "constant.npz"):
        assert cli(*command, file).stdout == expected
    assert "--label-column" in cli(*command, "bare.csv", code=1).stderr
    assert cli(*command, "bare.csv", "--label-column", "last").stdout == expected


def test_the_sources_label_column_may_be_absent_from_the_target():
    counts = (SOURCE * 10).round()
    np.savetxt("source.csv", np.c_[counts, LABELS], "%d", ",")
    np.savetxt("target.csv", counts, "%d", ",")
    for target in ("source.csv", "target.csv"):
        predictions = udabench.predict("1nn", "source.csv", target, label_column="last")
        np.testing.assert_array_equal(predictions.labels, LABELS)


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["1nn", "--source", "bare.npy", "--target", "a.npz"], 1, "source has no labels"),
        (["1nn", "--source", "a.npz", "--target", "narrow.npy"], 1, "has 5 columns"),
        (["1nn", "--source", "a.npz", "--target", "tree"], 2, "--backbone"),
        (["1nn", "--source", "a.npz", "--target", "absent"], 2, "no file or folder absent"),
        (["1nn", "--source", "a.npz", "--target", "bare.npy", "-o", "bare.npy"], 2, "one of the inputs"),
        (["1nn", "--source", "tree", "--target", "tree/b", "--backbone", "pixels"], 0, "inside the source"),
        (["--target", "a.npz"], 2, "`auto`"),
        (["--model", "a.npz", "--target", "a.npz"], 1, "not a model that udabench saved"),
        (["mine", "--source", "a.npz", "--target", "a.npz", "--save", "model"], 1, "cannot be saved"),
        (["mine", "--source", "a.npz", "--target", "a.npz"], 1, "mine failed: IndexError"),
    ],
)
def test_misuse_names_its_cause(arguments, code, cause):
    np.savez("a.npz", features=SOURCE, labels=LABELS)
    np.save("bare.npy", SOURCE)
    np.save("narrow.npy", SOURCE[:, :5])
    write_tree("tree")
    assert cause in cli("predict", *arguments, "--plugin", write_method(predicting(99)), code=code).stderr


def labelled(target):
    Path("source.csv").write_text("h,w,label\n0.1,0.2,cat\n0.8,0.9,dog\n0.2,0.1,cat")
    Path("target.csv").write_text(target)
    return udabench.predict("1nn", "source.csv", "target.csv")


@pytest.mark.parametrize("ids", [["007", "010"], ["1234567890123456789", "1234567890123456788"]])
def test_ids_keep_their_spelling(ids):
    assert labelled("h,id,w\n" + "".join(f"0.1,{name},0.2\n" for name in ids)).samples == ids


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("h,w\n0.1,0.2\n,\n0.3,0.4", "line 3 has no values"),
        ("h,w\nNA,NA\n0.1,0.2\n0.3,0.4", "line 2 has no values"),
        ("h,age\n0.1,0.2\n0.3,0.4", "age in place of w"),
    ],
)
def test_a_target_that_would_be_misread_is_refused(target, cause):
    with pytest.raises(udabench.UdabenchError, match=cause):
        labelled(target)


def test_renamed_columns_go_by_position_with_a_warning(capsys):
    assert labelled("height,width\n0.1,0.2\n\n0.9,0.9\n,\n").labels.tolist() == ["cat", "dog"]
    assert "their names differ" in capsys.readouterr().err


def flat_folder(name="photos"):
    """Four images, whose stripes are their classes."""
    for number, stripe in enumerate([0, 3, 0, 3]):
        write_image(f"{name}/{number}.png", [number, len(name)], stripe)
    return ["cat", "dog", "cat", "dog"]


def predicted(source, target, **options):
    return udabench.predict("1nn", source, target, backbone="pixels", **options).labels.tolist()


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("path,width,height,label", "photos/{n}.png,{n},16,{label}"),
        ("path;label;split", "photos/{n}.png;{label};train"),
        ("id,path,label", "{n},{n}.png,{label}"),
        ("", "{n}.png {label}"),
    ],
)
def test_a_list_with_further_columns_or_beside_its_flat_folder_is_a_list(header, line):
    labels = flat_folder()
    Path("list.csv").write_text(
        "\n".join([header, *(line.format(n=n, label=c) for n, c in enumerate(labels))])
    )
    assert predicted("list.csv", "photos") == predicted("list.csv", "list.csv") == labels


@pytest.mark.parametrize(("column", "values"), [("split", ["train", "test"]), ("width", [640, 480])])
def test_a_lists_second_column_is_no_label_if_its_heading_says_so(column, values):
    labels = flat_folder()
    Path("labelled.txt").write_text("".join(f"{n}.png {label}\n" for n, label in enumerate(labels)))
    Path("list.csv").write_text(f"path,{column}\n" + "".join(f"{n}.png,{values[n % 2]}\n" for n in range(4)))
    assert predicted("labelled.txt", "list.csv") == labels
    with pytest.raises(udabench.UdabenchError, match="label"):
        predicted("list.csv", "photos")


def test_of_two_folders_that_fit_a_list_takes_its_namesake_or_asks():
    labels, _ = flat_folder("train"), flat_folder("test")
    Path("train_labels.txt").write_text("".join(f"{n}.png {label}\n" for n, label in enumerate(labels)))
    assert predicted("train_labels.txt", "test") == labels
    with pytest.raises(udabench.UdabenchError, match="may be those in"):
        predicted(Path("train_labels.txt").rename("labels.txt"), "test")


@pytest.mark.parametrize(
    "text",
    [
        "cat\ndog\ncat\ndog",
        "3.png dog\n2.png cat\n1.png dog\n0.png cat",
        "id,label\n3,dog\n2,cat\n1,dog\n0,cat",
    ],
)
def test_a_folder_of_images_may_have_its_labels_in_a_file(text):
    labels = flat_folder()
    Path("y.csv").write_text(text)
    assert predicted("photos", "photos", source_labels="y.csv") == labels


def test_a_target_list_may_have_some_labels():
    labels = flat_folder()
    Path("target.txt").write_text("photos/0.png\nphotos/1.png 7\nphotos/2.png,?\nphotos/3.png\n")
    assert predicted(("photos", labels), "target.txt") == labels


@pytest.fixture
def network():
    import timm

    udabench.add_dataset("own", write_tree("tree"))
    return timm.create_model("test_resnet", num_classes=7).eval()


def test_a_checkpoint_gives_its_own_features_and_is_never_stale(network):
    def features(file):
        return udabench.extract(f"test_resnet:{file}@32")[0].load()[0]

    torch.save(
        {"epoch": 3, "state_dict": {f"module.{k}": v for k, v in network.state_dict().items()}}, "w.pth"
    )
    safetensors.torch.save_file(network.state_dict(), "w.safetensors")
    before = features("w.pth")
    np.testing.assert_array_equal(features("w.safetensors"), before)
    udabench.predict("1nn", "tree/a", "tree/b", backbone="test_resnet:w.pth@32", save="model")
    torch.save({name: 2 * value for name, value in network.state_dict().items()}, "w.pth")
    assert not np.allclose(features("w.pth"), before)
    assert "not those that" in cli("predict", "--model", "model", "--target", "tree/b", code=1).stderr


def test_a_checkpoint_must_fit_and_hold_tensors_alone(network):
    torch.save(network.state_dict() | {"layer9.weight": torch.ones(1)}, "deeper.pth")
    torch.save(network, "pickled.pth")
    for file, cause in {"deeper.pth": "layer9.weight", "pickled.pth": "more than tensors"}.items():
        assert cause in cli("extract", "--backbone", f"test_resnet:{file}", code=1).stderr
    assert "resnet50:deeper.pth" in cli("extract", "--backbone", "deeper.pth", code=2).stderr


def test_a_saved_model_reads_near_spellings_as_it_was_told_to():
    source = pd.DataFrame({"size": [0.5, 1.5, 0.7, 1.1], "wood": ["oak", "elm"] * 2, "label": list("abab")})
    target = pd.DataFrame({"size": [0.6, 1.4, 0.9], "wood": ["Oak", "elm", "oak"]})
    options = {"categorical": "wood", "similar_labels": "merge", "save": "m.safetensors"}
    assert udabench.predict("1nn", source, target, **options).labels.tolist() == list("aba")
    assert udabench.load_model("m.safetensors").predict(target).labels.tolist() == list("aba")


def test_a_path_in_the_home_of_nobody_is_a_missing_file():
    result = cli("predict", "1nn", "--source", "~no-one/a.csv", "--target", "~no-one/b.csv", code=2)
    assert "~no-one/a.csv" in result.stderr
