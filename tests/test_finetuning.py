"""Fine-tuning, against plain PyTorch loops, and through the command line."""

import json
import random
import sys
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import pairwise
from multiprocessing import active_children
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

import udabench
from support import cli, runs, slow, spawn, wait_until, write_plugin, write_tree
from udabench.datasets.folders import read_domain
from udabench.finetuning import checkpoint, kept
from udabench.finetuning.backbone import TunedBackbone
from udabench.finetuning.images import TaskImages
from udabench.finetuning.last_stage import LastStage
from udabench.home import checkpoint_file
from udabench.methods.settings import configure
from udabench.plugins.registry import Registry
from udabench.training import resuming
from udabench.training.feed import Feed
from udabench.training.source_free import fit_by_the_rules

METHODS = Registry().methods
DEEP = [name for name, cls in METHODS.items() if issubclass(cls, udabench.LossMethod)]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
CLASSES = ("cat", "dog", "eel")

TINY = """
from torch import nn
from torchvision import transforms


def stage(inputs, outputs):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU())


class Tiny(udabench.Backbone):
    name = "tiny"

    def load(self, preprocess, image_size):
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            network = nn.Sequential(stage(3, 8), stage(8, 12), stage(12, 12), nn.Flatten())
        steps = [transforms.Resize(16), transforms.CenterCrop(16), transforms.ToTensor()]
        return udabench.Extractor(network, transforms.Compose(steps))
"""
ON_TINY = ("--suite", "pets", "--backbone", "tiny", "--plugin", "tiny.py", "--seeds", 1, "--task", "a:b")
BRIEF = ("--set", "steps=6", "--set", "batch_size=8")


@pytest.fixture
def pets():
    write_plugin(TINY, "udabench_backbones", "Tiny()", "tiny.py")
    udabench.add_dataset("pets", write_tree("pets", classes=CLASSES, per_class=6))


def tuning_task(method, dtype=torch.float32, device="cpu", key="key"):
    """As the harness makes it, from the images of `pets`."""
    extractor = Registry(["tiny.py"]).backbones["tiny"].load("native", None)
    domains = [read_domain(Path("pets", domain)) for domain in "ab"]
    backbone = TunedBackbone(
        extractor,
        TaskImages([(domain, row) for domain in domains for row in range(18)]),
        torch.device(device),
        only_last=method.finetune == "last",
        augmentation="standard",
        versions=method.cached_views,
        lr_factor=method.backbone_lr_factor,
        checkpoint=checkpoint.Checkpoint(key, "test", Path.cwd()),
    ).to(dtype)
    source, target = torch.arange(36, device=device).chunk(2)
    features = backbone.features_of(source), backbone.features_of(target)
    images = {"source_images": source, "target_images": target, "backbone": backbone}
    return udabench.Task(features[0], source // 6, features[1], 3, **images)


def recorded_batches(monkeypatch):
    """Each draw's augmented images and labels, for a plain loop to train on."""
    batches, draw = [], Feed.next

    def recording(feed):
        rows = draw(feed)
        batches.append((rows.images["training"](), rows.notes.get("labels", [None])[0]))
        return rows

    monkeypatch.setattr(Feed, "next", recording)
    return batches


def sgd(method, fast, slow=()):
    groups = [{"params": [p for part in fast for p in part.parameters()]}]
    groups += [{"params": part.parameters(), "lr": method.lr / 10} for part in slow]
    return torch.optim.SGD(
        groups, method.lr, method.momentum, weight_decay=method.weight_decay, nesterov=method.nesterov
    )


def descend(loss, *optimizers):
    for optimizer in optimizers:
        optimizer.zero_grad()
    loss.backward()
    for optimizer in optimizers:
        optimizer.step()


def plain_source_only(method, model, network, batches):
    optimizer = sgd(method, [model.encoder, model.classifier], [network])
    for (xs, ys), _ in batches:
        descend(cross_entropy(model.classifier(model.encoder(model.rescale(network(xs)))), ys), optimizer)


def plain_dann(method, model, network, batches):
    optimizer = sgd(method, [model.encoder, model.classifier, model.discriminator], [network])
    for step, ((xs, ys), (xt, _)) in enumerate(batches):
        z = model.encoder(model.rescale(network(torch.cat([xs, xt]))))
        strength = method.weight * (2 / (1 + np.exp(-10 * step / len(batches))) - 1)
        odds = model.discriminator((1 + strength) * z.detach() - strength * z)
        domain = binary_cross_entropy_with_logits(odds, (torch.arange(len(z)) < len(xs)).double())
        descend(cross_entropy(model.classifier(z[: len(xs)]), ys) + domain, optimizer)


def plain_mcd(method, model, network, batches):
    generator, classifiers = sgd(method, [model.encoder], [network]), sgd(method, [model.classifier])

    def losses(xs, ys, xt):
        logits = model.classifier.members(model.encoder(model.rescale(network(torch.cat([xs, xt])))))
        probs = logits[:, len(xs) :].softmax(2)
        fit = sum(cross_entropy(each[: len(xs)], ys) for each in logits)
        fit -= 0.01 * sum((each.mean(0) + 1e-6).log().mean() for each in probs)
        return fit, method.weight * (probs[0] - probs[1]).abs().sum(1).mean()

    for (xs, ys), (xt, _) in batches:
        descend(losses(xs, ys, xt)[0], generator, classifiers)
        fit, discrepancy = losses(xs, ys, xt)
        descend(fit - discrepancy, classifiers)
        descend(losses(xs, ys, xt)[1], generator)


@pytest.mark.parametrize("finetune", ["all", "last"])
@pytest.mark.parametrize(
    ("name", "plain_loop"), [("source-only", plain_source_only), ("dann", plain_dann), ("mcd", plain_mcd)]
)
def test_ten_steps_equal_a_plain_loop(pets, monkeypatch, name, plain_loop, finetune):
    method = METHODS[name](finetune=finetune, steps=10, batch_size=8, head="bottleneck")
    task = tuning_task(method, torch.float64)
    plain = method.new_model(replace(task, backbone=None))
    network = Registry(["tiny.py"]).backbones["tiny"].load("native", None).network.double()
    batches = recorded_batches(monkeypatch)
    if finetune == "last":  # so that the plain loop gets images, and runs the frozen stages itself
        network[:2].eval().requires_grad_(False)
        twin = tuning_task(method, torch.float64)
        twin.backbone._last.inputs = lambda images: images
        twin.backbone._last.finish = twin.backbone.network
        method.fit(twin)
    ours = method.fit(task)
    plain_loop(method, plain, network, list(zip(batches[:20:2], batches[1:20:2], strict=True)))
    theirs = plain.state_dict() | network.state_dict(prefix="backbone.network.")
    torch.testing.assert_close(ours.state_dict(), theirs, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", DEEP)
def test_every_deep_method_moves_the_backbone_in_each_stage_that_trains_the_encoder(pets, name, device):
    method = METHODS[name](finetune="all", steps=4, batch_size=8, weight_decay=0.0)
    task = tuning_task(method, device=device)
    weight, seen = task.backbone.network[0][0].weight, []
    task.backbone.checkpoint.save_if_due = lambda state: seen.append(weight.detach().clone())
    seen.append(weight.detach().clone())
    method.fit(task)
    ends = np.cumsum([0, *(stage.steps for stage in method.stages())])
    assert all(not seen[start].equal(seen[end]) for start, end in pairwise(ends))


def test_last_leaves_the_other_stages_and_their_statistics_alone(pets, precision):
    method = METHODS["dann"](finetune="last", steps=3, batch_size=8, precision=precision)
    task = tuning_task(method)
    before = deepcopy(task.backbone.network.state_dict())
    method.fit(task)
    moved = {name for name, now in task.backbone.network.state_dict().items() if not now.equal(before[name])}
    assert moved == {name for name in before if name.startswith("2.")}


@pytest.mark.parametrize(
    ("architecture", "options", "first"),
    [
        ("resnet18", {}, "layer4.0.conv1.weight"),
        ("vit_tiny_patch16_224", {"img_size": 32}, "blocks.11.norm1.weight"),
        ("convnext_atto", {}, "stages.3.downsample.0.weight"),
        ("efficientnet_b0", {}, "blocks.6.0.conv_pw.weight"),
    ],
)
def test_the_last_stage_of_common_architectures(architecture, options, first):
    network = timm.create_model(architecture, num_classes=0, **options).eval()
    LastStage(network, torch.rand(2, 3, 32, 32))
    names = [name for name, _ in network.named_parameters()]
    assert [name for name, p in network.named_parameters() if p.requires_grad] == names[names.index(first) :]


def test_a_network_with_a_way_around_its_last_stage_is_refused():
    class Skipping(nn.Sequential):
        def forward(self, rows):
            return self[1](self[0](rows)) + rows

    with pytest.raises(udabench.UsageError, match="finetune=all"):
        LastStage(Skipping(nn.Linear(4, 4), nn.Linear(4, 4)), torch.eye(4))


@pytest.mark.parametrize("finetune", ["all", "last"])
@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_first_look_without_a_gradient_changes_nothing(pets, finetune, together, mode):
    def trained(look):
        class Mine(udabench.LossMethod):
            def stages(self):
                update = udabench.Update(self.objective, {"": self.optimizer()}, together=together)
                return [udabench.Stage(3, [update])]

            def loss(self, source, target, progress):
                if look:
                    with mode():
                        assert not any(each.requires_grad for each in (source.features, target.probs))
                    with torch.no_grad():
                        source.features += 0
                return {"mean": (source.features + target.probs[:, :1]).mean()}

        method = Mine(finetune=finetune, batch_size=8)
        return method.fit(tuning_task(method)).state_dict()

    torch.testing.assert_close(trained(True), trained(False))


def test_no_method_can_change_the_frozen_stages_whose_output_runs_share(pets):
    class Thawing(udabench.LossMethod):
        def loss(self, source, target, progress):
            for module in source.model.requires_grad_(True).modules():
                module.training = True

    class Writing(udabench.LossMethod):
        @torch.no_grad()
        def loss(self, source, target, progress):
            source.model.backbone.network[0][0].weight.mul_(2)

    method = Thawing(finetune="last", steps=3, batch_size=8)
    task = tuning_task(method)
    before = deepcopy(task.backbone.network[:2].state_dict())
    method.fit(task)
    torch.testing.assert_close(task.backbone.network[:2].state_dict(), before)
    with pytest.raises(ValueError, match="keeps frozen"):
        Writing(finetune="last", steps=3, batch_size=8).fit(tuning_task(method))


def test_images_follow_their_rows_when_a_refresh_changes_the_labels(pets):
    class Relabelling(udabench.LossMethod):
        def stages(self):
            update = udabench.Update(self.objective, {"": self.optimizer()})
            return [udabench.Stage(2, [update], True, lambda s, _: s.notes.update(labels=s.labels.roll(4)))]

        def loss(self, source, target, progress):
            drawn.append(source.indices.tolist())

    method, picks, drawn = Relabelling(finetune="all", batch_size=8), [], []
    task = tuning_task(method)
    load = task.backbone._loader.load
    task.backbone._loader.load = lambda chosen: picks.append(chosen) or load(chosen)
    method.fit(task)
    of_source = [[pick.number for pick in chosen] for chosen in picks if chosen[0].number < 18]
    assert [rows in of_source for rows in drawn] == [True, True]


def test_all_of_a_network_without_batch_norm_gets_a_lower_rate(pets):
    images, options = (
        tuning_task(Stateful()).backbone._loader._images,
        {"lr_factor": None, "checkpoint": None},
    )
    tiny = Registry(["tiny.py"]).backbones["tiny"].load("native", None)
    plain = replace(tiny, network=nn.Sequential(*(stage[0] for stage in tiny.network[:3])))
    options |= {"device": torch.device("cpu"), "augmentation": "mild", "versions": 0}
    cases = (tiny, False), (plain, True), (plain, False)
    rates = [TunedBackbone(each, images, only_last=last, **options).lr_factor for each, last in cases]
    assert rates == [0.1, 0.1, 0.001]


def test_kept_outputs_save_work_and_change_nothing(pets, home, monkeypatch, precision):
    (home / "feature_cache").mkdir()
    method = METHODS["mcc"](finetune="last", steps=20, batch_size=8, cached_views=2, precision=precision)

    def trained(left_free):
        monkeypatch.setattr(kept, "_BYTES_LEFT_FREE", left_free)
        task, images = tuning_task(method), []
        task.backbone.network[0].register_forward_hook(lambda _, inputs, __: images.append(len(inputs[0])))
        return method.fit(task).state_dict(), sum(images)

    (state, few), (on_a_full_disk, many) = trained(0), trained(2**60)
    torch.testing.assert_close(state, on_a_full_disk, rtol=0, atol=0)
    assert few < many / 2
    assert not list((home / "feature_cache").iterdir())


@dataclass(frozen=True)
class Stateful(udabench.LossMethod):
    """It keeps state in every place that a checkpoint must cover."""

    name = "stateful"

    def build(self, model, task):
        model.add_teacher()
        model.calls = 0
        model.register_buffer("bank", torch.zeros(18, 3, device=task.target_features.device))

    def stages(self):
        second = udabench.Update(self.loss, {"encoder": udabench.Adam(1e-3)}, fresh=True)
        updates = [udabench.Update(self.objective, {"": self.optimizer()}), second]
        return [self.source_stage(), udabench.Stage(6, updates, True, self.guess, refresh_every=4)]

    def guess(self, source, target):
        target.notes["guess"] = target.probs.argmax(1)
        source.model.classifier.bias.requires_grad_(False)

    def loss(self, source, target, progress):
        model = source.model
        model.calls += 1
        model.bank[target.indices] = (model.bank[target.indices] + model.teacher(target.features)) / 2
        noise = random.random() + np.random.rand() + torch.rand_like(progress) + model.calls / 10
        return {
            "guess": noise * cross_entropy(target.strong.logits, target.notes["guess"]) / 10,
            "bank": (target.probs - model.bank[target.indices]).square().mean(),
        }


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("finetune", ["all", "last"])
@pytest.mark.parametrize("stop", [slow(2), 4, 7, slow(9)])
def test_a_stopped_run_resumes_to_the_same_model(pets, monkeypatch, capsys, finetune, stop, device):
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(resuming, "SECONDS_BETWEEN_REPORTS", 0)
    method = Stateful(finetune=finetune, steps=4, batch_size=8, head_dropout=0.2)

    def fit(key, stop=None):
        random.seed(0)
        np.random.seed(0)
        task, saves = tuning_task(method, device=device, key=key), []
        save = task.backbone.checkpoint.save_if_due

        def save_and_stop(state):
            saves.append(save(state))
            if len(saves) == stop:
                raise KeyboardInterrupt

        task.backbone.checkpoint.save_if_due = save_and_stop
        return method.fit(task), len(saves)

    whole, _ = fit("whole")
    with pytest.raises(KeyboardInterrupt):
        fit("stopped", stop)
    resumed, steps = fit("stopped")
    assert steps == 10 - stop
    for part in (lambda model: model.state_dict(), lambda model: model.curves):
        torch.testing.assert_close(part(resumed), part(whole), rtol=0, atol=0, equal_nan=True)
    assert resumed.training_facts == whole.training_facts
    assert "test: step 10 of 10" in capsys.readouterr().err


def test_state_that_a_checkpoint_cannot_hold_makes_none(pets, monkeypatch, capsys):
    class Odd(udabench.LossMethod):
        def build(self, model, task):
            model.seen = set()

    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    method = Odd(finetune="all", steps=2, batch_size=4)
    method.fit(tuning_task(method))
    assert not checkpoint_file("key").exists()
    assert "'seen'" in capsys.readouterr().err


@pytest.mark.reproduce
def test_a_killed_command_goes_on_to_the_same_record(pets, home):
    hurry = "from udabench.finetuning import checkpoint\ncheckpoint.SECONDS_BETWEEN_SAVES = 0.1\n"
    write_plugin(hurry, offers="", file="hurry.py")
    command = "dann:finetune=all,steps=100,batch_size=4", *ON_TINY, "--keep", "probs"
    process = spawn("run", *command, "--jobs", 1, "--plugin", "hurry.py")
    wait_until(lambda: list(home.glob("results/.checkpoints/*.pt")))
    process.kill()
    process.communicate()

    def probs(*options):
        result = cli("run", *command, "--jobs", 1, *options)
        return np.load(next(home.glob("results/pets/*.probs.npz")))["probs"], "resuming" in result.stderr

    (resumed, said), (whole, said_again) = probs(), probs("--redo")
    assert (said, said_again) == (True, False)
    assert np.array_equal(resumed, whole)
    assert not list(home.glob("results/.checkpoints/*"))


def test_a_table_marks_fine_tuned_rows_even_if_all_deep_ones_share_the_setting(pets):
    command = "run", "linear", "source-only", "mcc", *ON_TINY, *BRIEF, "--set", "finetune=last", "--jobs", 1
    table = cli(*command, "--format", "markdown").stdout
    assert all(row in table for row in ("| linear |", "source-only ¶", "mcc ¶", "other rows keep it frozen"))
    notes = cli("run", "source-only", "mcc:finetune=last", *ON_TINY, *BRIEF, "--jobs", 1, "--stats").stdout
    assert "also run source-only:finetune=last" in " ".join(notes.split())
    assert r"\P{}" in cli(*command, "--format", "latex").stdout
    assert [run["finetune"] for run in json.loads(cli(*command, "--format", "json").stdout)] == [
        None,
        "last",
        "last",
    ]


def test_fine_tuning_takes_the_same_rows_in_smaller_batches():
    def budget(spec, recipe):
        method = configure([spec], METHODS, recipe, {}, None)[0].method
        return method.steps, method.batch_size

    assert budget("dann:finetune=all", {}) == (1200, 32)
    assert budget("dann:finetune=last", {"steps": 500, "batch_size": 256}) == (4000, 32)
    assert budget("dann:finetune=all,steps=7", {}) == (7, 32)
    assert budget("dann:finetune=all,batch_size=128", {}) == (300, 128)
    assert budget("dann:finetune=all,preset=paper", {}) == (20_000, 32)


def test_the_scored_rows_go_through_the_trained_backbone(pets):
    write_plugin(
        """
        class Mine(udabench.SourceFreeMethod):
            name = "mine"

            def adapt(self, model, task):
                assert task.target_features.equal(model.backbone.features_of(task.target_images))
                model.backbone.network[2][1].bias.data -= 1e6  # so that every feature is 0
                return lambda rows: torch.eye(3)[(rows != 0).any(1).long()]
        """
    )
    runs("mine:finetune=all", *ON_TINY, *BRIEF, "--plugin", "mine.py", "--keep", "probs")
    assert np.load(next(Path("home").glob("results/pets/*.probs.npz")))["probs"][:, 0].all()


def test_a_method_gets_numbers_that_follow_neither_the_files_nor_the_labels(pets):
    write_plugin(
        """
        class Mine(udabench.LossMethod):
            name = "mine"

            def build(self, model, task):
                assert task.target_images.tolist() == list(range(18, 36))
                features = task.backbone.features_of(task.target_images)
                assert torch.allclose(features, task.target_features, atol=1e-5)
                assert "pets" not in repr(task)
        """
    )
    (run,) = runs("mine:finetune=all", *ON_TINY, *BRIEF, "--plugin", "mine.py")
    assert run["status"] == "ok"
    assert all(
        "pets" not in file
        for file in json.loads(next(Path("home").glob("results/pets/*.json")).read_text())["reads"]
    )


@pytest.mark.parametrize(
    "suite", [("--suite", "pets-source-free"), ("--suite", "pets:target-only=eel"), ("--shots", 2)]
)
@pytest.mark.parametrize("method", ["shot:finetune=last", "t3a:finetune=all", "adabn:finetune=all"])
def test_other_protocols_fine_tune_too(pets, suite, method):
    assert [run["status"] for run in runs(method, *ON_TINY, *BRIEF, *suite)] == ["ok"]


def test_a_sweep_refits_with_the_images_of_its_folds(pets):
    grid = "--grid", "finetune=none,all", "--select", "reverse"
    assert "fixmatch" in cli("sweep", "fixmatch:cached_views=1", *grid, *ON_TINY, *BRIEF, "--jobs", 1).stdout


@pytest.mark.reproduce
def test_workers_fine_tune_with_a_backbone_from_a_plugin_file(pets):
    result = cli("run", "dann:finetune=all", "mcc:finetune=last", *ON_TINY, *BRIEF, "--jobs", 2)
    assert result.stdout.count("¶") == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--suite", "toy", "--backbone", "made-up"), "needs the images themselves"),
        (("--backbone", "pixels"), "no weights"),
        (("--backbone", "tiny+pixels"), "one backbone"),
        (("--scale", "source"), "not scaled"),
        (("--set", "backbone_lr_factor=-1"), "negative"),
    ],
)
def test_what_cannot_be_fine_tuned_is_refused(pets, toy, options, message):
    assert message in cli("run", "dann:finetune=all", *ON_TINY, *options, code=2).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="feeders are forked")
def test_feeders_change_no_result_and_end_with_their_stage(pets, monkeypatch):
    method, before = METHODS["fixmatch"](finetune="all", steps=3, batch_size=8), set(active_children())
    alone = method.fit(tuning_task(method)).state_dict()
    monkeypatch.setattr("udabench.finetuning.images.feeders_for", lambda device: 2)
    torch.testing.assert_close(method.fit(tuning_task(method)).state_dict(), alone, rtol=0, atol=0)
    assert set(active_children()) <= before


def test_a_fit_of_its_own_is_refused(pets):
    class Own(udabench.LossMethod):
        name = "own"

        def fit(self, task):
            return super().fit(replace(task, source_features=2 * task.source_features))

    with pytest.raises(udabench.UsageError, match="cannot fine-tune"):
        udabench.run(Own(finetune="all"), "pets")


def test_adabn_gives_the_backbone_the_statistics_of_the_target(pets):
    method = METHODS["adabn"](finetune="all", steps=2, batch_size=32)
    task = tuning_task(method)
    fit_by_the_rules(method, task)
    convolution, norm, _ = task.backbone.network[0]
    outputs = convolution(task.backbone.images(task.target_images)).detach()
    torch.testing.assert_close(norm.running_mean, outputs.mean((0, 2, 3)))
    torch.testing.assert_close(norm.running_var, outputs.var((0, 2, 3)))


@pytest.mark.parametrize("method", ["dann:finetune=all", "lame:finetune=last", "mcd:finetune=last"])
def test_predict_saves_a_fine_tuned_model_that_predicts_as_it_did(pets, home, method):
    options = {"backbone": "tiny", "plugins": ["tiny.py"], "settings": {"steps": 20, "batch_size": 8}}
    labels = {"cat/0.png": "cat", "dog/0.png": "dog"}
    first = udabench.predict(
        method, "pets/a", "pets/b", save="m.safetensors", target_labels=labels, **options
    )
    model = udabench.load_model("m.safetensors", plugins=["tiny.py"])
    again, others = model.predict("pets/b"), ~np.isin(first.samples, list(labels))
    np.testing.assert_allclose(
        again.method_probabilities[others], first.method_probabilities[others], atol=1e-5
    )
    frozen = replace(model, tuned={}).predict("pets/b")
    assert not np.allclose(frozen.method_probabilities, again.method_probabilities, atol=1e-3)
    has_first_stage = "udabench/backbone.0.0.weight" in safetensors.torch.load_file("m.safetensors")
    assert has_first_stage == method.endswith("all")
    assert len(udabench.adapt(model, "pets/b").labels) == 18
    with pytest.raises(udabench.UsageError, match="labels images"):
        model.predict(np.zeros((2, 48)))
    assert not list(home.glob("results/.checkpoints/*"))
