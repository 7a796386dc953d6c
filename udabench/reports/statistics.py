"""Whether methods differ. The unit is a task, with its seeds averaged; `docs/statistics.md` says why."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from udabench.errors import UsageError
from udabench.records.row_names import DEFAULT_BASELINE, SOURCE_ONLY, find_baselines
from udabench.reports.notes import development_notes, fine_tuning_notes
from udabench.reports.table import NOTHING, Cell, Row, Table, heads_of
from udabench.suites.suite import Pair

LEVEL = 0.05
MIN_TASKS = 6  # with fewer, even winning every task happens by chance more often than LEVEL
NEGATIVE_TRANSFER = 1.0  # points below the baseline on one task
_MIN_DOMAINS = 3  # to estimate what tasks share through one
_TIE = 1e-9


@dataclass(frozen=True)
class Comparison:
    """One method against the baseline. Gains are in points, and None is what cannot be said."""

    label: str
    verdict: str  # baseline, better, worse, unclear, same, too few tasks or incomplete
    mean_rank: float | None = None
    gain: float | None = None
    low: float | None = None  # the confidence interval of the gain, for this method alone
    high: float | None = None
    p: float | None = None  # corrected for the number of methods
    worst: float | None = None  # the lowest gain on a task
    negative_transfer: int | None = None  # on how many tasks


def compare(table: Table, baseline: str) -> list[Comparison]:
    """Every ranked row against the baseline. A row that lacks a task is not judged on the others."""
    base = baseline_of(table, baseline)
    rows, scores = complete_rows(table)
    if base not in rows:
        raise UsageError(f"The baseline {base.label} lacks results on some tasks. Choose tasks with --task.")
    all_gains = scores - scores[rows.index(base)]
    results = {id(row): Comparison(row.label, "incomplete") for row in table.rows if row.ranked}
    for row, rank, gains in zip(rows, mean_ranks(scores).tolist(), all_gains, strict=True):
        if row is base:
            results[id(row)] = Comparison(row.label, "baseline", rank)
        else:
            results[id(row)] = _paired(row.label, rank, gains, table.averaged)
    tested = {key: comparison.p for key, comparison in results.items() if comparison.p is not None}
    for key, p in zip(tested, holm(list(tested.values())), strict=True):
        results[key] = replace(results[key], p=p, verdict=results[key].verdict if p < LEVEL else "unclear")
    return list(results.values())


def complete_rows(table: Table) -> tuple[list[Row], np.ndarray]:
    """The ranked rows that have an Avg, and their (methods, tasks) scores on the tasks that it covers."""
    columns = [table.tasks.index(task) for task in table.averaged]
    rows = [row for row in table.rows if row.ranked and table.average(row) is not None]
    return rows, np.array([[row.cells[n].mean for n in columns] for row in rows]).reshape(-1, len(columns))


def mean_ranks(scores: np.ndarray) -> np.ndarray:
    """1 is best, and ties share their ranks."""
    return stats.rankdata(-scores.round(9), axis=0).mean(1)


def critical_difference(methods: int, tasks: int) -> float:
    """Nemenyi's test: mean ranks further apart than this differ, allowing for all pairs."""
    quantile = stats.studentized_range.ppf(1 - LEVEL, methods, np.inf)
    return quantile * (methods * (methods + 1) / 12 / tasks) ** 0.5


def holm(p: Sequence[float]) -> list[float]:
    """P-values adjusted so that the chance of any false claim among them is at most the level."""
    order = np.argsort(p)
    adjusted = np.maximum.accumulate(np.sort(p) * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted[order.argsort()].tolist()


def _paired(name: str, rank: float, gains: np.ndarray, tasks: Sequence[Pair]) -> Comparison:
    gain = float(gains.mean())
    hurt = int((gains < -NEGATIVE_TRANSFER - _TIE).sum())
    result = Comparison(name, "too few tasks", rank, gain, worst=float(gains.min()), negative_transfer=hurt)
    if len(gains) < MIN_TASKS:
        return result
    if abs(gains).max() < _TIE:
        return replace(result, verdict="same")
    result = replace(result, verdict="better" if gain > 0 else "worse")
    if np.ptp(gains) < _TIE:  # no spread for a t-test, so only the signs count
        return replace(result, p=float(stats.binomtest(len(gains), len(gains)).pvalue))
    error, freedom = _standard_error(gains, tasks)
    low, high = map(float, stats.t.interval(1 - LEVEL, freedom, gain, error))
    return replace(result, low=low, high=high, p=float(2 * stats.t.sf(abs(gain) / error, freedom)))


def _standard_error(gains: np.ndarray, tasks: Sequence[Pair]) -> tuple[float, int]:
    """The standard error of the mean gain, clustered by source and target; and its degrees of freedom."""

    def variance(groups: np.ndarray) -> float:
        sums = np.bincount(groups, gains - gains.mean())
        return float(sums @ sums) * len(sums) / (len(sums) - 1) / len(gains) ** 2

    sides = [np.unique(names, return_inverse=True)[1] for names in zip(*tasks, strict=True)]
    sides = [groups for groups in sides if groups.max() + 1 >= _MIN_DOMAINS]
    alone = variance(np.arange(len(gains)))
    two_way = alone + sum(max(0, variance(groups) - alone) for groups in sides)
    return two_way**0.5, min((int(groups.max()) for groups in sides), default=len(gains) - 1)


def baseline_of(table: Table, name: str) -> Row:
    """Of the rows that the name allows, the one with the highest Avg. Labels break a tie."""
    rows = [row for row in table.rows if row.ranked]
    allowed = [rows[n] for n in find_baselines([(row.label, row.records[0]) for row in rows], name)]

    return min(allowed, key=lambda row: (table.average(row) is None, -(table.average(row) or 0), row.label))


def _source_only_notes(table: Table, baseline: str) -> Iterator[str]:
    if baseline != DEFAULT_BASELINE:
        return
    rows = [row for row in table.rows if row.ranked]
    plain = [row for row in rows if row.records[0].method == SOURCE_ONLY]
    if len(plain) > 1:
        yield f"The baseline is the {SOURCE_ONLY} row with the highest Avg."
    if lacking := [head for head in heads_of(rows) if head not in heads_of(plain)]:
        additions = " and ".join(f"{SOURCE_ONLY}:head={head}" for head in lacking)
        yield f"To tell a method's gain from its head's, also run {additions}."
    tuned = [{record.finetune for row in group for record in row.records} - {None} for group in (rows, plain)]
    if parts := sorted(map(str, tuned[0] - tuned[1])):
        additions = " and ".join(f"{SOURCE_ONLY}:finetune={part}" for part in parts)
        yield f"To tell a method's gain from that of fine-tuning, also run {additions}."


def comparison_table(table: Table, baseline: str) -> Table:
    base = baseline_of(table, baseline)

    def row(c: Comparison, of: Row) -> Row:
        interval = NOTHING if c.low is None else f"{number(c.low)} to {number(c.high)}"
        p = "<0.001" if c.p is not None and c.p < 0.001 else number(c.p, ".3f")
        hurt = f"{c.negative_transfer} of {len(table.averaged)}" if c.negative_transfer else NOTHING
        texts = (number(c.gain), interval, p, number(c.mean_rank, ".1f"), number(c.worst), hurt, c.verdict)
        return Row(c.label, [Cell(text) for text in texts], group=of.group)

    notes = [
        "Paired t-tests over tasks, with seeds averaged, allowing for tasks that share a domain. p is "
        "corrected for the number of methods (Holm); the intervals are not. Unclear does not mean equal."
        if len(table.averaged) >= MIN_TASKS
        else f"Too little data to tell: a test needs {MIN_TASKS} tasks, and more seeds do not replace them.",
        "Rank is the mean over tasks. Worst is the lowest gain on a task. Negative counts negative transfer: "
        f"tasks more than {NEGATIVE_TRANSFER:g} point below the baseline.",
        *fine_tuning_notes({row.label: row.records for row in table.rows if row.ranked}),
        *_source_only_notes(table, baseline),
        *development_notes(table.sample),
    ]
    run = table.sample
    title = f"{run.suite}, {run.backbone}: gain over {base.label} (points), {task_count(table)}"
    columns = ["Gain", f"{1 - LEVEL:.0%} interval", "p", "Rank", "Worst", "Negative", "Verdict"]
    where = f"{task_count(table)} of {run.suite}, with {run.backbone} features"
    caption = f"Gain in points over {base.label} on {where}."
    rows = map(row, compare(table, baseline), (each for each in table.rows if each.ranked), strict=True)
    return Table(title, columns, list(rows), notes, caption)


def number(value: float | None, form: str = "+z.1f") -> str:
    return NOTHING if value is None else format(value, form)


def task_count(table: Table) -> str:
    return "1 task" if len(table.averaged) == 1 else f"{len(table.averaged)} tasks"
