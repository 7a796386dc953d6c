"""How far to trust predictions, judged without target labels. `docs/trust.md` describes the method."""

import html
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from udabench.datasets.names import counted
from udabench.errors import first_few
from udabench.prediction.reference import Evidence

LEAST_ACCURACY = 62.0  # an estimate below this is warned of

# A logistic regression from `signs` to whether a row is right, as `python -m benchmarks prediction` fits it.
WEIGHTS = (1.5, 1.5, 0.5, 1.0, 1.7, 1.0, -0.1)
BIAS = -3.0
_ERROR = 12.0  # points; four in five of its estimates on an unseen dataset were closer

_SHIFT_WORDS = {0.05: "small", 0.2: "moderate", 1.0: "large"}
_CLASSES_SHOWN = 6


@dataclass(frozen=True)
class Trust:
    """What can be said of predictions without the target's labels. Printing it shows the report.

    Attributes
    ----------
    warning : str or None
        Why the predictions should not be used, if they should not.
    accuracy, error : float
        The estimated accuracy in percent, and the points by which it is usually off at most.
    source_accuracy : float
        That of a classifier which does not adapt, on held-out rows of the source.
    shift : float
        From 0 to 1, how much of the difference between the domains is not one of the classes' shares. It is 0
        unless there is clear evidence of such a difference.
    shares : dict
        For each class, its shares of the source and of the predictions.
    rows, changed, unlike_source : int
        The number of rows that were predicted, of those that the classifier which does not adapt labels
        otherwise, and of those unlike anything in the source.
    """

    accuracy: float
    error: float
    source_accuracy: float
    shift: float
    shares: dict[str | int, tuple[float, float]]
    rows: int
    changed: int
    unlike_source: int

    @property
    def warning(self) -> str | None:
        if self.accuracy >= LEAST_ACCURACY:
            return None
        cause = "the target is too unlike the source"
        if self.source_accuracy < LEAST_ACCURACY or not self.shift:
            cause = "the classes are hard to tell apart by these features, or by this method"
        wrong = f"about {100 - self.accuracy:.0f}% may be wrong"
        return f"Do not use these predictions unchecked: {wrong}, since {cause}."

    def findings(self) -> dict[str, str]:
        # The report's lines, by their headings.
        size = next(word for limit, word in _SHIFT_WORDS.items() if self.shift <= limit)
        by_change = sorted(self.shares.items(), key=lambda item: -abs(item[1][0] - item[1][1]))
        shares = [f"{name} {predicted:.0%} ({source:.0%})" for name, (source, predicted) in by_change]
        findings = {
            "Accuracy": f"about {self.accuracy:.0f}% ± {self.error:.0f}, against {self.source_accuracy:.0f}% "
            "within the source",
            "Shift": f"{size} ({self.shift:.2f})" if self.shift else "none found, beyond the classes' shares",
            "Changed": f"{self._of_rows(self.changed)}, against a classifier that does not adapt",
            "Unlike the source": self._of_rows(self.unlike_source),
            "Shares (source's)": first_few(shares, _CLASSES_SHOWN),
        }
        if unused := [name for name, (_, predicted) in self.shares.items() if not predicted]:
            findings["Never predicted"] = first_few(unused, 10)
        return findings

    def _of_rows(self, count: int) -> str:
        return f"{count:,} of {counted(self.rows, 'row')} ({count / self.rows:.0%})"

    def __str__(self) -> str:
        lines = [f"  {heading + ':':19}{text}" for heading, text in self.findings().items()]
        return "\n".join(["Trust report", *lines, *([f"Warning: {self.warning}"] if self.warning else [])])

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


def has_moved(evidence: Evidence) -> bool:
    """A few rows cannot show a shift to the test, but they can lie far from the source."""
    return evidence.shift.found or bool(evidence.unlike_source.float().mean() > 0.3)


def signs(probs: Tensor, evidence: Evidence) -> Tensor:
    """Of each row's being right: three of its own, and four of the whole target."""
    own, classes = probs.max(1)
    ordered = own.sort().values
    rank = (torch.searchsorted(ordered, own) + torch.searchsorted(ordered, own, right=True)) / 2 / len(own)
    support = evidence.support.gather(1, classes[:, None])[:, 0]
    agreed = (evidence.verdicts == classes[:, None]).float()
    remoteness = evidence.remoteness.median().clamp(0.3, 10).log()
    of_all = torch.stack([support.mean(), agreed.mean(), agreed[:, -1].mean(), remoteness])
    return torch.column_stack([rank - 0.5, support, agreed.mean(1), of_all.expand(len(own), -1)])


def calibrated(probs: Tensor, evidence: Evidence, moved: bool) -> Tensor:
    """The probabilities in their order, but with the largest at the chance that its class is right."""
    own, classes = probs.max(1, keepdim=True)
    if moved:
        chance = (signs(probs, evidence) @ torch.tensor(WEIGHTS) + BIAS).sigmoid()[:, None]
    else:
        chance = evidence.unadapted.gather(1, classes)
    least = 1 / probs.shape[1]
    chance = chance.nan_to_num(0).clamp(least + 1e-3 * (1 - least), 0.9999)
    softer = probs.lerp(torch.tensor(least), (own - chance) / (own - least).clamp(min=1e-9))
    certain = torch.zeros_like(probs).scatter_(1, classes, 1)
    sharper = probs.lerp(certain, (chance - own) / (1 - own))
    return torch.where(chance < own, softer, sharper).lerp(certain, 1e-6)  # so that rounding makes no tie


def report(probs: Tensor, evidence: Evidence, moved: bool, classes: Sequence[str] | Sequence[int]) -> Trust:
    """From calibrated probabilities."""
    confidence, predicted = probs.max(1)
    accuracy, shares = float(confidence.mean()), predicted.bincount(minlength=len(classes)) / len(probs)
    variance = max(accuracy * (1 - accuracy), 0.01) * (1 / len(probs) + 1 / max(1, evidence.source_tested))
    error = 1 + 128 * variance**0.5  # four in five draws lie within 1.28 standard deviations
    return Trust(
        accuracy=100 * accuracy,
        error=min(50, max(error, _ERROR if moved else 0)),
        source_accuracy=100 * evidence.source_accuracy,
        shift=max(evidence.shift.size, 0.01) if moved else 0.0,
        shares=dict(
            zip(classes, zip(evidence.source_shares.tolist(), shares.tolist(), strict=True), strict=True)
        ),
        rows=len(probs),
        changed=int((evidence.unadapted.argmax(1) != predicted).sum()),
        unlike_source=int(evidence.unlike_source.sum()),
    )
