import numpy as np
import pytest
import scipy.linalg
import scipy.spatial
import scipy.stats
import torch
from hypothesis import given
from hypothesis import strategies as st

from support import normal
from udabench import blocks

seeds, sizes = st.integers(0, 2**31), st.integers(1, 12)


@given(seeds, st.integers(6, 20), st.integers(6, 20))
def test_bures_with_a_linear_kernel_is_the_closed_form(seed, n, m):
    a, b = normal(seed, n, 4), 2 * normal(seed + 1, m, 4) + 3
    first, second = (np.cov(rows.T, bias=True) for rows in (a.numpy(), b.numpy()))
    root = scipy.linalg.sqrtm(first)
    expected = np.trace(first + second - 2 * scipy.linalg.sqrtm(root @ second @ root))
    assert blocks.bures(a @ a.T, b @ b.T, a @ b.T).item() == pytest.approx(expected.real, abs=1e-6)


@given(seeds, sizes, sizes)
def test_kernel_bures_behaves_like_a_squared_distance(seed, n, m):
    a, b = normal(seed, n, 3), normal(seed + 1, m, 3)
    distance = blocks.kernel_bures(a, b).item()
    assert distance >= -1e-9
    assert blocks.kernel_bures(b, a).item() == pytest.approx(distance, abs=1e-9)
    assert blocks.kernel_bures(1000 * a + 7, 1000 * b + 7).item() == pytest.approx(distance, abs=1e-9)
    assert blocks.kernel_bures(a, a.flip(0)).item() == pytest.approx(0, abs=1e-9)


def test_kernel_bures_passes_gradcheck_at_a_fixed_bandwidth():
    inputs = normal(0, 6, 3).requires_grad_(), normal(1, 5, 3).requires_grad_()
    assert torch.autograd.gradcheck(lambda a, b: blocks.kernel_bures(a, b, bandwidth=2.0), inputs)


def test_the_default_bandwidth_is_the_mean_squared_distance():
    a, b = normal(0, 6, 3), normal(1, 5, 3)
    both = np.concatenate([a, b])
    mean = scipy.spatial.distance.cdist(both, both, "sqeuclidean").mean()
    torch.testing.assert_close(blocks.kernel_bures(a, b), blocks.kernel_bures(a, b, bandwidth=mean))


@pytest.mark.parametrize(
    "rows",
    [torch.ones(8, 4), torch.zeros(8, 4), torch.arange(8.0)[:, None] * torch.ones(4), torch.ones(1, 4)],
    ids=["identical", "zero", "rank-1", "one row"],
)
def test_kernel_bures_is_finite_on_degenerate_batches(rows):
    for other in (rows, 1000 * normal(0, 5, 4).float()):
        a, b = rows.clone().requires_grad_(), other.clone().requires_grad_()
        loss = blocks.kernel_bures(a, b)
        assert all(tensor.isfinite().all() for tensor in (loss, *torch.autograd.grad(loss, (a, b))))


@given(seeds, sizes, sizes)
def test_distances_and_entropy_agree_with_scipy(seed, n, m):
    a, b = normal(seed, n, 3), normal(seed + 1, m, 3)
    np.testing.assert_allclose(blocks.distances(a, b), scipy.spatial.distance.cdist(a, b), atol=1e-6)
    probs = torch.cat([a.softmax(1), torch.eye(3)])
    np.testing.assert_allclose(blocks.entropy(probs), scipy.stats.entropy(probs, axis=1), atol=1e-9)
