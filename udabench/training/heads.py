"""The layers of each head."""

import math
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn

from udabench.blocks import Layers, Perceptron, linear

Head = Literal["mlp", "bottleneck", "linear", "sigmoid", "lenet", "dann-cnn"]
"""The type of the setting `head`, for a method that declares another default."""

PIXEL_HEADS = ("lenet", "dann-cnn")

type Encoder = tuple[Layers, int]  # with the width of its output


def classifier_of(head: Head, width: int, num_classes: int) -> nn.Module:
    if head != "dann-cnn":
        return linear(width, num_classes)
    return Layers(
        nn.Linear(width, 100), nn.ReLU(), nn.Linear(100, 100), nn.ReLU(), nn.Linear(100, num_classes)
    )


def _perceptron(features: int) -> Encoder:
    """BJDA's feature extractor."""
    return Perceptron(features, 1024, 512, activate_output=True), 512


class _BatchNorm(nn.BatchNorm1d):
    """A single row has no spread of its own, so it is normalised by the running statistics."""

    def forward(self, rows: Tensor) -> Tensor:
        if len(rows) > 1:
            return super().forward(rows)
        return nn.functional.batch_norm(rows, self.running_mean, self.running_var, self.weight, self.bias)


def _bottleneck(features: int) -> Encoder:
    """The head of the Transfer Learning Library, and of most papers that fine-tune."""
    return Layers(linear(features, 256), _BatchNorm(256), nn.ReLU()), 256


def _linear(features: int) -> Encoder:
    """The bottleneck of the papers that were written in Caffe, such as MADA's."""
    return Layers(linear(features, 256)), 256


def _sigmoid(features: int) -> Encoder:
    """The shallow network of the DANN paper's experiments on reviews."""
    return Layers(linear(features, 50), nn.Sigmoid()), 50


def _lenet(features: int) -> Encoder:
    """The LeNet of ADDA and WUDM."""
    layers, width = _convolutions(features, 20, 50)
    return layers.append(linear(width, 500)).append(nn.ReLU()), 500


def _dann_cnn(features: int) -> Encoder:
    """The feature extractor of the DANN paper's experiments on MNIST."""
    return _convolutions(features, 32, 48)


def _convolutions(features: int, first: int, second: int) -> Encoder:
    """For rows that are square images, in grey or in three colours."""
    channels = 1 if math.isqrt(features) ** 2 == features else 3
    side = math.isqrt(features // channels)
    if channels * side**2 != features or side < 16:
        raise ValueError(
            f"This head needs the pixels of square images, 16 or more a side; not {features} features."
        )
    layers = Layers(
        nn.Unflatten(1, (channels, side, side)),
        *(nn.Conv2d(channels, first, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(first, second, 5), nn.MaxPool2d(2), nn.ReLU()),
        nn.Flatten(),
    )
    return layers.to(memory_format=torch.channels_last), second * ((side - 12) // 4) ** 2


ENCODERS: dict[Head, Callable[[int], Encoder]] = {
    "mlp": _perceptron,
    "bottleneck": _bottleneck,
    "linear": _linear,
    "sigmoid": _sigmoid,
    "lenet": _lenet,
    "dann-cnn": _dann_cnn,
}
