"""A loss computes what its code would in a plain PyTorch loop, whether its run is alone or in a stack."""

from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, dropout, mse_loss, normalize

import udabench
from support import make_task
from udabench import SGD, Stage, Update
from udabench.training.loop import Loop

STEPS = 6


def method_of(loss, build=None, **settings):
    """`loss(model, source, target, progress)`; each batch is its whole domain, so that order is moot."""

    @dataclass(frozen=True)
    class Mine(udabench.LossMethod):
        name = "mine"

        def build(self, model, task):
            if build:
                build(model, task)

        def loss(self, source, target, progress):
            return loss(source.model, source, target, progress)

    return Mine(**{"steps": STEPS, "batch_size": 24} | settings)


def task_of(seed=0, device="cpu"):
    task = make_task(seed, torch.float64, per_class=6, device=device)
    return replace(task, target_features=task.target_features[seed : seed + 24])


class PlainBatch:
    """Every use is a call of the model."""

    def __init__(self, model, features):
        self.model, self.features, self.indices = model, features.clone(), torch.arange(len(features))

    embedding = property(lambda self: self.model.embed(self.features))
    logits = property(lambda self: self.model.logits(self.features))
    probs = property(lambda self: self.model(self.features))


def plain_loop(method, task, after_step=lambda model: None):
    model = method.new_model(task)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9, weight_decay=5e-4)
    for step in range(STEPS):
        source, target = (PlainBatch(model, rows) for rows in (task.source_features, task.target_features))
        terms = method.loss(source, target, torch.tensor(step / STEPS, dtype=torch.float64)) or {}
        optimizer.zero_grad()
        (cross_entropy(source.logits, task.source_labels) + sum(terms.values())).backward()
        optimizer.step()
        after_step(model)
    return model


def guess_without_gradient(model, source, target, progress):
    with torch.no_grad():
        guess = target.probs.argmax(1)
    return {"pseudo": cross_entropy(target.logits, guess)}


def guess_in_inference_mode(model, source, target, progress):
    with torch.inference_mode():
        guess = target.probs.argmax(1)
    return {"pseudo": cross_entropy(target.logits, guess.clone())}


def fixed_side(model, source, target, progress):
    moving = target.embedding.mean(0)
    with torch.no_grad():
        fixed = source.embedding
    return {"means": (moving - fixed.mean(0)).square().sum()}


def early_returns(model, source, target, progress):
    if progress < 0.2:
        return None
    if progress < 0.4:
        return {}
    if progress < 0.6:
        return {"entropy": 0, "other": torch.tensor(0.0)}
    return {"entropy": udabench.blocks.entropy(target.probs).mean(0, keepdim=True)}


def features_in_place(model, source, target, progress):
    gap = source.embedding.mean()
    if progress > 0.4:
        target.features[:, :3].zero_()
    return {"gap": (gap - target.embedding.mean()).square()}


def frozen_for_the_target(model, source, target, progress):
    model.encoder.requires_grad_(False)
    confidence = target.probs.amax(1).mean()
    model.encoder.requires_grad_(True)
    return {"doubt": -confidence}


def thawed_late(model, source, target, progress):
    model.classifier.requires_grad_(bool(0.2 < progress < 0.8))
    return {"doubt": -target.probs.amax(1).mean()}


def sharpened_in_place(model, source, target, progress):
    logits = target.logits
    with torch.no_grad():
        sharp = target.logits
        sharp /= 0.1
    return {"sharp": cross_entropy(logits, sharp.softmax(1))}


def input_gradient(model, source, target, progress):
    target.features.requires_grad_(True)
    (slope,) = torch.autograd.grad(target.probs.square().sum(), target.features, create_graph=True)
    return {"slope": slope.square().sum(1).mean()}


def hooked(model, source, target, progress):
    seen = [source.embedding]
    with model.encoder[1].register_forward_hook(lambda *call: seen.append(call[-1])):
        spread = target.embedding.var(0).mean()
    return {"hidden": seen[-1].square().mean() + spread}


def copy_in_build(model, task):
    model.anchor = deepcopy(model).requires_grad_(False)


def near_the_copy(model, source, target, progress):
    return {"near": 10 * mse_loss(target.probs, model.anchor(target.features))}


def add_bank(model, task):
    with torch.no_grad():
        model.register_buffer("bank", normalize(model.embed(task.target_features)))


def through_the_bank(model, source, target, progress):
    rows = normalize(target.embedding)
    term = -(rows * model.bank[target.indices]).sum(1).mean()
    with torch.no_grad():
        model.bank[target.indices] = (model.bank[target.indices] + rows) / 2
    return {"steady": term}


def add_queue(model, task):
    model.register_buffer("queue", torch.zeros(1, model.width))


def growing_queue(model, source, target, progress):
    term = (target.embedding @ model.queue.T).mean() / 1000
    model.queue = torch.cat([model.queue, source.embedding.detach().mean(0, keepdim=True)])
    return {"queue": term}


STACKING = [
    (guess_without_gradient, None),
    (fixed_side, None),
    (early_returns, None),
    (sharpened_in_place, None),
    (features_in_place, None),
    (near_the_copy, copy_in_build),
    (through_the_bank, add_bank),
    (growing_queue, add_queue),
]
ALONE = [
    (loss, None)
    for loss in (guess_in_inference_mode, thawed_late, frozen_for_the_target, input_gradient, hooked)
]


@pytest.mark.parametrize("dual", [False, True])
@pytest.mark.parametrize(("loss", "build"), STACKING + ALONE)
def test_a_loss_trains_as_in_a_plain_loop(monkeypatch, loss, build, dual):
    monkeypatch.setattr("udabench.training.loss_method.saves_time", lambda *arguments: dual)
    method, task = method_of(loss, build), task_of()
    trained = method.fit(task)
    torch.testing.assert_close(trained.state_dict(), plain_loop(method, task).state_dict())
    assert set(trained.training_facts["idle_terms"]) <= {"other"}


def noise_and_dropout(model, source, target, progress):
    mixed = target.features[torch.randperm(len(target.features))] * torch.rand(())
    noisy = dropout(mixed, 0.3) + 0.1 * torch.randn_like(mixed) + torch.zeros_like(mixed).normal_()
    return {"steady": mse_loss(model(noisy), target.probs.detach())}


def late_noise(model, source, target, progress):
    return noise_and_dropout(model, source, target, progress) if progress > 0.5 else {}


def add_layers(model, task):
    model.encoder = nn.Sequential(model.encoder, nn.BatchNorm1d(model.width), nn.Dropout(0.5, inplace=True))


def add_teacher(model, task):
    model.add_teacher(0.8)


def follow_teacher(model, source, target, progress):
    return {"follow": 10 * mse_loss(target.probs, model.teacher(target.features))}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("loss", "build"),
    [
        *STACKING,
        (noise_and_dropout, None),
        (late_noise, None),
        (fixed_side, add_layers),
        (follow_teacher, add_teacher),
    ],
)
def test_a_stack_trains_as_its_runs_do_alone(loss, build, device):
    method, tasks = method_of(loss, build, batch_size=8), [task_of(seed, device) for seed in range(3)]
    for task, stacked in zip(tasks, method.fit_together(tasks), strict=True):
        torch.testing.assert_close(stacked.state_dict(), method.fit(task).state_dict())


def test_draws_differ_by_step_and_seed_and_leave_the_callers_generator_alone():
    method = method_of(
        lambda model, source, target, progress: {"draw": torch.rand(()) * progress.new_ones(())}
    )
    state = torch.get_rng_state()
    curves = [model.curves["draw"] for model in method.fit_together([task_of(0), task_of(1)])]
    assert len(torch.cat(curves).unique()) == 2 * STEPS
    assert torch.equal(torch.get_rng_state(), state)


def test_banks_of_different_sizes_make_stacks_of_their_own(monkeypatch):
    sizes, start = [], Loop.__init__
    monkeypatch.setattr(Loop, "__init__", lambda *given: sizes.append(len(given[1])) or start(*given))
    tasks = [make_task(seed, torch.float64, per_class=5 + seed % 2) for seed in range(5)]
    models = method_of(through_the_bank, add_bank).fit_together(tasks)
    assert sizes == [3, 2]
    assert [len(model.bank) for model in models] == [len(task.target_features) for task in tasks]


def count_steps(model, source, target, progress):
    model._steps = getattr(model, "_steps", 0) + 1
    return {"late": model._steps * target.probs.amax(1).mean()}


def mix_by_numpy(model, source, target, progress):
    return {"mixed": np.random.beta(1, 1) * target.probs.amax(1).mean()}


def shared_noise(model, source, target, progress):
    return {"noisy": (torch.empty(4).uniform_() * target.probs).mean()}


@pytest.mark.parametrize(
    ("loss", "cause"), [(count_steps, "buffers"), (mix_by_numpy, "NumPy"), (shared_noise, "torch.rand")]
)
def test_a_stack_refuses_what_its_runs_would_share(loss, cause):
    with pytest.raises((ValueError, RuntimeError), match=cause):
        method_of(loss).fit_together([task_of(0), task_of(1)])


def test_the_teacher_is_the_moving_average_of_the_model():
    def average(model):
        for name, tensor in model.teacher.state_dict().items():
            tensor.copy_(0.8 * tensor + 0.2 * model.state_dict()[name])

    method, task = method_of(follow_teacher, add_teacher), task_of()
    trained = method.fit(task)
    torch.testing.assert_close(trained.state_dict(), plain_loop(method, task, average).state_dict())
    assert not trained.train().teacher.training


def test_a_copy_made_in_build_predicts_as_the_model_does():
    task = task_of()
    model = method_of(near_the_copy, copy_in_build).new_model(task)
    torch.testing.assert_close(model.anchor(task.target_features), model(task.target_features))


def test_batch_norm_sees_each_domain_apart_at_every_step():
    sizes = []

    def build(model, task):
        model.encoder.append(nn.BatchNorm1d(model.width))
        model.encoder[-1].register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))

    method_of(guess_without_gradient, build).fit(task_of())
    assert set(sizes) == {24}


def test_indices_are_the_rows_numbers_in_the_task():
    def compare(model, source, target, progress):
        gaps = [
            (batch.features - rows[batch.indices]).abs().max()
            for batch, rows in ((source, task.source_features), (target, task.target_features))
        ]
        return {"gap": sum(gaps)}

    task = task_of()
    assert method_of(compare, batch_size=5).fit(task).curves["gap"].tolist() == [0] * STEPS


def test_assigning_an_output_renews_those_after_it():
    def blank(model, source, target, progress):
        before = target.probs
        target.embedding = 0 * target.embedding
        return {"before": before.var(0).sum(), "after": target.probs.var(0).sum()}

    curves = method_of(blank).fit(task_of()).curves
    assert curves["after"].max() < 1e-20 < curves["before"].min()


def with_refresh(refresh, loss, parts=("",)):
    @dataclass(frozen=True)
    class Refreshing(udabench.LossMethod):
        def stages(self):
            update = Update(loss, dict.fromkeys(parts, SGD(0.01)))
            return [Stage(STEPS, [update], refresh=refresh, refresh_every=3)]

    return Refreshing(batch_size=8)


def note_confidence(source, target):
    target.notes = target.notes | {"sure": target.probs.amax(1), "labels": target.probs.argmax(1)}


@pytest.mark.parametrize("runs", [1, 2])
@pytest.mark.parametrize(
    "write",
    [
        lambda target: target.notes.__setitem__("new", target.probs),
        lambda target: target.notes.update(sure=target.probs),
        lambda target: target.notes["sure"].mul_(2),
        lambda target: target.notes["sure"][:2].zero_(),
        lambda target: target.notes["labels"][:].zero_(),
        lambda target: setattr(target, "notes", {}),
    ],
)
def test_a_loss_cannot_write_to_notes(write, runs):
    def loss(source, target, progress):
        write(target)
        return {"sure": target.probs.amax(1).mean()}

    with pytest.raises(TypeError, match=r"model\.bank\[target\.indices\]"):
        with_refresh(note_confidence, loss).fit_together([task_of(seed) for seed in range(runs)])


def test_a_refresh_cannot_change_the_rows_that_are_scored():
    def refresh(source, target):
        target.features += 1

    with pytest.raises(ValueError, match="Change a copy"):
        with_refresh(refresh, lambda *batches: {}).fit(task_of())


@pytest.mark.parametrize("name", ["features", "logits"])
def test_what_a_refresh_assigns_does_not_vanish_in_silence(name):
    def refresh(source, target):
        setattr(source, name, getattr(source, name) + 1)

    with pytest.raises(ValueError, match="leave it in `notes`"):
        with_refresh(refresh, lambda *batches: {}).fit(task_of())


def test_a_frozen_encoder_trains_in_a_source_stage():
    class Probe(udabench.LossMethod):
        def build(self, model, task):
            model.encoder.requires_grad_(False)

        def stages(self):
            return [self.source_stage()]

    curve = Probe(steps=STEPS, batch_size=24).fit(task_of()).curves["cross_entropy"]
    assert curve[-1] < curve[0]


def test_a_loss_that_moves_weights_between_two_batches_never_has_them_embedded_together():
    def shifting(model, source, target, progress):
        before = source.embedding.mean()
        model.encoder[2].bias.data.add_(5)
        after = target.embedding.mean()
        model.encoder[2].bias.data.sub_(4.9)
        return {"gap": (after - before) / 100}

    assert method_of(shifting).fit(task_of()).curves["gap"].min() > 0.03


def test_a_note_needs_an_entry_a_row():
    def refresh(source, target):
        target.notes["both"] = torch.cat([source.probs, target.probs])

    with pytest.raises(ValueError, match="each of the 24 rows"):
        with_refresh(refresh, lambda *batches: {}).fit(task_of())


def test_a_refresh_may_copy_the_model_and_replace_a_layer():
    def refresh(source, target):
        model = target.model
        model.snapshot = nn.Sequential(*deepcopy([model.rescale, model.encoder, model.classifier])).eval()
        model.classifier = nn.Linear(model.width, model.num_classes).double()
        model.register_buffer("fresh", model.classifier.weight.clone())

    def loss(source, target, progress):
        assert target.model.training
        assert not target.model.snapshot.training
        return {"distil": mse_loss(target.logits, target.model.snapshot(target.features))}

    method, tasks = with_refresh(refresh, loss, ["classifier"]), [task_of(0), task_of(1)]
    for task, stacked in zip(tasks, method.fit_together(tasks), strict=True):
        torch.testing.assert_close(stacked.state_dict(), method.fit(task).state_dict())
        assert not torch.equal(stacked.classifier.weight, stacked.fresh)


class OnSphere(nn.Module):
    def __init__(self, inner, radius):
        super().__init__()
        self.inner, self.radius = inner, radius

    def forward(self, rows):
        return self.radius * normalize(self.inner(rows))


def wrap(model, size):
    model.encoder = OnSphere(model.encoder, size)


def change_slope(model, size):
    model.encoder[1].negative_slope = 1 / size


def hook_outputs(model, size):
    model.encoder.register_forward_hook(lambda module, inputs, output: output / size)


def hook_gradients(model, size):
    model.classifier.weight.register_hook(lambda gradient: gradient / size)


def override_embed(model, size):
    model.embed = lambda rows: model.encoder(rows) / size


def follow(model, size):
    model.add_teacher(1 / size)


@pytest.mark.parametrize("change", [wrap, change_slope, hook_outputs, hook_gradients, override_embed, follow])
def test_a_changed_head_never_gets_anothers_source_stage(monkeypatch, change):
    @dataclass(frozen=True)
    class Changed(udabench.LossMethod):
        size: float = 1.0

        def build(self, model, task):
            change(model, self.size)

        def stages(self):
            return [self.source_stage()]

    def fit(size):
        return Changed(steps=3, batch_size=8, size=size).fit(task_of()).state_dict()

    monkeypatch.setattr("udabench.training.loop._SOURCE_STAGES", {})
    alone = fit(30)
    monkeypatch.setattr("udabench.training.loop._SOURCE_STAGES", {})
    fit(2)
    torch.testing.assert_close(fit(30), alone, rtol=0, atol=0)


def test_a_layers_mode_is_part_of_a_shared_source_stage():
    @dataclass(frozen=True)
    class Freezing(udabench.LossMethod):
        frozen: bool = True

        def build(self, model, task):
            model.encoder[1].train(not self.frozen)

        def stages(self):
            return [self.source_stage()]

    models = [Freezing(frozen, steps=3, head="bottleneck").fit(task_of()) for frozen in (True, False)]
    assert [model.encoder[1].num_batches_tracked for model in models] == [0, 3]


@pytest.mark.parametrize("runs", [1, 2])
@pytest.mark.parametrize(("head", "build"), [("bottleneck", None), ("mlp", add_layers)])
def test_a_look_with_only_the_encoder_in_evaluation_mode_stays_out_of_training(head, build, runs):
    def fit(part):
        def loss(model, source, target, progress):
            gap = source.embedding.mean() if progress > 0.5 else 0
            model.get_submodule(part).eval()
            with torch.no_grad():
                guess = target.probs.argmax(1)
            model.train()
            return {"pseudo": cross_entropy(target.logits, guess) + gap}

        return method_of(loss, build, head=head).fit_together([task_of(seed) for seed in range(runs)])[0]

    torch.testing.assert_close(fit("encoder").state_dict(), fit("").state_dict())


@pytest.mark.parametrize("runs", [1, 2])
def test_evaluation_mode_in_build_ends_there_unless_a_module_got_its_own(runs):
    def build(model, task):
        model.critic, model.frozen = nn.Dropout(), nn.Dropout().eval()
        model.add_teacher()
        model.eval()
        add_bank(model, task)
        model.anchor = deepcopy(model.encoder)

    def loss(model, source, target, progress):
        assert all(module.training for module in (model, model.critic, *model.encoder.modules()))
        assert not any(module.training for module in (model.frozen, model.anchor, *model.teacher.modules()))

    models = method_of(loss, build, head="bottleneck").fit_together([task_of(seed) for seed in range(runs)])
    assert models[0].encoder[1].num_batches_tracked == STEPS


def test_a_loss_that_frees_the_graph_is_told_how_to_keep_it():
    def fit(**options):
        def loss(model, source, target, progress):
            rows = source.features.requires_grad_()
            (slope,) = torch.autograd.grad(cross_entropy(source.logits, source.labels), rows, **options)
            return {"attack": cross_entropy(model.logits(rows + 0.1 * slope.sign()), source.labels)}

        return method_of(loss).fit(task_of())

    with pytest.raises(RuntimeError, match="batch's outputs, pass retain_graph=True"):
        fit()
    assert fit(retain_graph=True).training_facts["idle_terms"] == []


def test_a_torch_optimiser_is_refused_with_what_to_use():
    class Mine(udabench.LossMethod):
        def optimizer(self):
            return torch.optim.Adam

    with pytest.raises(TypeError, match=r"udabench\.Adam"):
        Mine().fit(task_of())
