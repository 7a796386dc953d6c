"""Cached views, the methods that use them, and the heads for coloured pixels."""

import gzip
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.functional import cross_entropy

import udabench
from support import cli, make_task, runs, write_image, write_plugin, write_tree
from udabench import Batch
from udabench.backbones.augmentation import Augmenter
from udabench.backbones.builtin import Pixels
from udabench.backbones.name import BackboneName
from udabench.plugins.registry import Registry
from udabench.runs.setup import Setup
from udabench.training.feed import Feed
from udabench_methods.consistency import AdaMatch, FixMatch
from udabench_methods.dann import Dann
from udabench_methods.training_free import AdaBn

ON_PIXELS = ("--suite", "pets", "--backbone", "pixels@8", "--seeds", 1)


@pytest.fixture
def pets():
    udabench.add_dataset("pets", write_tree("pets", classes=("cat", "dog", "eel"), per_class=4))


def test_a_view_depends_on_the_pixels_alone_and_is_extracted_once(pets, home):
    plain, _, weak, _, other, _, strong, *_ = (f.load()[0] for f in udabench.extract("pixels", views=2))
    assert len({rows.tobytes() for rows in (plain, weak, other, strong)}) == 4
    assert "Loading" not in cli("extract", "--backbone", "pixels", "--views", 2).stderr
    for file in home.glob("feature_cache/*.h5"):
        file.unlink()
    Path("pets/a/cat").rename("pets/a/fox")
    assert np.array_equal(udabench.extract("pixels", views=1)[2].load()[0], np.roll(weak, -4, axis=0))


@pytest.mark.parametrize("text", ["pixels@weak1", "resnet50.tv_in1k@squash@160@mild-strong12"])
def test_a_views_name_reads_back(text):
    assert str(BackboneName.parse(text)) == text


@pytest.mark.parametrize(("augmentation", "flips"), [("standard", True), ("mild", False)])
def test_only_the_standard_augmentation_flips(augmentation, flips):
    augmenter = Augmenter(Pixels("pixels").load("native", None).transform, augmentation)
    ramp = augmenter.shrunk(Image.linear_gradient("L").rotate(90).convert("RGB"))
    views = torch.stack([augmenter.view(ramp, "training", seed) for seed in range(40)])
    assert views.shape == (40, 1, 28, 28)
    assert (views[..., 0].mean((1, 2)) > views[..., -1].mean((1, 2))).any() == flips


def test_views_stay_with_their_rows_through_shuffling_a_split_and_shots(pets):
    files = udabench.extract("pixels@8", views=2)
    arrays = [[file.load()[0] for file in files if file.domain == domain] for domain in "ab"]
    views_of = {rows[0].tobytes(): np.stack(rows[1:]) for each in arrays for rows in zip(*each, strict=True)}
    setup = Setup("pets:target-only=dog", {"backbone": "pixels@8", "shots": 1, "seeds": 1})
    task, _ = setup.plan(setup.variants("fixmatch:cached_views=2"))[0].files.load()
    for features, views in (
        (task.source_features, task.source_views),
        (task.target_features, task.target_views),
    ):
        expected = np.stack([views_of[row.tobytes()] for row in features.numpy()])
        assert np.array_equal(views.flatten(1, 2), expected)


def test_a_batch_draws_every_version_of_its_own_rows():
    rows = torch.arange(5)
    feed = Feed([rows], [{"row": rows}], [(0,)], 200, False)
    feed.add_views([(100 * rows[:, None, None] + 10 * torch.arange(2)[:, None] + torch.arange(3))[..., None]])
    drawn = feed.next()
    for kind, versions in {"weak": [0, 1, 2], "strong": [10, 11, 12]}.items():
        assert (drawn.views[kind][..., 0] - 100 * drawn.features).unique().tolist() == versions


def test_other_views_make_another_record_and_hide_no_row(pets):
    specs = "fixmatch:cached_views=1", "fixmatch:cached_views=2", "adamatch:image_augmentation=mild", "mcc"
    assert len({run["key"] for run in runs(*specs, *ON_PIXELS, "--set", "steps=3", "--task", "a:b")}) == 4
    assert len(udabench.report("pets").records) == 4


def test_without_images_a_group_leaves_such_methods_out_and_a_name_is_refused(toy):
    done = runs("self-training", "--suite", "toy", "--seeds", 1, "--set", "steps=2")
    assert {run["method"] for run in done} >= {"mcc"}
    assert not {run["method"] for run in done} & {"fixmatch", "adamatch"}
    assert "needs the images" in cli("run", "fixmatch", "--suite", "toy", code=2).stderr
    with pytest.raises(udabench.UsageError, match="needs the images"):
        udabench.predict("fixmatch", ([[0.0], [1.0]], "ab"), [[0.5]])


def test_a_group_takes_such_methods_once_their_views_are_cached(pets):
    command = "self-training", *ON_PIXELS, "--set", "steps=2", "--set", "cached_views=1", "--task", "a:b"
    assert "Leaving out fixmatch" in cli("run", *command, "--jobs", 1).stderr
    udabench.extract("pixels@8", views=1)
    assert "fixmatch" in {run["method"] for run in runs(*command)}


def test_an_image_keeps_its_shape_if_the_backbones_transform_keeps_it():
    from torchvision.transforms import CenterCrop, Compose, Resize, ToTensor

    sizes = (32, (32, 32))
    augmenters = [Augmenter(Compose([Resize(size), CenterCrop(28), ToTensor()]), "mild") for size in sizes]
    assert [each.shrunk(Image.new("RGB", (300, 200))).size for each in augmenters] == [(48, 32), (32, 32)]


def test_a_loss_that_reads_views_without_asking_is_told_how_to(pets):
    write_plugin(
        """
        class Mine(udabench.LossMethod):
            name = "mine"

            def loss(self, source, target, progress):
                return {"gap": target.strong.logits.mean()}
        """
    )
    assert "needs_views = True" in runs("mine", *ON_PIXELS, "--plugin", "mine.py", code=1)[0]["error"]


def test_predict_extracts_the_views_that_it_needs(pets):
    options = {"backbone": "pixels@8", "save": "m.safetensors"}
    first = udabench.predict("adamatch:steps=60,cached_views=1", "pets/a", "pets/b", **options)
    assert np.array_equal(udabench.load_model("m.safetensors").predict("pets/b").labels, first.labels)


def with_views(method, rows=None):
    task = make_task(dtype=torch.float64)
    model, rng = method.new_model(task), torch.Generator().manual_seed(0)

    def batch(features, notes):
        features, notes = features[:rows], {name: note[:rows] for name, note in notes.items()}
        views = {kind: features + torch.randn(features.shape, generator=rng) for kind in ("weak", "strong")}
        return Batch(model, features, notes, views=views)

    return batch(task.source_features, {"labels": task.source_labels}), batch(task.target_features, {})


def test_fixmatchs_term_is_the_papers_times_the_progress():
    method = FixMatch(threshold=0.5, weight=2.0, head="mlp")
    source, target = with_views(method)
    sure = [row for row, probs in enumerate(target.weak.probs) if probs.max() >= 0.5]
    assert 0 < len(sure) < 64
    total = sum(-target.strong.probs[row, target.weak.probs[row].argmax()].log() for row in sure)
    torch.testing.assert_close(method.loss(source, target, 0.5)["consistency"], total / 64)


def test_adamatchs_loss_is_the_papers():
    method = AdaMatch(weight=1.0, head="mlp")
    source, target = with_views(method)
    aligned = target.weak.probs * source.weak.probs.mean(0) / target.weak.probs.mean(0)
    confidence, labels = (aligned / aligned.sum(1, keepdim=True)).max(1)
    sure = confidence >= 0.9 * source.weak.probs.amax(1).mean()
    assert 0 < sure.sum() < 64
    expected = {
        "cross_entropy": sum(
            cross_entropy(view.logits, source.labels) for view in (source.weak, source.strong)
        ),
        "consistency": cross_entropy(target.strong.logits[sure], labels[sure], reduction="sum") / 64 / 2,
    }
    torch.testing.assert_close(method.loss(source, target, torch.tensor(0.25).double()), expected)


@pytest.mark.parametrize("method", [FixMatch(), AdaMatch()])
def test_passes_of_the_source_alone_leave_the_statistics_that_predict(method):
    source, target = with_views(method)
    method.objective(source, target, torch.tensor(0.5).double())
    views = (
        [target.weak]
        if method.name == "fixmatch"
        else [source.weak, source.strong, target.weak, target.strong]
    )
    linear, norm, _ = source.model.encoder
    hidden = linear(source.model.rescale(torch.cat([view.features for view in views])))
    torch.testing.assert_close(norm.running_mean, 0.1 * hidden.mean(0))


@pytest.mark.parametrize("name", ["adda", "wudm"])
def test_with_a_backbone_a_frozen_source_meets_a_target_that_is_augmented_alike(name):
    method = Registry().methods[name](head="mlp", **({"frozen_source": True} if name == "wudm" else {}))
    source, target = with_views(method, rows=60)
    source.model.backbone = torch.nn.Identity()
    with torch.no_grad():
        method.stages()[1].refresh(source, target)
    (stored,) = (note for key, note in source.notes.items() if key != "labels")
    torch.testing.assert_close(stored, source.weak.logits)
    before = method.adversarial_losses(source, target, 0.5)
    target.features = 9 * target.features
    torch.testing.assert_close(method.adversarial_losses(source, target, 0.5), before)


@pytest.mark.parametrize("method", [FixMatch, AdaMatch])
def test_runs_with_views_stack(method):
    verdicts = {finding.check: finding.verdict for finding in udabench.check_method(method)}
    assert verdicts["can be stacked"] == "ok"


def test_adabn_takes_the_targets_statistics_and_changes_no_weight():
    task, method = make_task(dtype=torch.float64), AdaBn(steps=5)
    model, before = method.fit(task), udabench.LossMethod.fit(method, replace(task, source_free=True))
    hidden = model.encoder[0](model.rescale(task.target_features)).detach()
    torch.testing.assert_close(model.encoder[1].running_mean, hidden.mean(0))
    torch.testing.assert_close(model.encoder[1].running_var, hidden.var(0))
    torch.testing.assert_close(dict(model.named_parameters()), dict(before.named_parameters()))


def test_the_dann_papers_network_has_its_layers():
    model = Dann(**Dann.presets["mnist-m"]).blank_model(3 * 28 * 28, 10)
    shapes = [tuple(p.shape) for name, p in model.named_parameters() if name.endswith("weight")]
    convolutions, labels = [(32, 3, 5, 5), (48, 32, 5, 5)], [(100, 768), (100, 100), (10, 100)]
    assert shapes == [*convolutions, *labels, (100, 768), (1, 100)]


def test_mnist_m_adapts_in_colour_and_scores_its_test_split():
    Path("copy").mkdir()
    pixels, labels = np.random.default_rng(0).integers(0, 255, (20, 28, 28), np.uint8), np.arange(20) % 10
    Path("copy/train-images-idx3-ubyte.gz").write_bytes(gzip.compress(bytes(16) + pixels.tobytes()))
    Path("copy/train-labels-idx1-ubyte.gz").write_bytes(gzip.compress(bytes(8) + bytes(labels.tolist())))
    for split, count in {"train": 20, "test": 10}.items():
        folder = Path("copy/repository/data/mnist_m", f"mnist_m_{split}")
        for row in range(count):
            write_image(folder / f"{row}.png", [count, row], row)
        Path(f"{folder}_labels.txt").write_text("".join(f"{row}.png {row % 10}\n" for row in range(count)))
    assert [domain.size for domain in udabench.add_dataset("mnist-m", "copy")] == [20, 20, 10]
    options = {"seeds": 1, "jobs": 1, "preset": "mnist-m", "settings": {"steps": 2}}
    records = udabench.run(["dann", "mcc"], "mnist-m", **options).records
    assert [(r.status, r.head) for r in records] == [("ok", "dann-cnn"), ("ok", "lenet")]
    assert (records[0].backbone, "mnist-m-test" in records[0].features) == ("colour-pixels", True)
