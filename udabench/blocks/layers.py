"""Layers for heads and discriminators."""

from itertools import pairwise

import torch
from torch import Tensor, nn


def linear(inputs: int, outputs: int) -> nn.Linear:
    """A fully connected layer with Xavier weights and zero bias."""
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class MixedPrecision(nn.Sequential):
    """Layers that multiply in bfloat16 while training, where the loop allows it.

    Weights, outputs and predictions stay float32.
    """

    mixed = False

    def forward(self, inputs: Tensor) -> Tensor:
        if not (self.mixed and self.training):
            return super().forward(inputs)
        with torch.autocast(inputs.device.type, torch.bfloat16, cache_enabled=False):
            return super().forward(inputs).to(inputs.dtype)


class Perceptron(MixedPrecision):
    """Fully connected layers of the given widths, with LeakyReLU(0.2) between them."""

    def __init__(self, *widths: int, activate_output: bool = False) -> None:
        layers = [layer for pair in pairwise(widths) for layer in (linear(*pair), nn.LeakyReLU(0.2))]
        super().__init__(*(layers if activate_output else layers[:-1]))


class UnitLength(nn.Module):
    """Scales each row to length 1."""

    def forward(self, rows: Tensor) -> Tensor:
        return nn.functional.normalize(rows, dim=1)
