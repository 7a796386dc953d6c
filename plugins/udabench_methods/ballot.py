"""The voters of `auto`."""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from udabench import Task, blocks
from udabench.blocks import LinearClassifier, NeighbourGraph, Views
from udabench_methods.spl import Spl

_CONFIDENCE = 0.85  # that every voter is given in the mean
_ITERATIONS = 60


@dataclass(frozen=True)
class Ballot:
    """Logistic regressions' probabilities for the target."""

    task: Task
    views: Views
    graph: NeighbourGraph
    skill: float  # of the voter on kernel features, by which the others are judged
    aligned: Tensor  # the mean of the three on domains that are standardised apart
    plain: Tensor  # the one on the rows as they are

    @classmethod
    def held(
        cls, task: Task, neighbours: int, alignment: Tensor | None = None, priors: Tensor | None = None
    ) -> Self:
        """The last two weigh each class of the source: in its statistics, and in the voters' training."""
        source, labels, domains = task.source_features, task.source_labels, task.source_domains
        if task.shots and domains is not None:
            domains = domains.where(domains != domains[-1], -1)
        in_statistics, in_training = (
            torch.ones_like(source[:, 0]) if each is None else each[labels] for each in (alignment, priors)
        )
        views = Views.of(source, task.target_features, task.num_classes, in_statistics, domains)

        def voter(source: Tensor, target: Tensor, c: float) -> tuple[Tensor, float]:
            classifier = fitted(source, labels, task, c, in_training)
            return _with_usual_confidence(classifier(target)), _skill(classifier(source), task, in_training)

        aligned, skill = voter(*views.kernel, c=30)
        for probs, own_skill in (voter(*views.scores, c=1), voter(*views.reduced, c=10)):
            aligned = aligned + _say(own_skill, skill) * probs
        aligned = normalize(aligned, p=1)
        plain, own_skill = voter(*views.roots, c=10)
        places = views.kernel if source.shape[1] <= Views.NARROW else views.reduced
        graph = NeighbourGraph(places.target, neighbours)
        return cls(task, views, graph, skill, aligned, aligned.lerp(plain, _say(own_skill, skill)))

    def votes(self, factors: Tensor | float = 1.0) -> Tensor:
        """All four together, with a factor on each class."""
        return self.graph.smooth(normalize(self.aligned.lerp(self.plain, 0.3) * factors, p=1))

    def spl_votes(self, common: Tensor, votes: Tensor) -> tuple[Tensor, float]:
        """SPL's mean vote on three views, and how often those agree.

        It gets only the `common` classes, as it would find a cluster even for an absent one.
        """
        task, result = self.task, votes.clone()
        known, asked = common[task.source_labels], common[votes.argmax(1)]
        if not (asked.any() and known.any()):
            return result, 0.0
        found = []
        for source, target in (self.views.roots, self.views.centred_roots, self.views.reduced):
            view = Task(source[known], task.source_labels[known], target[asked], task.num_classes)
            predictor = Spl(components=source.shape[1], rounds=6).fit(view)
            say = _say(_skill(predictor(source), task, known.to(votes)), self.skill)
            found.append(votes[asked].lerp(_with_usual_confidence(predictor(view.target_features)), say))
        result[asked] = torch.stack(found).mean(0)
        return result, sum(_agreement(*pair) for pair in combinations(found, 2)) / 3

    def belief_in_new_shares(self, shift: float) -> tuple[float, float]:
        """Two reasons to think that the classes' shares have changed, each from 0 to 1.

        The strong one is a change that survives aligning, which assumes equal shares. The weak one is a
        change that the unaligned voter sees, if the classes have hardly moved.
        """
        aligned, plain = self.graph.smooth(self.aligned), self.graph.smooth(self.plain)
        strong = between(self._change(aligned) * _agreement(aligned, plain), 0.33, 0.48)
        return strong, between(self._change(plain), 0.22, 0.35) * (1 - between(shift, 0.06, 0.12))

    def _change(self, votes: Tensor) -> float:
        """The share of rows that would have to change class, for the votes to have the source's shares."""
        gaps = shares_of(votes.argmax(1), self.task) - shares_of(self.task.source_labels, self.task)
        return float(gaps.abs().sum()) / 2


def fitted(rows: Tensor, labels: Tensor, task: Task, c: float, weights: Tensor) -> LinearClassifier:
    classifier = LinearClassifier(rows.shape[1], task.num_classes).requires_grad_(False)
    return classifier.fit(rows, labels, c, _ITERATIONS, weights / weights.mean())


def shares_of(labels: Tensor, task: Task) -> Tensor:
    return labels.bincount(minlength=task.num_classes) / len(labels)


def between(value: float, low: float, high: float) -> float:
    """0 up to `low`, 1 from `high` on, and in proportion between them."""
    return min(1.0, max(0.0, (value - low) / (high - low)))


def _skill(probs: Tensor, task: Task, weights: Tensor) -> float:
    """How well a voter fits the source, or the target's labelled rows if it fits those worse. Chance is 0."""
    right, own = (probs.argmax(1) == task.source_labels).to(weights), len(weights) - task.shots
    parts = [part for part in (slice(own), slice(own, None)) if weights[part].any()]
    accuracy = min(float(blocks.masked_mean(right[part], weights[part])) for part in parts)
    return (accuracy - 1 / task.num_classes) / (1 - 1 / max(2, task.num_classes))


def _say(skill: float, usual: float) -> float:
    """A voter whose view hides the classes, as unit length does with sizes, loses its say."""
    return between(skill / max(usual, 1e-9), 0.6, 0.85)


def _with_usual_confidence(probs: Tensor) -> Tensor:
    """Raise probabilities to the power that gives them one mean confidence, so that voters weigh alike."""
    return to_the_power(probs, power_for(probs, _CONFIDENCE))


def power_for(probs: Tensor, confidence: float) -> float:
    low, high = -6.0, 8.0
    for _ in range(14):
        middle = (low + high) / 2
        too_flat = to_the_power(probs[:2000], 2**middle).amax(1).mean() < confidence
        low, high = (middle, high) if too_flat else (low, middle)
    return 2**middle


def to_the_power(probs: Tensor, power: Tensor | float) -> Tensor:
    return (power * probs.clamp(min=1e-20).log()).softmax(1)


def _agreement(probs: Tensor, others: Tensor) -> float:
    return float((probs.argmax(1) == others.argmax(1)).float().mean())
