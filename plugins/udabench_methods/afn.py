"""AFN."""

from dataclasses import dataclass

import torch
from torch import Tensor

from udabench import Batch, Head, Terms, blocks
from udabench_methods.common import Deep, paper_preset


@dataclass(frozen=True)
class Afn(Deep):
    """Lengthen the embeddings of both domains a little at every step (SAFN+ENT).

        L = CE + weight · sum over domains of mean (|z| - (|z|' + 1))² + entropy_weight · mean_t H(p)

    |z|' is the length without a gradient. Target rows start out shorter than the source's, which the paper
    takes for the cause of their errors. The head's dropout keeps the mean of a unit, where the paper's keeps
    its square, so z is scaled to make up for that. `entropy_weight=0` gives plain SAFN.
    """

    name = "afn"
    family = "discrepancy"
    paper = "Xu, Li, Yang and Lin, ICCV 2019: Larger Norm More Transferable"
    presets = paper_preset(
        10_000, 32, lr=1e-3, lr_decay=0.0, nesterov=False, head_dropout=0.5, weight=0.05, entropy_weight=0.1
    )
    main_weights = {"weight": 0.05, "entropy_weight": 0.1}

    head: Head = "bottleneck"
    head_dropout: float = 0.5
    weight: float = 0.015
    entropy_weight: float = 0.03

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        rows = torch.cat([source.embedding, target.embedding])
        lengths = blocks.root((1 - self.head_dropout) * rows.square().sum(1))
        terms = {"length": 2 * self.weight * (lengths - lengths.detach() - 1).square().mean()}
        if self.entropy_weight:
            terms["entropy"] = self.entropy_weight * blocks.entropy(target.probs).mean()
        return terms
