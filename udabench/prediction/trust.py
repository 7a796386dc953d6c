"""How far to trust predictions, judged without target labels. `docs/trust.md` describes the method."""

import html
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from udabench.datasets.names import counted
from udabench.errors import first_few
from udabench.prediction.reference import Evidence

# Of the target's labelled rows, how many were predicted right, and how many there are.
type Checked = tuple[int, int]

LEAST_ACCURACY = 62.0  # an estimate below this is warned of

# A logistic regression from `signs` to whether a row is right, as `python -m benchmarks prediction` fits it.
WEIGHTS = (0.8, 3.11, 1.17, 1.78, -0.49)
BIAS = -2.82
_ERROR = 12.0  # points; four in five of its estimates on an unseen dataset were closer

_SHIFT_WORDS = {0.05: "small", 0.2: "moderate", 1.0: "large"}
_CLASSES_SHOWN = 6
_PRIOR_ROWS = 10


@dataclass(frozen=True)
class Trust:
    """What can be said of predictions without the target's labels. Printing it shows the report.

    Attributes
    ----------
    warning : str or None
        Why the predictions should not be used, if they should not.
    accuracy, error : float
        The estimated accuracy in percent, and the points by which it is usually off at most.
    source_accuracy : float or None
        That of a classifier which does not adapt, on held-out rows of the source, if there were any.
    shift : float
        From 0 to 1, how much of the difference between the domains is not one of the classes' shares. It is 0
        unless there is clear evidence of such a difference.
    shares : dict
        For each class, its shares of the source and of the predictions.
    rows, changed, unlike_source : int
        The number of rows that were predicted, of those that the classifier which does not adapt labels
        otherwise, and of those unlike anything in the source.
    checked : (int, int)
        Of the target labels that you gave, how many the method got right when it did not have them, and how
        many there are.
    unknown : int or None
        If "unknown" was allowed, the number of rows with that answer. All else here is about the other rows.
    """

    accuracy: float
    error: float
    source_accuracy: float | None
    shift: float
    shares: dict[str | int, tuple[float, float]]
    rows: int
    changed: int
    unlike_source: int
    checked: Checked
    unknown: int | None = None

    @property
    def warning(self) -> str | None:
        if self.accuracy >= LEAST_ACCURACY:
            return None
        cause = "the target is too unlike the source"
        if self.checked[0] < self.checked[1] / 2:
            cause = "the method gets most of your labels wrong"
        elif (self.source_accuracy or 0) < LEAST_ACCURACY or not self.shift:
            cause = "the classes are hard to tell apart by these features, or by this method"
        wrong = f"about {100 - self.accuracy:.0f}% may be wrong"
        return f"Do not use these predictions unchecked: {wrong}, since {cause}."

    def findings(self) -> dict[str, str]:
        # The report's lines, by their headings.
        size = next(word for limit, word in _SHIFT_WORDS.items() if self.shift <= limit)
        shares = [
            f"{name} {predicted:.0%} ({source:.0%})" for name, (source, predicted) in by_change(self.shares)
        ]
        findings = {
            "Accuracy": f"about {self.accuracy:.0f}% ± {self.error:.0f}",
            "Shift": f"{size} ({self.shift:.2f})" if self.shift else "none found, beyond the classes' shares",
            "Changed": f"{self._of_rows(self.changed)}, against a classifier that does not adapt",
            "Unlike the source": self._of_rows(self.unlike_source),
            "Shares (source's)": first_few(shares, _CLASSES_SHOWN),
        }
        if self.source_accuracy is not None:
            findings["Accuracy"] += f", against {self.source_accuracy:.0f}% within the source"
        if self.unknown is not None:
            share = self.unknown / (self.unknown + self.rows)
            findings["Unknown"] = f"{counted(self.unknown, 'more row')} ({share:.0%} of all), not judged here"
        right, given = self.checked
        if given:
            findings["Your labels"] = f"{right} of {given} right, when the method did not have them"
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


def by_change(shares: dict[str | int, tuple[float, float]]) -> list[tuple[str | int, tuple[float, float]]]:
    return sorted(shares.items(), key=lambda item: -abs(item[1][0] - item[1][1]))


def has_moved(evidence: Evidence) -> bool:
    """A few rows cannot show a shift to the test, but they can lie far from the source."""
    return evidence.shift.found or bool(evidence.unlike_source.float().mean() > 0.3)


def signs(probs: Tensor, evidence: Evidence) -> Tensor:
    """Of each row's being right: three of its own, and two of the whole target."""
    own, classes = probs.max(1)
    ordered = own.sort().values
    rank = (torch.searchsorted(ordered, own) + torch.searchsorted(ordered, own, right=True)) / 2 / len(own)
    support = evidence.support.gather(1, classes[:, None])[:, 0]
    agreed = (evidence.verdicts == classes[:, None]).float()
    of_all = torch.stack([agreed[:, -1].mean(), evidence.unlike_source.float().mean()])
    return torch.column_stack([rank - 0.5, support, agreed.mean(1), of_all.expand(len(own), -1)])


def chances(probs: Tensor, evidence: Evidence, moved: bool, checked: Checked = (0, 0)) -> Tensor:
    """For each row, the chance that its most probable class is right."""
    if moved:
        chance = (signs(probs, evidence) @ torch.tensor(WEIGHTS) + BIAS).sigmoid()
    else:
        chance = _for_the_targets_shares(evidence).gather(1, probs.argmax(1, keepdim=True))[:, 0]
    guess = chance.clamp(max=1 / probs.shape[1])
    chance = chance.lerp(guess, (2 * evidence.isolation - 2).clamp(0, 1)).nan_to_num(0)
    return _within_interval(chance, *checked) if checked[1] else chance


def calibrated(probs: Tensor, chance: Tensor) -> Tensor:
    """The probabilities in their order, with the largest at the chance, as far as it can stay the largest."""
    (own, classes), least = probs.max(1, keepdim=True), 1 / probs.shape[1]
    chance = chance[:, None].clamp(least + 1e-3 * (1 - least), 0.9999)
    softer = probs.lerp(torch.tensor(least), (own - chance) / (own - least).clamp(min=1e-9))
    certain = torch.zeros_like(probs).scatter_(1, classes, 1)
    sharper = probs.lerp(certain, (chance - own) / (1 - own).clamp(min=1e-9))
    return torch.where(chance < own, softer, sharper).lerp(certain, 1e-6)  # so that rounding makes no tie


def report(
    predicted: Tensor,
    chance: Tensor,
    evidence: Evidence,
    moved: bool,
    classes: Sequence[str] | Sequence[int],
    checked: Checked = (0, 0),
) -> Trust:
    rows, accuracy = len(chance), float(chance.mean())
    changed = int((evidence.unadapted.argmax(1) != predicted).sum())
    variance = max(accuracy * (1 - accuracy), 0.01) * (1 / rows + 1 / max(1, evidence.source_tested))
    error = 1 + 128 * variance**0.5  # four in five draws lie within 1.28 standard deviations
    # Without a shift the judge is the unadapted classifier, and where that is weak a method may know better.
    error = max(error, _ERROR) if moved else error + 100 * changed / rows * (1 - evidence.source_accuracy)
    shares = evidence.source_shares.tolist(), (predicted.bincount(minlength=len(classes)) / rows).tolist()
    return Trust(
        accuracy=100 * accuracy,
        error=min(50, error),
        source_accuracy=100 * evidence.source_accuracy if evidence.source_tested else None,
        shift=max(evidence.shift.size, 0.01) if moved else 0.0,
        shares=dict(zip(classes, zip(*shares, strict=True), strict=True)),
        rows=rows,
        changed=changed,
        unlike_source=int(evidence.unlike_source.sum()),
        checked=checked,
    )


def _for_the_targets_shares(evidence: Evidence) -> Tensor:
    """The unadapted probabilities, corrected by EM (Saerens et al., 2002)."""
    probs, source = evidence.unadapted, evidence.source_shares.clamp(min=1e-9)
    for _ in range(30):
        shares = (probs.sum(0) + _PRIOR_ROWS * source) / (len(probs) + _PRIOR_ROWS)
        probs = normalize(evidence.unadapted * shares / source, p=1)
    return probs


def _within_interval(chance: Tensor, right: int, count: int) -> Tensor:
    """All chances move alike, until their mean is in the 90% interval of the share that was found right."""
    from scipy.stats import binomtest

    low, high = binomtest(right, count).proportion_ci(0.9, "wilson")
    mean = float(chance.mean())
    if mean > high:
        return chance * high / mean
    return 1 - (1 - chance) * (1 - low) / (1 - mean) if mean < low else chance
