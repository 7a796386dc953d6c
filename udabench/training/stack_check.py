"""A brief trial of whether a method trains in a stack as it does alone."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from udabench.errors import UdabenchError
from udabench.methods.method import Task, map_tensors, tensors_of
from udabench.training.loss_method import LossMethod

_STEPS, _BATCH_SIZE, _ROWS = 8, 16, 64


def check_stacking(method: LossMethod, tasks: Sequence[Task]) -> None:
    """Some code means something else under `torch.vmap` without failing, such as a test of `requires_grad`.

    State outside the model is another case: the last run's wins. So the first run is the one to compare.
    """
    brief = replace(method, steps=_STEPS, epochs=0, batch_size=_BATCH_SIZE)
    rows = min(_ROWS, *(len(side) for task in tasks for side in (task.source_features, task.target_features)))
    samples = [_sample(task, rows) for task in tasks]
    together, alone = brief.fit_together(samples)[0].state_dict(), brief.fit(samples[0]).state_dict()
    for name, tensor in alone.items():
        if not torch.allclose(together[name].double(), tensor.double(), 1e-5, 1e-6, equal_nan=True):
            raise UdabenchError(f"Stacked and single runs differ, first in {name}.")


def _sample(task: Task, rows: int) -> Task:
    """In float64, so that rounding hides nothing."""
    device = torch.device("cpu") if task.source_features.is_mps else task.source_features.device
    names = tensors_of(task).get("class_names")

    def sampled(tensor: torch.Tensor) -> torch.Tensor:
        kept = slice(None) if tensor is names else slice(0, len(tensor) // rows * rows, len(tensor) // rows)
        sample = tensor[kept].to(device, copy=True)
        return sample.double() if sample.is_floating_point() else sample

    return map_tensors(task, sampled)
