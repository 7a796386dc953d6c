"""Embedding the batches of both domains in one pass through the encoder."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from udabench.training.batch import Batch
from udabench.training.model import EMBEDDING_PARTS, Model, depends_on_batch, is_stock, modes_of


class JointPass:
    """For a head with batch norm or dropout, where the single pass is part of what an update computes."""

    def __init__(self, model: Model) -> None:
        self.batches: Sequence[Batch] = ()
        self._model = model
        self._passes: dict[tuple, tuple[Sequence[Tensor], list[Tensor]]] = {}

    def embedding(self, batch: Batch) -> Tensor | None:
        """A new pass is made only if the loss has changed the rows, the weights or a layer's mode."""
        model, inputs = self._model, [each._features for each in self.batches]
        rows = [(id(each), each.is_inference() or each._version) for each in inputs]
        weights = [(each.requires_grad, each._version) for each in model.encoder.parameters()]
        state = modes_of(model, EMBEDDING_PARTS), torch.is_inference_mode_enabled(), *rows, *weights
        if state not in self._passes:
            with torch.enable_grad():  # holding `inputs` keeps their ids from being used again
                self._passes[state] = self._embed(inputs), inputs
        embedding = self._passes[state][0][self.batches.index(batch)]
        return embedding.clone()  # which a loss may change in place

    def _embed(self, inputs: list[Tensor]) -> Sequence[Tensor]:
        return self._model.embed(torch.cat(inputs)).split(list(map(len, inputs)))


class Shortcut(JointPass):
    """A faster single pass, for rows as they came. It gives way wherever it might change anything."""

    def __init__(self, model: Model, embed_both: Callable[[], Tensor]) -> None:
        super().__init__(model)
        self._embed_both = embed_both  # of the rows as they came

    def embedding(self, batch: Batch) -> Tensor | None:
        involved = self.batches if depends_on_batch(self._model) else [batch]
        is_plain = not (any(each._features_seen for each in involved) or torch.is_inference_mode_enabled())
        return super().embedding(batch) if is_plain and is_stock(self._model, EMBEDDING_PARTS) else None

    def _embed(self, inputs: list[Tensor]) -> Sequence[Tensor]:
        return self._embed_both().chunk(2)
