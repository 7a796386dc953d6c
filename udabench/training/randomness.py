"""Random draws in a loss. Each run has a stream of its own, so a stack draws what its runs would alone."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

# vmap refuses any draw that is not listed here, and the runs then train one at a time.
_DRAWS_IN_PLACE = {Tensor.bernoulli_, Tensor.exponential_, Tensor.normal_, Tensor.random_, Tensor.uniform_}
_DRAWS = {
    *(torch.rand, torch.randn, torch.randint, torch.randperm),
    *(torch.rand_like, torch.randn_like, torch.randint_like),
    *(torch.bernoulli, torch.multinomial, torch.normal, torch.poisson, Tensor.bernoulli, Tensor.multinomial),
    *(torch.dropout, functional.dropout, functional.dropout1d, functional.dropout2d),
    *(functional.alpha_dropout, functional.gumbel_softmax),
    *_DRAWS_IN_PLACE,
}


class Streams:
    """The states of torch's global generators, on the CPU and on the device, for each run."""

    def __init__(self, seeds: Sequence[int], device: torch.device) -> None:
        self._devices = list(dict.fromkeys([torch.device("cpu"), device]))
        self.states = [
            [torch.Generator(device).manual_seed(seed).get_state() for device in self._devices]
            for seed in seeds
        ]

    @contextmanager
    def of(self, run: int) -> Iterator[None]:
        outer = self._swap(self.states[run])
        try:
            yield
        finally:
            self.states[run] = self._swap(outer)

    def _swap(self, states: list[Tensor]) -> list[Tensor]:
        before = [torch.get_rng_state()]
        torch.set_rng_state(states[0].cpu())
        for device, state in zip(self._devices[1:], states[1:], strict=True):
            accelerator = torch.get_device_module(device)
            before.append(accelerator.get_rng_state(device))
            accelerator.set_rng_state(state.cpu(), device)
        return before


class StackedDraws(TorchFunctionMode):
    """Within `torch.vmap`, makes each draw once a run, from that run's stream."""

    def __init__(self, streams: Streams, stacked: Tensor) -> None:
        super().__init__()
        self._streams = streams
        self._stacked = stacked  # any tensor that vmap has split, so that it sees draws without inputs too

    def __torch_function__(self, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function not in _DRAWS or kwargs.get("generator") is not None or kwargs.get("out") is not None:
            return function(*args, **kwargs)
        arguments = dict(enumerate(args)) | kwargs
        tensors = {place: value for place, value in arguments.items() if isinstance(value, Tensor)}

        def draw(run: int, own_tensors: list[Tensor]) -> Tensor:
            own = arguments | dict(zip(tensors, own_tensors, strict=True))
            with self._streams.of(run):
                return function(*(own[place] for place in range(len(args))), **{k: own[k] for k in kwargs})

        in_place = function in _DRAWS_IN_PLACE or kwargs.get("inplace", False)
        return _OnceARun.apply(draw, in_place, self._stacked, *tensors.values())


def is_refused_draw(error: Exception) -> bool:
    """Whether vmap met a random draw that `StackedDraws` did not take over."""
    return "randomness error mode" in str(error)


def other_generators() -> tuple[object, ...]:
    """The states of Python's and NumPy's generators, which a stack cannot split."""
    _, keys, *position = np.random.get_state()
    return random.getstate(), np.asarray(keys).tobytes(), *position


class _OnceARun(torch.autograd.Function):
    """Only its rule for vmap is used. Autograd follows the calls within that."""

    @staticmethod
    def forward(*inputs: Any) -> Tensor:
        raise NotImplementedError("A random draw within a transform of its own cannot be stacked.")

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        pass

    @staticmethod
    def vmap(
        info: Any, in_dims: Any, draw: Callable, in_place: bool, stacked: Tensor, *tensors: Tensor
    ) -> tuple[Tensor, int]:
        dims = in_dims[3:]
        if in_place and dims[0] is None:
            raise RuntimeError("It draws into a tensor that all runs share. Use torch.rand or torch.randn.")

        def own(run: int) -> list[Tensor]:
            return [t if dim is None else t.select(dim, run) for t, dim in zip(tensors, dims, strict=True)]

        draws = [draw(run, own(run)) for run in range(info.batch_size)]
        return (tensors[0], dims[0]) if in_place else (torch.stack(draws), 0)
