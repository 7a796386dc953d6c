"""One peer's table, which prints its mean accuracy.

python -m benchmarks.peer METHOD HEAD STEPS SEEDS DEVICE PROCESSES FILE...
"""

import itertools
import json
import multiprocessing
import sys
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import nn

from benchmarks import plain_loops
from benchmarks.plain_loops import BATCH, HEADS, Head
from udabench.blocks import reverse_gradient
from udabench.devices import single_threaded
from udabench.plugins.registry import Registry
from udabench.training.rescale import Rescale

PLAIN = ("bjda", "wudm")
SKADA_DEEP = ("deepjdot", "dann", "dan", "cdan", "deep-coral", "mcc")
SKADA_SHALLOW = ("coral", "ot-gl")
_domains: list[tuple[np.ndarray, np.ndarray]] = []  # which forked processes share
_SPREAD = Rescale.SPREAD  # every peer gets features scaled as udabench scales a head's input


class _BudgetSpentError(Exception):
    """skada counts epochs, so a callback ends its training after the steps."""


class _Discriminator(nn.Sequential):
    """Of the size of udabench's, in the form that skada expects."""

    def __init__(self, inputs: int, hidden: int, weight: float) -> None:
        first, second = nn.Linear(inputs, hidden), nn.Linear(hidden, hidden)
        super().__init__(first, nn.LeakyReLU(0.2), second, nn.LeakyReLU(0.2), nn.Linear(hidden, 1))
        self.weight = weight

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return super().forward(reverse_gradient(rows, self.weight)).sigmoid()[:, 0]


def _skada_network(method: str, ours: Any, width: int) -> Callable[..., Any]:
    """skada's method with udabench's sizes and weights."""
    from skada import deep

    match method:
        case "deepjdot":
            return partial(deep.DeepJDOT, reg_dist=ours.alpha, reg_cl=ours.label_weight)
        case "dann":
            return partial(deep.DANN, domain_classifier=_Discriminator(width, ours.hidden, ours.weight))
        case "cdan":
            # Without the norm, skada's CDAN diverges on this head.
            norm = nn.LayerNorm(ours.sketch, elementwise_affine=False)
            discriminator = nn.Sequential(norm, _Discriminator(ours.sketch, ours.hidden, ours.weight))
            return partial(deep.CDAN, domain_classifier=discriminator, max_features=ours.sketch)
        case "dan":
            return partial(deep.DAN, reg=ours.weight)
        case "deep-coral":
            return partial(deep.DeepCoral, reg=ours.weight)
    return partial(deep.MCC, reg=ours.weight, T=ours.temperature)


def _skada(method: str, kind: str, rows: np.ndarray, ys: np.ndarray, steps: int, device: str) -> np.ndarray:
    """The rows are the source's, and then the target's."""
    import skada
    from sklearn.linear_model import LogisticRegression
    from sklearn.neighbors import KNeighborsClassifier
    from skorch.callbacks import Callback

    ours: Any = Registry().methods[method]()
    xs, xt = np.split(rows, [len(ys)])
    labels = np.concatenate([ys, np.full(len(xt), -1)])
    domains = np.repeat([1, -1], [len(xs), len(xt)])
    if method in SKADA_SHALLOW:
        if method == "coral":
            pipeline = skada.CORAL(LogisticRegression(alpha=_SPREAD**2 / ours.c))
        else:
            weights = {"reg_e": ours.epsilon * 2 * _SPREAD**2, "reg_cl": ours.weight}
            pipeline = skada.ClassRegularizerOTMapping(KNeighborsClassifier(1), **weights)
        return pipeline.fit(rows, labels, sample_domain=domains).predict(xt)

    class Budget(Callback):
        left = steps

        def on_batch_end(self, net: object, **_: object) -> None:
            self.left -= 1
            if not self.left:
                raise _BudgetSpentError

    head = Head(xs.shape[1], int(ys.max()) + 1, kind)
    network = _skada_network(method, ours, HEADS[kind][-1])(
        head,
        "encoder",
        batch_size=BATCH,
        max_epochs=steps,
        lr=0.01,
        train_split=None,
        device=device,
        optimizer__momentum=0.9,
        optimizer__weight_decay=5e-4,
        callbacks=[Budget()],
        verbose=0,
    )
    with suppress(_BudgetSpentError):
        network.fit(rows, labels, sample_domain=domains)
    return _predict(network.module_.base_module_, torch.from_numpy(xt).to(device))


@torch.no_grad()
def _predict(head: nn.Module, rows: torch.Tensor) -> np.ndarray:
    head.eval()
    return torch.cat([head(block).argmax(1) for block in rows.split(4096)]).cpu().numpy()


def _accuracy(method: str, head: str, steps: int, device: str, task: tuple[int, int], seed: int) -> float:
    (xs, ys), (xt, yt) = (_domains[number] for number in task)
    torch.manual_seed(seed)
    rows = np.concatenate([xs, xt])
    rows *= np.float32(_SPREAD / np.sqrt(xs[:10_000].var(0).sum()))
    xs, xt = np.split(rows, [len(ys)])
    if method in PLAIN:
        tensors = [torch.from_numpy(array).to(device) for array in (xs, ys, xt)]
        predicted = _predict(getattr(plain_loops, method)(*tensors, int(ys.max()) + 1, steps), tensors[2])
    else:
        predicted = _skada(method, head, rows, ys, steps, device)
    return 100 * float(np.mean(predicted == yt))


def main(method: str, head: str, steps: str, seeds: str, device: str, processes: str, *files: str) -> float:
    """Several processes have a thread each, and are forked after the imports so as to pay for those once."""
    for arrays in map(np.load, files):
        _domains.append((arrays["features"].astype(np.float32, copy=False), arrays["labels"]))
    runs = list(itertools.product(itertools.permutations(range(len(files)), 2), range(int(seeds))))
    accuracy = partial(_accuracy, method, head, int(steps), device)
    if processes == "1":
        return float(np.mean(list(itertools.starmap(accuracy, runs))))
    if method not in PLAIN:
        import_module("skada" if method in SKADA_SHALLOW else "skada.deep")
    with single_threaded(), multiprocessing.get_context("fork").Pool(int(processes)) as pool:
        return float(np.mean(pool.starmap(accuracy, runs, chunksize=1)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with redirect_stdout(sys.stderr):
        outcome = main(*sys.argv[1:])
    print(json.dumps(outcome))
