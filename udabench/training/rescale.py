"""Bringing any features to the scale that the shared recipe expects."""

import torch
from torch import Tensor, nn


class Rescale(nn.Module):
    """Gives any features the spread of ResNet-50's, on which the shared recipe was chosen.

    One factor scales all columns. A mean far from the origin is pulled in, since it would swamp the spread.
    In training, a row that is far longer than any of the source's is shortened, since one faulty reading
    would otherwise make the loss diverge or upset batch norm. Only the source is consulted.
    """

    SPREAD = 17.0  # root-mean-square distance of a row from the mean
    MAX_MEAN = 1.5 * SPREAD
    MAX_LENGTH = 3.0  # as a multiple of the source's longest row
    factor: Tensor
    offset: Tensor
    max_length: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("factor", torch.ones(features))
        self.register_buffer("offset", torch.zeros(features))
        self.register_buffer("max_length", torch.tensor(1e30), persistent=False)

    def fit(self, source: Tensor) -> None:
        sample = source[:: 1 + len(source) // 10_000]
        mean = sample.mean(0)
        spread = (sample - mean).norm() / len(sample) ** 0.5
        factor = torch.where(spread > 1e-6 * mean.norm(), self.SPREAD / spread, 1.0)
        mean = mean * factor
        self.factor.copy_(factor)
        self.offset.copy_(mean * ((self.MAX_MEAN / mean.norm()).clamp(max=1) - 1))
        longest = torch.addcmul(self.offset, sample, self.factor).norm(dim=1).max()
        self.max_length.copy_(self.MAX_LENGTH * longest.clamp(min=self.SPREAD))

    def fit_pixels(self, source: Tensor) -> None:
        """Map black to -1 and white to 1, in place of all that."""
        black, white = source.aminmax()
        self.factor.fill_(2 / (white - black).clamp(min=1e-12))
        self.offset.copy_(-1 - self.factor * black)

    def forward(self, features: Tensor) -> Tensor:
        rows = torch.addcmul(self.offset, features, self.factor)
        if not self.training:
            return rows
        return rows * (self.max_length / rows.norm(dim=-1, keepdim=True).maximum(self.max_length))
