"""Answering that a row belongs to none of the source's classes."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from udabench.blocks.labels import entropy


def uncertainty(probs: Tensor) -> Tensor:
    """Compute H(p) / log(classes). By default, a row is unknown if this is above 0.5 (Saito et al., 2020).

    Parameters
    ----------
    probs : Tensor of shape (n, classes)

    Returns
    -------
    Tensor of shape (n,)

    Examples
    --------
    >>> blocks.uncertainty(torch.tensor([[0.5, 0.5], [0.9, 0.1]]))
    tensor([1.0000, 0.4690])
    """
    return entropy(probs) / math.log(max(2, probs.shape[-1]))


def with_unknown(probs: Tensor, doubt: Tensor) -> Tensor:
    """Add a last column for "unknown", which is a row's largest just where its doubt is above 0.5.

    Parameters
    ----------
    probs, doubt : Tensor of shapes (n, classes) and (n,)
        The doubt runs from 0 to 1.

    Returns
    -------
    Tensor of shape (n, classes + 1)

    Examples
    --------
    >>> blocks.with_unknown(torch.tensor([[0.7, 0.3], [0.7, 0.3]]), torch.tensor([0.4, 0.6])).argmax(1)
    tensor([0, 2])
    """
    doubt = doubt.to(probs).clamp(0, 0.9999)[:, None]  # so that the known classes keep their order
    return normalize(torch.cat([(1 - doubt) * probs, doubt * probs.amax(1, keepdim=True)], dim=1), p=1)
