import json
from itertools import permutations

import numpy as np
import pytest
from scipy import stats

import udabench
from support import cli
from test_reports import records, stored
from udabench.reports import statistics
from udabench.reports.table import build_table

BASE = [60.0, 70.0, 80.0, 90.0, 50.0, 40.0]


def suite(tasks=None, **methods):
    """Each method has a score, or a list of seeds' scores, for each task."""
    found = []
    for name, scores in methods.items():
        tasks = tasks or [(f"s{number}", "t") for number in range(len(scores))]
        seeds = [score if isinstance(score, list) else [score] for score in scores]
        found += records(name.replace("_", "-"), seeds, tasks)
    return found


def compared(**methods):
    return {c.label: c for c in statistics.compare(build_table(suite(**methods)), "source-only")}


def plus(*gains):
    return [base + gain for base, gain in zip(BASE, gains, strict=False)]


def test_gain_interval_and_p_are_those_of_a_paired_t_test():
    found = compared(source_only=BASE, good=plus(1, 2, 3, 4, 5, 6))["good"]
    # By hand: the standard error is sqrt(3.5 / 6), and t(0.975, 5) is 2.5706.
    assert (found.gain, found.low, found.high) == pytest.approx((3.5, 1.5367, 5.4633), abs=1e-3)
    assert found.p == pytest.approx(stats.ttest_rel(plus(1, 2, 3, 4, 5, 6), BASE).pvalue)
    assert (found.verdict, found.mean_rank, found.worst) == ("better", 1, 1)


def test_more_methods_raise_the_bar():
    borderline = plus(0, 1, 2, 3, 4, 5)
    assert compared(source_only=BASE, m=borderline)["m"].verdict == "better"
    rivals = {f"r{n}": plus(n, -n, 1, -1, 2, -2) for n in range(3)}
    assert compared(source_only=BASE, m=borderline, **rivals)["m"].verdict == "unclear"
    assert statistics.holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def test_seeds_do_not_stand_in_for_tasks():
    found = compared(source_only=[[50.0] * 30] * 2, m=[[60.0, 60.1] * 15] * 2)["m"]
    assert (found.verdict, found.p, found.low) == ("too few tasks", None, None)
    once = compared(source_only=BASE, m=plus(5, -4, 3, 1, 0, 2))["m"]
    assert compared(source_only=BASE, m=[[score] * 5 for score in plus(5, -4, 3, 1, 0, 2)])["m"] == once


def test_gains_without_spread_and_failed_runs():
    found = compared(source_only=BASE, same=BASE, ahead=plus(*[1] * 6), broken=[99.0] * 5 + [None])
    assert (found["same"].verdict, found["same"].mean_rank) == ("same", 2.5)
    assert found["ahead"].p == 2 / 2**6
    assert (found["broken"].verdict, found["broken"].gain) == ("incomplete", None)


def test_negative_transfer_is_flagged_despite_a_mean_gain():
    found = compared(source_only=BASE, m=plus(9, 9, 9, -0.5, -3, 9))["m"]
    assert (found.negative_transfer, found.worst) == (1, -3)


def test_the_critical_difference_is_demsars():
    assert statistics.critical_difference(4, 14) == pytest.approx(1.25, abs=0.01)


def test_statistics_reach_every_format():
    stored(suite(source_only=BASE, m=plus(-1, -2, -3, -4, -5, -6)))
    assert "worse" in cli("report", "--suite", "s", "--stats").stdout
    assert "$-$5.5 to $-$1.5" in cli("report", "--suite", "s", "--stats", "--format", "latex").stdout
    entries = json.loads(cli("report", "--suite", "s", "--baseline", "m", "--format", "json").stdout)
    assert [(entry["label"], entry["gain"]) for entry in entries] == [("source-only", 3.5), ("m", None)]
    assert udabench.report("s").compare().verdict.tolist() == ["baseline", "worse"]
    assert "--baseline" in cli("report", "--suite", "s", "--baseline", "nope", code=2).stderr


def on_own_tasks(rng, methods, seeds):
    """Each method suits some tasks better than others, by chance, and tasks differ in their noise."""
    scale = np.array([0.2, 0.5, 1, 2, 3, 5])[:, None]
    return scale * (rng.normal(size=(methods, 6, 1)) + 0.3 * rng.normal(size=(methods, 6, seeds)))


def by_seed(rng, methods, seeds):
    return rng.normal(size=(methods, 6, seeds))


def in_whole_rows(rng, methods, seeds):
    """Deterministic methods on 20 rows: many exact ties."""
    return np.repeat(5.0 * rng.binomial(20, 0.95, (methods, 6, 1)) - 50, seeds, axis=2)


CAUSES = {
    by_seed: "Noise between seeds",
    on_own_tasks: "A chance effect for each task, much larger on some than on others",
    in_whole_rows: "Chance errors on a target of 20 rows, which cause many ties",
}


def false_claims(cause, draw, methods, studies, tasks=None):
    """It prints a row of the table in docs/statistics.md."""
    rng, claims = np.random.default_rng(0), 0
    names = ["source_only", *(f"m{n}" for n in range(1, methods))]
    for _ in range(studies):
        found = compared(tasks=tasks, **dict(zip(names, (50 + draw(rng, methods, 3)).tolist(), strict=True)))
        claims += any(c.verdict in ("better", "worse") for c in found.values())
    print(f"| {cause} | {methods} | {claims / studies:.1%} |")
    return claims


@pytest.mark.parametrize("studies", [200, pytest.param(2000, marks=pytest.mark.reproduce)])
@pytest.mark.parametrize("methods", [2, 5])
@pytest.mark.parametrize("world", CAUSES)
def test_equal_methods_are_called_different_no_more_often_than_stated(world, methods, studies):
    claims = false_claims(CAUSES[world], world, methods, studies)
    assert claims <= stats.binom.ppf(0.99, studies, statistics.LEVEL)


@pytest.mark.parametrize("studies", [100, pytest.param(2000, marks=pytest.mark.reproduce)])
@pytest.mark.parametrize("domains", [3, 4, 6])
@pytest.mark.parametrize("sides", [[1], [0, 1]], ids=["targets", "both"])
def test_luck_shared_through_a_domain_does_not_raise_the_rate(sides, domains, studies):
    pairs = np.array(list(permutations(range(domains), 2)))

    def by_domain(rng, methods, seeds):
        shared = sum(rng.normal(size=(methods, domains, 1))[:, pairs[:, side]] for side in sides)
        return shared + rng.normal(size=(methods, len(pairs), 1))

    tasks = [(f"d{source}", f"d{target}") for source, target in pairs]
    side = "target" if sides == [1] else "source or target"
    cause = f"A chance effect on all tasks with the same {side}, among {domains} domains"
    claims = false_claims(cause, by_domain, 2, studies, tasks)
    assert claims <= stats.binom.ppf(0.99, studies, statistics.LEVEL)


def test_a_steady_gain_is_found_on_three_domains():
    assert (
        compared(tasks=list(permutations("abc", 2)), source_only=BASE, m=plus(4, 5, 3, 6, 4, 5))["m"].p < 0.02
    )
