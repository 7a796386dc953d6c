"""Methods that never look at the target."""

from collections.abc import Mapping
from dataclasses import dataclass

from torch import Tensor, nn

import udabench
from udabench.blocks import LinearClassifier, NearestNeighbour, UnitLength, submodule_state
from udabench_methods.common import MNIST_M_RECIPE, REVIEWS_RECIPE, Deep


@dataclass(frozen=True)
class SourceOnly(Deep):
    """The shared head, trained on the source alone.

        L = CE, the cross-entropy of the source's labels

    Every deep method starts from this loss, so this is the row to compare them with.
    """

    name = "source-only"
    family = "baseline"
    presets = {"reviews": REVIEWS_RECIPE, "mnist-m": MNIST_M_RECIPE}

    lr: float = 0.003

    def stages(self) -> list[udabench.Stage]:
        return [self.source_stage()]


@dataclass(frozen=True)
class Linear(udabench.Method):
    """Logistic regression on rows of unit length.

        min c · summed CE + |W|² / 2

    `c` is the inverse strength of the L2 penalty, as in scikit-learn.
    """

    name = "linear"
    family = "baseline"
    deterministic = True

    c: float = 100.0

    def __post_init__(self) -> None:
        self.require(self.c > 0, "c must be positive.")

    def fit(self, task: udabench.Task) -> udabench.Predictor:
        return nn.Sequential(UnitLength(), self.fit_classifier(task))

    def fit_classifier(self, task: udabench.Task, weights: Tensor | None = None) -> LinearClassifier:
        """The source rows' weights are scaled to a mean of 1, so that `c` keeps its meaning."""
        rows = UnitLength()(task.source_features)
        weights = None if weights is None else weights / weights.mean()
        classifier = LinearClassifier(rows.shape[1], task.num_classes)
        return classifier.fit(rows, task.source_labels, self.c, weights=weights)

    def restore(self, state: Mapping[str, Tensor]) -> udabench.Predictor:
        return nn.Sequential(UnitLength(), LinearClassifier.restored(submodule_state(state, 1)))


@dataclass(frozen=True)
class OneNearestNeighbour(udabench.Method):
    """The class of the closest source row, by Euclidean distance."""

    name = "1nn"
    family = "baseline"
    deterministic = True

    def fit(self, task: udabench.Task) -> udabench.Predictor:
        return NearestNeighbour(task.source_features, task.source_labels, task.num_classes)

    def restore(self, state: Mapping[str, Tensor]) -> udabench.Predictor:
        return NearestNeighbour.restored(state)
