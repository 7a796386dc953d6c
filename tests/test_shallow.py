"""The cheap baselines against skada, scikit-learn and SciPy, and on generated shifts whose truth is known."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import scipy.linalg
import scipy.optimize
import scipy.special
import skada
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize, scale

import udabench
from support import import_shifted, make_task, runs
from udabench_methods.baselines import Linear
from udabench_methods.coral import Sa
from udabench_methods.jda import Jda, Tca
from udabench_methods.standardise import Standardise
from udabench_methods.weighting import EmShift, Iw, Kmm

SEEDS = range(3)
SOURCE_SHARES, TARGET_SHARES = [0.5, 0.3, 0.2], [0.1, 0.2, 0.7]


@pytest.fixture
def task():
    return make_task(dtype=torch.float64)


def logistic(c):
    """With two classes it has one row of weights where ours has two, so it needs twice our c."""
    return LogisticRegression(alpha=1 / c, tol=1e-9, max_iter=5000)


def probs_of(method, task):
    return method.fit(task)(task.target_features).detach()


def pooled(task):
    """All rows, and their domains as skada numbers them."""
    sizes = len(task.source_features), len(task.target_features)
    return np.r_[task.source_features, task.target_features], np.repeat([1, -1], sizes)


def gaussian_classes(seed, source_shares, target_shares, rows=3000):
    """A task in which only the classes' shares differ, and its answers."""
    rng, centres = np.random.default_rng(seed), 1.5 * np.eye(len(source_shares), 12)
    labels, answers = (rng.choice(len(centres), rows, p=shares) for shares in (source_shares, target_shares))
    source, target = (torch.tensor(rng.normal(centres[classes])).float() for classes in (labels, answers))
    return udabench.Task(source, torch.tensor(labels), target, len(centres)), torch.tensor(answers)


def test_standardise_is_scikit_learns_scaler_and_logistic_regression(task):
    task.source_features[:, 0], task.target_features[:, 1] = 0.1, 0.7
    oracle = logistic(1).fit(scale(task.source_features), task.source_labels)
    assert_allclose(
        probs_of(Standardise(), task), oracle.predict_proba(scale(task.target_features)), atol=2e-3
    )


def test_standardise_undoes_an_offset_and_a_gain_in_each_of_several_sources(task):
    domains = torch.arange(len(task.source_labels)) % 2
    task = replace(task, source_domains=domains)
    source = torch.where(domains[:, None] == 1, 9 * task.source_features - 4, task.source_features)
    drifted = replace(
        task, source_features=source, target_features=task.target_features * torch.arange(1, 13) + 50
    )
    assert_allclose(probs_of(Standardise(), drifted), probs_of(Standardise(), task), atol=1e-5)


def test_a_column_that_is_constant_in_the_target_keeps_the_sources_unit_for_later_rows():
    def later_probs(unit):
        task = make_task()
        later = task.target_features.clone()
        task.target_features[:, 0] = 0.1
        for rows in (task.source_features, task.target_features, later):
            rows[:, 0] *= unit
        return Standardise().fit(task)(later).detach()

    assert_allclose(later_probs(1024), later_probs(1), atol=1e-5)


@pytest.mark.parametrize("dimensions", [3, 12])
def test_sa_is_skadas_followed_by_logistic_regression(task, dimensions):
    rows, domains = pooled(task)
    aligned = skada.SubspaceAlignmentAdapter(dimensions).fit_transform(rows, sample_domain=domains)
    aligned /= np.sqrt(np.square(aligned[domains > 0]).sum(1).mean())
    oracle = logistic(Sa.c).fit(aligned[domains > 0], task.source_labels)
    assert_allclose(probs_of(Sa(dimensions), task), oracle.predict_proba(aligned[domains < 0]), atol=2e-3)


def test_tca_solves_the_papers_eigenproblem(task):
    rows, domains = pooled(task)
    kernel, source = normalize(rows) @ normalize(rows).T, domains > 0
    gap = np.where(source, 1 / source.sum(), -1 / (~source).sum())
    mmd, centring = np.outer(gap, gap) / (gap @ gap), np.eye(len(rows)) - 1 / len(rows)
    _, vectors = scipy.linalg.eigh(kernel @ centring @ kernel, kernel @ mmd @ kernel + 2 * np.eye(len(rows)))
    embedded = normalize(kernel @ normalize(vectors[:, :-5:-1], axis=0))
    predictor = Tca(dimensions=4, ridge=2).fit(task)
    assert_allclose(predictor[:-1](torch.tensor(rows)).abs(), abs(embedded), atol=1e-8)
    oracle = KNeighborsClassifier(1).fit(embedded[source], task.source_labels)
    assert_array_equal(predictor(task.target_features).argmax(1), oracle.predict(embedded[~source]))


def test_tca_is_jdas_first_round(task):
    first, later = (Jda(rounds=rounds).fit(task)[1].matrix for rounds in (1, 2))
    assert Tca().fit(task)[1].matrix.equal(first)
    assert not first.equal(later)


def test_iws_weights_are_the_odds_of_scikit_learns_domain_classifier(task):
    rows, domains = pooled(task)
    log_odds = logistic(2 * 3).fit(normalize(rows), domains < 0).decision_function(normalize(rows))
    assert_allclose(Iw(domain_c=3).weights(task).log(), log_odds[domains > 0], atol=2e-3)


def test_skadas_discriminator_weights_are_the_reciprocals_of_iws(task):
    rows, domains = pooled(task)
    adapter = skada.DiscriminatorReweightAdapter(logistic(2)).fit(normalize(rows), sample_domain=domains)
    theirs = adapter.compute_weights(normalize(rows), sample_domain=domains)[domains > 0]
    products = Iw().weights(task).numpy() * theirs
    assert_allclose(products, products.mean(), rtol=2e-3)


@pytest.mark.parametrize("method", [Iw(), Kmm()], ids=lambda method: method.name)
def test_a_weighting_fits_scikit_learns_weighted_logistic_regression(task, method):
    weights = method.weights(task)
    oracle = logistic(Linear.c).fit(
        normalize(task.source_features), task.source_labels, weights / weights.mean()
    )
    assert_allclose(probs_of(method, task), oracle.predict_proba(normalize(task.target_features)), atol=5e-3)


@pytest.mark.parametrize(
    ("method", "binding"), [(Kmm(), None), (Kmm(bound=1.5), "bound"), (Kmm(scale=0.05), "mean")]
)
def test_kmms_weights_solve_the_papers_quadratic_programme(task, monkeypatch, method, binding):
    monkeypatch.setattr("udabench_methods.weighting._KERNEL_VALUES_AT_ONCE", 1000)
    rows, domains = pooled(task)
    rows, n = normalize(rows), len(task.source_labels)
    gamma = 1 / (method.scale * euclidean_distances(rows, squared=True).mean())
    within, across = rbf_kernel(rows[:n], gamma=gamma), n * rbf_kernel(rows[:n], rows[n:], gamma).mean(1)
    slack = (n**0.5 - 1) / n**0.5
    solution = scipy.optimize.minimize(
        lambda w: (w @ within @ w / 2 - across @ w, within @ w - across),
        np.ones(n),
        jac=True,
        method="SLSQP",
        bounds=scipy.optimize.Bounds(0, method.bound),
        constraints=scipy.optimize.LinearConstraint(np.full(n, 1 / n), 1 - slack, 1 + slack),
        options={"ftol": 1e-12, "maxiter": 1000},
    ).x
    assert np.isclose(solution.max(), method.bound) == (binding == "bound")
    assert np.isclose(solution.mean(), 1 - slack) == (binding == "mean")
    assert_allclose(method.weights(task), solution, atol=2e-3)
    theirs = skada.KMMReweightAdapter(gamma=gamma, B=method.bound, solver="scipy", tol=1e-10)
    assert_allclose(method.weights(task), theirs.fit(rows, sample_domain=domains).source_weights_, atol=2e-3)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("method", [Iw(), Kmm()], ids=lambda method: method.name)
def test_a_weighting_finds_a_known_density_ratio(method, seed):
    """On a circle, the source is uniform and the target's density is in proportion to exp(cos(angle))."""
    rng = np.random.default_rng(seed)
    angles = rng.uniform(-np.pi, np.pi, 1000), rng.vonmises(0, 1, 2000)
    source, target = (torch.tensor(np.c_[np.cos(each), np.sin(each)]).float() for each in angles)
    weights = method.weights(udabench.Task(source, torch.arange(1000) % 2, target, 2)).numpy()
    truth, arcs = np.exp(np.cos(angles[0])), np.digitize(angles[0], np.linspace(-np.pi, np.pi, 9))
    assert_allclose(*(np.bincount(arcs, each / each.sum()) for each in (weights, truth)), atol=0.03)


def test_em_finds_the_shares_of_greatest_likelihood():
    task, _ = gaussian_classes(0, SOURCE_SHARES, TARGET_SHARES, rows=300)
    source = logistic(Linear.c).fit(normalize(task.source_features), task.source_labels)
    likelihoods = source.predict_proba(normalize(task.target_features)) / np.bincount(task.source_labels)
    best = scipy.optimize.minimize(
        lambda x: -np.log(likelihoods @ scipy.special.softmax(x)).sum(), np.zeros(3)
    )
    expected = normalize(likelihoods * scipy.special.softmax(best.x), "l1")
    assert_allclose(probs_of(EmShift(calibrate=False), task), expected, atol=5e-3)


@pytest.mark.parametrize("seed", SEEDS)
def test_em_finds_known_shares_and_gains_by_them(seed):
    task, answers = gaussian_classes(seed, SOURCE_SHARES, TARGET_SHARES)
    before, after = probs_of(Linear(), task), probs_of(EmShift(), task)
    assert_allclose(after.mean(0), TARGET_SHARES, atol=0.04)
    assert (after.argmax(1) == answers).float().mean() > (before.argmax(1) == answers).float().mean() + 0.08


@pytest.mark.parametrize("seed", SEEDS)
def test_calibration_saves_em_from_an_underconfident_classifier(seed):
    task, _ = gaussian_classes(seed, SOURCE_SHARES, TARGET_SHARES)
    plain, calibrated = (probs_of(EmShift(c=0.01, calibrate=each), task).mean(0) for each in (False, True))
    assert plain[2] > 0.95
    assert_allclose(calibrated, TARGET_SHARES, atol=0.05)


def test_em_changes_nothing_if_the_target_is_the_source(task):
    task = replace(task, target_features=task.source_features)
    assert_allclose(probs_of(EmShift(), task), probs_of(EmShift(iterations=0), task), atol=1e-6)


def test_em_gives_no_share_to_a_class_that_the_source_lacks():
    task, _ = gaussian_classes(0, [0.6, 0.4, 0], TARGET_SHARES, rows=300)
    assert probs_of(EmShift(), task)[:, 2].max() < 1e-6


def test_em_takes_a_source_too_small_to_hold_rows_out():
    task = make_task(per_class=2)
    assert_allclose(probs_of(EmShift(), task), probs_of(EmShift(calibrate=False), task), atol=1e-4)


@pytest.mark.reproduce
def test_60000_rows_finish_except_for_kmm_which_gives_an_estimate(monkeypatch):
    memory = psutil.virtual_memory()._asdict() | {"available": 8 * 2**30}
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(**memory))
    import_shifted("big", per_class=15_000, width=4)
    methods = ["kmm", "standardise", "sa", "tca", "iw", "em-shift"]
    done = runs(*methods, "--suite", "big", "--task", "a:b", "--seeds", 1, "--device", "cpu", code=1)
    assert [run["status"] for run in done] == ["failed"] + ["ok"] * 5
    assert "60,000 rows needs about 13.4 GiB" in done[0]["error"]
