"""Functions of a stage's progress."""

import torch
from torch import Tensor


def ramp(progress: Tensor) -> Tensor:
    """DANN's 2 / (1 + exp(-10 p)) - 1: from 0, and nearly 1 by half way."""
    return torch.tanh(5 * progress)
