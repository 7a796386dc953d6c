"""How images reach a GPU changes none of their pixels. Here a CPU is fed in the same way."""

import multiprocessing
import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torch

import udabench
from support import write_tree
from udabench.backbones.augmentation import Augmenter
from udabench.backbones.encoder import Encoder
from udabench.backbones.normalisation import as_bytes, normalised
from udabench.datasets.folders import read_domain
from udabench.finetuning.images import ImageLoader, Pick, TaskImages
from udabench.training.image_feed import ImageFeed

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="feeders are forked")

CPU = torch.device("cpu")
DEVICES = [CPU, pytest.param(torch.device("cuda"), marks=pytest.mark.gpu)]
TRANSFORM = timm.data.create_transform(24)


@pytest.fixture
def images(monkeypatch):
    for module in ("backbones.encoder", "finetuning.images"):
        monkeypatch.setattr(f"udabench.{module}.feeders_for", lambda device: 2)
    return read_domain(write_tree("pets", domains="a", per_class=260) / "a")


def loader_of(images, device=CPU):
    return ImageLoader(TaskImages([(images, row) for row in range(20)]), TRANSFORM, "standard", device)


def test_normalising_later_changes_no_digit(images):
    pixels = as_bytes(TRANSFORM)(images.open(0))
    assert pixels.dtype == torch.uint8
    assert normalised(pixels[None], TRANSFORM)[0].equal(TRANSFORM(images.open(0)))


def test_a_transform_with_a_step_of_its_own_is_left_whole():
    transform = timm.data.create_transform(24)
    transform.transforms.insert(0, lambda image: image.convert("F"))
    assert as_bytes(transform) is transform


@pytest.mark.parametrize("device", DEVICES, ids=str)
@pytest.mark.parametrize("kind", ["training", "weak", "strong"])
def test_feeders_give_the_same_views_and_leave_the_global_generator_alone(images, kind, device):
    batches = [[Pick(0, kind, 10 * batch + seed) for seed in range(10)] for batch in range(4)]
    state, augmenter = torch.get_rng_state(), Augmenter(TRANSFORM, "standard")
    views = torch.cat([batch() for batch in loader_of(images, device).stream(batches, 2)]).cpu()
    plain = [augmenter.view(augmenter.shrunk(images.open(0)), kind, seed) for seed in range(40)]
    torch.testing.assert_close(views, torch.stack(plain))
    assert len(views.unique(dim=0)) > 30
    assert torch.get_rng_state().equal(state)


def test_an_image_that_has_gone_is_named_and_the_feeders_end(images):
    before = set(multiprocessing.active_children())
    Path("pets/a", images.names[3]).unlink()
    stream = loader_of(images).stream([[Pick(number, "plain", 0)] for number in range(20)], 2)
    with pytest.raises(udabench.UdabenchError, match=rf"^Cannot read .*{images.names[3]}"):
        list(stream)
    del stream
    assert set(multiprocessing.active_children()) <= before


@pytest.mark.parametrize("device", DEVICES, ids=str)
def test_fed_extraction_keeps_the_order_and_reports_broken_images(images, device):
    Path("pets/a", images.names[70]).write_text("no image")
    encoder = Encoder(udabench.Extractor(torch.nn.Flatten(), TRANSFORM), device)
    batches = list(encoder.encode(images, range(520)))
    features = {row: values for encoded, _ in batches for row, values in encoded.items()}
    assert [row for _, unreadable in batches for row in unreadable] == [70]
    assert list(features) == [row for row in range(520) if row != 70]
    np.testing.assert_allclose(features[519], TRANSFORM(images.open(519)).flatten(), atol=1e-5)


def test_a_batch_gets_its_own_images_in_whatever_order_they_are_asked_for():
    class Backbone:
        versions = 0

        def inputs(self, batches):
            return (lambda picks=picks: picks[0].number for picks in batches)

    feed = ImageFeed(Backbone(), torch.arange(9), iter(np.arange(9)[:, None]), [0])
    draws = [feed.next() for _ in range(9)]
    order = [2, 3, 6, 1, 3, 4, 8]
    assert [draws[draw]["weak"]() for draw in order] == order
