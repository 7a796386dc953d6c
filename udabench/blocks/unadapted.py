"""The classifier to fall back on, and to compare an adapted one with."""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from udabench.blocks.classifiers import LinearClassifier
from udabench.blocks.copies import first_copies
from udabench.blocks.labels import class_means, one_hot, place_in_class
from udabench.blocks.layers import submodule_state
from udabench.blocks.maps import StandardScores
from udabench.blocks.views import ViewEncoder, Views

_FOLDS = 3
_ENOUGH_HELD_OUT = 900  # rows, after which no further fold is tried
_ITERATIONS = 60  # on a fold


class Unadapted(nn.Module):
    """Two logistic regressions that learn from the source alone, calibrated on its held-out rows.

    `plain` takes standard scores, with scikit-learn's default penalty, and `rich` takes the form `joined` of
    `Views`. `best` is the first, unless the second is clearly more accurate and no worse by class. Each is a
    predictor. `Unadapted.of(views, rows, labels, num_classes)` fits them to the source's rows,
    and `restored(state)` rebuilds them from a `state_dict()`.

    Parameters
    ----------
    plain, rich : torch.nn.Sequential
    choice, accuracy, tested : Tensor of shape ()
        Whether `best` is the second, its accuracy on held-out rows, and their number.
    """

    choice: Tensor
    accuracy: Tensor
    tested: Tensor

    def __init__(
        self, plain: nn.Sequential, rich: nn.Sequential, choice: Tensor, accuracy: Tensor, tested: Tensor
    ) -> None:
        super().__init__()
        self.plain, self.rich = plain, rich
        self.register_buffer("choice", choice)
        self.register_buffer("accuracy", accuracy)
        self.register_buffer("tested", tested)

    @property
    def best(self) -> nn.Sequential:
        return self.rich if self.choice else self.plain

    @classmethod
    @torch.no_grad()
    def of(cls, views: Views, rows: Tensor, labels: Tensor, num_classes: int) -> Self:
        standardise, members = StandardScores.of(rows), one_hot(labels, num_classes)
        first = first_copies(rows)
        distinct = members & (first == torch.arange(len(rows), device=rows.device))[:, None]
        folds = place_in_class(distinct) % _FOLDS
        folds[distinct.sum(0)[labels] <= 1] = _FOLDS  # a class's only row is never held out
        folds = folds[first]
        held_out = folds < (1 if (folds == 0).sum() >= _ENOUGH_HELD_OUT else _FOLDS)
        counted = held_out & distinct.any(1)

        def fitted(encoded: Tensor, c: float) -> tuple[LinearClassifier, Tensor]:
            """With whether each distinct held-out row was right."""
            logits = encoded.new_zeros(len(encoded), num_classes)
            for tested in folds[held_out].unique()[:, None] == folds:
                trial = LinearClassifier(encoded.shape[1], num_classes)
                trial.fit(encoded[~tested], labels[~tested], c, _ITERATIONS)
                logits[tested] = trial.logits(encoded[tested])
            whole = LinearClassifier(encoded.shape[1], num_classes).requires_grad_(False)
            whole.fit(encoded, labels, c, 100)
            factor = _calibrating_factor(logits[held_out], labels[held_out])
            for parameter in whole.parameters():
                parameter.mul_(factor)
            return whole, (logits.argmax(1) == labels)[counted].to(encoded)

        plain, plain_right = fitted(standardise(rows), 0.5 if num_classes == 2 else 1.0)
        rich, rich_right = fitted(views.joined.source, 10.0)
        gains = rich_right - plain_right
        gain_by_class = class_means(gains[:, None], members[counted])[0].sum()
        choice = (gains.sum() > 1.5 * gains.abs().sum().sqrt()) & (gain_by_class > 0)
        right = (rich_right if choice else plain_right).sum()
        accuracy = (right + 0.5) / (counted.sum() + 1)
        predictors = nn.Sequential(standardise, plain), nn.Sequential(views.encoder, rich)
        return cls(*predictors, choice, accuracy, counted.sum())

    @classmethod
    def restored(cls, state: Mapping[str, Tensor]) -> Self:
        plain, rich = (cls.restored_predictor(submodule_state(state, name)) for name in ("plain", "rich"))
        return cls(plain, rich, state["choice"], state["accuracy"], state["tested"])

    @staticmethod
    def restored_predictor(state: Mapping[str, Tensor]) -> nn.Sequential:
        """Rebuild `plain` or `rich` alone."""
        first = submodule_state(state, 0)
        encoder = StandardScores(**first) if "spread" in first else ViewEncoder.restored(first)
        return nn.Sequential(encoder, LinearClassifier.restored(submodule_state(state, 1)))


def _calibrating_factor(logits: Tensor, labels: Tensor) -> Tensor | float:
    """Temperature scaling (Guo et al., 2017). Labels are smoothed, as a few right rows prove little."""
    if not len(labels):
        return 1.0
    factors = torch.logspace(-5, 4, 55, base=2, dtype=logits.dtype, device=logits.device)
    losses = [cross_entropy(each * logits, labels, label_smoothing=1 / (len(labels) + 1)) for each in factors]
    return factors[torch.stack(losses).argmin()]
