"""The default way to adapt a saved model, which suits any predictor and leaves it as it is."""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn

from udabench.blocks import NeighbourBank, SignedRoot, StandardScores, Views, submodule_state


class Smoothing(nn.Module):
    """LAME on the prepared features. A call takes rows and a predictor's probabilities for them."""

    def __init__(self, centre: StandardScores, bank: NeighbourBank) -> None:
        super().__init__()
        self.centre, self.bank = centre, bank

    @classmethod
    def of(cls, rows: Tensor, probs: Tensor) -> Self:
        """From a target's shuffled rows."""
        rows, probs = rows[: NeighbourBank.MOST_ROWS], probs[: NeighbourBank.MOST_ROWS]
        centre = StandardScores.of(_view(rows))
        if rows.shape[1] > Views.NARROW:  # a column that is nearly constant must not count as the others do
            centre.spread.fill_(1)
        return cls(centre, NeighbourBank.settled(centre(_view(rows)), _logs(probs), neighbours=5))

    @classmethod
    def restored(cls, state: Mapping[str, Tensor]) -> Self:
        centre, bank = (submodule_state(state, part) for part in ("centre", "bank"))
        return cls(StandardScores(**centre), NeighbourBank(**bank))

    def forward(self, rows: Tensor, probs: Tensor) -> Tensor:
        return (_logs(probs) + self.bank(self.centre(_view(rows)))).softmax(1)


def _view(rows: Tensor) -> Tensor:
    return nn.functional.normalize(SignedRoot()(rows)) if rows.shape[1] > Views.NARROW else rows


def _logs(probs: Tensor) -> Tensor:
    return probs.clamp(min=torch.finfo(probs.dtype).tiny).log()
