"""The bottleneck head, dropout and Nesterov's momentum, against plain PyTorch."""

from dataclasses import dataclass, replace

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

import udabench
from support import make_task
from udabench import blocks
from udabench.methods.method import map_tensors
from udabench.plugins.registry import Registry

METHODS = Registry().methods


def plainly(source, target):
    return blocks.entropy(target.probs).mean()


def after_a_look(source, target):
    with torch.no_grad():
        assert target.features.shape == source.features.shape
        assert not target.probs.requires_grad
    return plainly(source, target)


def method_of(term, start=0.0, **settings):
    @dataclass(frozen=True)
    class Mine(udabench.LossMethod):
        def loss(self, source, target, progress):
            return {"own": term(source, target)} if progress >= start else {}

    return Mine(head="bottleneck", **settings)


@pytest.mark.parametrize("nesterov", [False, True])
@pytest.mark.parametrize(("term", "start"), [(plainly, 0), (after_a_look, 0), (plainly, 0.5)])
def test_both_domains_share_batch_norm_at_every_step_whatever_the_loss_reads(term, start, nesterov):
    task = make_task(dtype=torch.float64)
    size = min(len(task.source_features), len(task.target_features))  # whole epochs, so order is moot
    task = map_tensors(task, lambda tensor: tensor[:size])
    method = method_of(term, start, steps=6, batch_size=size, nesterov=nesterov)
    model = method.new_model(task)
    assert all(map(isinstance, model.encoder, [nn.Linear, nn.BatchNorm1d, nn.ReLU], strict=True))
    assert model.width == 256
    optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9, weight_decay=5e-4, nesterov=nesterov)
    for step in range(6):
        source, target = model.logits(torch.cat([task.source_features, task.target_features])).split(size)
        own = blocks.entropy(target.softmax(1)).mean() if step / 6 >= start else 0
        optimizer.zero_grad()
        (cross_entropy(source, task.source_labels) + own).backward()
        optimizer.step()
    torch.testing.assert_close(method.fit(task).state_dict(), model.state_dict())


@pytest.mark.parametrize("in_place", [False, True])
def test_rows_that_a_loss_has_changed_are_the_ones_embedded(in_place):
    def blanked(source, target):
        before = target.embedding
        if in_place:
            target.features.zero_()
        target.features = target.features if in_place else torch.zeros_like(target.features[:3])
        return target.embedding.var(0).sum() + 0 * before.sum()

    model = method_of(blanked, steps=2, batch_size=8, precision="float32").fit(make_task())
    assert model.curves["own"].max() < 1e-9


@pytest.mark.parametrize("name", ["source-only", "triplet"])
def test_a_baseline_does_not_see_the_target_through_batch_norm(name, monkeypatch):
    task, method = make_task(), METHODS[name](head="bottleneck", steps=5, batch_size=8)
    first = method.fit(task).state_dict()
    monkeypatch.setattr("udabench.training.loop._SOURCE_STAGES", {})
    second = method.fit(replace(task, target_features=task.target_features + 5)).state_dict()
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.mark.parametrize("head", ["mlp", "bottleneck"])
def test_dropout_acts_in_training_alone_and_stacks(head):
    def dropped(source, target):
        return (source.embedding == 0).double().mean() + 0 * target.logits.sum()

    tasks = [make_task(seed, torch.float64) for seed in range(2)]
    method = replace(method_of(dropped, steps=4, batch_size=16, head_dropout=0.9), head=head)
    for task, stacked in zip(tasks, method.fit_together(tasks), strict=True):
        torch.testing.assert_close(stacked.state_dict(), method.fit(task).state_dict())
        assert stacked.curves["own"].min() > 0.85
        assert torch.equal(stacked(task.target_features), stacked(task.target_features))


@pytest.mark.parametrize("change", [{"nesterov": True}, {"head_dropout": 0.5}, {"head": "bottleneck"}])
def test_a_source_stage_is_not_shared_across_these_settings(change):
    task, method = make_task(), METHODS["source-only"](head="mlp", nesterov=False, steps=5, batch_size=8)
    assert not torch.equal(*(m.fit(task)(task.target_features) for m in (method, replace(method, **change))))


def test_a_saved_bottleneck_predicts_as_it_did():
    task = make_task()
    source, target = (task.source_features, task.source_labels), task.target_features
    first = udabench.predict(
        "cdan:head=bottleneck,head_dropout=0.5,steps=5", source, target, save="m.safetensors"
    )
    again = udabench.load_model("m.safetensors").predict(target)
    torch.testing.assert_close(again.probabilities, first.probabilities)


@pytest.mark.parametrize("head", ["mlp", "bottleneck"])
@pytest.mark.parametrize("seed", range(3))
def test_one_faulty_reading_in_the_target_spoils_no_other_row(head, seed, precision):
    task = make_task(seed)
    faulty = task.target_features.clone()
    faulty[0] *= 1e4
    method = METHODS["deepjdot"](steps=40, batch_size=32, head=head, precision=precision)
    clean, spoilt = (
        method.fit(replace(task, target_features=rows)) for rows in (task.target_features, faulty)
    )
    assert (clean(faulty[1:]).argmax(1) == spoilt(faulty[1:]).argmax(1)).float().mean() > 0.9
