"""`auto` also meets the contract of every method, in `test_contract.py`."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import udabench
from support import import_arrays, mean_accuracy, runs, shifted
from udabench import blocks
from udabench.prediction.reference import Reference
from udabench.records.store import Store
from udabench_methods.auto import Auto, _shift_to_adapt_to
from udabench_methods.baselines import Linear

SEEDS = pytest.mark.parametrize("seed", range(3))


def task(target_classes, shift, seed):
    """Twelve classes. The target is moved as a whole, and keeps only some."""
    generator = torch.Generator().manual_seed(seed)
    centres, labels = torch.randn(12, 40, generator=generator), torch.arange(360) % 12
    source, target = centres[labels] + 1.3 * torch.randn(2, 360, 40, generator=generator)
    target, kept = target + shift * torch.randn(40, generator=generator), labels < target_classes
    return udabench.Task(source, labels, target[kept], 12), labels[kept]


def accuracy(method, task, truth):
    return (method.fit(task)(task.target_features).argmax(1) == truth).float().mean()


def predicted(source, labels, target):
    return udabench.AdaptedClassifier().fit(source, labels, X_target=target).predict(target)


@SEEDS
def test_auto_adapts_to_a_shifted_target(seed):
    shifted_task, truth = task(12, 2.0, seed)
    assert accuracy(Auto(), shifted_task, truth) > accuracy(Linear(), shifted_task, truth) + 0.1


@SEEDS
def test_auto_gains_on_a_shifted_target_that_lacks_most_classes(seed):
    partial, truth = task(4, 0.7, seed)
    assert accuracy(Auto(), partial, truth) > max(0.9, accuracy(Linear(), partial, truth))


@SEEDS
@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.95, 0.05], [0.49, 0.49, 0.02]])
@pytest.mark.parametrize("source_alike", [True, False])
def test_without_a_shift_of_the_classes_it_does_no_worse_than_logistic_regression(seed, shares, source_alike):
    random = np.random.default_rng(seed)
    centres = random.normal(size=(len(shares), 16)) * 0.6
    labels, truth = (random.choice(len(shares), 400, p=p) for p in (shares if source_alike else None, shares))
    source, target = (centres[each] + random.normal(size=(400, 16)) for each in (labels, truth))
    ours = predicted(source, labels, target)
    theirs = make_pipeline(StandardScaler(), LogisticRegression()).fit(source, labels).predict(target)
    assert np.mean(ours == truth) >= np.mean(theirs == truth) - 0.02
    assert balanced_accuracy_score(truth, ours) >= balanced_accuracy_score(truth, theirs) - 0.02


@SEEDS
def test_a_target_that_was_centred_on_its_own_counts_as_shifted(seed):
    same, _ = task(12, 0.0, seed)
    source, target = same.source_features, same.target_features
    for centre, moved in ((source.mean(0), False), (target.mean(0), True)):
        centred = udabench.Task(source - source.mean(0), same.source_labels, target - centre, 12)
        views = blocks.Views.of(centred.source_features, centred.target_features, 12)
        assert bool(_shift_to_adapt_to(views, centred)) == moved
        assert Reference.of(centred).evidence(centred.target_features).shift.found == moved


def test_a_few_sevens_among_threes_are_found():
    rows, digits = load_digits(return_X_y=True)
    threes, sevens = rows[digits == 3], rows[digits == 7]
    target = np.r_[threes[60:], sevens[60:70]]
    found = predicted(np.r_[threes[:60], sevens[:60]], [3] * 60 + [7] * 60, target)
    assert found[-10:].tolist() == [7] * 10
    assert np.mean(found[:-10] == 3) > 0.95


@SEEDS
@pytest.mark.parametrize("offset", [0, 3])
def test_classes_that_differ_in_length_alone_are_told_apart(seed, offset):
    labels = np.arange(300) % 3
    source, target = 10 * (1 + labels[:, None]) + np.random.default_rng(seed).normal(size=(2, 300, 3))
    assert np.mean(predicted(source, labels, target + offset) == labels) > 0.99


@SEEDS
def test_classes_that_no_line_separates_are_learnt(seed):
    source, target = np.random.default_rng(seed).uniform(-1, 1, (2, 400, 2))
    assert np.mean(predicted(source, source.prod(1) > 0, target) == (target.prod(1) > 0)) > 0.85


@SEEDS
def test_the_shift_test_tells_moved_classes_from_other_shares(seed):
    def found(task):
        views = blocks.Views.of(task.source_features, task.target_features, task.num_classes)
        return blocks.class_shift(views.kernel.source, task.source_labels, views.kernel.target).found

    assert [found(task(classes, shift, seed)[0]) for shift in (0, 1) for classes in (12, 3)] == [0, 0, 1, 1]


def test_the_graph_averages_over_links_in_both_directions():
    angles = torch.tensor([0.0, 0.1, 0.5])  # 0 and 1 choose each other, and 2 chooses 1
    graph = blocks.NeighbourGraph(torch.stack([angles.cos(), angles.sin()], dim=1), 1)
    torch.testing.assert_close(
        graph.mean(torch.eye(3)), torch.tensor([[0, 1, 0], [2 / 3, 0, 1 / 3], [0, 1, 0]])
    )


def test_a_large_graph_links_near_rows_in_every_block():
    kinds = torch.eye(3)[torch.arange(21_000) % 3]
    rows = kinds + torch.rand(21_000, 3, generator=torch.Generator().manual_seed(0)) / 10
    torch.testing.assert_close(blocks.NeighbourGraph(rows, 2).mean(kinds), kinds)


def test_weighted_standard_scores_equal_scikit_learns():
    rows, weights = torch.rand(2, 30, 4, generator=torch.Generator().manual_seed(0))
    theirs = StandardScaler().fit(rows, sample_weight=weights[:, 0]).transform(rows)
    np.testing.assert_allclose(blocks.StandardScores.of(rows, weights=weights[:, 0])(rows), theirs, atol=1e-5)


def test_permuted_target_labels_change_none_of_autos_predictions():
    (source, labels), (target, _) = shifted(0), shifted(1)
    found = []
    for name, answers in {"true": labels, "permuted": np.random.default_rng(0).permutation(labels)}.items():
        import_arrays(
            name, {"a": {"features": source, "labels": labels}, "b": {"features": target, "labels": answers}}
        )
        (run,) = runs("auto", "--suite", name, "--task", "a:b", "--seeds", 1)
        found.append((run["accuracy"], Store.of(name).arrays(run["key"])))
    assert found[0][0] > found[1][0] + 30
    np.testing.assert_equal(found[0][1], found[1][1])


@pytest.mark.parametrize("offset", [0, 1])
def test_a_model_adapted_to_a_few_classes_still_knows_the_others(offset):
    labels = np.arange(120) % 6
    source, target = (
        5 * np.eye(6, 12)[labels] + np.random.default_rng(n).normal(n * offset, 0.5, (120, 12))
        for n in (0, 1)
    )
    model = udabench.predict("auto", (source, labels), target[labels < 3]).model
    assert (model.predict(target).labels == labels).mean() > 0.95


@pytest.mark.reproduce
@pytest.mark.parametrize(("suite", "least"), [("office31", 90), ("office31-partial", 96)])
def test_auto_on_office31(office31, suite, least):
    assert mean_accuracy(udabench.run("auto", suite, seeds=1))["auto"] >= least


@SEEDS
def test_an_oversampled_source_is_neither_a_shift_nor_a_reason_to_memorise(seed):
    random, (labels, truth) = np.random.default_rng(seed), np.tile(np.arange(600) < 30, (2, 1))
    source, target = 0.4 * labels[:, None] + random.normal(size=(2, 600, 20))
    rows = np.r_[np.repeat(np.arange(30), 19), np.arange(30, 600)]
    predictions = udabench.predict("auto", (source[rows], labels[rows]), target)
    theirs = make_pipeline(StandardScaler(), LogisticRegression()).fit(source[rows], labels[rows])
    assert np.mean(predictions.labels == theirs.predict(target)) > 0.99
    assert (predictions.trust.shift, predictions.trust.source_accuracy < 95) == (0, True)
    assert balanced_accuracy_score(truth, predictions.labels) > 0.6


@SEEDS
def test_rare_words_are_no_shift(seed):
    random, labels = np.random.default_rng(seed), np.arange(1000) % 2
    rates = np.geomspace(1, 0.003, 400) * random.uniform(0.5, 1.5, (2, 400))
    counts = random.poisson(rates[labels] * random.lognormal(0, 0.7, (1000, 1)))
    assert udabench.predict("auto", (counts[:300], labels[:300]), counts[300:]).trust.shift == 0
