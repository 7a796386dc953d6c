"""Labels and class probabilities, with masks in place of indexing so that shapes never vary."""

import torch
from torch import Tensor, nn


def entropy(probs: Tensor) -> Tensor:
    """H(p) = -sum p log p over the last dimension; finite, and so is its gradient, where p is 0."""
    return -(probs * probs.clamp(min=1e-12).log()).sum(-1)


def one_hot(labels: Tensor, num_classes: int) -> Tensor:
    """A boolean (rows, classes) mask. Unlike torch's own, it can be stacked."""
    return labels[..., None] == torch.arange(num_classes, device=labels.device)


def masked_mean(values: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean of all values, or 0 when every weight is 0."""
    weights = weights.to(values.dtype)
    return (values * weights).sum() / weights.sum().clamp(min=1e-12)


def class_means(rows: Tensor, members: Tensor) -> tuple[Tensor, Tensor]:
    """Each class's mean row under (rows, classes) memberships, hard or soft, and whether it has any."""
    members = members.to(rows.dtype)
    mass = members.sum(0)
    return members.T @ rows / mass.clamp(min=1e-12)[:, None], mass > 0


class RunningMeans(nn.Module):
    """Class means that follow the batches: 0.7 of the old and 0.3 of the new, for the classes in a batch."""

    means: Tensor

    def __init__(self, num_classes: int, width: int) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(num_classes, width))

    def forward(self, rows: Tensor, labels: Tensor) -> Tensor:
        """The updated means, with a gradient through this batch. A class not yet seen has zeros."""
        fresh, present = class_means(rows, one_hot(labels, len(self.means)))
        means = self.means + 0.3 * present[:, None] * (fresh - self.means)
        self.means.copy_(means.detach())
        return means
