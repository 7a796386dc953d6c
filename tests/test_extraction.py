import errno
import os
import shutil
import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageOps

import udabench
from support import cli, runs, spawn, wait_until, write_image, write_plugin, write_tree
from udabench.backbones.builtin import Timm, find_backbone
from udabench.backbones.encoder import Encoder
from udabench.backbones.name import BackboneName
from udabench.datasets.images import as_viewed
from udabench.plugins.registry import Registry

SLOW_BACKBONE = """
    import time
    import numpy as np

    def transform(image):
        time.sleep({pause})
        return torch.from_numpy(np.array(image)).float().flatten() * {scale}

    class Slow(udabench.Backbone):
        name = "slow"
        def load(self, preprocess, image_size):
            return udabench.Extractor(torch.nn.Identity(), transform)
"""


def slow_backbone(pause=0.0, scale=1):
    file = write_plugin(SLOW_BACKBONE.format(pause=pause, scale=scale), "udabench_backbones", "Slow()")
    return ["extract", "--backbone", "slow", "--plugin", file]


@pytest.fixture
def tree():
    udabench.add_dataset("own", write_tree("tree"))
    return Path("tree")


@pytest.fixture
def encoded(monkeypatch):
    """The names of the images that were encoded."""
    names, encode = [], Encoder.encode

    def spy(self, images, rows):
        names.extend(images.names[row] for row in rows)
        return encode(self, images, rows)

    monkeypatch.setattr(Encoder, "encode", spy)
    return names


def assert_true_to(file, folder):
    with h5py.File(file.path) as stored:
        paths, classes = stored["paths"].asstr()[:], stored["classes"].asstr()[:]
        assert sorted(paths) == sorted(str(path.relative_to(folder)) for path in folder.rglob("*.png"))
        assert list(classes[stored["labels"][:]]) == [path.split("/")[0] for path in paths]
        for row, path in zip(stored["features"], paths, strict=True):
            grey = Image.open(folder / path).convert("L").resize((28, 28), Image.Resampling.BILINEAR)
            np.testing.assert_allclose(row, np.asarray(grey).ravel() / 255, atol=1e-6)


def test_the_file_says_what_made_it(tree):
    file = udabench.extract("pixels")[0]
    assert_true_to(file, tree / "a")
    assert {"format_version", "weights", "transform", "precision", "images"} <= file.facts.keys()


def _swap_in_place(tree):
    """Other pixels behind the same name and date."""
    before = (tree / "a/cat/0.png").stat()
    write_image(tree / "a/cat/0.png", 99)
    os.utime(tree / "a/cat/0.png", ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    ("change", "encoded_again"),
    [
        (_swap_in_place, ["cat/0.png"]),
        (lambda tree: write_image(tree / "a/dog/new.png", 99), ["dog/new.png"]),
        (lambda tree: (tree / "a/cat/0.png").rename(tree / "a/dog/moved.png"), []),
        (lambda tree: (tree / "a/cat/0.png").unlink(), []),
        (lambda tree: (tree / "a/cat/0.png").touch(), []),
    ],
    ids=["changed", "added", "relabelled", "removed", "touched"],
)
def test_the_cache_follows_the_images_and_encodes_only_new_ones(tree, encoded, change, encoded_again):
    udabench.extract("pixels")
    encoded.clear()
    change(tree)
    assert_true_to(udabench.extract("pixels")[0], tree / "a")
    assert encoded == encoded_again


def test_datasets_that_share_images_share_the_work(tree, encoded):
    udabench.add_dataset("copy", shutil.copytree(tree, "copy"))
    assert len(udabench.extract("pixels")) == 4
    assert len(encoded) == 12


def test_transforms_have_their_own_files(tree):
    small, large = udabench.extract("pixels", image_size=4)[0], udabench.extract("pixels@8")[0]
    assert (small.load()[0].shape[1], large.load()[0].shape[1]) == (16, 64)


def test_bare_resnet_names_mean_the_literatures_weights():
    assert str(BackboneName.parse("resnet50", "squash")) == "resnet50.tv_in1k@squash"
    assert str(BackboneName.parse("resnet50.a1_in1k")) == "resnet50.a1_in1k"


def test_an_edited_backbone_is_extracted_again(tree, home):
    def features(scale):
        cli(*slow_backbone(scale=scale))
        return h5py.File(home / "feature_cache/own--a--slow.h5")["features"][:]

    np.testing.assert_array_equal(2 * features(1), features(2))


@pytest.mark.parametrize("kept_bytes", [0, 200])
def test_an_unreadable_image_is_named_and_skipped_only_on_request(tree, encoded, kept_bytes):
    broken = tree / "a/dog/1.png"
    broken.write_bytes(broken.read_bytes()[:kept_bytes])
    assert "dog/1.png" in cli("extract", "--backbone", "pixels", code=1).stderr
    encoded.clear()
    assert udabench.extract("pixels", skip_broken=True)[0].rows == 5
    assert len(encoded) == 1 + 6  # the broken one, and the other domain
    assert "skipped: dog/1.png" in runs("1nn", "--suite", "own", "--backbone", "pixels")[0]["remarks"][0]


def test_a_dangling_link_is_an_unreadable_image(tree):
    (tree / "a/cat/link.png").symlink_to("absent.png")
    assert "Unreadable images in own/a: cat/link.png" in cli("extract", "--backbone", "pixels", code=1).stderr
    assert udabench.extract("pixels", "own", skip_broken=True)[0].strings("skipped") == ["cat/link.png"]


def test_a_dataset_that_has_gone_does_not_stop_the_others(tree, capsys):
    udabench.add_dataset("gone", write_tree("other"))
    shutil.rmtree("other")
    assert {file.facts["dataset"] for file in udabench.extract("pixels")} == {"own"}
    assert "Skipping gone" in capsys.readouterr().err


def test_touched_images_are_hashed_once(tree, monkeypatch):
    udabench.extract("pixels")
    os.utime(tree / "a/cat/0.png", (0, 0))
    udabench.extract("pixels")
    monkeypatch.setattr("udabench.datasets.images.file_hash", lambda path: pytest.fail(f"hashed {path}"))
    assert_true_to(udabench.extract("pixels")[0], tree / "a")


def test_a_truncated_cache_is_rebuilt(tree):
    path = udabench.extract("pixels")[0].path
    path.write_bytes(path.read_bytes()[:5000])
    assert_true_to(udabench.extract("pixels")[0], tree / "a")


def test_a_cache_with_damaged_rows_is_never_scored(tree):
    path = udabench.extract("pixels")[0].path
    with h5py.File(path, "r+") as file:
        file["features"][0] = 0
    options = ["1nn", "--suite", "own", "--backbone", "pixels"]
    assert "damaged" in cli("run", *options, "--jobs", 1, code=1).stderr
    assert {run["accuracy"] for run in runs(*options)} == {100}


def test_a_file_from_a_newer_release_is_left_alone(tree):
    with h5py.File(udabench.extract("pixels")[0].path, "r+") as file:
        file.attrs["format_version"] = 99
    assert "newer udabench" in cli("extract", "--backbone", "pixels", code=1).stderr


def test_a_full_disk_leaves_nothing_half_written(tree, home, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "No space left" in cli("extract", "--backbone", "pixels", code=1).stderr
    assert not [p for p in (home / "feature_cache").rglob("*") if p.is_file() and p.stat().st_size]
    assert_true_to(udabench.extract("pixels")[0], tree / "a")


def test_a_read_only_cache_serves_what_it_has(tree, monkeypatch):
    def refuse(*arguments, **options):
        raise PermissionError(errno.EACCES, "Permission denied")

    udabench.extract("pixels")
    monkeypatch.setattr("filelock.FileLock.acquire", refuse)  # file modes do not bind root
    (tree / "a/cat/0.png").touch()
    assert runs("1nn", "--suite", "own", "--backbone", "pixels")[0]["status"] == "ok"
    assert "not writable" in cli("extract", "--backbone", "pixels@5", code=1).stderr


@pytest.mark.reproduce
def test_a_killed_extraction_resumes_and_two_may_run_at_once(home, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    udabench.add_dataset("own", write_tree("tree", per_class=20))
    command = slow_backbone(pause=0.08)
    first = spawn(*command)
    wait_until(lambda: any(home.glob("feature_cache/*.parts/*.part")))
    first.kill()
    first.communicate()
    assert not list(home.glob("feature_cache/*.h5"))

    both = [spawn(*command) for _ in range(2)]
    messages = [process.communicate()[1] for process in both]
    assert [process.returncode for process in both] == [0, 0], messages
    assert all("images are done already" in message for message in messages)
    with h5py.File(home / "feature_cache/own--a--slow.h5") as file:
        for row, path in zip(file["features"], file["paths"].asstr(), strict=True):
            np.testing.assert_array_equal(row, np.asarray(Image.open(f"tree/a/{path}")).ravel())
    assert not list(home.glob("feature_cache/*.parts"))


def test_an_unknown_backbone_gets_a_suggestion(tree):
    assert "Did you mean resnet18" in cli("extract", "--backbone", "resnet-18", code=2).stderr


def test_offline_the_way_on_is_pixels(tree, monkeypatch):
    def unreachable(*arguments, **options):
        raise ConnectionError("no route")

    monkeypatch.setattr("timm.create_model", unreachable)
    assert "--backbone pixels" in cli("extract", "--backbone", "resnet18", code=1).stderr


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_timm_features_equal_a_plain_loops(tree, device):
    import timm

    try:
        network = timm.create_model("resnet18", pretrained=True, num_classes=0).eval()
    except OSError:
        pytest.skip("the weights cannot be downloaded")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    file = udabench.extract("resnet18", device=device)[0]
    assert file.facts["backbone"] == "resnet18.a1_in1k"
    with torch.no_grad():
        plain = network(torch.stack([transform(Image.open(tree / "a" / p)) for p in file.strings("paths")]))
    floor = 0.99999 if device == "cpu" else 0.999
    assert torch.cosine_similarity(plain, torch.from_numpy(file.load()[0])).min() > floor


@pytest.mark.parametrize(
    ("pixels", "options", "cause"),
    [
        (np.linspace(0, 1, 64, dtype="f"), {}, "from 0 to 1"),
        (np.arange(-32, 32, dtype="i4") * 1000, {}, "from -32000 to 31000"),
        (np.arange(64, dtype="u2"), {}, "from 0 to 63"),
        (np.arange(64, dtype="u1"), {"save_all": True, "append_images": [Image.new("L", (8, 8))]}, "2 pages"),
    ],
)
def test_a_tiff_with_no_certain_picture_is_refused_by_name(tree, pixels, options, cause):
    Image.fromarray(pixels.reshape(8, 8)).save(tree / "a/cat/deep.tif", **options)
    message = cli("extract", "--backbone", "pixels", code=1).stderr
    assert "cat/deep.tif" in message
    assert cause in message


@pytest.mark.parametrize("ending", ["jpg", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_image_is_turned_upright_as_pillow_would(orientation, ending):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(np.arange(96, dtype="u1").reshape(8, 4, 3)).save(f"a.{ending}", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(f"a.{ending}"))
    np.testing.assert_array_equal(as_viewed(Image.open(f"a.{ending}")), upright)


def test_a_mistyped_exif_tag_beside_the_orientation_does_no_harm():
    tags = struct.pack("<HHIHH", 0x0112, 3, 1, 6, 0) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")  # as text
    Image.new("RGB", (8, 4)).save("a.jpg", exif=b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4))
    assert as_viewed(Image.open("a.jpg")).size == (4, 8)


def test_a_name_on_the_hub_is_timms_model_and_no_checkpoint():
    assert BackboneName.parse("hf-hub:timm/resnet18.a1_in1k@64") == BackboneName.parse("resnet18.a1_in1k@64")
    assert find_backbone("hf-hub:someone/model", Registry()) == Timm("hf-hub:someone/model")
