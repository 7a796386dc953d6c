"""Checks on real data, found through UDABENCH_TEST_DATA. `docs/development.md` gives its layout."""

import shutil
from pathlib import Path

import pytest
import scipy.io
import torch

import udabench
from support import cli, mean_accuracy
from udabench.plugins.registry import Registry


def test_the_office31_images_are_the_published_ones_and_not_the_refurbished(real_data):
    added = cli("data", "add", "office31", real_data / "office31")
    assert not added.stderr
    assert "2817" in added.stdout
    assert (
        "is plain Office-31" in cli("data", "add", "office31-refurb", real_data / "office31", code=1).stderr
    )


@pytest.mark.parametrize("stride", [40, pytest.param(1, marks=pytest.mark.reproduce)])
def test_squashed_features_equal_a_third_partys(real_data, stride):
    images = sorted((real_data / "office31/dslr/images").glob("*/*.jpg"), key=lambda path: path.parts)
    for image in images[::stride]:
        (folder := Path("tree/dslr", image.parent.name)).mkdir(parents=True, exist_ok=True)
        shutil.copy(image, folder)
    udabench.add_dataset("office31", "tree")
    (file,) = udabench.extract("resnet50", preprocess="squash", device="cpu")
    theirs = scipy.io.loadmat(real_data / "feature-files/office-D-resnet50-noft.mat")["resnet50_features"]
    cosines = torch.cosine_similarity(
        torch.from_numpy(file.load()[0]), torch.tensor(theirs[::stride, :, 0, 0])
    )
    assert cosines.mean() > 0.99997
    assert cosines.min() > 0.99985
    assert (cosines < 0.9999).sum() <= (2 if stride == 1 else 0)  # as in a plain timm loop


@pytest.mark.parametrize(
    ("name", "folder"), [("amazon-reviews", "amazon-5000"), ("coil20", "coil20"), ("gas-drift", "gas-drift")]
)
@pytest.mark.reproduce
def test_published_features_have_the_declared_domains(real_data, name, folder):
    declared = {domain.name: domain.size for domain in Registry().datasets[name].domains}
    assert {domain.name: domain.size for domain in udabench.add_dataset(name, real_data / folder)} == declared


def test_nearest_neighbours_give_the_published_row_on_coil20(real_data):
    udabench.add_dataset("coil20", real_data / "coil20")
    records = udabench.run("1nn", "coil20", seeds=1, jobs=1).records
    assert [round(record.accuracy, 2) for record in records] == [83.61, 82.78]


def test_jda_gives_the_published_row_on_coil20(real_data):
    udabench.add_dataset("coil20", real_data / "coil20")
    records = udabench.run("jda", "coil20", preset="coil", seeds=1, jobs=1).records
    assert [record.accuracy for record in records] == pytest.approx([89.31, 88.47], abs=1)


def test_gas_drift_is_standardised_by_its_source(real_data):
    udabench.add_dataset("gas-drift", real_data / "gas-drift")
    results = udabench.run("1nn", "gas-drift", seeds=1, jobs=1)
    assert mean_accuracy(results).item() == pytest.approx(40.8, abs=0.1)
    assert "standardised by the source" in results.format()


@pytest.mark.reproduce
def test_bjda_adapts_from_amazon_to_webcam(office31, precision):
    settings = {"precision": precision, "steps": 100, "lr": 0.01}  # a third of the steps
    results = udabench.run(
        ["source-only", "bjda"], "office31", tasks="amazon:webcam", seeds=2, settings=settings
    )
    accuracy = results.to_frame().pivot(index="seed", columns="method", values="accuracy")
    assert accuracy["source-only"].min() > 70
    assert (accuracy["bjda"] - accuracy["source-only"]).min() > 5


@pytest.mark.reproduce
def test_office31_from_images(real_data):
    udabench.add_dataset("office31", real_data / "office31")
    accuracy = mean_accuracy(udabench.run(["source-only", "bjda"], "office31"))
    assert accuracy["source-only"] == pytest.approx(81.6, abs=0.6)  # three standard errors of five seeds
    assert accuracy["bjda"] == pytest.approx(87.0, abs=0.8)


@pytest.mark.reproduce
def test_the_papers_methods_beat_source_only_on_office31(office31):
    methods = ["deepjdot", "tripda", "bjda-triplet"]
    accuracy = mean_accuracy(udabench.run(["source-only", *methods], "office31", seeds=3))
    assert accuracy[methods].min() >= accuracy["source-only"] + 2


@pytest.mark.reproduce
def test_wudm_on_partial_office31(office31):
    tasks = ["amazon:dslr", "webcam:amazon", "webcam:dslr"]
    accuracy = mean_accuracy(udabench.run("wudm", "office31-partial", tasks=tasks, seeds=3))["wudm"]
    assert accuracy >= 96


@pytest.mark.reproduce
@pytest.mark.parametrize(("task", "measured"), [("mnist:usps", 91.2), ("usps:mnist", 93.6)])
def test_wudm_on_digits(real_data, task, measured):
    udabench.add_dataset("digits", real_data / "digits")
    wudm = mean_accuracy(udabench.run("wudm", "digits", tasks=task, seeds=3, preset="digits")).item()
    assert wudm == pytest.approx(measured, abs=3)  # seeds differ by up to five points
