"""The maths of the two papers' methods, against independent oracles."""

import itertools
import math
from types import SimpleNamespace

import numpy as np
import ot
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from torch.nn.functional import binary_cross_entropy_with_logits

import udabench
from support import make_task, normal, slow
from udabench import Batch, blocks
from udabench.blocks.spectral import polar_by_products
from udabench_methods.bjda import Bjda
from udabench_methods.deepjdot import DeepJdot
from udabench_methods.ruda import Ruda
from udabench_methods.wudm import Wudm, with_flow_gradient

seeds = st.integers(0, 2**31)


def batches(method, rows=16):
    task = make_task(dtype=torch.float64)
    model = method.new_model(task)
    source = Batch(model, task.source_features[::2][:rows], {"labels": task.source_labels[::2][:rows]})
    return source, Batch(model, task.target_features[::4][:rows], {})


@pytest.mark.parametrize("shape", [(10, 10), (6, 9)])
def test_ipot_converges_to_pots_exact_plan(shape):
    cost = blocks.squared_distances(normal(0, shape[0], 3), normal(1, shape[1], 3))
    exact = ot.emd(ot.unif(shape[0]), ot.unif(shape[1]), cost.numpy())
    errors = [
        np.abs(blocks.ipot_plan(cost, 0.1, iterations).numpy() - exact).max() for iterations in (10, 3000)
    ]
    assert errors[1] < 1e-5 < errors[0]


def test_the_deepjdot_loss_equals_one_computed_with_pot():
    method = DeepJdot(trim=False)
    source, target = batches(method)
    with torch.no_grad():
        cost = method.alpha * cdist(source.embedding, target.embedding, "sqeuclidean")
        cost -= method.label_weight * np.eye(4)[source.labels] @ target.probs.log().numpy().T
        assert method.loss(source, target, 0)["transport"].item() == pytest.approx(ot.emd2([], [], cost))
    assert method.stages()[0].balanced


@pytest.mark.parametrize("step", [1.0, math.inf])
def test_the_particles_recover_a_gaussian_posterior(step):
    """A Gaussian likelihood under a Gaussian prior has a posterior in closed form."""
    evidence, prior = 4.0, 2.0
    centre, curvature = torch.tensor([1.0, -2.0]).double(), torch.tensor([[1.0, 0.6], [0.6, 2.0]]).double()
    covariance = torch.linalg.inv(evidence * curvature + prior * torch.eye(2))
    particles = normal(0, 80, 2).requires_grad_()
    previous, optimizer = particles.detach().clone(), torch.optim.Adam([particles], 0.03)
    for _ in range(400):
        optimizer.zero_grad()
        errors = with_flow_gradient(particles, previous, torch.tensor(evidence), prior, step) - centre
        (0.5 * (errors @ curvature * errors).sum()).backward()
        optimizer.step()
    torch.testing.assert_close(
        particles.mean(0), covariance @ (evidence * curvature) @ centre, atol=0.02, rtol=0
    )
    torch.testing.assert_close(particles.T.cov(correction=0), covariance, atol=0.02, rtol=0)


def test_the_transport_term_pulls_each_particle_to_its_match():
    def gradient(step):
        particles = now.clone().requires_grad_()
        same = with_flow_gradient(particles, before[order].clone(), torch.tensor(1.0), 0.1, step)
        (0 * same).sum().backward()
        return particles.grad

    now, order = normal(0, 5, 200), [2, 0, 1, 4, 3]
    before = now + 0.01 * normal(1, 5, 200)
    torch.testing.assert_close(gradient(0.5) - gradient(math.inf), (now - before) / 5 / 0.5)


def test_addas_losses_are_binary_cross_entropies():
    odds, fooled, weights = normal(0, 3, 8), normal(1, 3, 4), normal(2, 8).abs()
    from_source = (torch.arange(8) < 4).double()
    losses = blocks.adda_losses(odds, fooled, weights)
    errors = [binary_cross_entropy_with_logits(one, from_source, weights) for one in odds]
    torch.testing.assert_close(losses["discriminator"], 2 * sum(errors))
    fooling = binary_cross_entropy_with_logits(fooled, torch.ones_like(fooled), weights[4:])
    torch.testing.assert_close(losses["encoder"], fooling)


def test_wudm_reduces_to_ruda():
    task, settings = make_task(dtype=torch.float64), {"steps": 16, "batch_size": 8, "encoder_lr": 1e-3}
    ruda = Ruda(**settings).fit(task)(task.target_features)
    reduced = {"particles": 1, "reweight": False, "prior": 0, "flow_step": math.inf}
    reduced["adversary_source_share"] = Ruda().adversary_source_share
    torch.testing.assert_close(Wudm(**settings, **reduced).fit(task)(task.target_features), ruda)
    weighted = Wudm(**settings, **reduced | {"reweight": True}).fit(task)(task.target_features)
    assert not torch.allclose(weighted, ruda)


def test_wudms_weights_mix_entropy_with_the_top_eigenvalue():
    odds = 2 * normal(0, 5, 7)
    outputs = np.stack([odds.sigmoid(), 1 - odds.sigmoid()], axis=-1)
    entropy = -(outputs * np.log(outputs)).sum(-1).mean(0) / np.log(2)
    spread = np.array([np.linalg.eigvalsh(np.cov(outputs[:, row].T))[-1] for row in range(7)])
    np.testing.assert_allclose(Wudm(mix=0.3).row_weights(odds), 0.3 * entropy + 0.7 * spread / spread.max())


def test_batched_perceptrons_equal_separate_ones():
    torch.manual_seed(0)
    together = blocks.Perceptrons(3, 4, 6, 2)
    torch.manual_seed(0)
    apart, rows = [blocks.Perceptron(4, 6, 2) for _ in range(3)], normal(0, 5, 4).float()
    torch.testing.assert_close(together(rows), torch.stack([one(rows) for one in apart]))


@given(seeds)
def test_the_triplet_loss_equals_a_loop_over_triplets(seed):
    rows, rng = normal(seed, 9, 2), np.random.default_rng(seed)
    labels, kept, gaps = rng.integers(3, size=9), rng.random(9) < 0.8, cdist(rows, rows)
    hinges = [
        gaps[anchor, positive] - gaps[anchor, negative] + 0.5
        for anchor, positive, negative in itertools.permutations(np.flatnonzero(kept), 3)
        if labels[anchor] == labels[positive] != labels[negative]
    ]
    loss = blocks.triplet_loss(torch.tensor(gaps), torch.tensor(labels), 0.5, torch.tensor(kept))
    assert loss.item() == pytest.approx(np.mean([hinge for hinge in hinges if hinge > 0] or [0]))
    fading = blocks.triplet_loss(torch.tensor(gaps), torch.tensor(labels), 0.5, torch.tensor(kept), True)
    assert fading.item() == pytest.approx(np.maximum(hinges or [0], 0).mean())


@given(seeds, st.integers(0, 6))
def test_masking_rows_out_of_bures_equals_dropping_them(seed, count):
    a, b = normal(seed, 5, 3), normal(seed + 1, 6, 3)
    masked = blocks.kernel_bures(a, b, 2.0, kept=torch.arange(6) < count)
    assert masked.item() == pytest.approx(
        blocks.kernel_bures(a, b[:count], 2.0).item() if count else 0, abs=1e-9
    )


def test_the_gpus_polar_factor_gives_the_nuclear_norm():
    kernel = blocks.gaussian_kernel(blocks.squared_distances(normal(0, 128, 20), normal(1, 128, 20))).float()
    for matrix in (kernel - kernel.mean(0), torch.ones(8, 8), torch.zeros(8, 8)):
        assert (polar_by_products(matrix) * matrix).sum().item() == pytest.approx(
            torch.linalg.svdvals(matrix).sum().item(), rel=1e-3
        )


def test_local_mmd_with_certain_predictions_is_the_mean_mmd_within_classes():
    a, b, labels = normal(0, 6, 3), normal(1, 6, 3), torch.tensor([0, 0, 0, 1, 1, 2])
    guesses = torch.tensor([0, 0, 1, 1, 1, 1])
    squares = cdist(*[np.concatenate([a, b])] * 2, "sqeuclidean")
    kernel = sum(np.exp(-squares / (scale * squares.mean())) for scale in blocks.DAN_SCALES)
    groups = [(np.flatnonzero(labels == c), 6 + np.flatnonzero(guesses == c)) for c in (0, 1)]
    within = [kernel[s][:, s].mean() + kernel[t][:, t].mean() - 2 * kernel[s][:, t].mean() for s, t in groups]
    assert blocks.local_mmd(a, b, labels, torch.eye(3).double()[guesses]).item() == pytest.approx(
        np.mean(within)
    )


@pytest.mark.parametrize("alignment", ["wasserstein", slow("density"), slow("lmmd")])
def test_each_ablation_of_bjda_meets_the_contract(alignment):
    findings = udabench.check_method(Bjda(alignment=alignment))
    assert [finding.check for finding in findings if finding.verdict != "ok"] == ["source-free"]


def test_deepjdot_leaves_out_the_matches_that_unequal_classes_force():
    """Three of four target rows are of class 0, so one of them is matched with a source row of class 1."""
    model = SimpleNamespace(num_classes=2)
    rows = torch.eye(2)
    source = SimpleNamespace(model=model, labels=torch.tensor([0, 0, 1, 1]), embedding=rows[[0, 0, 1, 1]])
    logits = 20 * rows[[0, 0, 0, 1]]
    target = SimpleNamespace(embedding=rows[[0, 0, 0, 1]], logits=logits, probs=logits.softmax(1))
    whole, trimmed = (
        DeepJdot(alpha=1, label_weight=1, trim=trim).loss(source, target, torch.tensor(1.0))["transport"]
        for trim in (False, True)
    )
    assert (whole.item(), trimmed.item()) == pytest.approx(((2 + 20) / 4, 0), abs=1e-4)
