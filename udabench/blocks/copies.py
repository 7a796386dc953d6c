"""Rows that are copies of others, as oversampling makes them. They are no further evidence."""

import math

import torch
from torch import Tensor

_ROWS_AT_ONCE = 4096


def first_copies(rows: Tensor) -> Tensor:
    """Find each row's first copy, which for most is the row itself.

    In a table with so few possible rows that equal ones occur by chance, no row counts as a copy.

    Parameters
    ----------
    rows : Tensor of shape (n, d)

    Returns
    -------
    integer Tensor of shape (n,)

    Examples
    --------
    >>> blocks.first_copies(torch.rand(3, 9)[[0, 1, 0, 2, 1]])
    tensor([0, 1, 0, 3, 1])
    """
    first, numbers = first_equal(rows), torch.arange(len(rows), device=rows.device)
    distinct = rows[numbers[first == numbers][:2000]]
    coincidences = (distinct[1:] == distinct[:-1]).sum(0).clamp(min=1) / len(distinct)  # by column
    return first if coincidences.log().sum() < -2 * math.log(len(rows)) else numbers


def first_equal(rows: Tensor) -> Tensor:
    mix = torch.randn(rows.shape[1], generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    marks = torch.cat([(part.double() * mix.to(rows.device)).sum(1) for part in rows.split(_ROWS_AT_ONCE)])
    groups, numbers = marks.unique(return_inverse=True)[1], torch.arange(len(rows), device=rows.device)
    return numbers.scatter_reduce(0, groups, numbers, "amin", include_self=False)[groups]
