"""Rows of one domain, as a loss sees them."""

from functools import cached_property
from typing import Any

from torch import Tensor

from udabench.training.model import Model


class Batch:
    """`embedding`, `logits` and `probs` are computed on first use."""

    def __init__(self, model: Model, features: Tensor, notes: dict[str, Tensor]) -> None:
        self.model = model
        self.features = features
        self.notes = notes  # tensors with one entry a row, left by a stage's `refresh`

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "features":  # as for an augmentation: what was computed from the old ones goes
            for derived in ("embedding", "logits", "probs"):
                vars(self).pop(derived, None)
        super().__setattr__(name, value)

    @property
    def labels(self) -> Tensor:
        if "labels" not in self.notes:
            raise AttributeError("The target has no labels. For pseudo-labels, use target.probs.argmax(1).")
        return self.notes["labels"]

    @cached_property
    def embedding(self) -> Tensor:
        return self.model.embed(self.features)

    @cached_property
    def logits(self) -> Tensor:
        return self.model.classifier(self.embedding)

    @cached_property
    def probs(self) -> Tensor:
        return self.logits.softmax(1)
