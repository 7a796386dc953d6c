"""`udabench report`."""

from collections.abc import Iterable
from contextlib import suppress

from udabench.arguments import listed
from udabench.errors import UdabenchError, UsageError
from udabench.records.queries import current_records, narrowed, of_methods
from udabench.records.row_names import named
from udabench.records.store import stored_suites
from udabench.reports.published import Published
from udabench.reports.results import Results
from udabench.suites.suite import name_with_shots


def report(
    suite: str | Iterable[str] = (),
    *,
    backbone: str | None = None,
    methods: Iterable[str] = (),
    tasks: Iterable[str] = (),
    seeds: int | None = None,
    shots: int | None = None,
    published: bool = False,
    metric: str | None = None,
) -> Results:
    """Read stored runs: of each method the version that ran last, on the newest features.

    Parameters
    ----------
    suite, backbone : str or list of str, str
        Without them, there is a table for each that has results.
    methods : list of str
        Only these. A method's name stands for all of its rows, and a row's label for that row.
    tasks, seeds : list of str, int
        Only these tasks, each written `"source:target"`, and only the first `seeds` seeds.
    shots : int
        Show the runs that were given this many target labels of each class.
    published : bool
        Whether to add the BJDA paper's figures, which need no runs.
    metric : str
        The score to show and compare, such as `"macro_f1"`, in place of the suite's.

    Returns
    -------
    Results

    Examples
    --------
    >>> print(udabench.report("imageclef", methods=["jan"], tasks=["i:p"], published=True).format("markdown"))
    imageclef: published accuracy (%)
    ...
    | JAN (published, ResNet-50) | 76.8 | 76.8 | - |
    ...
    """
    suites = [name_with_shots(name, shots) for name in dict.fromkeys(listed(suite))]
    tasks, methods = listed(tasks), listed(methods)
    if len(suites) != 1:
        if tasks or published or (shots and not suites):
            raise UsageError("To choose tasks, shots or published rows, name one suite.")
        records = [record for name in suites for record in current_records(name, backbone)]
        for name in () if suites else stored_suites():
            with suppress(UsageError):  # it lacks the backbone
                records += current_records(name, backbone)
        if not records:
            on = f" on {backbone}" if backbone else ""
            raise UdabenchError(f"There are no results{on} here. Make some with `udabench run`.")
        return Results(narrowed(of_methods(records, methods), (), seeds), metric=metric)
    (suite,) = suites
    if not published:
        records = of_methods(current_records(suite, backbone), methods)
        return Results(narrowed(records, tasks, seeds), metric=metric)
    figures = Published.of(suite)
    records = current_records(suite, backbone) if suite in stored_suites() else []
    if methods and records:  # a method may have a published row and no runs
        with_runs = [method for method in methods if named(records, method) or not figures.rows_of(method)]
        records = of_methods(records, with_runs) if with_runs else []
    return Results(narrowed(records, tasks, seeds), published=figures.only(methods, tasks), metric=metric)
