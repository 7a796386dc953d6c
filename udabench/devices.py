"""Where to compute, and how to do so repeatably."""

import random
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from udabench.errors import UsageError


def choose_device(name: str | None) -> torch.device:
    """The named device, or a GPU when there is one and otherwise the CPU."""
    gpus = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if name in (None, "auto"):
        return torch.device(next((kind for kind, count in gpus.items() if count), "cpu"))
    present = ["cpu", *(kind for kind, count in gpus.items() if count)]
    present += [f"cuda:{index}" for index in range(gpus["cuda"])]
    if name not in present:
        raise UsageError(f"Device '{name}' is not available. This machine has: {', '.join(present)}.")
    return torch.device(name)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 natively; emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def single_threaded() -> Iterator[None]:
    """Compute on one thread: the order of sums, and so the result, then ignores the core count."""
    from threadpoolctl import threadpool_limits

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(threads)


def checksum(tensor: torch.Tensor) -> int:
    """A quick digest of a tensor's values."""
    return zlib.crc32(tensor.detach().cpu().flatten().view(torch.uint8).numpy().data)


def seed_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
