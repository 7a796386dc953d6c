"""Checks on real data, found through UDABENCH_TEST_DATA. `docs/development.md` gives its layout."""

import shutil
from pathlib import Path

import pytest
import scipy.io
import torch

import udabench
from support import cli, mean_accuracy


def test_the_office31_images_are_the_published_ones_and_not_the_refurbished(real_data):
    added = cli("data", "add", "office31", real_data / "office31")
    assert not added.stderr
    assert "2817" in added.stdout
    assert (
        "is plain Office-31" in cli("data", "add", "office31-refurb", real_data / "office31", code=1).stderr
    )


TWO_FALL_SHORT = pytest.mark.xfail(reason="2 of the 498 images reach 0.99988, as in a plain timm loop")


@pytest.mark.parametrize("stride", [40, pytest.param(1, marks=[pytest.mark.reproduce, TWO_FALL_SHORT])])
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
    print(f"lowest cosine: {cosines.min():.7f}")
    assert cosines.min() >= 0.9999


def test_bjda_adapts_from_amazon_to_webcam(office31):
    results = udabench.run(["source-only", "bjda"], "office31", tasks=["amazon:webcam"], seeds=1, jobs=1)
    accuracy = mean_accuracy(results)
    assert accuracy["bjda"] > accuracy["source-only"] + 5 > 77


@pytest.mark.reproduce
def test_office31_from_images(real_data):
    udabench.add_dataset("office31", real_data / "office31")
    accuracy = mean_accuracy(udabench.run(["source-only", "bjda"], "office31"))
    assert accuracy["source-only"] >= 81
    assert accuracy["bjda"] >= 85.5


@pytest.mark.reproduce
def test_the_papers_methods_beat_source_only_on_office31(office31):
    methods = ["deepjdot", "tripda", "bjda-triplet", "wudm"]
    accuracy = mean_accuracy(udabench.run(["source-only", *methods], "office31", seeds=3))
    assert accuracy[methods].min() >= accuracy["source-only"] + 2


@pytest.mark.reproduce
@pytest.mark.xfail(reason="it reaches 95.4")
def test_wudm_on_partial_office31(office31):
    tasks = ["amazon:dslr", "webcam:amazon", "webcam:dslr"]
    assert mean_accuracy(udabench.run("wudm", "office31-partial", tasks=tasks, seeds=3))["wudm"] >= 96


@pytest.mark.reproduce
@pytest.mark.parametrize(
    "task", [pytest.param("mnist:usps", marks=pytest.mark.xfail(reason="it reaches 91.0")), "usps:mnist"]
)
def test_wudm_on_digits(real_data, task):
    udabench.add_dataset("digits", real_data / "digits")
    adda, wudm = mean_accuracy(udabench.run(["adda", "wudm"], "digits", tasks=task, seeds=3, preset="digits"))
    assert wudm > adda
    assert wudm >= 93
