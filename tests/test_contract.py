"""What every registered method must do."""

from dataclasses import replace

import pytest
import torch

import udabench
from support import make_task
from udabench.plugins.registry import Registry

METHODS = {
    name: cls for name, cls in Registry().methods.items() if cls.__module__.startswith("udabench_methods")
}
DEEP = [name for name, cls in METHODS.items() if issubclass(cls, udabench.LossMethod)]

DEGENERATE = {
    "identical rows": lambda t: replace(
        t, source_features=t.source_features * 0 + 1, target_features=t.target_features * 0 + 1
    ),
    "rank 1": lambda t: replace(t, source_features=t.source_features[:, :1].repeat(1, 12)),
    "one target row": lambda t: replace(t, target_features=t.target_features[:1]),
    "more classes than rows": lambda t: replace(t, num_classes=70),
    "times 1000": lambda t: replace(
        t, source_features=t.source_features * 1000, target_features=t.target_features * 1000
    ),
}


def quick(name, steps=3, batch_size=8):
    return METHODS[name](steps=steps, batch_size=batch_size) if name in DEEP else METHODS[name]()


def predict(method, task):
    torch.manual_seed(0)
    probs = method.fit(task)(task.target_features).detach()
    assert probs.shape == (len(task.target_features), task.num_classes)
    torch.testing.assert_close(probs.sum(1), torch.ones(len(probs)))
    return probs


@pytest.mark.parametrize("name", METHODS)
def test_a_fit_repeats_and_leaves_its_inputs_alone(name):
    task = make_task()
    assert torch.equal(predict(quick(name), task), predict(quick(name), task))
    torch.testing.assert_close(vars(task), vars(make_task()), rtol=0, atol=0)


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_data_gives_probabilities(name, case):
    predict(quick(name), DEGENERATE[case](make_task()))


@pytest.mark.parametrize("name", DEEP)
def test_a_batch_of_one_gives_probabilities(name):
    predict(quick(name, batch_size=1), make_task())


@pytest.mark.parametrize("name", DEEP)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_stacked_runs_agree_with_single_runs_over_ten_steps(name, device):
    tasks = [make_task(seed, torch.float64, per_class=10 + seed, device=device) for seed in range(2)]
    method = quick(name, steps=10)
    for task, stacked in zip(tasks, method.fit_together(tasks), strict=True):
        single = method.fit(task)
        torch.testing.assert_close(
            stacked(task.target_features), single(task.target_features), atol=1e-6, rtol=0
        )
