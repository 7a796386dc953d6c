"""All that a training has changed, as tensors and plain data; and reports on a long one."""

import random
import time
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from udabench.console import say
from udabench.errors import UdabenchError
from udabench.finetuning.backbone import BACKBONE
from udabench.finetuning.checkpoint import State
from udabench.training.stack import TORCHS_OWN_ATTRIBUTES

SECONDS_BETWEEN_REPORTS = 30.0


def model_state(model: nn.Module) -> State:
    """Unlike a `state_dict`, it has the modes, what is frozen, and the attributes that a method has set."""
    return {
        name: {
            "attributes": _attributes(name, module),
            "buffers": dict(module._buffers),
            "parameters": {
                key: (p.detach(), p.requires_grad) for key, p in module.named_parameters(recurse=False)
            },
        }
        for name, module in model.named_modules()
    }


def restore_model(model: nn.Module, state: State) -> None:
    for name, module in model.named_modules():
        vars(module).update(state[name]["attributes"])
        module._buffers.update(state[name]["buffers"])
        for key, (value, trains) in state[name]["parameters"].items():
            if (parameter := module._parameters.get(key)) is None:
                module.register_parameter(key, parameter := nn.Parameter(value))
            parameter.data, parameter.requires_grad = value, trains


def generator_states() -> list:
    """Python's and NumPy's. A training has its own stream of torch's."""
    kind, keys, *position = np.random.get_state()
    return [random.getstate(), (kind, np.asarray(keys).tolist(), *position)]


def restore_generators(states: list) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])


class Progress:
    """A line now and then, which suits a log as well as a terminal, and any number of workers."""

    def __init__(self, title: str, total: int, done: int) -> None:
        self._title, self._total = title, total
        self._since, self._done = time.monotonic(), done

    def report(self, done: int) -> None:
        if (seconds := time.monotonic() - self._since) >= SECONDS_BETWEEN_REPORTS:
            pace = seconds / (done - self._done)
            left = pace * (self._total - done) / 60
            say(f"{self._title}: step {done:,} of {self._total:,}, {pace:.2g} s a step, {left:.0f} min left.")
            self._since, self._done = time.monotonic(), done


def _attributes(name: str, module: nn.Module) -> dict[str, Any]:
    if f"{name}.".startswith(BACKBONE):
        return {"training": module.training}
    own = {key: value for key, value in vars(module).items() if key not in TORCHS_OWN_ATTRIBUTES}
    own = {key: value for key, value in own.items() if key != "_stock_wiring" and not callable(value)}
    if odd := [key for key, value in own.items() if not _is_plain(value)]:
        raise UdabenchError(f"Its model's '{odd[0]}' is no tensor, number, text or list of these.")
    return own


def _is_plain(value: object) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(_is_plain, value.items() if isinstance(value, dict) else value))  # type: ignore[call-overload]
    return isinstance(value, Tensor) or type(value) in (bool, int, float, str, type(None), torch.Size)
