"""`udabench forget`."""

from collections.abc import Iterable
from dataclasses import replace

from udabench.arguments import listed
from udabench.errors import UsageError
from udabench.home import checkpoint_file
from udabench.records.queries import all_records, of_methods
from udabench.records.record import Record
from udabench.records.row_names import as_typed, named
from udabench.records.store import Store
from udabench.suites.suite import select_pairs


def forget(
    suite: str, *, backbone: str | None = None, methods: Iterable[str] = (), tasks: Iterable[str] = ()
) -> int:
    """Delete the stored runs that match all that is given, whichever version of the code made them.

    Parameters
    ----------
    suite, backbone, methods, tasks : as for `report`
        At least one of the last three is needed. `"bjda:"` names only the row with the default settings.

    Returns
    -------
    int
        The number of runs that were deleted.
    """
    methods, tasks = listed(methods), listed(tasks)
    if not (backbone or methods or tasks):
        raise UsageError("Say which runs to forget, with --method, --task or --backbone.")
    records = all_records(suite, backbone)
    for method in methods:
        rows = dict.fromkeys(map(as_typed, named(records, method)))
        if ":" in method and len(rows) > 1:
            raise UsageError(f"'{method}' may mean {' or '.join(rows)}. Name the one to forget in full.")
    records = of_methods(records, methods)
    planned = dict.fromkeys((source, target) for record in records for source, target in record.planned_tasks)
    pairs = select_pairs(list(planned), tasks)
    store = Store.of(suite)
    for record in records:
        rest = [[source, target] for source, target in record.planned_tasks if (source, target) not in pairs]
        if record.task in pairs:
            store.delete(record.key)
            checkpoint_file(record.key).unlink(missing_ok=True)
        elif rest != record.planned_tasks:  # or its row would show the forgotten tasks as missing
            store.amend(replace(record, planned_tasks=rest))
    if swept := _swept(records):
        swept -= _swept(store.records())  # another sweep may share the fits
        for trial in store.trials.records():
            if (trial.method, trial.backbone, trial.task) in swept:
                store.trials.delete(trial.key)
    return sum(record.task in pairs for record in records)


def _swept(records: Iterable[Record]) -> set[tuple]:
    return {(record.method, record.backbone, record.task) for record in records if record.selection}
