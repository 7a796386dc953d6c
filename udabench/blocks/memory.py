"""Refusing work that cannot fit, before it starts."""

import psutil
import torch
from torch import Tensor

from udabench.errors import UdabenchError


def require_memory(numbers: int, like: Tensor, purpose: str) -> None:
    """Raise unless the device of `like` has room for that many numbers of its type."""
    needed = numbers * like.element_size()
    free = torch.cuda.mem_get_info(like.device)[0] if like.is_cuda else psutil.virtual_memory().available
    if needed > free:
        raise UdabenchError(
            f"{purpose} needs about {needed / 2**30:,.1f} GiB of memory, and {free / 2**30:,.1f} GiB is free."
        )
