"""How accurate `auto` is, and how well the trust report judges it and other methods."""

from collections.abc import Iterable
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.measure import print_header, print_row
from benchmarks.prediction_tasks import NONE, SCRAMBLED, SHARES, Case
from udabench.console import say
from udabench.devices import single_threaded
from udabench.plugins.registry import Registry
from udabench.prediction import trust
from udabench.prediction.reference import Evidence, Reference
from udabench.suites.scoring import calibration_error, score

METHODS = {"auto": 3, "linear": 1, "standardise": 1, "spl": 1, "1nn": 1}  # with their weights in the fit
_ROWS_FITTED = 150  # of each outcome


@dataclass(frozen=True)
class Outcome:
    case: Case
    method: str
    probs: torch.Tensor
    evidence: Evidence

    @property
    def right(self) -> np.ndarray:
        return (self.probs.argmax(1) == self.case.answers).numpy()


def outcomes(cases: Iterable[Case]) -> list[Outcome]:
    methods, found = Registry().methods, []
    with single_threaded():
        for case in cases:
            rows = case.task.target_features
            evidence = Reference.of(case.task).evidence(rows)
            for name in METHODS:
                found.append(Outcome(case, name, methods[name]().fit(case.task)(rows).detach(), evidence))
    return found


def print_without_shift(found: list[Outcome]) -> None:
    """`auto` against scikit-learn's logistic regression, standardised by the source."""
    gains = []
    for each in found:
        if each.method == "auto" and each.case.kind in (NONE, SHARES):
            task, answers = each.case.task, each.case.answers.numpy()
            plain = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
            theirs = plain.fit(task.source_features, task.source_labels).predict(task.target_features)
            ours = pd.Series(score(each.probs.argmax(1).numpy(), answers))
            gains.append(dict(ours - pd.Series(score(theirs, answers)), kind=each.case.kind))
    table = pd.DataFrame(gains).groupby("kind")[["accuracy", "mean_class_accuracy"]].agg(["mean", "min"])
    _print(
        "`auto` against logistic regression",
        table.set_axis(["Mean gain", "Lowest", "Mean gain by class", "Lowest by class"], axis=1),
    )


def fitted(found: list[Outcome]) -> tuple[list[float], float]:
    """The weights and the bias for `trust.signs`. Each dataset counts alike."""
    moved = [each for each in found if trust.has_moved(each.evidence)]
    sizes = pd.Series([each.case.dataset for each in moved]).value_counts()
    signs = [trust.signs(each.probs, each.evidence)[:_ROWS_FITTED].numpy() for each in moved]
    weights = [
        np.full(len(rows), METHODS[e.method] / sizes[e.case.dataset])
        for rows, e in zip(signs, moved, strict=True)
    ]
    right = np.concatenate([each.right[:_ROWS_FITTED] for each in moved])
    model = LogisticRegression(max_iter=1000).fit(np.concatenate(signs), right, np.concatenate(weights))
    return model.coef_[0].astype(float).round(2).tolist(), round(float(model.intercept_[0]), 2)


def judged(found: list[Outcome]) -> pd.DataFrame:
    """Each outcome's trust report, from weights that were fitted without its dataset."""
    rows = []
    for dataset in dict.fromkeys(each.case.dataset for each in found):
        weights, bias = fitted([each for each in found if each.case.dataset != dataset])
        with patch.multiple(trust, WEIGHTS=weights, BIAS=bias):
            rows += [_judged(each) for each in found if each.case.dataset == dataset]
    return pd.DataFrame(rows)


def _judged(each: Outcome) -> dict[str, object]:
    moved = trust.has_moved(each.evidence)
    chance = trust.chances(each.probs, each.evidence, moved)
    probs = trust.calibrated(each.probs, chance)
    report = trust.report(probs.argmax(1), chance, each.evidence, moved, range(probs.shape[1]))
    accuracy = 100 * each.right.mean()
    return {
        "dataset": each.case.dataset,
        "kind": each.case.kind,
        "method": each.method,
        "accuracy": accuracy,
        "miss": abs(report.accuracy - accuracy),
        "error": report.error,
        "warned": bool(report.warning),
        "calibration": calibration_error(probs.amax(1).numpy(), each.right),
    }


def print_all(found: list[Outcome], held_out: list[Outcome]) -> None:
    """The held-out outcomes are judged with the weights that udabench ships."""
    table = judged(found)
    names = {NONE: "classes not moved", SHARES: "classes not moved", SCRAMBLED: SCRAMBLED}
    table["tasks"] = table.kind.map(names).fillna("classes moved")
    others = pd.DataFrame(map(_judged, held_out))
    table = pd.concat([table, others.assign(tasks="`" + others.dataset + "`")])
    table["who"] = np.where(table.method == "auto", "`auto`", "The others")
    groups = table.groupby(["who", "tasks"], sort=False)
    _print(
        "Method and tasks",
        pd.DataFrame({", ".join(name): _summary(rows) for name, rows in groups}).T.sort_index(
            ascending=False
        ),
    )
    print_without_shift(found)
    weights, bias = fitted(found)
    say(f"Fitted on all datasets: WEIGHTS = {tuple(weights)}, BIAS = {bias}")


def _summary(rows: pd.DataFrame) -> dict[str, object]:
    bad, good = rows.warned[rows.accuracy < 50], rows.warned[rows.accuracy > 85]
    return {
        "Runs": len(rows),
        "Estimate off by": f"{rows.miss.mean():.1f}",
        "Within its error": f"{(rows.miss <= rows.error).mean():.0%}",
        "Calibration error": f"{rows.calibration.mean():.3f}",
        "Warned below 50%": f"{bad.sum()} of {len(bad)}",
        "Warned above 85%": f"{good.sum()} of {len(good)}",
    }


def _print(title: str, table: pd.DataFrame) -> None:
    print_header(title, *table.columns)
    for name, row in table.round(1).iterrows():
        print_row([name, *row])
