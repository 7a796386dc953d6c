"""Losses and weights that need nothing but a batch's predicted probabilities."""

from torch import Tensor

from udabench.blocks.labels import entropy


def certainty(probs: Tensor) -> Tensor:
    """Row weights 1 + exp(-H(p)), scaled to a mean of 1. They carry no gradient."""
    weights = 1 + (-entropy(probs.detach())).exp()
    return weights / weights.mean()


def information(probs: Tensor) -> Tensor:
    """H(mean p) - mean H(p): high when rows are confident and all classes are in use."""
    return entropy(probs.mean(0)) - entropy(probs).mean()


def class_confusion(probs: Tensor) -> Tensor:
    """MCC's loss: the mean share of a class's `certainty`-weighted correlation that goes to other classes."""
    weighted = certainty(probs)[:, None] * probs
    # Each row of probs sums to 1, so the class-by-class matrix has the column sums as its row sums.
    return 1 - ((weighted * probs).sum(0) / weighted.sum(0).clamp(min=1e-12)).mean()
