"""`auto`: cheap classifiers on several views of the features, combined without target labels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

import udabench
from udabench import Task, blocks
from udabench.blocks import LinearClassifier, Unadapted, UnitLength, Views, submodule_state
from udabench_methods.ballot import Ballot, between, fitted, shares_of
from udabench_methods.common import Shallow
from udabench_methods.second_opinion import SecondOpinion, names_fit, with_names
from udabench_methods.strangers import unknown_rows, views_for_unknown
from udabench_methods.text import NameClassifier, TransClip

_FEWEST_ROWS = 10  # of a target whose own statistics are used
_MOST_ROWS = 20_000  # of a target that are voted on
_HIDDEN_SHIFT = 0.003  # the least size that the test would call a shift


@dataclass(frozen=True)
class Auto(Shallow):
    """Adapt only if the classes have moved, and then by a vote of cheap classifiers on several views.

    1. If the target looks like the source's classes in other shares, nothing is adapted.
    2. Otherwise four logistic regressions vote, three of them on domains that are standardised apart. Their
       votes are smoothed over each target row's `neighbours`.
    3. If the classes' shares seem to have changed much, the source is reweighted towards the target's
       shares, and they vote again.
    4. SPL votes on three views, and counts for more if those agree. It leaves a class to the other voters if
       step 3 gave it under `rare` times its share of the source, so no class is ever dropped.
    5. A last logistic regression learns the votes and the source, so that unseen rows can be predicted too.

    If the task allows "unknown", those rows are set aside first. If it has the classes' `names`, and they fit
    the source, `transclip` gives a second opinion. Without a source, the names decide alone.

    `docs/defaults.md` names the data that the recipe and its thresholds were developed on.
    """

    name = "auto"
    family = "ensemble"

    neighbours: int = 4
    rare: float = 0.2
    names: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0 < self.neighbours <= 100, "neighbours must be from 1 to 100.")
        self.require(self.rare < 1, "rare must be below 1.")

    @torch.no_grad()
    def fit(self, task: Task) -> udabench.Predictor:
        if self.names and not (task.source_free or hasattr(task, "source_labels")):
            return NameClassifier.of(task)
        sample = blocks.sample_of(len(task.target_features), _MOST_ROWS)
        names = task.class_names if self.names else None
        task = replace(task, target_features=task.target_features[sample], class_names=names)
        if not task.unknown:
            return self.among_known(task)
        views = views_for_unknown(task, aligned=True)
        unknown = torch.zeros_like(task.target_features[:, 0], dtype=torch.bool)
        if len(unknown) >= _FEWEST_ROWS and task.num_classes > 1:
            unknown = unknown_rows(task, views, self.neighbours)
        known = self.among_known(replace(task, target_features=task.target_features[~unknown]))
        voted = known(task.target_features).argmax(1).masked_fill(unknown, task.num_classes)
        return _distilled(views, replace(task, num_classes=task.num_classes + 1), voted)

    def among_known(self, task: Task) -> nn.Module:
        by_rows = self.by_rows(task)
        return with_names(by_rows, task) if names_fit(task) else by_rows

    def by_rows(self, task: Task) -> nn.Module:
        views = Views.of(task.source_features, task.target_features, task.num_classes)
        if not (shift := _shift_to_adapt_to(views, task)):
            return Unadapted.of(views, task.source_features, task.source_labels, task.num_classes).best
        del views  # which frees their memory

        ballot = Ballot.held(task, self.neighbours)
        strong, weak = ballot.belief_in_new_shares(shift)
        votes = ballot.graph.smooth(ballot.plain) if weak > strong else ballot.votes()
        belief, ratios = max(strong, weak), torch.ones_like(votes[0])
        for _ in range(2 if belief else 0):
            ratios = _ratios(votes, task)
            # Priors can make a rare class vanish, so they follow only the strong belief.
            ballot = Ballot.held(task, self.neighbours, alignment=ratios**belief, priors=ratios**strong)
            votes = ballot.votes()
        for _ in range(3 if strong else 0):  # EM for the shares, at half strength
            votes = ballot.votes(_ratios(votes, task) ** (strong / 2))

        structured, agreement = ballot.spl_votes(ratios**belief >= self.rare, votes)
        weight = (0.25 + 1.25 * between(agreement, 0.5, 0.9)) * (1 - 0.8 * belief)
        return _distilled(ballot.views, task, (votes + weight * structured).argmax(1))

    def restore(self, state: Mapping[str, Tensor]) -> nn.Module:
        if "names" in state:
            return NameClassifier(state["names"])
        if "powers" in state:
            by_names = TransClip().restore(submodule_state(state, "by_names"))
            return SecondOpinion(self.restore(submodule_state(state, "by_rows")), by_names, state["powers"])
        if "4.weight" not in state:
            return Unadapted.restored_predictor(state)
        reduce = blocks.Projection(**submodule_state(state, 2))  # in a model of format 1 or 2
        classifier = LinearClassifier.restored(submodule_state(state, 4))
        return nn.Sequential(blocks.SignedRoot(), UnitLength(), reduce, UnitLength(), classifier)


def _shift_to_adapt_to(views: Views, task: Task) -> float:
    """Its size, or 0 if the target is the source's classes in other shares, or a region of the source."""
    own = blocks.first_copies(task.source_features[: len(task.source_labels) - task.shots]).unique()
    asked = blocks.first_copies(task.target_features).unique()
    kernel, reduced = views.kernel, views.reduced
    size, found = blocks.class_shift(kernel.source[own], task.source_labels[own], kernel.target[asked])
    if len(asked) < _FEWEST_ROWS:
        return 0.0
    if not found:
        return max(size, _HIDDEN_SHIFT) if blocks.is_centred(task.target_features) else 0.0
    if task.source_features.shape[1] > Views.NARROW:
        return size
    source, target = reduced.source[own[blocks.sample_of(len(own), 2000)]], reduced.target[asked[:2000]]
    usual = blocks.distances(source, source).fill_diagonal_(torch.inf).amin(1).quantile(0.9)
    return size if (blocks.distances(target, source).amin(1) > usual).float().mean() > 0.15 else 0.0


def _ratios(votes: Tensor, task: Task) -> Tensor:
    """Each class's share of the votes over its share of the source. None falls to 0."""
    ratios = shares_of(votes.argmax(1), task) / shares_of(task.source_labels, task).clamp(min=1e-9)
    return ratios.clamp(max=100).to(votes) + 0.02


def _distilled(views: Views, task: Task, voted: Tensor) -> nn.Module:
    """The source counts for little beside the target, but keeps the classes that this target lacks."""
    rows, labels = torch.cat(views.joined), torch.cat([task.source_labels, voted])
    weights, own = torch.ones_like(rows[:, 0]), len(task.source_labels) - task.shots
    weights[:own] = 0.1 * min(1, len(voted) / own)
    return nn.Sequential(views.encoder, fitted(rows, labels, task, 30, weights))
