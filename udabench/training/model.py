"""The trainable head on top of the cached features."""

import math
from typing import TYPE_CHECKING, Any, Literal

import torch
from torch import Tensor, nn

from udabench.blocks import Layers, Perceptron, linear

Head = Literal["mlp", "lenet"]

_ROWS_AT_ONCE = 2048


class Model(nn.Module):
    """An encoder and a classifier, to which a method may attach modules and buffers of its own.

    Once trained it is the method's predictor.
    """

    def __init__(self, features: int, num_classes: int, head: Head = "mlp") -> None:
        super().__init__()
        self.num_classes = num_classes
        self.width = 512 if head == "mlp" else 500  # of the embedding
        self.register_buffer("classes", torch.arange(num_classes))  # tells a saved state's class count
        self.rescale = Rescale(features)
        self.encoder: nn.Module = _ENCODERS[head](features, self.width)
        self.classifier: nn.Module = linear(self.width, num_classes)
        self.curves: dict[str, Tensor] = {}  # by loss term, its value at every step
        self.diagnostics: dict[str, Tensor] = {}  # see `LossMethod.diagnose`
        self.shared_seconds = 0.0  # what the stages taken over from another run had cost it

    def embed(self, features: Tensor) -> Tensor:
        if self.training:
            return self.encoder(self.rescale(features))
        return torch.cat([self.encoder(self.rescale(rows)) for rows in features.split(_ROWS_AT_ONCE)])

    def logits(self, features: Tensor) -> Tensor:
        return self.classifier(self.embed(features))

    def forward(self, features: Tensor) -> Tensor:
        return self.logits(features).softmax(1)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...  # whatever a method attached


def _perceptron(features: int, width: int) -> nn.Module:
    """BJDA's feature extractor."""
    return Perceptron(features, 1024, width, activate_output=True)


def _lenet(features: int, width: int) -> nn.Module:
    """The LeNet of ADDA and WUDM, for rows that are square grey images."""
    side = math.isqrt(features)
    if side**2 != features or side < 16:
        raise ValueError(
            f"LeNet needs the pixels of square images, 16 or more a side; not {features} features."
        )
    layers = Layers(
        nn.Unflatten(1, (1, side, side)),
        *(nn.Conv2d(1, 20, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(20, 50, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), linear(50 * ((side - 12) // 4) ** 2, width), nn.ReLU()),
    )
    return layers.to(memory_format=torch.channels_last)


_ENCODERS = {"mlp": _perceptron, "lenet": _lenet}


class Rescale(nn.Module):
    """Gives any features the spread of ResNet-50's, on which the shared recipe was chosen.

    One factor scales all columns, after the wide ones are shrunk to the median if they are `lopsided`.
    A mean far from the origin is pulled in, since it would swamp the spread. Only the source is consulted.
    """

    SPREAD = 17.0  # root-mean-square distance of a row from the mean
    MAX_MEAN = 1.5 * SPREAD
    factor: Tensor
    offset: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("factor", torch.ones(features))
        self.register_buffer("offset", torch.zeros(features))

    @staticmethod
    def lopsided(rows: Tensor) -> bool:
        """Whether a minority of the columns holds nearly all the variance, as when units differ."""
        variances = _sample(rows).var(0, correction=0)
        variances = variances[variances > 0]
        return bool(len(variances) and variances.mean() > 50 * variances.median())

    def fit(self, source: Tensor) -> None:
        sample = _sample(source)
        spreads = sample.std(0, correction=0)
        units = spreads.clamp(min=spreads[spreads > 0].median()) if self.lopsided(sample) else 1.0
        sample = sample / units
        mean = sample.mean(0)
        spread = (sample - mean).norm() / len(sample) ** 0.5
        factor = torch.where(spread > 1e-6 * mean.norm(), self.SPREAD / spread, 1.0)
        mean = mean * factor
        self.factor.copy_(factor / units)
        self.offset.copy_(mean * ((self.MAX_MEAN / mean.norm()).clamp(max=1) - 1))

    def forward(self, features: Tensor) -> Tensor:
        return torch.addcmul(self.offset, features, self.factor)


def _sample(rows: Tensor) -> Tensor:
    return rows[:: 1 + len(rows) // 10_000]
