"""The baselines' losses and solvers against skada, POT, scikit-learn and the papers' own matrices."""

import math

import numpy as np
import ot
import pytest
import scipy.linalg
import torch
from scipy.spatial.distance import cdist, jensenshannon
from skada import deep as skada
from skada.deep import losses as skada_losses
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC
from torch.testing import assert_close

from support import make_task
from test_papers import batches, normal
from udabench import blocks
from udabench_methods.confident import Bnm, Mcc
from udabench_methods.coral import recolour
from udabench_methods.dann import Cdan, Dann, pooled_probs
from udabench_methods.deepjdot import DeepJdot
from udabench_methods.jda import mmd_factor
from udabench_methods.kgot import gaussian_map
from udabench_methods.mdd import Mdd
from udabench_methods.moments import Dan, DeepCoral
from udabench_methods.ot_gl import OtGl
from udabench_methods.rsda import trust
from udabench_methods.scda import Scda
from udabench_methods.spl import Spl

HALF_WAY = torch.tensor(0.5, dtype=torch.float64)


def loss_of(method):
    """The method's first term, and the batches behind it."""
    source, target = batches(method)
    return next(iter(method.loss(source, target, HALF_WAY).values())), source, target


def power(matrix, exponent):
    return scipy.linalg.fractional_matrix_power(matrix, exponent).real


def test_deep_coral_equals_skadas_in_value_and_gradient():
    ours, source, target = loss_of(DeepCoral(weight=1))
    theirs = skada_losses.deepcoral_loss(source.embedding, target.embedding)
    assert_close(ours, theirs, rtol=1e-9, atol=0)
    gradients = (torch.autograd.grad(loss, target.embedding)[0] for loss in (ours, theirs))
    assert_close(*gradients, rtol=1e-6, atol=1e-15)


def test_mcc_equals_skadas():
    ours, _, target = loss_of(Mcc(weight=1))
    assert_close(ours, skada_losses.mcc_loss(target.logits, T=2.5, eps=0))


def test_deepjdot_equals_skadas():
    ours, source, target = loss_of(method := DeepJdot(trim=False))
    uniform = torch.full((16,), 1 / 16, dtype=torch.float64)
    tensors = source.labels, target.logits, source.embedding, target.embedding
    assert_close(
        ours, skada_losses.deepjdot_loss(*tensors, method.alpha, method.label_weight, uniform, uniform)
    )


@pytest.mark.parametrize(
    ("method", "oracle"), [(Dann(), skada.DANNLoss), (Cdan(reweight=False), skada.CDANLoss)]
)
def test_the_domain_loss_is_half_of_skadas_which_sums_the_domains(method, oracle):
    source, target = batches(method)
    with torch.random.fork_rng():  # so that both calls drop the same units
        ours = next(iter(method.loss(source, target, HALF_WAY).values()))
    in_target = (-method.odds(source, target, HALF_WAY)).sigmoid().float().chunk(2)
    theirs = oracle()(*in_target, features_s=source.embedding, features_t=target.embedding)
    assert_close(2 * ours.float(), theirs)


def test_mdd_equals_skadas_taken_row_by_row_without_smoothing():
    """On a batch, skada's target term pairs each row with every row's pseudo-label."""
    ours, source, target = loss_of(method := Mdd())
    oracle, (on_source, on_target) = (
        skada.MDDLoss(method.margin),
        method.odds(source, target, HALF_WAY).chunk(2),
    )
    oracle.disc_criterion_t.smoothing = 0
    theirs = [oracle(source.logits, target.logits[[i]], on_source, on_target[[i]]) for i in range(16)]
    assert_close(ours, torch.stack(theirs).mean(), rtol=1e-5, atol=0)


def test_mmd_is_skadas_given_its_laplacian_kernel_and_the_diagonal():
    a, b = normal(0, 9, 3), normal(1, 7, 3) + 1
    kernel = blocks.gaussian_kernel(blocks.pooled_squares(a, b).sqrt(), bandwidth=1.0, scales=(1, 3))
    diagonals = sum((2 - block.mean()) / (len(block) - 1) for block in (kernel[:9, :9], kernel[9:, 9:]))
    theirs = skada_losses.dan_loss(a, b, sigmas=np.array([1.0, 3.0]))
    assert_close(blocks.mmd(kernel, 9) + diagonals, theirs)


def test_dan_is_the_unbiased_mmd_under_five_gaussians():
    ours, source, target = loss_of(Dan(weight=1))
    rows = torch.cat([source.embedding, target.embedding]).detach().numpy()
    mean = cdist(rows, rows, "sqeuclidean").mean()
    kernel = sum(rbf_kernel(rows, gamma=1 / (mean * 2.0**k)) for k in range(-2, 3)) - 5 * np.eye(32)
    within = (kernel[:16, :16].sum() + kernel[16:, 16:].sum()) / (16 * 15)
    assert ours.item() == pytest.approx(within - 2 * kernel[:16, 16:].mean())


def test_bnm_is_minus_the_mean_singular_value():
    ours, _, target = loss_of(Bnm(weight=1))
    assert ours.item() == pytest.approx(-scipy.linalg.svdvals(target.probs.detach()).mean())


def test_scda_averages_scipys_jensen_shannon_divergence_over_pairs():
    ours, source, target = loss_of(Scda(weight=1, threshold=0))
    q_s, q_t = ((side.logits / 10).softmax(1).detach() for side in (source, target))
    pairs = [(i, j) for i in range(16) for j in range(16)]
    within = [
        jensenshannon(q_s[i], q_s[j]) ** 2
        for i, j in pairs
        if i != j and source.labels[i] == source.labels[j]
    ]
    across = [jensenshannon(q_s[i], q_t[j]) ** 2 for i, j in pairs if source.labels[i] == q_t[j].argmax()]
    assert ours.item() == pytest.approx(-0.5 * 100 * (np.mean(within) + np.mean(across)))


def test_a_reversed_gradient_leaves_the_rows_alone():
    rows = normal(0, 3, 2).requires_grad_()
    passed = blocks.reverse_gradient(rows, 0.25)
    assert torch.equal(passed, rows)
    assert_close(torch.autograd.grad(passed.square().sum(), rows)[0], -0.5 * rows)


def test_cdans_sketch_keeps_the_outer_products_inner_products():
    source, target = batches(Cdan(sketch=20_000, hidden=1))
    model, rows = source.model, torch.cat([source.embedding, target.embedding]).detach()
    probs = pooled_probs(source, target)
    sketch, exact = model.row_sketch(rows) * (probs @ model.class_sketch), (rows @ rows.T) * (probs @ probs.T)
    assert (sketch @ sketch.T - exact).norm() < 0.05 * exact.norm()


def test_class_discriminators_equal_separate_ones_on_weighted_rows():
    module, rows, probs = (
        blocks.ClassDiscriminators(5, 3, 4).double(),
        normal(0, 6, 5),
        normal(1, 6, 4).softmax(1),
    )
    torch.nn.init.normal_(module.first_bias)
    for c, weight in enumerate(module.first[0].weight.chunk(4)):
        hidden = torch.nn.functional.leaky_relu(probs[:, [c]] * rows @ weight.T + module.first_bias[c], 0.2)
        assert_close(module(rows, probs)[c], hidden @ module.last[c] + module.last_bias[c])


def test_the_subspace_distance_tends_to_that_of_the_projectors():
    a, b = normal(0, 5, 20), normal(1, 6, 20)
    first, second = (np.linalg.pinv(x - x.mean(0)) @ (x - x.mean(0)) for x in (a.numpy(), b.numpy()))
    assert blocks.subspace_distance(a, b, 1e-7).item() == pytest.approx(
        ((first - second) ** 2).sum() / 11, 1e-5
    )


def test_rsda_trusts_the_rows_near_their_class_and_not_the_stragglers():
    angles = torch.cat([0.2 + 0.02 * normal(0, 40).abs(), torch.tensor([0.7, 0.9, 1.1])])
    weights = trust(torch.cat([angles, 2 * angles]), blocks.one_hot(torch.arange(86) // 43, 3)).view(2, 43)
    assert weights[:, :40].mean() > 0.8
    assert not weights[:, 40:].any()


@pytest.mark.parametrize("epsilon", [1.0, 0.05])
def test_sinkhorn_equals_pots_balanced_and_unbalanced_plans(epsilon):
    cost, a, b = blocks.squared_distances(normal(0, 7, 2), normal(1, 9, 2)), ot.unif(7), ot.unif(9)
    limits = {"numItermax": 10_000, "stopThr": 1e-12}
    balanced = ot.sinkhorn(a, b, cost.numpy(), epsilon, **limits)
    np.testing.assert_allclose(
        blocks.sinkhorn_plan(cost, epsilon, rounds=1000, tolerance=1e-12), balanced, atol=1e-8
    )
    relaxed = ot.sinkhorn_unbalanced(a, b, cost.numpy(), epsilon, 0.5, c=np.ones((7, 9)), **limits)
    np.testing.assert_allclose(blocks.sinkhorn_plan(cost, epsilon, 0.5, rounds=30), relaxed, atol=1e-8)


def test_sinkhorn_survives_costs_whose_exponentials_vanish():
    cost = 1000 * blocks.squared_distances(normal(0, 8, 2), normal(1, 8, 2)).float()
    assert_close(blocks.sinkhorn_plan(cost, 0.01).sum(0), torch.full((8,), 1 / 8))
    assert blocks.sinkhorn_plan(cost + 1000, 0.01, tau=0.5).sum() < 1e-9


def test_the_group_lasso_plan_is_optimal_and_no_worse_than_pots():
    task = make_task(dtype=torch.float64, per_class=5)
    cost = blocks.squared_distances(task.source_features, task.target_features)
    ours = OtGl(epsilon=0.2, weight=0.5, rounds=200).plan(cost / cost.mean(), task.source_labels).numpy()
    cost, a, b = (cost / cost.mean()).numpy(), ot.unif(20), ot.unif(24)

    def norms(plan):
        return np.linalg.norm(plan.reshape(4, 5, 24), axis=1)

    def objective(plan):
        return (plan * (cost + 0.2 * np.log(plan))).sum() + 0.5 * norms(plan).sum()

    # The problem is convex, so its optimum is the plan that solves its own linearisation.
    best_reply = ot.sinkhorn(a, b, cost + 0.5 * ours / norms(ours).repeat(5, axis=0), 0.2)
    assert np.abs(ours - best_reply).sum() < 0.01
    theirs = ot.da.sinkhorn_l1l2_gl(a, task.source_labels.numpy(), b, cost, 0.2, 0.5, 200)
    assert objective(ours) < objective(theirs) + 1e-6


@pytest.mark.parametrize("width", [4, 30])
def test_coral_is_the_closed_form(width):
    source, target = normal(0, 12, width), 3 * normal(1, 10, width) + 1
    ridge = 0.5 * (source.var(0, correction=0).mean() + target.var(0, correction=0).mean()).item() / 2
    first, second = (np.cov(rows.T.numpy()) + ridge * np.eye(width) for rows in (source, target))
    expected = (source - source.mean(0)).numpy() @ power(first, -0.5) @ power(second, 0.5)
    np.testing.assert_allclose(recolour(source, target, 0.5), expected, atol=1e-8)


def test_kgot_with_a_linear_kernel_is_the_gaussian_transport_map():
    source, target = (x - x.mean(0) for x in (normal(0, 12, 3), normal(1, 10, 3) @ normal(2, 3, 3)))
    first, second = (np.cov(rows.T.numpy(), bias=True) for rows in (source, target))
    matrix, _ = ot.gaussian.bures_wasserstein_mapping(np.zeros(3), np.zeros(3), first, second)
    np.testing.assert_allclose(gaussian_map(source @ target.T) @ target, source.numpy() @ matrix, atol=1e-7)


def test_jdas_factor_gives_the_papers_mmd_matrix():
    labels, guesses = np.array([0, 0, 1, 2, 2]), np.array([0, 2, 2, 2])
    gaps = [
        np.r_[(labels == c) / (labels == c).sum(), -1 * (guesses == c) / (guesses == c).sum()] for c in (0, 2)
    ]
    gaps.append(math.sqrt(3) * np.r_[np.full(5, 1 / 5), np.full(4, -1 / 4)])
    matrix = sum(np.outer(gap, gap) for gap in gaps)
    factor = mmd_factor(*(torch.eye(3).double()[side] for side in (labels, guesses)))
    np.testing.assert_allclose(factor @ factor.T, matrix / np.linalg.norm(matrix), atol=1e-12)


def test_spls_subspace_solves_the_papers_eigenproblem():
    rows, members = normal(0, 20, 6), blocks.one_hot(torch.arange(20) % 4, 3)  # a quarter have no label
    x, similar = rows.numpy().T, (members.double() @ members.double().T).numpy()
    degrees = np.diag(similar.sum(1))
    _, vectors = scipy.linalg.eigh(x @ degrees @ x.T, x @ (degrees - similar) @ x.T + np.eye(6))
    np.testing.assert_allclose(
        Spl(dimensions=2).subspace(rows, members).abs(), abs(vectors[:, :-3:-1]), atol=1e-9
    )


@pytest.mark.parametrize("shape", [(20, 6), (6, 20)])
def test_pca_equals_scikit_learns(shape):
    rows = normal(0, *shape)
    np.testing.assert_allclose(
        blocks.pca(rows, 3)(rows).abs(), abs(PCA(3).fit_transform(rows.numpy())), atol=1e-9
    )


@pytest.mark.parametrize("classes", [2, 4])
def test_the_svm_votes_as_scikit_learns_does_with_a_class_absent(classes):
    task = make_task(dtype=torch.float64, classes=classes)
    rows, labels = task.source_features, task.source_labels + 1
    ours = blocks.LinearSvm(12, classes + 1).fit(rows, labels, 1.0)(task.target_features)
    theirs = SVC(kernel="linear").fit(rows.numpy(), labels.numpy()).predict(task.target_features.numpy())
    assert ours.argmax(1).tolist() == theirs.tolist()
