"""Ready-made predictors for methods that need no training loop."""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from udabench.blocks.labels import one_hot

_DISTANCES_AT_ONCE = 2**25


class NearestNeighbour(nn.Module):
    """The class of the closest labelled row. Memory grows with the rows, not with their pairs."""

    rows: Tensor
    labels: Tensor
    centre: Tensor
    classes: Tensor

    def __init__(self, rows: Tensor, labels: Tensor, num_classes: int) -> None:
        super().__init__()
        self.register_buffer("classes", torch.arange(num_classes, device=rows.device))
        self.register_buffer("centre", rows.mean(0))  # a far origin would cost the distances their digits
        self.register_buffer("rows", rows - self.centre)
        self.register_buffer("labels", labels)

    @classmethod
    def restored(cls, state: Mapping[str, Tensor]) -> Self:
        predictor = cls(state["rows"], state["labels"], len(state["classes"]))
        predictor.load_state_dict(state, assign=True)
        return predictor

    def forward(self, features: Tensor) -> Tensor:
        lengths = self.rows.norm(dim=1).square()
        blocks = features.split(max(1, _DISTANCES_AT_ONCE // len(self.rows)))
        nearest = [
            torch.addmm(lengths, block - self.centre, self.rows.T, alpha=-2).argmin(1) for block in blocks
        ]
        return one_hot(self.labels[torch.cat(nearest)], len(self.classes)).to(features.dtype)


class LinearClassifier(nn.Linear):
    """Multinomial logistic regression."""

    def fit(self, rows: Tensor, labels: Tensor, c: float, iterations: int = 200) -> "LinearClassifier":
        """Minimise c · (summed cross-entropy) + |W|² / 2 by L-BFGS, as scikit-learn defines it."""
        self.to(rows)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        solver = torch.optim.LBFGS(
            self.parameters(), 1, iterations, history_size=10, line_search_fn="strong_wolfe"
        )

        def objective() -> Tensor:
            solver.zero_grad()
            fit = cross_entropy(nn.Linear.forward(self, rows), labels)
            loss = fit + self.weight.square().sum() / (2 * c * len(rows))
            loss.backward()
            return loss.detach()

        solver.step(objective)
        return self

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features).softmax(1)
