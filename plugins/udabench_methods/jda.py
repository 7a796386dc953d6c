"""TCA, and JDA, which repeats it with pseudo-labels."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

import udabench
from udabench import blocks
from udabench.blocks import NearestNeighbour, Projection, UnitLength, place_in_class, submodule_state
from udabench_methods.common import Shallow

# A large source is sampled for the rounds' pseudo-labels, down to whichever of these gives more rows.
_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLASS = 3000, 50


@dataclass(frozen=True)
class Tca(Shallow):
    """Find the subspace in which the domains' means agree, and classify there by 1-NN.

        min tr(Aᵀ K M K A) + ridge · |A|²   subject to   Aᵀ K H K A = I

    K is the linear kernel of unit-length rows, H centres, and M is the domains' MMD matrix, scaled to unit
    norm. Only the factors of K and M are ever formed. For speed, K keeps its first `components` eigenvectors.
    A has at most half as many columns as that, since a subspace of full rank removes no shift.
    Without `kernel`, the rows themselves take the place of K.

    This is the first round of `jda`, and has its defaults, which suit about 2,000 rows. The MMD term grows
    with the square of their number, and a fixed ridge would leave a large task at chance. So beyond
    `usual_rows` the ridge grows likewise.
    """

    name = "tca"
    paper = "Pan, Tsang, Kwok and Yang, TNN 2011: Domain Adaptation via Transfer Component Analysis"

    components: int | None = 512
    dimensions: int = 100
    ridge: float = 1.0
    usual_rows: int | None = 2000
    kernel: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.components is None or self.components > 0, "components must be positive.")
        self.require(self.dimensions > 0, "dimensions must be positive.")
        self.require(self.ridge > 0, "ridge must be positive.")
        self.require(self.usual_rows is None or self.usual_rows > 0, "usual_rows must be positive.")

    def fit(self, task: udabench.Task) -> udabench.Predictor:
        return self.fit_in_rounds(task, 1)

    def fit_in_rounds(self, task: udabench.Task, rounds: int) -> udabench.Predictor:
        """Each round after the first also matches the classes' means, under the last one's pseudo-labels."""
        rows, n = normalize(torch.cat([task.source_features, task.target_features])), len(task.source_labels)
        scatter, basis = blocks.principal_axes(rows, self.components)
        if self.kernel:
            basis = basis * scatter.sqrt()
        reduced = rows @ basis  # K times its eigenvectors
        centred = reduced - reduced.mean(0)
        usual = self.usual_rows or len(rows)
        spread = centred.T @ centred
        ridge = self.ridge * max(1, len(rows) / usual) ** 2 * torch.eye(len(spread)).to(rows)
        known = blocks.one_hot(task.source_labels, task.num_classes).to(rows.dtype)
        guessed = known.new_zeros(len(rows) - n, task.num_classes)
        dimensions = min(self.dimensions, math.ceil(len(spread) / 2))
        sample = _sample_by_class(known) if self.usual_rows else slice(None)
        for remaining in reversed(range(rounds)):
            gaps = mmd_factor(known, guessed).T @ centred
            axes = normalize(blocks.discriminants(spread, gaps.T @ gaps + ridge, dimensions), dim=0)
            embedded = normalize(reduced @ axes)
            if remaining:
                nearest = NearestNeighbour(embedded[:n][sample], task.source_labels[sample], task.num_classes)
                guessed = nearest(embedded[n:])
        classify = NearestNeighbour(embedded[:n], task.source_labels, task.num_classes)
        return _pipeline(Projection(torch.zeros_like(rows[0]), basis @ axes), classify)

    def restore(self, state: Mapping[str, Tensor]) -> udabench.Predictor:
        return _pipeline(
            Projection(**submodule_state(state, 1)), NearestNeighbour.restored(submodule_state(state, 3))
        )


@dataclass(frozen=True)
class Jda(Tca):
    """Find the subspace in which the domains' means agree, overall and class by class.

        min tr(Aᵀ K M K A) + ridge · |A|²   subject to   Aᵀ K H K A = I

    This is `tca`, solved `rounds` times. M sums the MMD matrices of the whole domains and of each class,
    under the last round's 1-NN pseudo-labels. The rounds take those from a sample of a large source, and the
    final 1-NN has all of it. The presets keep all of K's eigenvectors, a fixed ridge and the whole source.
    """

    name = "jda"
    paper = "Long et al., ICCV 2013: Transfer Feature Learning with Joint Distribution Adaptation"
    presets: ClassVar[dict[str, dict[str, Any]]] = {"paper": {"components": None, "usual_rows": None}}
    presets["coil"] = presets["paper"] | {"ridge": 0.1, "kernel": False}

    rounds: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.rounds > 0, "rounds must be positive.")

    def fit(self, task: udabench.Task) -> udabench.Predictor:
        return self.fit_in_rounds(task, self.rounds)


def mmd_factor(source: Tensor, target: Tensor) -> Tensor:
    """E with M = E Eᵀ of unit norm, from both domains' memberships. A class that either lacks is skipped."""
    shared = source.any(0) & target.any(0)
    sides = [
        torch.cat([members[:, shared], torch.ones_like(members[:, :1])], dim=1)
        for members in (source, target)
    ]
    factor = torch.cat([sides[0] / sides[0].sum(0), -sides[1] / sides[1].sum(0)])
    factor[:, -1] *= source.shape[1] ** 0.5
    return factor / (factor.T @ factor).norm().sqrt()


def _sample_by_class(members: Tensor) -> Tensor:
    """A mask that takes evenly spaced rows of each class, from (rows, classes) memberships."""
    rows, classes = members.shape
    stride = math.ceil(rows / max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLASS * classes))
    return place_in_class(members) % stride == 0


def _pipeline(project: Projection, classify: NearestNeighbour) -> nn.Module:
    return nn.Sequential(UnitLength(), project, UnitLength(), classify)
