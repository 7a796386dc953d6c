"""WUDM's weights find the source classes that the target lacks."""

import pytest
import torch

from support import make_task, slow
from test_adaptation import CLASSES, shift
from udabench_methods.wudm import Wudm


def absent_over_shared(seed, **settings):
    task, _ = shift("partial", seed)
    method = Wudm(steps=200, lr=0.01, encoder_lr=3e-5, particles=3, **settings)
    shared, absent = method.fit(task).diagnostics["class_weight"].split(CLASSES // 2)
    assert shared.mean() > 0.2, "The discriminators are sure of every row."
    return absent.mean() / shared.mean()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("head", [slow("mlp"), "bottleneck"])
def test_absent_classes_end_under_a_tenth_of_the_shared_ones_weight(head, seed, precision):
    assert absent_over_shared(seed, head=head, precision=precision) < 0.1


@pytest.mark.reproduce
def test_source_rows_in_the_adversarys_target_batch_blind_the_weights():
    assert absent_over_shared(0, head="bottleneck", adversary_source_share=0.5) > 0.5


def test_batch_norm_keeps_the_statistics_of_the_source_stage():
    def statistics(adapt_share):
        method = Wudm(head="bottleneck", steps=8, batch_size=8, particles=2, adapt_share=adapt_share)
        return dict(method.fit(make_task()).encoder.named_buffers())

    assert statistics(0.25)["1.num_batches_tracked"] == 8
    torch.testing.assert_close(statistics(1), statistics(0.25))
