"""Targets with classes that the source lacks."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import ot
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.metrics import recall_score

import udabench
from support import cli, import_arrays, make_task, runs, write_method, write_plugin
from udabench import blocks
from udabench.datasets import classes
from udabench.methods.predictor import predict
from udabench.plugins.registry import Registry
from udabench.runs.setup import Setup
from udabench.suites.scoring import score
from udabench_methods import uniot
from udabench_methods.auto import Auto
from udabench_methods.open_set import Dance, Osbp, OvaNet

NAMES = np.array(["ant", "bee", "cat", "dog", "elk", "fox"])
SPLIT = "zoo:source-only=dog:target-only=elk,fox"
ONE_RUN = ["--task", "a:b", "--seeds", 1]
SEEDS = pytest.mark.parametrize("seed", range(3))


def animals(domain, labels=None):
    labels = np.arange(120) % 6 if labels is None else labels
    rows = 4 * np.eye(6, 12)[labels] + 0.4 * np.random.default_rng(domain).normal(size=(len(labels), 12))
    return rows + 0.3 * domain, NAMES[labels]


@pytest.fixture
def zoo():
    import_arrays(
        "zoo",
        {name: dict(zip(("features", "labels"), animals(n), strict=True)) for n, name in enumerate("ab")},
    )


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 5)), max_size=40))
def test_the_scores_equal_scikit_learns_recalls(pairs):
    predicted, labels = np.array([(0, 0), (3, 4), *pairs]).T
    pooled = labels.clip(max=3)
    *known, unknown = recall_score(pooled, predicted, labels=np.unique(pooled), average=None)
    scores = score(predicted, labels, unknown=3)
    expected = np.mean(known), unknown, 2 / (1 / np.mean(known) + 1 / unknown)
    assert [scores[name] / 100 for name in ("known_recall", "unknown_recall", "h_score")] == pytest.approx(
        expected
    )


@given(st.lists(st.floats(0.01, 1), min_size=2, max_size=6))
def test_the_default_rule_is_half_of_the_largest_entropy(weights):
    probs = np.array([weights]) / sum(weights)
    excess = -(probs * np.log(probs)).sum() - np.log(len(weights)) / 2
    answer = predict(lambda _: probs, torch.zeros(1, 1), len(weights), unknown=True).argmax()
    assert abs(excess) < 1e-4 or (answer == len(weights)) == (excess > 0)


@pytest.mark.parametrize(
    ("suite", "names", "counts"),
    [
        ("office31-open", classes.OFFICE31, (10, 0, 11)),
        ("office31-universal", classes.OFFICE31, (10, 10, 11)),
        ("office-home-open", classes.OFFICE_HOME, (25, 0, 40)),
        ("office-home-universal", classes.OFFICE_HOME, (10, 5, 50)),
    ],
)
def test_the_built_in_splits_have_their_published_sizes(suite, names, counts):
    split = Registry().suites[suite].split
    source, target = np.array(split.in_source(names)), np.array(split.in_target(names))
    assert tuple(map(sum, (source & target, source & ~target, target & ~source))) == counts


def test_office31s_split_has_the_published_rows(office31):
    tasks = Setup("office31-universal", {}).resolved.tasks
    task, key = tasks["dslr", "amazon"].load()
    assert (len(task.source_labels), len(key.labels), (key.labels >= 20).sum()) == (
        157 + 166,
        958 + 1009,
        1009,
    )


def test_a_split_by_names_decides_what_a_method_gets_and_the_table_states_it(zoo):
    plugin = write_method("""
        assert task.unknown and task.num_classes == 4
        assert (len(task.source_labels), len(task.target_features)) == (80, 100)
        return lambda x: torch.cat([x[:, :4], x[:, 4:6].amax(1, keepdim=True)], 1).softmax(1)
    """)
    (run,) = runs("mine", "--plugin", plugin, "--suite", SPLIT, *ONE_RUN)
    assert (run["h_score"], run["known_recall"], run["unknown_recall"]) == (100, 100, 100)
    report = " ".join(cli("report", "--suite", SPLIT).stdout.split())
    assert "H-score" in report
    assert "split 3/1/2. Shared: ant, bee, cat. Source only: dog. Target only: elk, fox." in report
    axes = udabench.plot("confusion", SPLIT).axes[0]
    assert axes.get_xticklabels()[-1].get_text() == "(unknown)"


def test_classes_outside_a_split_with_shared_ones_are_dropped(zoo):
    task, key = Setup("zoo:shared=Ant,bee:target-only=fox", {}).resolved.tasks["a", "b"].load()
    assert (task.num_classes, len(task.source_labels), len(key.labels)) == (2, 40, 60)


def test_every_kind_of_method_runs_unchanged_and_sweeps_too(zoo):
    done = runs("1nn", "spl", "dann:steps=5", "target-supervised", "--suite", SPLIT, *ONE_RUN)
    by_method = {run["method"]: run["h_score"] for run in done}
    assert (by_method["1nn"], by_method["target-supervised"]) == (0, 100)  # the first is always certain
    swept = udabench.sweep("linear", SPLIT, {"c": [1, 100]}, select="all", seeds=1, tasks=["a:b"], jobs=1)
    assert not swept.failed


def test_a_closed_suite_has_no_h_score_and_takes_no_further_column(zoo):
    assert runs("1nn", "--suite", "zoo", *ONE_RUN)[0]["h_score"] is None
    for command in (["run", "1nn"], ["report"]):
        assert "no unknown classes" in cli(*command, "--suite", "zoo", "--metric", "h_score", code=2).stderr
    plugin = write_method("return lambda x: torch.ones(len(x), task.num_classes + 1)")
    assert "shape" in runs("mine", "--plugin", plugin, "--suite", "zoo", *ONE_RUN, code=1)[0]["error"]


@pytest.mark.parametrize(
    ("suite", "message", "code"),
    [
        ("zoo:target-only=foxx", "Did you mean fox?", 2),
        ("zoo:unknown=fox", "Known: shared, source-only, target-only", 2),
        ("zoo:target-only=", "with its classes", 2),
        ("zoo:shared=fox,cat:target-only=Fox", "repeats 'fox'", 2),
        ("zoo:shared=cat:target-only=fox", "fewer than two classes", 1),
        ("office31-open:target-only=pen", "a split of its own", 2),
    ],
)
def test_a_bad_split_is_refused(zoo, suite, message, code):
    assert message in " ".join(cli("run", "1nn", "--suite", suite, code=code).stderr.split())


def test_a_deep_methods_own_rule_is_used_and_saved(zoo):
    plugin = write_plugin("""
        @dataclass(frozen=True)
        class Mine(udabench.LossMethod):
            name = "mine"
            def unknown_score(self, rows):
                return (rows.features[:, 4:6].amax(1) > 2).float()
    """)
    assert runs("mine:steps=20", "--plugin", plugin, "--suite", SPLIT, *ONE_RUN)[0]["h_score"] == 100
    source, (target, names) = animals(0, np.arange(80) % 4), animals(1)
    udabench.predict("mine:steps=20", source, target, unknown=True, plugins=plugin, save="m.safetensors")
    labels = udabench.load_model("m.safetensors", plugins=plugin).predict(target).labels
    assert labels.tolist() == ["unknown" if name in ("elk", "fox") else name for name in names]


@pytest.mark.parametrize("name", ["osbp", "uan", "dance", "ovanet", "uniot"])
def test_an_open_set_method_finds_unknown_classes(name, precision):
    scores = []
    for seed in range(3):
        rows, _ = animals(2 * seed, np.arange(240) % 4)
        target, _ = animals(2 * seed + 1, np.arange(240) % 6)
        source, target = (torch.tensor(each - 0.6 * seed, dtype=torch.float32) for each in (rows, target))
        task = udabench.Task(source, torch.arange(240) % 4, target, 4, seed, unknown=True)
        method = Registry().methods[name](steps=100, batch_size=32, precision=precision)
        predicted = predict(method.fit(task), target, 4, unknown=True).argmax(1)
        scores.append(score(predicted, np.arange(240) % 6, unknown=4)["h_score"])
    assert np.mean(scores) > 60, scores


def batches(method):
    task = make_task(dtype=torch.float64)
    model = method.new_model(task).eval()
    notes = {"row": torch.arange(8), "labels": task.source_labels[::8]}
    source = udabench.Batch(model, task.source_features[::8], notes)
    return source, udabench.Batch(model, task.target_features[::8], {"row": torch.arange(0, 64, 8)})


def test_osbps_loss_is_the_papers():
    source, target = batches(Osbp())
    outputs = torch.cat([target.logits, source.model.last_output(target.embedding)], 1).softmax(1)
    expected = torch.nn.functional.binary_cross_entropy(outputs[:, -1], torch.full((8,), 0.5).double())
    assert Osbp().loss(source, target, torch.tensor(0.0))["boundary"].item() == pytest.approx(
        expected.item(), 1e-3
    )
    assert (Osbp().unknown_score(target) > 0.5).tolist() == (outputs.argmax(1) == 4).tolist()


def test_ovanets_loss_is_the_papers():
    source, target = batches(OvaNet())
    own, other = (
        source.model.one_against_all(b.embedding).view(8, 2, 4).softmax(1) for b in (source, target)
    )
    errors = [
        -row[1, label].log() + max(-row[0, k].log() for k in range(4) if k != label)
        for row, label in zip(own, source.labels, strict=True)
    ]
    terms = OvaNet(weight=1.0).loss(source, target, torch.tensor(0.0))
    torch.testing.assert_close(terms["one_against_all"], sum(errors) / 16)
    torch.testing.assert_close(terms["entropy"], -(other * other.log()).sum(1).mean())


def test_dances_neighbours_are_the_classes_and_all_other_rows():
    source, target = batches(Dance())
    model, unit = source.model, torch.nn.functional.normalize
    model.bank = unit(torch.randn(64, 512, dtype=torch.float64, generator=torch.Generator().manual_seed(0)))
    term = Dance(weight=1.0).loss(source, target, torch.tensor(0.0).double())["neighbours"]
    entropies = []
    for row, number in zip(unit(target.embedding), target.indices, strict=True):
        others = torch.cat([unit(model.classifier.weight), model.bank[torch.arange(64) != number]])
        entropies.append(blocks.entropy((others @ row / 0.05).softmax(0)))
    torch.testing.assert_close(term, torch.stack(entropies).mean(), atol=1e-6, rtol=1e-6)


def test_uniots_plan_is_pots_unbalanced_one():
    source, target = batches(method := uniot.UniOt(inertia=1.0, queue=8))
    for _ in range(200):
        method.loss(source, target, torch.tensor(1.0).double())
    model = source.model
    usual = 0.1 * source.logits.gather(1, source.labels[:, None]).mean()
    cosines, mass = (each.detach() for each in uniot._filled(model, 0.7 * usual))
    ours = (uniot._log_plan(cosines, model.potentials) - model.even_part).exp() * mass[:, None]
    cosines, ours, mass = cosines[mass > 0], ours[mass > 0], mass[mass > 0]
    theirs = ot.sinkhorn_unbalanced(
        mass, model.class_shares, -cosines, 0.01, 0.5, numItermax=20_000, stopThr=1e-12
    )
    torch.testing.assert_close(ours, theirs / theirs.sum(), atol=1e-5, rtol=1e-3)


@SEEDS
@pytest.mark.parametrize("known", [7, 10])
@pytest.mark.reproduce
def test_auto_finds_unknown_digits_only_if_there_are_some(seed, known):
    rows, digits = load_digits(return_X_y=True)
    first = np.random.default_rng(seed).random(len(rows)) < 0.5
    kept = first & (digits < known)
    predictions = udabench.predict("auto", (rows[kept], digits[kept]), rows[~first], unknown=True)
    said, truth = predictions.labels == "unknown", digits[~first]
    assert said[truth < known].mean() < 0.05
    assert known == 10 or said[truth >= known].mean() > 0.6
    assert (predictions.labels == truth)[truth < known].mean() > 0.9
    assert (predictions.trust.unknown, predictions.trust.rows) == (said.sum(), (~said).sum())


@SEEDS
def test_auto_does_not_take_a_shift_for_unknown_classes(seed):
    task = replace(make_task(seed, per_class=50 + seed, classes=6, width=20), unknown=True)
    assert (Auto().fit(task)(task.target_features).argmax(1) == 6).float().mean() < 0.05


@SEEDS
@pytest.mark.parametrize("strangers", [0, 24])
def test_auto_finds_a_rare_unknown_class_in_a_shifted_target(seed, strangers):
    rng = np.random.default_rng(seed)
    centres, labels = rng.normal(size=(6, 300)), np.arange(400) % 5
    truth = np.concatenate([labels, np.full(strangers, 5)])
    source = centres[labels] + rng.normal(size=(400, 300))
    clarity = rng.uniform(0.4, 1, (len(truth), 1)) ** (truth < 5)[:, None]
    target = clarity * centres[truth] + rng.normal(size=300) + rng.normal(size=(len(truth), 300))
    unknown = udabench.predict("auto", (source, labels), target, unknown=True).labels == "unknown"
    assert unknown[400:].sum() >= 0.9 * strangers
    assert unknown[:400].mean() < 0.05


def test_the_command_line_answers_unknown_and_so_does_its_saved_model():
    (rows, names), (target, truth) = animals(0, np.arange(80) % 4), animals(2)
    np.savez("s.npz", features=rows, labels=names)
    np.savez("t.npz", features=target - 0.6)
    arguments = "--source", "s.npz", "--target", "t.npz", "--unknown"
    first = cli("predict", "auto", *arguments, "--save", "m.safetensors", "--report", "r.html")
    answers = [line.split(",")[1] for line in first.stdout.splitlines()[1:]]
    assert answers == ["unknown" if name in ("elk", "fox") else name for name in truth]
    assert "40 more rows (33% of all)" in Path("r.html").read_text()
    assert cli("predict", "--model", "m.safetensors", "--target", "t.npz").stdout == first.stdout
    np.savez("s.npz", features=rows, labels=np.where(names == "ant", "Unknown", names))
    assert "Rename it" in cli("predict", "auto", *arguments, code=2).stderr


def test_a_target_label_may_be_unknown():
    source, (target, _) = animals(0, np.arange(80) % 4), animals(1)
    predictions = udabench.predict(
        "linear", source, target, unknown=True, target_labels={1: "unknown", 2: "cat"}
    )
    assert (predictions.labels[:2].tolist(), predictions.confidence[:2].tolist()) == (
        ["unknown", "cat"],
        [1, 1],
    )


@pytest.mark.reproduce
@pytest.mark.parametrize("suite", ["office31-open", "office31-universal"])
def test_the_h_scores_on_office31(office31, suite):
    results = udabench.run(["source-only", "auto", "dance", "ovanet", "uniot"], suite, seeds=3)
    means = results.to_frame().groupby("label")["h_score"].mean()
    assert means["auto"] >= 92
    assert means.idxmin() == "source-only"
