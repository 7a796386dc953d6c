"""BJDA."""

from dataclasses import dataclass

import torch
from torch import Tensor

import udabench
from udabench import Batch, Terms
from udabench.blocks import class_means, distances, entropy, kernel_bures, masked_mean, one_hot


@dataclass(frozen=True)
class Bjda(udabench.LossMethod):
    """Align joint distributions by the kernel Bures distance, with a dynamic margin.

        L = CE + weight · [Bures(z_s, z_t) + Bures(y_s, p_t)] + margin_weight · L_dmc        (Eq. 5, 10)
        L_dmc = mean of max(0, |z - own prototype| - |z - nearest other prototype| + H(p))   (Eq. 8)

    Prototypes are the source batch's class means; a target row's own class is its predicted one.
    Eq. 8 prints a sum, which swamps the other terms, so this takes the mean. The paper's
    "300 iterations" are read as epochs: its learning rate needs that many.
    """

    name = "bjda"
    family = "transport"
    paper = "Liu, Ren, Xu and Huang: Bures Joint Distribution Alignment with Dynamic Margin"
    presets = {"paper": {"lr": 0.001, "epochs": 300}}

    weight: float = 0.5
    margin_weight: float = 0.3

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        labels = one_hot(source.labels, source.model.num_classes).to(target.probs.dtype)
        alignment = kernel_bures(source.embedding, target.embedding) + kernel_bures(labels, target.probs)
        return {
            "alignment": self.weight * alignment,
            "margin": self.margin_weight * dynamic_margin(source, target),
        }


def dynamic_margin(source: Batch, target: Batch) -> Tensor:
    """Eq. 8 over both batches. A row whose class has no prototype, or no rival, does not count."""
    classes = source.model.num_classes
    prototypes, present = class_means(source.embedding, one_hot(source.labels, classes))
    own = one_hot(torch.cat([source.labels, target.probs.argmax(1)]), classes) & present
    gaps = distances(torch.cat([source.embedding, target.embedding]), prototypes)
    nearest_other = gaps.masked_fill(own | ~present, torch.inf).amin(1)
    margins = entropy(torch.cat([source.probs, target.probs])).detach()
    return masked_mean(((gaps * own).sum(1) - nearest_other + margins).relu(), own.any(1))
