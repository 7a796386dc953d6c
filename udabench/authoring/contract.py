"""`udabench plugin check`: the contract that built-in methods meet, on small generated tasks."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import torch

from udabench.devices import choose_device, seed_generators, single_threaded
from udabench.errors import UdabenchError
from udabench.methods.method import Method, Task
from udabench.plugins.frames import explain
from udabench.plugins.registry import PluginFiles, Registry
from udabench.runs.jobs import device_for, stackable
from udabench.runs.outcome import predict
from udabench.training.loss_method import LossMethod
from udabench.variants.settings import MethodSpec, configure_one

_CLASSES, _WIDTH = 4, 12


@dataclass(frozen=True)
class Finding:
    check: str
    verdict: Literal["ok", "no", "failed"]  # "no" is for what a method may do without
    detail: str = ""


class ContractError(UdabenchError):
    """A method fails a check."""


def check_method(method: MethodSpec, *, plugins: PluginFiles = ()) -> list[Finding]:
    """Run every check. Raises if one fails, saying how to fix it, so a call is a whole test."""
    found = examine_method(method, plugins)
    if failed := [finding for finding in found if finding.verdict == "failed"]:
        raise ContractError("\n\n".join(f"{finding.check}: {finding.detail}" for finding in failed))
    return found


def examine_method(spec: MethodSpec, plugins: PluginFiles = ()) -> list[Finding]:
    known = Registry(plugins).methods if isinstance(spec, str) else {}
    method = configure_one(spec, known, {}, None)
    if isinstance(method, LossMethod):
        method = replace(method, steps=3, epochs=0, batch_size=8, head="mlp")
    findings: list[Finding] = []
    with single_threaded(), redirect_stdout(sys.stderr):
        for name, (check, fix) in (_REQUIRED | _OPTIONAL).items():
            try:
                findings.append(Finding(name, "ok", check(method) or ""))
            except Exception as error:
                detail = f"{explain(error, method.__module__)}\nFix: {fix}"
                findings.append(Finding(name, "no" if name in _OPTIONAL else "failed", detail))
                if len(findings) == 1:  # the others would only repeat it
                    break
    return findings


def _task(seed: int = 0, dtype: torch.dtype = torch.float32, device: str | torch.device = "cpu") -> Task:
    """Gaussian classes; the target is shifted, and its size depends on the seed."""
    rng, labels = np.random.default_rng(seed), np.arange(40) % _CLASSES
    centres = rng.normal(0, 2, (_CLASSES, _WIDTH))[labels]
    source, target = rng.normal(centres), rng.normal(centres + rng.normal(size=_WIDTH))
    rows = partial(torch.tensor, dtype=dtype, device=device)
    return Task(rows(source), torch.tensor(labels, device=device), rows(target[3 + seed :]), _CLASSES, seed)


def _probs(method: Method, task: Task, seed: int = 0) -> np.ndarray:
    seed_generators(seed)
    return predict(method.fit(task), task.target_features, task.num_classes)


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise ContractError(problem)


def _shapes(method: Method) -> None:
    predictor = method.fit(_task())
    for rows in (_task().target_features, _task(1).target_features, _task(1).target_features[:1]):
        predict(predictor, rows, _CLASSES)


def _repeats(method: Method) -> None:
    first = _probs(method, _task())
    _require(np.array_equal(first, _probs(method, _task())), "Two fits with one seed differ.")
    if method.deterministic:
        other = _probs(method, replace(_task(), seed=1), seed=1)
        _require(np.array_equal(first, other), "It is declared `deterministic`, but the seed changes it.")


def _inputs_unchanged(method: Method) -> None:
    _probs(method, task := _task())
    for name, value in vars(_task()).items():
        _require(not torch.is_tensor(value) or value.equal(getattr(task, name)), f"It changed task.{name}.")


def _absent_class(method: Method) -> None:
    task = _task()
    _probs(method, replace(task, source_labels=task.source_labels.where(task.source_labels != 1, 0)))


def _on_features(change: Callable[[torch.Tensor], torch.Tensor], method: Method) -> None:
    task = _task()
    _probs(
        method,
        replace(
            task, source_features=change(task.source_features), target_features=change(task.target_features)
        ),
    )


def _single_rows(method: Method) -> None:
    _probs(method, replace(_task(), target_features=_task().target_features[:1]))
    if isinstance(method, LossMethod):
        _probs(replace(method, batch_size=1), _task())


def _many_classes(method: Method) -> None:
    _probs(method, replace(_task(), num_classes=50))


def _device(method: Method) -> str:
    if (gpu := device_for(method, choose_device(None))).type != "cpu":
        _probs(method, _task(device=gpu))
        return f"Ran on {gpu}."
    task = _task()
    try:
        with torch.device("meta"):  # a tensor made without a device now lands apart from the task's
            method.fit(task)(task.target_features)
    except Exception as error:
        if "expected device" in str(error) or "same device" in str(error):
            raise
        return "No fault found, but there is no GPU here and the simulation of one stopped early."
    return "Simulated: there is no GPU here."


def _stacks(method: Method) -> None:
    if not stackable(method):
        raise ContractError("It has a `fit` of its own.")
    method, tasks = replace(method, steps=10), [_task(seed, torch.float64) for seed in range(2)]
    for task, model in zip(tasks, method.fit_together(tasks), strict=True):
        together = predict(model, task.target_features, _CLASSES)
        _require(np.allclose(together, _probs(method, task), 0, 1e-6), "Stacked and single runs differ.")


def _restores(method: Method) -> None:
    task = _task()
    predictor = method.fit(task)
    if not isinstance(predictor, torch.nn.Module):
        raise ContractError("Its predictor is not a torch module.")
    before, after = (
        predict(p, task.target_features, _CLASSES)
        for p in (predictor, method.restore(predictor.state_dict()))
    )
    _require(np.allclose(before, after, 0, 1e-6), "The restored predictor differs.")


Checks = dict[str, tuple[Callable[[Method], str | None], str]]  # each with its fix

_FINITE = "Clamp denominators, and the arguments of sqrt and log, as in x.clamp(min=1e-12)."
_REQUIRED: Checks = {
    "shapes": (
        _shapes,
        "Return a function from any rows, unseen ones too, to (rows, num_classes) probabilities.",
    ),
    "determinism": (
        _repeats,
        "Draw from the global generators of torch or NumPy; keep no state between fits.",
    ),
    "unmodified inputs": (_inputs_unchanged, "Copy before changing: x = x - mean, not x -= mean."),
    "an absent class": (
        _absent_class,
        "Size things by task.num_classes, and mask classes that have no rows.",
    ),
    "identical rows": (partial(_on_features, torch.ones_like), _FINITE),
    "rank-1 features": (partial(_on_features, lambda rows: rows[:, :1].repeat(1, _WIDTH)), _FINITE),
    "features times 1000": (
        partial(_on_features, lambda rows: 1000 * rows),
        "Scale by a statistic of the data.",
    ),
    "a single row": (_single_rows, "Do not divide by rows - 1 or take an unbiased variance. " + _FINITE),
    "more classes than rows": (_many_classes, "Mask classes that have no rows. " + _FINITE),
    "device": (_device, "Make tensors beside the data: torch.eye(n, device=x.device), or x.new_zeros(n)."),
}
_OPTIONAL: Checks = {
    "can be stacked": (
        _stacks,
        "To be fast on a GPU, be a LossMethod whose loss has no .item(), random draws, boolean indexing or "
        "`if` on a tensor. Use masks, and keep state in buffers.",
    ),
    "can be saved": (_restores, "Return a torch module, and rebuild it from its state_dict in `restore`."),
}
