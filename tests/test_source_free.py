"""Adapting without the source: the protocol, its methods, and saved models."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

import udabench
from support import cli, make_task, mean_accuracy, runs, shifted, write_method, write_plugin
from udabench import blocks
from udabench.plugins.registry import Registry
from udabench.records.store import Store
from udabench.suites.known import suite_named
from udabench.training.source_free import adapted
from udabench_methods.baselines import SourceOnly
from udabench_methods.neighbourhood import Aad, Nrc
from udabench_methods.training_free import Lame, T3a

FAMILY = ["shot", "nrc", "aad", "t3a", "lame"]
ONE_RUN = ["--suite", "toy-source-free", "--task", "a:b", "--seeds", 1]
BRIEF = {"steps": 10, "batch_size": 16}


@pytest.mark.parametrize("name", FAMILY)
def test_the_protocol_changes_nothing_for_a_method_that_keeps_to_it(name):
    method, task = Registry().methods[name](**BRIEF), make_task(dtype=torch.float64)
    free, usual = method.fit(replace(task, source_free=True)), method.fit(task)
    torch.testing.assert_close(free(task.target_features), usual(task.target_features))


def test_a_suite_fails_just_the_methods_that_need_both_domains(toy):
    methods = ["source-only", "linear", "shot", "lame", "dann", "mcc", "adda", "spl", "auto"]
    done = runs(*methods, *ONE_RUN, "--set", "steps=3", code=1)
    errors = {run["method"]: run["error"] for run in done if run["error"]}
    assert list(errors) == methods[4:]
    assert all("It reads the source" in error for error in errors.values())
    assert "Source-free" in cli("report", "--suite", "toy-source-free").stdout


def write_stages(build="pass", refresh="pass", loss="pass", diagnose="pass", first="self.source_stage()"):
    return write_plugin(f"""
        @dataclass(frozen=True)
        class Mine(udabench.LossMethod):
            name = "mine"
            def build(self, model, task):
                {build}
            def look(self, source, target):
                {refresh}
            def loss(self, source, target, progress):
                {loss}
                return {{"entropy": udabench.blocks.entropy(target.probs).mean()}}
            def diagnose(self, source, target):
                {diagnose}
                return {{}}
            def stages(self):
                update = udabench.Update(self.loss, {{"": self.optimizer()}})
                return [{first}, udabench.Stage(3, [update], refresh=self.look)]
    """)


@pytest.mark.parametrize(
    "reach",
    [
        {"build": "task.source_features"},
        {"build": "task.source_labels"},
        {"refresh": "source.notes"},
        {"loss": "source.features"},
        {"loss": "source.labels"},
        {"diagnose": "source.embedding"},
        {"first": "udabench.Stage(3, [udabench.Update(self.objective, {'': self.optimizer()})])"},
        {"first": "udabench.Stage(3, [udabench.Update(self.loss, {'': self.optimizer()})])"},
    ],
)
def test_no_part_of_a_deep_method_reaches_the_source(toy, reach):
    arguments = "mine:steps=3", "--plugin", write_stages(**reach)
    assert "It reads the source" in runs(*arguments, *ONE_RUN, code=1)[0]["error"]
    assert runs(*arguments, "--suite", "toy", "--task", "a:b", "--seeds", 1)[0]["status"] == "ok"


def test_batch_norm_sees_no_source_rows_while_it_adapts():
    method = Registry([write_stages()]).methods["mine"](head="bottleneck", **BRIEF)
    task = replace(make_task(), source_free=True)
    model = SourceOnly(head="bottleneck", **BRIEF).fit(task)
    stand_ins = task.target_features, -task.target_features
    labels = torch.zeros(len(task.target_features), dtype=torch.int64)
    tasks = [replace(task, source_features=rows, source_labels=labels) for rows in stand_ins]
    first, second = (adapted(method, each, model)(task.target_features) for each in tasks)
    torch.testing.assert_close(first, second)
    assert not torch.allclose(first, model(task.target_features))


def test_a_fit_of_its_own_may_see_either_domain(toy):
    for side in ("source", "target"):
        plugin = write_method(f"task.{side}_features\nreturn lambda x: x[:, :4].softmax(1)")
        assert runs("mine", "--plugin", plugin, *ONE_RUN)[0]["status"] == "ok"


def banked(method):
    task = make_task(dtype=torch.float64)
    model, rows = method.new_model(task).eval(), torch.arange(0, 64, 8)
    with torch.no_grad():
        method.fill_banks(None, udabench.Batch(model, task.target_features, {}))
    cosines = (model.places @ model.places.T).fill_diagonal_(-2)
    ranked = cosines.argsort(1, descending=True).tolist()
    return udabench.Batch(model, task.target_features[rows], {"row": rows}), ranked, model.answers


def test_nrcs_loss_is_the_papers():
    batch, ranked, answers = banked(method := Nrc(weight=1.0))
    total = 0
    for row, probs in zip(batch.indices.tolist(), batch.probs, strict=True):
        for first in ranked[row][:2]:
            total += (1 if row in ranked[first][:3] else 0.1) * probs @ answers[first]
            total += sum(0.1 * probs @ answers[second] for second in ranked[first][:3])
    torch.testing.assert_close(method.loss(None, batch, torch.tensor(0.0))["agreement"], -total / 8)


def test_aads_loss_is_the_papers():
    batch, ranked, answers = banked(method := Aad(weight=1.0, limit=None))
    pairs = zip(batch.indices.tolist(), batch.probs, strict=True)
    attraction = sum(probs @ answers[other] for row, probs in pairs for other in ranked[row][:3])
    dispersion = (batch.probs @ batch.probs.T).triu(1).sum() * 2 * 63 / 7
    terms = method.loss(None, batch, torch.tensor(0.5).double())
    torch.testing.assert_close(list(terms.values()), [-attraction / 8, dispersion / 8 / 6])


def test_aads_limit_shortens_a_step_without_turning_it():
    def terms(limit):
        method = Aad(limit=limit)
        return torch.stack([*method.loss(None, banked(method)[0], torch.tensor(0.5)).values()])

    shares = terms(0.5) / terms(None)
    torch.testing.assert_close(shares[0], shares[1])
    assert 0 < shares[0] < 1


@pytest.mark.parametrize(
    ("suite", "folder", "task"),
    [
        ("gas-drift", "gas-drift", "batch1:batch9"),
        pytest.param("amazon-reviews", "amazon-5000", "electronics:dvd", marks=pytest.mark.reproduce),
    ],
)
def test_with_few_classes_aad_does_not_throw_every_row_into_one(real_data, precision, suite, folder, task):
    udabench.add_dataset(suite, real_data / folder)
    for record in udabench.run(f"aad:precision={precision}", suite, tasks=task, seeds=3, jobs=1).records:
        predicted = Store.of(suite).arrays(record.key)["predicted"]
        assert np.bincount(predicted).max() < 0.8 * len(predicted)


@torch.no_grad()
def test_t3a_ends_with_the_classifier_of_the_stream():
    task = make_task(dtype=torch.float64)
    with torch.enable_grad():
        model, changed = SourceOnly(**BRIEF).fit(task), T3a(supports=5, **BRIEF).fit(task)
    supports = {label: [] for label in range(4)}
    for row in (*model.classifier.weight, *model.embed(task.target_features)):
        probs = model.classifier(row).softmax(0)
        kept = supports[int(probs.argmax())]
        kept[:] = sorted([*kept, (float(blocks.entropy(probs)), row / row.norm())], key=lambda each: each[0])[
            :5
        ]
    weights = normalize(torch.stack([sum(row for _, row in kept) for kept in supports.values()]))
    torch.testing.assert_close(changed.classifier.weight, weights)


def test_lame_answers_with_a_fixed_point():
    task = make_task(dtype=torch.float64)
    model, rows = SourceOnly(lr=0.01, **BRIEF).fit(task), task.target_features
    answers, unit = Lame(**BRIEF).fit(task)(rows), normalize(model.embed(rows))
    nearest = (unit @ unit.T).fill_diagonal_(-2).topk(5).indices
    expected = (model(rows).log() + answers[nearest].sum(1)).softmax(1)
    torch.testing.assert_close(answers, expected, atol=1e-3, rtol=0)


def save_model(method):
    for name, domain in {"s": 0, "t": 1, "later": 2}.items():
        rows, labels = shifted(domain, per_class=40)
        np.savez(f"{name}.npz", features=rows, labels=labels)
    cli("predict", method, "--source", "s.npz", "--target", "t.npz", "--save", "m.safetensors")
    Path("s.npz").unlink()
    return labels


def test_adapting_a_saved_head_is_the_methods_second_phase():
    task = make_task()
    source, target = (task.source_features, task.source_labels), task.target_features
    saved = udabench.predict("source-only:lr=0.01", source, target, settings=BRIEF).model
    before = saved.predict(target).method_probabilities
    whole = udabench.predict("nrc", source, target, settings=BRIEF).method_probabilities
    np.testing.assert_allclose(
        udabench.adapt(saved, target, "nrc", settings=BRIEF).method_probabilities, whole, atol=1e-4
    )
    np.testing.assert_array_equal(saved.predict(target).method_probabilities, before)


@pytest.mark.parametrize(
    ("first", "adapter"),
    [
        ("auto", []),
        ("dann:steps=30", []),
        ("source-only:steps=30", ["shot:steps=30"]),
        ("linear", ["t3a:steps=30"]),
    ],
)
def test_any_saved_model_adapts_and_can_be_saved_again(first, adapter):
    labels, original = save_model(first), Path("m.safetensors").read_bytes()
    arguments = "--model", "m.safetensors", "--adapt", "--target", "later.npz", "--save", "n.safetensors"
    result = cli("predict", *adapter, *arguments)
    assert "Adapting the saved model" in result.stderr
    assert cli("predict", "--model", "n.safetensors", "--target", "later.npz").stdout == result.stdout
    assert np.mean([int(line.split(",")[1]) for line in result.stdout.splitlines()[1:]] == labels) > 0.8
    assert Path("m.safetensors").read_bytes() == original


@pytest.mark.parametrize("adapter", [None, "lame:steps=50"])
def test_repeated_rows_are_each_others_neighbours(adapter):
    labels = np.arange(200) % 4
    rows = np.eye(4)[labels]
    model = udabench.predict("linear", (rows, labels), rows[:50] + 0.01).model
    assert udabench.adapt(model, rows + 0.2, adapter).labels.tolist() == labels.tolist()


@pytest.mark.parametrize("adapter", [None, "t3a:steps=50"])
def test_an_adapted_model_keeps_the_classes_that_its_target_lacks(adapter):
    (rows, labels), (later, _) = shifted(0, per_class=40), shifted(1, per_class=40)
    model = udabench.predict("auto", (rows, labels), rows[::2] + 0.01).model
    assert (
        np.mean(udabench.adapt(model, later[labels < 2], adapter).model.predict(rows).labels == labels) > 0.85
    )


def test_a_source_free_methods_rule_for_unknown_rows_follows_its_adaptation():
    class Mine(udabench.SourceFreeMethod):
        def adapt(self, model, task):
            assert model(task.target_features).shape[1] == 4
            return model

        def unknown_score(self, rows):
            return torch.ones(len(rows.features))

    task = replace(make_task(), unknown=True)
    assert Mine(**BRIEF).fit(task)(task.target_features).argmax(1).unique().tolist() == [4]


@pytest.mark.parametrize(
    "name", ["toy-source-free:target-only=3-1shot", "toy:target-only=3-1shot-source-free"]
)
def test_the_forms_of_a_suite_combine_in_any_order(toy, name):
    suite = suite_named(name, Registry())
    assert (suite.source_free, suite.shots, suite.split.target_only) == (True, 1, ("3",))


def test_by_default_a_target_without_a_shift_leaves_the_model_alone():
    rows, labels = shifted(0, per_class=80)
    model = udabench.predict("linear", (rows[::2], labels[::2]), rows[1::4]).model
    assert udabench.adapt(model, rows[3::4]).model.smoothing is None


@pytest.mark.parametrize(
    ("arguments", "message", "code"),
    [
        (["spl", "--model", "m.safetensors"], "cannot adapt a saved model", 2),
        (["source-only", "--model", "m.safetensors"], "cannot adapt a saved model", 2),
        (["dann", "--model", "m.safetensors"], "cannot adapt a saved model", 2),
        (["adda:steps=2", "--model", "m.safetensors"], "It reads the source", 1),
        (["--model", "m.safetensors", "--source", "t.npz"], "drop: source", 2),
        (["--model", "m.safetensors", "--save", "m.safetensors"], "m.safetensors", 2),
        ([], "needs a saved --model", 2),
    ],
)
def test_a_wrong_request_to_adapt_is_refused(arguments, message, code):
    save_model("linear")
    assert message in cli("predict", *arguments, "--adapt", "--target", "later.npz", code=code).stderr


@pytest.mark.reproduce
def test_nrc_and_aad_reach_87_on_office31(office31):
    assert mean_accuracy(udabench.run(["nrc", "aad"], "office31-source-free", seeds=3)).min() >= 87
