"""Carrying out runs: load, fit, predict, score, store."""

import random
import sys
import time
import traceback
import zlib
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from udabench.devices import single_threaded
from udabench.home import digest
from udabench.methods.method import Predictor, Task
from udabench.protocols.tasks import Exam, TaskFiles
from udabench.results.record import Record
from udabench.results.scoring import score
from udabench.results.store import Store
from udabench.runs.plan import Run

_CURVE_POINTS = 300


def work(runs: Sequence[Run], device: torch.device, store: Store) -> list[Record]:
    """One fit: a single run, or all the seeds of a deterministic method."""
    first = runs[0].record
    task, exam = _LOADED.get(runs[0].files)
    _seed_everything(_seed(first.source, first.target, first.seed))
    started = time.perf_counter()
    try:
        with single_threaded(), redirect_stdout(sys.stderr):
            predictor = runs[0].method.fit(_on_device(task, device, _seed(first.source, first.seed)))
            probs = _predict(predictor, exam.features.to(device), task.num_classes)
    except (Exception, SystemExit) as error:
        return fail(runs, _explain(error), device, store)
    outcome = score(probs.argmax(1), exam.labels) | {"status": "ok", "seconds": time.perf_counter() - started}
    return [_store(run, outcome, _arrays(probs, exam, predictor), device, store) for run in runs]


def fail(runs: Sequence[Run], error: str, device: torch.device, store: Store) -> list[Record]:
    return [_store(run, {"status": "failed", "error": error}, {}, device, store) for run in runs]


class _Loaded:
    """The last task's features, read again only if a method has written into them."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._held: tuple[TaskFiles, Task, Exam, list[int]] | None = None

    def get(self, files: TaskFiles) -> tuple[Task, Exam]:
        if not (self._held and self._held[0] == files and self._held[3] == _checksums(*self._held[1:3])):
            self.clear()  # frees the memory first
            task, exam = files.load()
            self._held = files, task, exam, _checksums(task, exam)
        return self._held[1:3]


_LOADED = _Loaded()
forget_features = _LOADED.clear


def _checksums(task: Task, exam: Exam) -> list[int]:
    tensors = {task.source_features, task.source_labels, task.target_features, exam.features}
    return sorted(zlib.crc32(tensor.numpy().data) for tensor in tensors)


def _seed(*names: object) -> int:
    return int(digest(*names)[:8], 16)


def _seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def _on_device(task: Task, device: torch.device, seed: int) -> Task:
    """Fresh tensor objects on the same memory, so that `requires_grad_` and the like do not outlive a run."""
    tensors: dict[str, Any] = {
        name: value.detach().to(device) for name, value in vars(task).items() if torch.is_tensor(value)
    }
    return replace(task, seed=seed, **tensors)


def _predict(predictor: Predictor, features: torch.Tensor, num_classes: int) -> np.ndarray:
    if not callable(predictor):
        raise TypeError(f"`fit` must return a function from rows to probabilities, not {type(predictor)}.")
    with torch.no_grad():
        probs = torch.as_tensor(predictor(features.detach())).detach().cpu().float().numpy()
    if probs.shape != (len(features), num_classes):
        raise ValueError(f"Predictions have shape {probs.shape}, not {(len(features), num_classes)}.")
    if not np.isfinite(probs).all():
        raise ValueError("Predictions are not finite.")
    if (probs < 0).any() or not probs.any(axis=1).all():
        raise ValueError("Predictions are not probabilities. Apply a softmax.")
    return probs


def _arrays(probs: np.ndarray, exam: Exam, predictor: Predictor) -> dict[str, np.ndarray]:
    """What a record keeps of a run, with rows in the order of the feature file."""
    order = exam.rows.argsort()
    arrays = {
        "predicted": probs.argmax(1)[order].astype(np.min_scalar_type(probs.shape[1])),
        "confidence": (probs.max(1) / probs.sum(1))[order].astype(np.float16),
    }
    for name, curve in getattr(predictor, "curves", {}).items():
        steps = np.unique(np.linspace(0, len(curve) - 1, _CURVE_POINTS).astype(np.int32))
        arrays |= {"curve_steps": steps, f"curve/{name}": np.asarray(curve, np.float32)[steps]}
    return arrays


def _store(
    run: Run, outcome: dict[str, Any], arrays: dict[str, np.ndarray], device: torch.device, store: Store
) -> Record:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    now = datetime.now(UTC).isoformat(timespec="microseconds")
    record = replace(run.record, device=name, versions=_versions(), created=now, **outcome)
    store.save(record, arrays)
    return record


@cache
def _versions() -> dict[str, str]:
    return {package: version(package) for package in ("udabench", "torch", "numpy")}


def _explain(error: BaseException) -> str:
    """The error, and the last line of the method's own code that led to it."""
    libraries = [Path(file).parent for file in (torch.__file__, np.__file__, str(Path(__file__).parent))]
    frames = traceback.extract_tb(error.__traceback__)
    own = [
        frame for frame in frames if not any(Path(frame.filename).is_relative_to(lib) for lib in libraries)
    ]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{place}"
