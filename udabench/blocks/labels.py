"""Labels and class probabilities, with masks in place of indexing so that shapes never vary."""

import torch
from torch import Tensor, nn


def entropy(probs: Tensor) -> Tensor:
    """Compute H(p) = -sum p log p in nats. It and its gradient are finite where p is 0.

    Parameters
    ----------
    probs : Tensor of shape (..., classes)

    Returns
    -------
    Tensor of shape (...)

    Examples
    --------
    >>> blocks.entropy(torch.tensor([[0.5, 0.5], [0.9, 0.1]]))
    tensor([0.6931, 0.3251])
    """
    return -(probs * probs.clamp(min=1e-12).log()).sum(-1)


def one_hot(labels: Tensor, num_classes: int) -> Tensor:
    """Mark each row's class in a mask. Unlike torch's `one_hot`, this can be stacked over runs.

    Parameters
    ----------
    labels : integer Tensor of shape (n,)
    num_classes : int

    Returns
    -------
    boolean Tensor of shape (n, num_classes)
    """
    return labels[..., None] == torch.arange(num_classes, device=labels.device)


def place_in_class(members: Tensor) -> Tensor:
    """Count, for each row, how many earlier rows have its class.

    Parameters
    ----------
    members : Tensor of shape (n, classes)
        A mask from `one_hot`.

    Returns
    -------
    Tensor of shape (n,)
    """
    return (members.cumsum(0) * members).sum(1) - 1


def masked_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Compute a weighted mean, or 0 if every weight is 0. Unlike `values[mask].mean()`, it can be stacked.

    Parameters
    ----------
    values, weights : Tensor of one shape
        The weights are a boolean mask, or numbers that are not negative.

    Returns
    -------
    Tensor of shape ()

    Examples
    --------
    >>> blocks.masked_mean(torch.tensor([1.0, 3.0, 9.0]), torch.tensor([True, True, False]))
    tensor(2.)
    """
    weights = weights.to(values.dtype)
    return (values * weights).sum() / weights.sum().clamp(min=1e-12)


def class_means(rows: Tensor, members: Tensor) -> tuple[Tensor, Tensor]:
    """Compute each class's mean row.

    Parameters
    ----------
    rows, members : Tensor of shapes (n, d) and (n, classes)
        The memberships are a mask from `one_hot`, or probabilities.

    Returns
    -------
    means, present : Tensor of shapes (classes, d) and (classes,)
        A class without rows has a mean of zeros, and is False in `present`.

    Examples
    --------
    >>> blocks.class_means(torch.tensor([[1.0], [3.0]]), blocks.one_hot(torch.tensor([0, 0]), 2))
    (tensor([[2.], [0.]]), tensor([ True, False]))
    """
    members = members.to(rows.dtype)
    mass = members.sum(0)
    return members.T @ rows / mass.clamp(min=1e-12)[:, None], mass > 0


class RunningMeans(nn.Module):
    """Class means that start at zero, and move 0.3 of the way to those of each batch.

    A call takes rows (n, width) and labels (n,), and moves the means of the classes among them. It gives
    all means (num_classes, width), with a gradient through this batch.

    Parameters
    ----------
    num_classes, width : int
    """

    means: Tensor

    def __init__(self, num_classes: int, width: int) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(num_classes, width))

    def forward(self, rows: Tensor, labels: Tensor) -> Tensor:
        fresh, present = class_means(rows, one_hot(labels, len(self.means)))
        means = self.means + 0.3 * present[:, None] * (fresh - self.means)
        self.means.copy_(means.detach())
        return means
