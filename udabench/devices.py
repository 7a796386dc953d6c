"""Where to compute, and how to do so repeatably."""

import random
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import numpy as np
import torch

from udabench.console import warn_once
from udabench.errors import UsageError

CPU = torch.device("cpu")


def choose_device(name: str | None) -> torch.device:
    """The named device, or a GPU that works and otherwise the CPU. It runs a tiny kernel there."""
    devices = [*candidate_devices(name), CPU]
    return next(device for device in devices if is_usable(device, fault_of(device), name))


def candidate_devices(name: str | None) -> list[torch.device]:
    """The devices that a name stands for; by default, every GPU. None of them is touched."""
    cards = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    kinds = {"cpu": ["cpu"], "cuda": cards, "mps": ["mps"] if torch.backends.mps.is_available() else []}
    present = {kind: found for kind, found in kinds.items() if found} | {card: [card] for card in cards}
    if is_default(name):
        return [torch.device(device) for device in present.get("cuda") or present.get("mps") or ["cpu"]]
    if name not in present:
        raise UsageError(f"Device '{name}' is not available. This machine has: {', '.join(present)}.")
    return [torch.device(device) for device in present[name]]


def is_default(name: str | None) -> bool:
    return name in (None, "auto")


def names_cuda(name: str | None) -> bool:
    return (name or "").startswith("cuda")


def fault_of(device: torch.device) -> str:
    """Why torch cannot compute there, as with an old driver or card; empty if it can."""
    try:
        claim(device)
        ones = torch.ones(2, 2, device=device)
        (ones @ ones).sum().item()
    except Exception as error:  # torch raises several kinds
        return str(error).strip().partition("\n")[0] or repr(error)
    return ""


def is_usable(device: torch.device, fault: str, name: str | None) -> bool:
    """A faulty device is an error if the user named it. Otherwise it is passed over with a notice."""
    if fault and not is_default(name):
        raise UsageError(f"This torch cannot use {device}: {fault.rstrip('.')}. Pass --device cpu.")
    if fault:
        warn_once(f"This torch cannot use {device}, so the CPU or another GPU does the work: {fault}")
    return not fault


def claim(device: torch.device) -> None:
    """Make it this process's own card, so that nothing opens a context on another."""
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 natively; emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def laid_out(tensor: torch.Tensor) -> torch.Tensor:
    """Images get their channels last in memory, where convolutions are fastest."""
    return tensor.to(memory_format=torch.channels_last if tensor.dim() == 4 else torch.contiguous_format)


def lay_out_weights(network: torch.nn.Module) -> None:
    for weight in network.parameters():
        if weight.dim() == 4:
            weight.data = weight.data.contiguous(memory_format=torch.channels_last)


def single_threaded() -> AbstractContextManager[None]:
    """Compute on one thread: the order of sums, and so the result, then ignores the core count."""
    return on_threads(1)


@contextmanager
def on_threads(count: int) -> Iterator[None]:
    from threadpoolctl import threadpool_limits

    threads = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count):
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
