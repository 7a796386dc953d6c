"""How `auto` finds the target's rows of unknown classes, without assuming that there are any."""

import math

import torch
from torch import Tensor

from udabench import Task, blocks
from udabench.blocks import NeighbourGraph, Views
from udabench_methods.ballot import between, fitted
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
    of rows gets little more than that, the whole group is unknown. Otherwise only the lowest rows are.
    """
    source, target = _places(views, task)
    classifier = fitted(source, task.source_labels, task, 10, _balancing(task))
    logits = classifier.logits(target)
    graph = NeighbourGraph(target, neighbours)
    best, second = graph.smooth(logits.topk(2).values).T
    split = _two_group_split(best)
    low, high = (blocks.masked_mean(best, group) - second.mean() for group in (best <= split, best > split))
    cautious = _where_most_are_like(second, best).minimum(split)
    members = blocks.one_hot(graph.smooth(logits.softmax(1)).argmax(1), task.num_classes).to(logits)
    if _looks_known(best <= split, members, graph, task):
        return torch.zeros_like(best, dtype=torch.bool)
    closed = 0.3 + 0.35 / task.num_classes**0.5  # about the least ratio that closed sets give
    caution = between(float(low / high.clamp(min=1e-9)), closed - 0.05, closed + 0.01)
    return best <= split.lerp(cautious, caution)


def _looks_known(group: Tensor, members: Tensor, graph: NeighbourGraph, task: Task) -> bool:
    """Whether neighbours, or the classes' names, confirm the classes that a group of rows got."""
    if blocks.masked_mean((graph.mean(members) * members).sum(1), group) > 0.97:
        return True
    if not task.class_names:
        return False
    by_name = NameClassifier.of(task)(task.target_features).argmax(1, keepdim=True)
    return bool(blocks.masked_mean(members.gather(1, by_name)[:, 0], group) > 0.8)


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
