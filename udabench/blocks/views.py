"""One task's rows in several forms, each of which suits other kinds of data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from udabench.blocks.kernels import root
from udabench.blocks.layers import UnitLength, shortened, submodule_state
from udabench.blocks.maps import ROWS_AT_ONCE, KernelFeatures, SignedRoot, StandardScores, sample_of
from udabench.blocks.subspaces import Projection, quick_pca

_LEAST_SPREAD = 0.05  # of the source's median one, since a rare word would otherwise outweigh all others
_KERNEL_FEATURES = 256
_ROWS_POOLED = 10_000  # of each domain


class View(NamedTuple):
    source: Tensor
    target: Tensor

    def map(self, change: Callable[[Tensor], Tensor]) -> View:
        return View(change(self.source), change(self.target))

    def pooled(self) -> Tensor:
        """A sample of both domains, without the extreme rows that would decide any axis or scale."""
        samples = []
        for rows in (rows[sample_of(len(rows), _ROWS_POOLED)] for rows in self):
            lengths = rows.norm(dim=1)
            samples.append(rows[lengths <= 10 * lengths.quantile(0.9)])
        return torch.cat(samples)


class ViewEncoder(nn.Module):
    """Gives further rows of a target the form `joined` of `Views`, which makes it.

    `restored(state)` rebuilds it from a `state_dict()`.

    Parameters
    ----------
    root_axes, score_axes : Projection
    centre, standardise : StandardScores
    kernel : torch.nn.Module
    """

    def __init__(
        self,
        root_axes: Projection,
        centre: StandardScores,
        standardise: StandardScores,
        score_axes: Projection,
        kernel: KernelFeatures,
    ) -> None:
        super().__init__()
        self.roots = nn.Sequential(SignedRoot(), UnitLength(), root_axes)
        self.centre, self.standardise = centre, standardise
        self.score_axes, self.kernel = score_axes, kernel

    @classmethod
    def restored(cls, state: Mapping[str, Tensor]) -> Self:
        return cls(
            Projection(**submodule_state(state, "roots.2")),
            StandardScores(**submodule_state(state, "centre")),
            StandardScores(**submodule_state(state, "standardise")),
            Projection(**submodule_state(state, "score_axes")),
            KernelFeatures(**submodule_state(state, "kernel")),
        )

    def reduced(self, features: Tensor) -> Tensor:
        return self.score_axes(self.standardise(features))

    def forward(self, features: Tensor) -> Tensor:
        parts = []
        for rows in features.split(ROWS_AT_ONCE):
            reduced = self.reduced(rows)
            parts.append(_joined(normalize(self.centre(self.roots(rows))), reduced, self.kernel(reduced)))
        return torch.cat(parts)


@dataclass(frozen=True)
class Views:
    """A task's rows in several forms. Each is a pair of tensors, with the names `source` and `target`.

    `Views.of(source, target, num_classes, weights=None, domains=None)` computes them. Without `weights`, all
    rows are centred on the source and scaled alike. With them, each domain is by its own statistics, in which
    the source's rows have those weights. `domains` numbers the source's rows, with -1 for any of the target.

    Parameters
    ----------
    roots, centred_roots : pair
        Signed square roots on both domains' principal axes, with unit length. Only the second are centred.
    scores, reduced : pair
        Standard scores, and those on their principal axes with a mean square length of 1.
    kernel : pair
        Features whose inner products approximate a Gaussian kernel on `reduced` (Williams and Seeger, 2001).
    encoder : ViewEncoder

    Attributes
    ----------
    joined : pair
        `centred_roots`, `reduced` and `kernel` side by side.
    NARROW : int
        The most columns in which distances tell much. In more, angles tell more.
    """

    NARROW: ClassVar[int] = 100

    roots: View
    centred_roots: View
    scores: View
    reduced: View
    kernel: View
    encoder: ViewEncoder

    @property
    def joined(self) -> View:
        return View(*map(_joined, self.centred_roots, self.reduced, self.kernel, strict=True))

    @classmethod
    def of(
        cls,
        source: Tensor,
        target: Tensor,
        num_classes: int,
        weights: Tensor | None = None,
        domains: Tensor | None = None,
    ) -> Self:
        spread = StandardScores.of(source, 0.0).spread
        floor = _LEAST_SPREAD * spread[spread > 0].median().nan_to_num(1.0)

        def standardising(rows: Tensor, weights: Tensor | None) -> StandardScores:
            own = StandardScores.of(rows, 0.0, weights)
            return StandardScores(own.centre, own.spread + floor)

        def centring(rows: Tensor, weights: Tensor | None) -> StandardScores:
            return StandardScores(StandardScores.of(rows, weights=weights).centre, torch.ones_like(rows[0]))

        raw, axes = View(source, target), min(512, max(128, 16 * num_classes))
        roots = raw.map(nn.Sequential(SignedRoot(), UnitLength()))
        root_axes = quick_pca(roots.pooled(), axes)
        roots = roots.map(root_axes)
        centred, centre = _relative(roots, weights, domains, centring)
        scores, standardise = _relative(raw, weights, domains, standardising)
        score_axes = quick_pca(pooled := scores.pooled(), axes)
        score_axes.matrix /= root(score_axes(pooled).square().sum(1).mean())
        reduced = scores.map(score_axes)
        kernel = KernelFeatures.of(reduced.pooled(), _KERNEL_FEATURES)
        encoder = ViewEncoder(root_axes, centre, standardise, score_axes, kernel)
        return cls(
            roots.map(normalize), centred.map(normalize), scores, reduced, reduced.map(kernel), encoder
        )


def _joined(roots: Tensor, reduced: Tensor, kernel: Tensor) -> Tensor:
    """Scores are shortened to a length of at most 3, so that no extreme row decides a fit."""
    return torch.cat([roots, shortened(reduced, 3), 2 * kernel], dim=1)


def _relative(
    view: View,
    weights: Tensor | None,
    domains: Tensor | None,
    fit: Callable[[Tensor, Tensor | None], StandardScores],
) -> tuple[View, StandardScores]:
    """Each domain by its own statistics, or all alike. It also returns the target's map."""
    if weights is None:
        # The source's own spreads would suit it better than the target, which would look like a shift.
        shared = StandardScores(view.source.mean(0), fit(view.pooled(), None).spread)
        return view.map(shared), shared
    for_target = fit(view.target, None)
    if domains is None:
        return View(fit(view.source, weights)(view.source), for_target(view.target)), for_target
    source = for_target(view.source)
    for members in domains[domains >= 0].unique()[:, None] == domains:
        rows = view.source[members]
        source[members] = fit(rows, weights[members])(rows)
    return View(source, for_target(view.target)), for_target
