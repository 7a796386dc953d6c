from copy import deepcopy
from dataclasses import dataclass, replace

import pytest
import torch
from torch.nn.functional import cross_entropy

import udabench
from support import make_task, shifted
from udabench import SGD, Stage, Update
from udabench.training.dual import DualForm, saves_time
from udabench.training.feed import Feed
from udabench_methods.baselines import SourceOnly


def test_the_loop_is_plain_sgd():
    task = make_task(dtype=torch.float64)
    method = SourceOnly(
        steps=5, lr=0.01, batch_size=len(task.source_features)
    )  # whole epochs, so order is moot
    plain = method.new_model(task)
    optimizer = torch.optim.SGD(plain.parameters(), 0.01, 0.9, weight_decay=5e-4)
    for _ in range(5):
        optimizer.zero_grad()
        cross_entropy(plain.classifier(plain.embed(task.source_features)), task.source_labels).backward()
        optimizer.step()
    torch.testing.assert_close(method.fit(task).state_dict(), plain.state_dict())


@pytest.mark.parametrize(
    ("scale", "shift", "width"), [(1, 0, 12), (1000, 0, 12), (1e-4, 0, 12), (1, 500, 12), (1, 0, 3000)]
)
def test_the_recipe_suits_any_scale_and_width(scale, shift, width, precision):
    features, labels = (torch.from_numpy(array) for array in shifted(0, width=width))
    assert least_training_accuracy(features * scale + shift, labels, precision) > 0.95


def least_training_accuracy(features, labels, precision):
    """Over three seeds."""
    method = SourceOnly(steps=30, batch_size=32, precision=precision)
    models = [method.fit(udabench.Task(features, labels, features, 4, seed)) for seed in range(3)]
    return min((model(features).argmax(1) == labels).float().mean() for model in models)


def test_epochs_count_passes_over_the_smaller_domain():
    assert len(SourceOnly(epochs=3, batch_size=25).fit(make_task()).curves["cross_entropy"]) == 3 * 3


@pytest.mark.parametrize("balanced", [False, True])
def test_batches_cover_the_rows_evenly(balanced):
    labels = torch.tensor([0] * 9 + [2] * 3)
    feed = Feed([torch.arange(12)], [{"labels": labels}], [(0,)], 8, balanced)
    batches = [feed.next() for _ in range(9)]
    rows = torch.cat([batch.features[0] for batch in batches])
    assert torch.equal(labels[rows], torch.cat([batch.notes["labels"][0] for batch in batches]))
    assert rows.bincount().tolist() == ([4] * 9 + [12] * 3 if balanced else [6] * 12)


@dataclass(frozen=True)
class Everything(udabench.LossMethod):
    """A source phase, then two optimisers in turn, with an extra module, running state and notes."""

    def build(self, model, task):
        model.critic = torch.nn.Linear(model.width, 1)
        model.register_buffer("mean", torch.zeros(model.num_classes))

    def stages(self):
        updates = [
            Update(self.criticise, {"critic": udabench.Adam(1e-3)}),
            Update(self.imitate, {"encoder": SGD(0.01, schedule=lambda progress: 1 - progress)}, fresh=True),
        ]
        return [*super().stages(), Stage(self.steps, updates, True, self.refresh, refresh_every=2)]

    def refresh(self, source, target):
        target.notes["guess"] = target.probs.argmax(1)
        target.model.mean = target.probs.mean(0)

    def criticise(self, source, target, progress):
        critic = source.model.critic
        return {
            "critic": (critic(source.embedding) - 1).square().mean()
            + critic(target.embedding).square().mean()
        }

    def imitate(self, source, target, progress):
        model = target.model
        model.mean = (model.mean + target.probs.detach().mean(0)) / 2
        return {"guess": cross_entropy(target.logits + model.mean, target.notes["guess"])}


def test_an_update_moves_only_its_parts():
    task = make_task(dtype=torch.float64)
    source_only, adapted = (
        SourceOnly(steps=4, lr=0.01, batch_size=8).fit(task),
        Everything(steps=4, batch_size=8).fit(task),
    )
    assert torch.equal(source_only.classifier.weight, adapted.classifier.weight)
    assert not torch.equal(source_only.encoder[0].weight, adapted.encoder[0].weight)
    assert adapted.curves["guess"].isnan().tolist() == [True] * 4 + [False] * 4


def test_stacked_runs_equal_single_runs():
    tasks = [make_task(seed, torch.float64, per_class=10 + seed) for seed in range(3)]
    method = Everything(steps=5, batch_size=8)
    for task, stacked in zip(tasks, method.fit_together(tasks), strict=True):
        torch.testing.assert_close(stacked.state_dict(), method.fit(task).state_dict())


def test_state_that_stacking_cannot_see_is_refused():
    @dataclass(frozen=True)
    class Hidden(udabench.LossMethod):
        def build(self, model, task):
            model.noise = torch.randn(3)

    with pytest.raises(ValueError, match="buffers"):
        Hidden(steps=1).fit_together([make_task(0), make_task(1)])


def test_the_target_has_no_labels():
    @dataclass(frozen=True)
    class Cheat(udabench.LossMethod):
        def loss(self, source, target, progress):
            return {"cheat": cross_entropy(target.logits, target.labels)}

    with pytest.raises(AttributeError, match="no labels"):
        Cheat(steps=1).fit(make_task())


def test_mixed_precision_stays_close_to_float32(monkeypatch):
    monkeypatch.setattr("udabench.training.loss_method.has_bfloat16", lambda device: True)  # emulated at need
    task, method = make_task(), SourceOnly(steps=10, batch_size=16)
    mixed, exact = (replace(method, precision=p).fit(task) for p in ("auto", "float32"))
    assert 1e-5 < (mixed.curves["cross_entropy"] - exact.curves["cross_entropy"]).abs().max() < 0.03


def clip_weights(batch):
    with torch.no_grad():
        for parameter in batch.model.parameters():
            parameter.clamp_(-0.05, 0.05)
    return 0


def measure_quietly(batch):
    try:
        return batch.embedding.mean() * batch.model.encoder[0].weight.detach().norm()
    except Exception:
        return 0


def blank_in_place(batch):
    batch.features[:, :100] = 0
    return batch.embedding.square().mean()


@pytest.mark.parametrize(
    ("extra", "stays_dual"),
    [
        (lambda batch: batch.embedding.square().mean(), True),
        (lambda batch: batch.model.logits(batch.features.flip(1)).square().mean(), False),
        (lambda batch: sum(parameter.square().mean() for parameter in batch.model.parameters()), False),
        (lambda batch: batch.model.encoder[0].weight.abs().mean(), False),
        (lambda batch: (batch.probs * deepcopy(batch.model)(batch.features).detach()).mean(), False),
        (clip_weights, False),
        (measure_quietly, False),
        (blank_in_place, False),
    ],
    ids=["embedding", "other inputs", "all parameters", "the weights", "a copy", "clip", "measure", "blank"],
)
@pytest.mark.parametrize(("head", "dropout"), [("mlp", 0), ("bottleneck", 0.2)])
def test_the_dual_form_equals_the_plain_one(monkeypatch, extra, stays_dual, head, dropout):
    @dataclass(frozen=True)
    class Method(udabench.LossMethod):
        def loss(self, source, target, progress):
            return {"extra": extra(target)} if progress > 0.2 else {}

    ended, write_back = [], DualForm.write_back
    monkeypatch.setattr(DualForm, "write_back", lambda self: ended.append(write_back(self)))
    task = make_task(dtype=torch.float64, width=300)
    method = Method(steps=12, batch_size=40, weight_decay=0.1, head=head, head_dropout=dropout)
    assert saves_time(method.new_model(task), task, method.stages(), method.batch_size)
    fast = method.fit(task)
    assert bool(ended) == stays_dual
    monkeypatch.setattr("udabench.training.loss_method.saves_time", lambda *arguments: False)
    torch.testing.assert_close(fast.state_dict(), method.fit(task).state_dict())


def test_a_loss_may_replace_a_batchs_features():
    @dataclass(frozen=True)
    class Blank(udabench.LossMethod):
        def loss(self, source, target, progress):
            target.features = target.features * 0
            return {"spread": target.embedding.var(0).sum()}

    assert Blank(steps=3, batch_size=8, precision="float32").fit(make_task()).curves["spread"].max() < 1e-9
