"""What is kept of the source to judge predictions by. It holds no rows, but only means of several."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from udabench import blocks
from udabench.blocks import StandardScores, Unadapted, ViewEncoder, one_hot, sample_of
from udabench.blocks.maps import ROWS_AT_ONCE, local_means
from udabench.blocks.shift import ClassMoments, Shift, shift_from
from udabench.methods.method import Task

_MOST_ROWS = 20_000  # of a domain that are learnt from
_LANDMARKS = 256
_PRIOR_ROWS = 10  # the weight of the source in a target's own statistics, which a few rows cannot give
_NEIGHBOURS = 4


@dataclass(frozen=True)
class Evidence:
    """About one target. From `unadapted` on, each field has an entry for each of its rows."""

    source_shares: Tensor
    source_accuracy: float
    source_tested: int  # the rows behind that figure
    shift: Shift
    unadapted: Tensor  # the probabilities of the better classifier that knows only the source
    support: Tensor  # the mean probabilities of both, as they are and aligned, smoothed over neighbours
    verdicts: Tensor  # the class that each of those four gives, and the nearest class mean, also smoothed
    unlike_source: Tensor  # whether it lies further from the source than nearly all of the source's rows
    isolation: Tensor  # above 1 if it also lies further out than nine in ten of the target's rows
    places: Tensor  # see `_places`


class Reference(nn.Module):
    shares: Tensor  # of the source's classes
    counts: Tensor  # this and the next two are its `ClassMoments`
    means: Tensor
    variances: Tensor
    directions: Tensor  # of the classes' mean places
    landmarks: Tensor
    reach: Tensor  # for each kind of distance, how far from those the source's held-out rows lie at most

    def __init__(self, unadapted: Unadapted, **tensors: Tensor) -> None:
        super().__init__()
        self.unadapted = unadapted
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor)

    @classmethod
    @torch.no_grad()
    def of(cls, task: Task) -> Self:
        """From a task on the CPU."""
        classes, own = task.num_classes, len(task.source_labels) - task.shots
        shares = task.source_labels[:own].bincount(minlength=classes) / own
        kept = torch.cat(
            [sample_of(own, _MOST_ROWS).sort().values, own + torch.arange(task.shots)[:_MOST_ROWS]]
        )
        rows, labels = task.source_features[kept], task.source_labels[kept]
        views = blocks.Views.of(
            rows, task.target_features[sample_of(len(task.target_features), _MOST_ROWS)], classes
        )
        unadapted = Unadapted.of(views, rows, labels, classes)
        directions = normalize(blocks.class_means(_places(rows, views.encoder), one_hot(labels, classes))[0])
        distinct = blocks.first_copies(rows).unique()
        of_source = distinct[kept[distinct] < own]
        moments = ClassMoments.of(views.kernel.source[of_source], labels[of_source], classes)

        shuffled = distinct[sample_of(len(distinct), len(distinct))]
        held_out, others = shuffled.tensor_split([max(1, len(shuffled) // 3)])
        others = others if len(others) else held_out
        landmarks = local_means(rows[others], _LANDMARKS, views.reduced.source[others])
        gaps = _distances(rows[held_out], landmarks, views.encoder.standardise).clamp(min=1e-3)
        reach = gaps.quantile(0.995, dim=0) * (1.02 + 3 / len(held_out))  # a few rows miss the tail
        extent = {"landmarks": landmarks, "reach": reach}
        return cls(unadapted, shares=shares, directions=directions, **extent, **moments._asdict())

    @classmethod
    def restored(cls, state: Mapping[str, Tensor]) -> Self:
        own = {name: tensor for name, tensor in state.items() if "." not in name}
        return cls(Unadapted.restored(blocks.submodule_state(state, "unadapted")), **own)

    @torch.no_grad()
    def is_unlike(self, rows: Tensor) -> Tensor:
        encoder = cast(ViewEncoder, self.unadapted.rich[0])
        return (_distances(rows, self.landmarks, encoder.standardise) > self.reach).any(1)

    @torch.no_grad()
    def evidence(self, rows: Tensor) -> Evidence:
        """The rows must come shuffled."""
        sample, encoder = rows[:_MOST_ROWS], cast(ViewEncoder, self.unadapted.rich[0])
        moments = ClassMoments(self.counts, self.means, self.variances)
        aligned = ViewEncoder.restored(encoder.state_dict())  # a copy
        by_source = cast(StandardScores, self.unadapted.plain[0])
        own_scores = _moved(by_source, sample)
        aligned.centre.centre = _moved(encoder.centre, encoder.roots(sample)).centre
        gains = own_scores.spread / by_source.spread
        aligned.standardise = StandardScores(own_scores.centre, encoder.standardise.spread * gains)
        judges = [self.unadapted.plain, self.unadapted.rich]
        judges += [nn.Sequential(own_scores, judges[0][1]), nn.Sequential(aligned, judges[1][1])]
        opinions = [_in_parts(judge, rows) for judge in judges]

        places = _places(rows, aligned)
        graph = blocks.NeighbourGraph(places, _NEIGHBOURS)
        choices = [scores.argmax(1) for scores in (*opinions, places @ self.directions.T)]
        verdicts = [graph.smooth(one_hot(each, len(self.shares)).float()).argmax(1) for each in choices]
        gaps = _distances(rows, self.landmarks, encoder.standardise)
        distinct = sample[blocks.first_copies(sample).unique()]
        usual_in_target = gaps.quantile(0.9, dim=0) if len(rows) >= _PRIOR_ROWS else self.reach
        shift = shift_from(moments, encoder.kernel(encoder.reduced(distinct)))
        return Evidence(
            self.shares,
            float(self.unadapted.accuracy),
            int(self.unadapted.tested),
            Shift(shift.size, shift.found or blocks.is_centred(rows)),
            unadapted=opinions[bool(self.unadapted.choice)],
            support=graph.smooth(sum(opinions[1:], opinions[0]) / len(opinions)),
            verdicts=torch.stack(verdicts, dim=1),
            unlike_source=(gaps > self.reach).any(1),
            isolation=(gaps / self.reach.maximum(usual_in_target)).amax(1),
            places=places,
        )


def _places(rows: Tensor, encoder: ViewEncoder) -> Tensor:
    """Rows of unit length whose angles say which are alike."""
    if rows.shape[1] <= blocks.Views.NARROW:
        return normalize(encoder.kernel(encoder.reduced(rows)))
    return normalize(_in_parts(nn.Sequential(encoder.roots, encoder.centre), rows))


def _distances(rows: Tensor, landmarks: Tensor, standardise: nn.Module) -> Tensor:
    """Each row's from the nearest landmark: between standard scores, and between directions."""
    columns = []
    for form in (standardise, nn.Sequential(blocks.SignedRoot(), blocks.UnitLength())):
        places = form(landmarks)
        columns.append([blocks.distances(form(part), places).amin(1) for part in rows.split(ROWS_AT_ONCE)])
    return torch.stack(list(map(torch.cat, columns)), dim=1)


def _moved(scores: StandardScores, rows: Tensor) -> StandardScores:
    """Standard scores whose statistics have moved to those of the rows, the further the more there are."""
    own, share = StandardScores.of(rows, 0.0), len(rows) / (len(rows) + _PRIOR_ROWS)
    return StandardScores(scores.centre.lerp(own.centre, share), scores.spread.lerp(own.spread, 0.95 * share))


def _in_parts(function: nn.Module, rows: Tensor) -> Tensor:
    return torch.cat([function(part) for part in rows.split(ROWS_AT_ONCE)])
