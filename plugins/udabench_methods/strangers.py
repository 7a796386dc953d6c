"""How `auto` finds the target's rows of unknown classes, without assuming that there are any."""

import math

import torch
from torch import Tensor

from udabench import Task, blocks
from udabench.blocks import NeighbourGraph, Views
from udabench_methods.ballot import between, fitted
from udabench_methods.second_opinion import names_fit
from udabench_methods.text import NameClassifier

_LEAST_CLASSES = 16  # that the views are made for, since the target may have more than the source


def views_for_unknown(task: Task, aligned: bool) -> Views:
    weights = _balancing(task) if aligned else None
    return Views.of(
        task.source_features, task.target_features, max(_LEAST_CLASSES, task.num_classes), weights
    )


def unknown_rows(task: Task, aligned: Views, neighbours: int) -> Tensor:
    """A mask of the target. The first rule needs a target that is otherwise like the source."""
    apart = _apart_from_the_source(task, neighbours)
    return _weakly_claimed(task, aligned, neighbours) if apart is None else apart


def _apart_from_the_source(task: Task, neighbours: int) -> Tensor | None:
    """The rows that have few of the source around them; or None if the other rows show a shift too."""
    views, n = views_for_unknown(task, aligned=False), len(task.source_labels)
    rows = torch.cat(_places(views, task))
    order = blocks.sample_of(len(rows), len(rows)).to(rows.device)
    in_source, share = (order < n).to(rows)[:, None], n / len(rows)
    graph = NeighbourGraph(rows[order], min(100, max(neighbours, math.ceil(2 / share))))
    apart = graph.smooth(graph.mean(in_source))[order.argsort()][n:, 0] < 0.4 * share
    if apart.float().mean() > 0.6:
        return None
    shift = blocks.class_shift(views.kernel.source, task.source_labels, views.kernel.target[~apart])
    return None if shift.found else apart


def _weakly_claimed(task: Task, views: Views, neighbours: int) -> Tensor:
    """The rows whose best logit is low.

    A row's second logit shows what a class that it does not belong to gives it. If the lower of two groups
    of rows gets little more than that, and lies apart from the other, the whole group is unknown. Otherwise
    only the lowest rows are, and any island of low rows.
    """
    source, target = _places(views, task)
    logits = fitted(source, task.source_labels, task, 10, _balancing(task)).logits(target)
    graph = NeighbourGraph(target, neighbours)
    claims = _Claims(logits, graph)
    by_names = (
        _Claims(NameClassifier.of(task).logits(task.target_features), graph) if names_fit(task) else None
    )
    members = blocks.one_hot(graph.smooth(logits.softmax(1)).argmax(1), task.num_classes).to(logits)

    def looks_known(group: Tensor) -> bool:
        """Whether neighbours, or the classes' names, confirm that the rows have a class."""
        agreement = blocks.masked_mean((graph.mean(members) * members).sum(1), group)
        return bool(agreement > 0.97 or (by_names and by_names.strength(group) > 0.4))

    best, split = claims.best, _two_group_split(claims.best)
    low, island = best <= split, _island(claims, split, graph)
    island &= not looks_known(island)
    if looks_known(low):
        return island
    closed = 0.3 + 0.35 / task.num_classes**0.5  # about the least strength that closed sets give
    mingling = _among(low, ~low, graph) / float(low.float().mean())  # 1 if the groups are mixed at random
    caution = max(between(claims.strength(low), closed - 0.05, closed + 0.01), between(mingling, 0.15, 0.19))
    return island | (best <= split.lerp(_where_most_are_like(claims.second, best).minimum(split), caution))


class _Claims:
    """Each row's two highest logits above its mean one, smoothed over its neighbours."""

    def __init__(self, logits: Tensor, graph: NeighbourGraph) -> None:
        self.best, self.second = graph.smooth((logits - logits.mean(1, keepdim=True)).topk(2).values).T

    def strength(self, group: Tensor) -> float:
        """0 if the group's best logits are like second ones, and 1 if they are like the other rows' best."""
        own, others = (blocks.masked_mean(self.best, rows) - self.second.mean() for rows in (group, ~group))
        return float(own / others.clamp(min=1e-9))


def _island(claims: _Claims, split: Tensor, graph: NeighbourGraph) -> Tensor:
    """A few rows that are hardly claimed and have only each other for neighbours, as a rare class would."""
    for _ in range(2):
        split = _two_group_split(claims.best[claims.best <= split])
    group = claims.best <= split
    is_small = group.float().mean() <= 0.1
    return group & bool(is_small and claims.strength(group) < 0.3 and _among(group, group, graph) >= 0.9)


def _among(group: Tensor, rows: Tensor, graph: NeighbourGraph) -> float:
    """The group's share of the rows' neighbours."""
    return float(blocks.masked_mean(graph.mean(group[:, None].float())[:, 0], rows))


def _balancing(task: Task) -> Tensor:
    """Weights for the source's rows, since a rare class would get low logits, as an unknown one does."""
    return 1 / task.source_labels.bincount()[task.source_labels].to(task.source_features)


def _places(views: Views, task: Task) -> tuple[Tensor, Tensor]:
    return views.kernel if task.source_features.shape[1] <= Views.NARROW else views.centred_roots


def _two_group_split(scores: Tensor) -> Tensor:
    """Otsu's threshold, which leaves the least variance within the groups."""
    ordered = scores.sort().values
    below = torch.arange(1, len(scores) + 1).to(scores)
    pairs = (below * (len(scores) - below)).clamp(min=1)
    between_groups = (ordered - ordered.mean()).cumsum(0).square() / pairs
    return ordered[between_groups.argmax()]


def _where_most_are_like(wrong: Tensor, scores: Tensor) -> Tensor:
    """The highest score below which two in three are explained by a share of rows that score as `wrong`."""
    share = (scores <= wrong.quantile(0.8)).float().mean() / 0.8
    ordered = scores.sort().values
    explained = share.clamp(max=1) * torch.searchsorted(wrong.sort().values, ordered) / len(wrong)
    gains = 1.5 * explained - torch.arange(1, len(scores) + 1).to(scores) / len(scores)
    return ordered[gains.argmax()] if gains.max() > 0 else ordered[0] - 1e-3
