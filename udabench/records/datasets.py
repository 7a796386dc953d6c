"""The dataset behind a record, and whether the built-in defaults were chosen on it."""

from functools import cache

from udabench.records.record import Record
from udabench.suites.catalog import udabench_suites
from udabench.suites.suite import NOT_THE_BUILT_IN

# `docs/defaults.md` says what was chosen on each.
DEVELOPMENT_DATASETS = {
    "office31",
    "office31-refurb",  # its dslr and webcam are Office-31's
    "office-caltech10",  # three domains are Office-31's, and its SURF features chose shallow defaults
    "amazon-reviews",
    "gas-drift",
    "digits",
    "mnist-m",
}


def dataset_of(record: Record) -> str:
    return record.dataset or _dataset_of_suite(record.suite)  # format 1 names only the suite


def on_development_data(record: Record) -> bool:
    dataset = dataset_of(record)
    return dataset in DEVELOPMENT_DATASETS and NOT_THE_BUILT_IN.format(dataset) not in record.remarks


@cache
def _dataset_of_suite(name: str) -> str:
    name = name.removesuffix("-multi")
    return next((suite.dataset for suite in udabench_suites() if suite.name == name), name)
