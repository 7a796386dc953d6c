"""The suites that this home can run: those that plugins declare, and one for each dataset of the user's."""

from udabench.datasets.local import added_datasets
from udabench.features.importing import imported_datasets
from udabench.plugins.registry import Registry
from udabench.protocols.suite import Suite


def known_suites(registry: Registry) -> dict[str, Suite]:
    datasets = [*registry.datasets, *added_datasets(), *imported_datasets()]
    return {name: Suite(name, name) for name in datasets} | registry.suites
