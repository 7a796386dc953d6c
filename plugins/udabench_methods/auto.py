"""`auto`: cheap classifiers on several views of the features, combined without target labels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

import udabench
from udabench import Task, blocks
from udabench.blocks import LinearClassifier, NeighbourGraph, Unadapted, UnitLength, Views, submodule_state
from udabench_methods.common import Shallow
from udabench_methods.spl import Spl

_FEWEST_ROWS = 10  # of a target whose own statistics are used
_MOST_ROWS = 20_000  # of a target that are voted on
_NARROW = 100  # columns; in more, all rows are about equally far from each other
_CONFIDENCE = 0.85  # that every voter is given in the mean
_ITERATIONS = 60


@dataclass(frozen=True)
class Auto(Shallow):
    """Adapt only if the classes have moved, and then by a vote of cheap classifiers on several views.

    1. If the target looks like the source's classes in other shares, nothing is adapted.
    2. Otherwise four logistic regressions vote, three of them on domains that are standardised apart. Their
       votes are smoothed over each target row's `neighbours`.
    3. If they agree that the classes' shares have changed much, the source is reweighted towards the
       target's shares, and they vote again.
    4. SPL votes on three views, and counts for more if those agree. It leaves a class to the other voters if
       step 3 gave it under `rare` times its share of the source, so no class is ever dropped.
    5. A last logistic regression learns the votes and the source, so that unseen rows can be predicted too.

    `docs/predict.md` has the details, and `docs/defaults.md` the data that the recipe was developed on.
    """

    name = "auto"
    family = "ensemble"

    neighbours: int = 4
    rare: float = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0 < self.neighbours <= 100, "neighbours must be from 1 to 100.")
        self.require(self.rare < 1, "rare must be below 1.")

    @torch.no_grad()
    def fit(self, task: Task) -> udabench.Predictor:
        sample = blocks.sample_of(len(task.target_features), _MOST_ROWS)
        task = replace(task, target_features=task.target_features[sample])
        if unadapted := _unadapted_unless_moved(task):
            return unadapted
        ballot = Ballot.held(task, self.neighbours)
        if belief := ballot.belief_in_new_shares():
            for _ in range(2):
                ballot = Ballot.held(task, self.neighbours, _ratios(ballot.votes(), task) ** belief)
        votes = ballot.votes()
        for _ in range(3 if belief else 0):  # EM for the shares, at half strength
            votes = ballot.votes(_ratios(votes, task) ** (belief / 2))
        structured, agreement = _spl_votes(ballot.views, task, ballot.ratios >= self.rare, votes)
        weight = (0.25 + 1.25 * _ramp(agreement, 0.5, 0.9)) * (1 - 0.8 * belief)
        return _distilled(ballot.views, task, (votes + weight * structured).argmax(1))

    def restore(self, state: Mapping[str, Tensor]) -> udabench.Predictor:
        if "4.weight" not in state:
            return Unadapted.restored_predictor(state)
        reduce = blocks.Projection(**submodule_state(state, 2))  # as 0.1.0 saved it
        classifier = LinearClassifier.restored(submodule_state(state, 4))
        return nn.Sequential(blocks.SignedRoot(), UnitLength(), reduce, UnitLength(), classifier)


@dataclass(frozen=True)
class Ballot:
    """The logistic regressions' probabilities for the target, given its shares of the classes."""

    task: Task
    ratios: Tensor  # by class, the share that the target is taken to have, over the source's
    views: Views
    graph: NeighbourGraph
    aligned: Tensor  # the mean of the three on domains that are standardised apart
    plain: Tensor  # the one on the rows as they are

    @classmethod
    def held(cls, task: Task, neighbours: int, ratios: Tensor | None = None) -> "Ballot":
        ratios = task.source_features.new_ones(task.num_classes) if ratios is None else ratios
        weights, domains = ratios[task.source_labels], task.source_domains
        if task.shots and domains is not None:
            domains = domains.where(domains != domains[-1], -1)
        views = Views.of(task.source_features, task.target_features, task.num_classes, weights, domains)

        def vote(source: Tensor, target: Tensor, c: float) -> Tensor:
            return _with_usual_confidence(_fitted(source, task.source_labels, task, c, weights)(target))

        aligned = (vote(*views.scores, c=1) + vote(*views.reduced, c=10) + vote(*views.kernel, c=30)) / 3
        graph = NeighbourGraph(views.reduced.target, neighbours)
        return cls(task, ratios, views, graph, aligned, vote(*views.roots, c=10))

    def votes(self, factors: Tensor | float = 1.0) -> Tensor:
        return self.graph.smooth(normalize(self.aligned.lerp(self.plain, 0.3) * factors, p=1))

    def belief_in_new_shares(self) -> float:
        """From 0 to 1. Aligning assumes equal shares, so a change that survives it is likely to be real."""
        aligned, plain = self.graph.smooth(self.aligned), self.graph.smooth(self.plain)
        change = _shares(aligned.argmax(1), self.task) - _shares(self.task.source_labels, self.task)
        return _ramp(float(change.abs().sum()) / 2 * _agreement(aligned, plain), 0.33, 0.48)


def _unadapted_unless_moved(task: Task) -> nn.Module | None:
    views = Views.of(task.source_features, task.target_features, task.num_classes)
    if len(task.target_features) >= _FEWEST_ROWS and _has_moved(views, task):
        return None
    return Unadapted.of(views, task.source_features, task.source_labels, task.num_classes).best


def _has_moved(views: Views, task: Task) -> bool:
    """Whether the target is more than the source's classes in other shares, or a region of the source."""
    own = slice(len(task.source_labels) - task.shots)
    if not blocks.class_shift(views.kernel.source[own], task.source_labels[own], views.kernel.target).found:
        return False
    if task.source_features.shape[1] > _NARROW:
        return True
    source = views.reduced.source[own]
    source, target = source[blocks.sample_of(len(source), 2000)], views.reduced.target[:2000]
    usual = blocks.distances(source, source).fill_diagonal_(torch.inf).amin(1).quantile(0.9)
    return bool((blocks.distances(target, source).amin(1) > usual).float().mean() > 0.15)


def _spl_votes(views: Views, task: Task, common: Tensor, votes: Tensor) -> tuple[Tensor, float]:
    """SPL's mean vote, and how often its views agree. It would find a cluster even for an absent class."""
    known, asked, result = common[task.source_labels], common[votes.argmax(1)], votes.clone()
    if not (asked.any() and known.any()):
        return result, 0.0
    found = []
    for source, target in (views.roots, views.centred_roots, views.reduced):
        view = Task(source[known], task.source_labels[known], target[asked], task.num_classes)
        predictor = Spl(components=source.shape[1], rounds=6).fit(view)
        found.append(_with_usual_confidence(predictor(view.target_features)))
    result[asked] = torch.stack(found).mean(0)
    return result, sum(_agreement(*pair) for pair in combinations(found, 2)) / 3


def _distilled(views: Views, task: Task, voted: Tensor) -> nn.Module:
    """The source counts for little beside the target, but keeps the classes that this target lacks."""
    rows, labels = torch.cat(views.joined), torch.cat([task.source_labels, voted])
    weights, own = torch.ones_like(rows[:, 0]), len(task.source_labels) - task.shots
    weights[:own] = 0.1 * min(1, len(voted) / own)
    return nn.Sequential(views.encoder, _fitted(rows, labels, task, 30, weights))


def _fitted(rows: Tensor, labels: Tensor, task: Task, c: float, weights: Tensor) -> LinearClassifier:
    classifier = LinearClassifier(rows.shape[1], task.num_classes).requires_grad_(False)
    return classifier.fit(rows, labels, c, _ITERATIONS, weights / weights.mean())


def _with_usual_confidence(probs: Tensor) -> Tensor:
    """Raise probabilities to the power that gives them one mean confidence, so that voters weigh alike."""
    logs, low, high = probs.clamp(min=1e-20).log(), -6.0, 8.0
    for _ in range(14):
        middle = (low + high) / 2
        too_flat = (2**middle * logs[:2000]).softmax(1).amax(1).mean() < _CONFIDENCE
        low, high = (middle, high) if too_flat else (low, middle)
    return (2**middle * logs).softmax(1)


def _ratios(votes: Tensor, task: Task) -> Tensor:
    """Each class's share of the votes over its share of the source. None falls to 0."""
    shares = _shares(votes.argmax(1), task) / _shares(task.source_labels, task).clamp(min=1e-9)
    return shares.clamp(max=100).to(votes) + 0.02


def _shares(labels: Tensor, task: Task) -> Tensor:
    return labels.bincount(minlength=task.num_classes) / len(labels)


def _agreement(probs: Tensor, others: Tensor) -> float:
    return float((probs.argmax(1) == others.argmax(1)).float().mean())


def _ramp(value: float, low: float, high: float) -> float:
    return min(1.0, max(0.0, (value - low) / (high - low)))
