"""`udabench plugin check`: the contract that built-in methods meet, on small generated tasks."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from typing import Literal

import numpy as np
import torch

from udabench.arguments import listed
from udabench.devices import choose_device, seed_generators, single_threaded
from udabench.errors import UdabenchError
from udabench.methods.method import (
    ClassNames,
    Method,
    Task,
    WithheldError,
    as_fields,
    map_tensors,
    rows_of,
    side_of,
    tensors_of,
)
from udabench.methods.predictor import PredictionError, predict
from udabench.methods.settings import MethodSpec, configure_one
from udabench.plugins.code import folder_of
from udabench.plugins.frames import explain
from udabench.plugins.loading import as_plugin
from udabench.plugins.registry import PluginFiles, Registry
from udabench.plugins.values import attributes_named
from udabench.training.heads import PIXEL_HEADS
from udabench.training.loss_method import LossMethod, device_for, fine_tunes, uses_shared_loop
from udabench.training.source_free import fit_by_the_rules
from udabench.training.stack_check import check_stacking

_CLASSES, _WIDTH, _ROWS, _BATCH_SIZE = 4, 12, 80, 16
_CLAMP = "Clamp denominators, and the arguments of sqrt and log, as in x.clamp(min=1e-12)."
_MOST_STEPS = 2000  # that the search for a term's gradient takes
_HOOKS = (
    "loss",
    "build",
    "optimizer",
    "stages",
    "objective",
    "source_stage",
    "diagnose",
    "unknown_score",
    "fit",
)


@dataclass(frozen=True)
class Finding:
    check: str
    verdict: Literal["ok", "no", "failed"]  # "no" is for what a method may do without
    detail: str = ""


class ContractError(UdabenchError):
    """A method fails a check."""


def check_method(method: MethodSpec, *, plugins: PluginFiles = ()) -> list[Finding]:
    """Hold a method to the contract that the built-in ones meet, as `udabench plugin check` does.

    A failed check raises a `UdabenchError` that says how to fix it, so one call is a whole test.

    Parameters
    ----------
    method : str, Method class or Method
    plugins : list of paths
        Plugin files in which to look for a name.

    Returns
    -------
    list
        For each `check`, its `verdict` and `detail`. A verdict is "ok", or "no" for an optional ability.

    Examples
    --------
    >>> udabench.check_method("1nn")[0]
    Finding(check='shapes', verdict='ok', detail='')
    """
    findings = examine_method(method, plugins)
    if failed := [finding for finding in findings if finding.verdict == "failed"]:
        raise ContractError("\n\n".join(f"{finding.check}: {finding.detail}" for finding in failed))
    return findings


def examine_method(spec: MethodSpec, plugins: PluginFiles = ()) -> list[Finding]:
    known = Registry(plugins).methods if isinstance(spec, str) else {}
    method = whole = configure_one(spec, known, {}, None)
    if isinstance(method, LossMethod):
        whole = replace(method, head="mlp") if method.head in PIXEL_HEADS else method  # these are no images
        whole = replace(whole, finetune="none") if fine_tunes(whole) else whole
        method = replace(whole, steps=3, epochs=0, batch_size=_BATCH_SIZE)
    findings: list[Finding] = []
    with single_threaded(), as_plugin(type(method), folder_of(type(method))):
        for name, check in _CHECKS.items():
            try:
                findings.append(Finding(name, "ok", check.run(whole if check.in_full else method) or ""))
            except Exception as error:
                detail = [explain(error, method.__module__), _hint(error, check)]
                verdict: Literal["no", "failed"] = "no" if check.may_do_without(error) else "failed"
                findings.append(Finding(name, verdict, "\n".join(filter(None, detail))))
                if len(findings) == 1:  # the others would only repeat it
                    break
    return findings


def _hint(error: Exception, check: Check) -> str:
    """A check's fix suits the fault that it looks for. Any other error speaks for itself."""
    if "k out of range" in str(error):
        return f"`topk` or `kthvalue` asks for more than there are. {check.sizes}"
    if isinstance(error, FloatingPointError | torch.linalg.LinAlgError):
        return f"Fix: {check.fix_if_not_finite}"
    return f"Fix: {check.fix}" if check.fix and isinstance(error, check.finds) else ""


def _task(seed: int = 0, device: str | torch.device = "cpu") -> Task:
    """Gaussian classes. The target is shifted, and has a size of its own."""
    rng, labels = np.random.default_rng(seed), np.arange(_ROWS) % _CLASSES
    names = rng.normal(0, 2, (_CLASSES, _WIDTH))
    centres = names[labels]
    source, target = rng.normal(centres), rng.normal(centres + rng.normal(size=_WIDTH))
    rows = partial(torch.tensor, dtype=torch.float32, device=device)
    task = Task(rows(source), torch.tensor(labels, device=device), rows(target[3:]), _CLASSES, seed)
    spreads = np.array([0.1, 0.5])[:, None, None] * np.ones((2, 3, 1))  # of three weak and three strong views
    source_views, target_views = (rows(rng.normal(x[:, None, None], spreads)) for x in (source, target[3:]))
    class_names = ClassNames(list("abcd"), rows(names))
    return replace(task, class_names=class_names, source_views=source_views, target_views=target_views)


def _probs(method: Method, task: Task, seed: int = 0) -> np.ndarray:
    seed_generators(seed)
    return predict(fit_by_the_rules(method, task), task.target_features, task.num_classes, task.unknown)


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise ContractError(problem)


def _shapes(method: Method) -> None:
    predictor = method.fit(_task())
    for rows in (_task().target_features, _task(1).target_features[1:], _task(1).target_features[:1]):
        predict(predictor, rows, _CLASSES)


def _repeats(method: Method) -> None:
    first = _probs(method, _task())
    _require(np.array_equal(first, _probs(method, _task())), "Two fits with one seed differ.")
    if method.deterministic:
        other = _probs(method, replace(_task(), seed=1), seed=1)
        _require(np.array_equal(first, other), "It is declared `deterministic`, but the seed changes it.")


def _inputs_unchanged(method: Method) -> None:
    _probs(method, task := _task())
    for name, tensor in tensors_of(_task()).items():
        _require(tensor.equal(tensors_of(task)[name]), f"It changed task.{name}.")


def _overrides(method: Method) -> None:
    """A misspelt override is never called, and the default trains in its place."""
    if not isinstance(method, LossMethod):
        return
    cls = type(method)
    defaults = [hook for hook in _HOOKS if getattr(cls, hook) is getattr(LossMethod, hook)]
    functions = dict(inspect.getmembers_static(cls, inspect.isfunction))
    used = {name for function in functions.values() for name in attributes_named(function)}
    for name in sorted(functions.keys() - used - set(dir(LossMethod))):
        contained = sorted(set(name.split("_")) & {*defaults})
        if meant := get_close_matches(name, defaults, cutoff=0.8) or contained:
            raise ContractError(f"Nothing calls `{name}`. Did you mean `{meant[0]}`?")
    _require(len(defaults) < len(_HOOKS), "It overrides nothing, so it trains on the source alone.")


def _terms_train(method: Method) -> None:
    """A brief training is enough for most terms. One with a threshold or a late start gets a whole one."""
    if not isinstance(method, LossMethod):
        return
    brief = replace(method, steps=20, epochs=0, batch_size=_BATCH_SIZE)
    two_sources = replace(_task(1), source_domains=torch.arange(_ROWS) // (_ROWS // 2))
    idle = _idle_terms(brief, _task())
    if idle:
        idle = _idle_terms(replace(method, steps=min(method.steps, _MOST_STEPS)), two_sources)
    _require(
        idle != {"loss"}, "No term but the source's cross-entropy ever reached the encoder or the classifier."
    )
    _require(not idle, f"No weight was ever moved by {', '.join(map(repr, sorted(idle)))}.")


def _idle_terms(method: LossMethod, task: Task) -> set[str]:
    seed_generators(0)
    model = method.fit(task)
    if idle := set(getattr(model, "training_facts", {}).get("idle_terms", ())):
        return idle
    # A "cross_entropy" of its own always reaches the classifier, and may hide that no other term matters.
    logged = listed(method.only_logged)
    if uses_shared_loop(method) and (others := model.curves.keys() - {"cross_entropy", *logged}):
        without = copy(method)
        object.__setattr__(without, "only_logged", (*logged, *others))
        with suppress(FloatingPointError, torch.linalg.LinAlgError):
            if np.array_equal(predict(model, task.target_features, _CLASSES), _probs(without, task)):
                return {"loss"}
    return set()


def _absent_class(method: Method) -> None:
    task = _task()
    _probs(method, replace(task, source_labels=task.source_labels.where(task.source_labels != 1, 0)))


def _on_features(change: Callable[[torch.Tensor], torch.Tensor], method: Method) -> None:
    _probs(method, map_tensors(_task(), lambda rows: change(rows) if rows.ndim > 1 else rows))


def _single_rows(method: Method) -> None:
    _probs(method, replace(_task(), **as_fields(target=rows_of(side_of(_task(), "target"), slice(1)))))
    if isinstance(method, LossMethod):
        _probs(replace(method, batch_size=1), _task())


def _many_classes(method: Method) -> None:
    names = ClassNames(["a"] * (_ROWS + 10), _task().source_features.repeat(2, 1)[: _ROWS + 10])
    _probs(method, replace(_task(), num_classes=_ROWS + 10, class_names=names))


def _unknown_classes(method: Method) -> None:
    _probs(method, replace(_task(), unknown=True))


def _source_free(method: Method) -> None:
    _probs(method, replace(_task(), source_free=True))


def _device(method: Method) -> str:
    if isinstance(method, LossMethod):
        method = replace(method, steps=20)  # so that a term that starts late has its turn
    gpu, task = device_for(method, choose_device(None)), _task()
    try:
        if gpu.type != "cpu":
            _probs(method, _task(device=gpu))
            return f"Ran on {gpu}."
        with torch.device("meta"):  # a tensor made without a device now lands apart from the task's
            method.fit(task)(task.target_features)
    except Exception as error:
        if "expected device" in str(error) or "same device" in str(error):
            raise ContractError(explain(error, method.__module__)) from error
        if gpu.type != "cpu":
            raise
        return "No fault found, but there is no GPU here and the simulation of one stopped early."
    return "Simulated: there is no GPU here."


def _stacks(method: Method) -> None:
    if not uses_shared_loop(method):
        raise ContractError("It has a `fit` of its own.")
    check_stacking(method, [_task(0), _task(1)])


def _restores(method: Method) -> None:
    for task in (_task(), replace(_task(), unknown=True)):
        predictor = method.fit(task)
        if not isinstance(predictor, torch.nn.Module):
            raise ContractError("Its predictor is not a torch module.")
        both = predictor, method.restore(predictor.state_dict())
        before, after = (predict(each, task.target_features, _CLASSES, task.unknown) for each in both)
        _require(np.allclose(before, after, 0, 1e-6), "The restored predictor differs.")


@dataclass(frozen=True)
class Check:
    run: Callable[[Method], str | None]
    fix: str = ""
    finds: type[Exception] | tuple[type[Exception], ...] = (ContractError, PredictionError)
    fix_if_not_finite: str = _CLAMP
    sizes: str = f"This check has {_CLASSES} classes, about {_ROWS} rows and batches of {_BATCH_SIZE}."
    may_do_without: Callable[[Exception], bool] = lambda error: False
    in_full: bool = False  # whether it takes the method as it is, and not cut to a few steps


def _is_refusal(error: Exception) -> bool:
    """As from batch norm or a search for neighbours, which need several rows and say so."""
    return not isinstance(error, FloatingPointError | PredictionError)


_MASK = "Size things by task.num_classes, and mask classes that have no rows."
_CHECKS = {
    "shapes": Check(
        _shapes, "Return a function from any rows, unseen ones too, to (rows, num_classes) probabilities."
    ),
    "determinism": Check(
        _repeats, "Draw from the global generators of torch or NumPy; keep no state between fits."
    ),
    "unmodified inputs": Check(_inputs_unchanged, "Copy before changing: x = x - mean, not x -= mean."),
    "overrides": Check(_overrides, "Define `loss`, `build`, `optimizer` or `stages`, by exactly that name."),
    "loss terms train": Check(
        _terms_train,
        "Look for a `detach`, a `no_grad`, a weight of 0 or a threshold that no row passes: model(x) gives "
        'probabilities already, and model.logits(x) logits. Name a mere curve in `only_logged = ("term",)`.',
        in_full=True,
    ),
    "an absent class": Check(_absent_class, _MASK, fix_if_not_finite=_MASK),
    "identical rows": Check(partial(_on_features, torch.ones_like)),
    "rank-1 features": Check(partial(_on_features, lambda rows: rows[..., :1].expand_as(rows).clone())),
    "features times 1000": Check(
        partial(_on_features, lambda rows: 1000 * rows), fix_if_not_finite="Scale by a statistic of the data."
    ),
    "a single row": Check(
        _single_rows,
        fix_if_not_finite=f"Do not divide by rows - 1 or take an unbiased variance. {_CLAMP}",
        sizes="This check has a target of one row, and then batches of one.",
        may_do_without=_is_refusal,
    ),
    "more classes than rows": Check(_many_classes, _MASK, fix_if_not_finite=f"{_MASK} {_CLAMP}"),
    "unknown classes": Check(_unknown_classes, 'Give num_classes columns, or one more for "unknown".'),
    "source-free": Check(_source_free, may_do_without=lambda error: isinstance(error, WithheldError)),
    "device": Check(
        _device, "Make tensors beside the data: torch.eye(n, device=x.device), or x.new_zeros(n)."
    ),
    "can be stacked": Check(
        _stacks,
        "None is needed: on a GPU, its runs train one at a time. docs/plugins.md says what can be stacked.",
        finds=Exception,
        may_do_without=lambda error: True,
    ),
    "can be saved": Check(
        _restores,
        "Return a torch module, and rebuild it from its state_dict in `restore`.",
        finds=UdabenchError,
        may_do_without=lambda error: True,
    ),
}
