"""Metric learning."""

import torch
from torch import Tensor


def triplet_loss(gaps: Tensor, labels: Tensor, margin: float, kept: Tensor | None = None) -> Tensor:
    """The mean of margin + d(anchor, positive) - d(anchor, negative) over the triplets where it is positive.

    `gaps` holds all distances within a batch, and a mask `kept` leaves rows out. Sorting each anchor's
    distances counts every triplet without forming them.
    """
    pairs = ~torch.eye(len(gaps), dtype=torch.bool, device=gaps.device)
    pairs = pairs if kept is None else pairs & kept & kept[:, None]
    same = labels[:, None] == labels
    values = gaps + margin * same
    order = values.detach().argsort(dim=1)
    positive, negative = ((pairs & kind).gather(1, order).to(gaps.dtype) for kind in (same, ~same))
    negatives_below = negative.cumsum(1) * positive
    positives_above = (positive.sum(1, keepdim=True) - positive.cumsum(1)) * negative
    total = (values.gather(1, order) * (negatives_below - positives_above)).sum()
    return total / negatives_below.sum().clamp(min=1)
