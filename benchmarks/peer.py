"""One peer's table, in a process of its own: `python -m benchmarks.peer METHOD STEPS SEEDS DEVICE FILE...`.

Prints the mean accuracy and the seconds spent after the imports.
"""

import itertools
import json
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from typing import Any

import numpy as np
import torch
from torch import nn

from benchmarks import plain_loops
from benchmarks.plain_loops import BATCH, Head

PLAIN = ("bjda", "wudm")
SKADA_DEEP = ("deepjdot", "dann", "dan", "cdan", "deep-coral", "mcc")
SKADA_SHALLOW = ("coral", "ot-gl")


class _BudgetSpentError(Exception):
    """skada counts epochs, so a callback ends its training after the steps."""


def _skada_network(method: str, head: Head, classes: int) -> Callable[..., Any]:
    """skada's method with udabench's weights for the terms."""
    from functools import partial

    from skada import deep

    from udabench.plugins.registry import Registry

    ours: Any = Registry().methods[method]()
    match method:
        case "deepjdot":
            return partial(deep.DeepJDOT, reg_dist=ours.alpha, reg_cl=ours.label_weight)
        case "dann":
            return partial(deep.DANN, num_features=512)
        case "cdan":
            return partial(deep.CDAN, num_features=512, n_classes=classes, max_features=1024)
        case "dan":
            return partial(deep.DAN, reg=ours.weight)
        case "deep-coral":
            return partial(deep.DeepCoral, reg=ours.weight)
    return partial(deep.MCC, reg=ours.weight, T=ours.temperature)


def _skada(
    method: str, xs: np.ndarray, ys: np.ndarray, xt: np.ndarray, steps: int, device: str
) -> np.ndarray:
    import skada
    from sklearn.neighbors import KNeighborsClassifier
    from skorch.callbacks import Callback

    rows, labels = np.concatenate([xs, xt]), np.concatenate([ys, np.full(len(xt), -1)])
    domains = np.repeat([1, -1], [len(xs), len(xt)])
    if method == "coral":
        return skada.CORAL(KNeighborsClassifier(1)).fit(rows, labels, sample_domain=domains).predict(xt)
    if method == "ot-gl":
        mapping = skada.ClassRegularizerOTMapping(KNeighborsClassifier(1))
        return mapping.fit(rows, labels, sample_domain=domains).predict(xt)

    class Budget(Callback):
        left = steps

        def on_batch_end(self, net: object, **_: object) -> None:
            self.left -= 1
            if not self.left:
                raise _BudgetSpentError

    head = Head(xs.shape[1], int(ys.max()) + 1)
    network = _skada_network(method, head, int(ys.max()) + 1)(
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
    return torch.cat([head(block).argmax(1) for block in rows.split(4096)]).cpu().numpy()


def main(method: str, steps: str, seeds: str, device: str, *files: str) -> dict[str, float]:
    if method not in PLAIN:
        import skada.deep  # noqa: F401
    started = time.perf_counter()
    domains = [
        (arrays["features"].astype(np.float32, copy=False), arrays["labels"])
        for arrays in map(np.load, files)
    ]
    accuracies = []
    for ((xs, ys), (xt, yt)), seed in itertools.product(
        itertools.permutations(domains, 2), range(int(seeds))
    ):
        torch.manual_seed(seed)
        if method not in SKADA_SHALLOW:
            factor = np.float32(17 / np.sqrt(xs[:10_000].var(0).sum()))  # as udabench scales a head's input
            xs, xt = xs * factor, xt * factor
        if method in PLAIN:
            tensors = [torch.from_numpy(array).to(device) for array in (xs, ys, xt)]
            predicted = _predict(
                getattr(plain_loops, method)(*tensors, int(ys.max()) + 1, int(steps)), tensors[2]
            )
        else:
            predicted = _skada(method, xs, ys, xt, int(steps), device)
        accuracies.append(100 * np.mean(predicted == yt))
    return {"accuracy": float(np.mean(accuracies)), "seconds": time.perf_counter() - started}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with redirect_stdout(sys.stderr):
        outcome = main(*sys.argv[1:])
    print(json.dumps(outcome))
