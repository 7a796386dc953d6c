"""Standardising each domain."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

import udabench
from udabench.blocks import LinearClassifier, StandardScores, submodule_state
from udabench_methods.common import Shallow


@dataclass(frozen=True)
class Standardise(Shallow):
    """Standardise each domain's columns by its own statistics, then fit a logistic regression.

        x <- (x - the domain's mean) / the domain's standard deviation

    This undoes any offset and gain of a column, such as a sensor's drift. It does harm where only the
    classes' shares differ, since they move the mean too. Several sources are each standardised apart, and
    later rows are taken to be the target's. `c` is the inverse strength of the L2 penalty.
    """

    name = "standardise"

    c: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.c > 0, "c must be positive.")

    def fit(self, task: udabench.Task) -> udabench.Predictor:
        source, labels = task.source_features, task.source_labels
        domains = torch.zeros_like(labels) if task.source_domains is None else task.source_domains
        rows = torch.empty_like(source)
        for members in domains.unique()[:, None] == domains:
            rows[members] = StandardScores.of(source[members])(source[members])
        classifier = LinearClassifier(rows.shape[1], task.num_classes).fit(rows, labels, self.c)
        source_spread = StandardScores.of(source).spread
        return nn.Sequential(StandardScores.of(task.target_features, source_spread), classifier)

    def restore(self, state: Mapping[str, Tensor]) -> udabench.Predictor:
        classifier = LinearClassifier.restored(submodule_state(state, 1))
        return nn.Sequential(StandardScores(**submodule_state(state, 0)), classifier)
