"""Whether a target differs from the source in more than the shares of its classes."""

from typing import NamedTuple

import torch
from torch import Tensor

from udabench.blocks.labels import class_means, one_hot

_COLUMNS = 64
_LEVEL = 1e-6
_LEAST_SIZE = 0.003  # many rows make any trifle significant
_SUM_WEIGHT = 100.0  # of the equation that makes the shares sum to 1


class Shift(NamedTuple):
    size: float
    found: bool


class ClassMoments(NamedTuple):
    """All that the test needs of a source."""

    counts: Tensor
    means: Tensor
    variances: Tensor

    @classmethod
    def of(cls, rows: Tensor, labels: Tensor, num_classes: int) -> ClassMoments:
        rows, members = rows[:, :_COLUMNS], one_hot(labels, num_classes)
        counts, (means, _) = members.sum(0).to(rows), class_means(rows, members)
        squares = members.T.to(rows) @ (rows - means[labels]).square()
        pooled = squares.sum(0) / (counts - 1).clamp(min=0).sum().clamp(min=1)
        # One more row with the pooled variance, since a small class says little of its own.
        return cls(counts, means, (squares + pooled) / counts.clamp(min=1)[:, None])


def class_shift(source: Tensor, labels: Tensor, target: Tensor) -> Shift:
    """Test whether the target is more than the source's classes in other shares.

        min over shares q of |mean of the target - sum_c q_c · mean of class c|²

    On the form `kernel` of `Views`, that is a maximum mean discrepancy, which sees any kind of difference.

    Parameters
    ----------
    source, target : Tensor of shapes (n, d) and (m, d)
        Only the first 64 columns count, and they should be about uncorrelated.
    labels : Tensor of shape (n,)

    Returns
    -------
    size, found : float and bool
        The minimum less what chance explains, as a share of itself plus the domains' mean variance; and
        whether that is at least 0.003, and chance gives as much less than once in a million times.

    Examples
    --------
    >>> labels = torch.arange(200) % 2
    >>> source, target = 4 * torch.eye(2, 8)[labels] + torch.rand(2, 200, 8)
    >>> [blocks.class_shift(source, labels, rows).found for rows in (source[::2], target + 1)]
    [False, True]
    """
    return shift_from(ClassMoments.of(source, labels, int(labels.max()) + 1), target)


def is_centred(rows: Tensor) -> bool:
    """Whether the columns' means are far nearer 0 than chance would put them.

    A target like that was centred on its own, which hides most of its shift from `class_shift`.

    Parameters
    ----------
    rows : Tensor of shape (n, d)

    Returns
    -------
    bool

    Examples
    --------
    >>> rows = torch.randn(100, 8)
    >>> blocks.is_centred(rows), blocks.is_centred(rows - rows.mean(0))
    (False, True)
    """
    variances, means = torch.var_mean(rows, 0, correction=0)
    return bool(len(rows) * means.square().sum() < 1e-6 * variances.sum())


def shift_from(source: ClassMoments, target: Tensor) -> Shift:
    from scipy.optimize import nnls
    from scipy.special import chdtri

    counts, means, variances = (each[source.counts > 0].cpu().double() for each in source)
    centre = target[:, :_COLUMNS].mean(0).cpu().double()
    equations = torch.cat([means.T, torch.full_like(counts[None], _SUM_WEIGHT)])
    wanted = torch.cat([centre, centre.new_tensor([_SUM_WEIGHT])])
    shares = torch.from_numpy(nnls(equations.numpy(), wanted.numpy(), maxiter=100 * len(counts))[0])
    chance = (shares / len(target) + shares.square() / counts) @ variances  # each column's part
    excess = float((centre - shares @ means).square().sum() - chance.sum())
    mix = counts / counts.sum()
    source_spread = mix @ (variances + (means - mix @ means).square()).sum(1)
    spread = float(source_spread + target[:, :_COLUMNS].var(0, correction=0).sum().cpu()) / 2
    size = max(0.0, excess) / max(excess + spread, 1e-12)
    # By chance the distance is a sum of scaled chi-squares, which is much like one (Satterthwaite, 1946).
    unit = float(chance.square().sum() / chance.sum().clamp(min=1e-30))
    threshold = unit * chdtri(float(chance.sum()) / unit, _LEVEL) if unit else 0.0
    return Shift(size, bool(excess + chance.sum() > threshold) and size >= _LEAST_SIZE)
