"""The built-in suites."""

from itertools import permutations

from udabench.plugins.hooks import hookimpl
from udabench.protocols.suite import Suite

_OFFICE31_TASKS = tuple(permutations(("amazon", "dslr", "webcam"), 2))


@hookimpl
def udabench_suites() -> list[Suite]:
    return [
        Suite("office31", "office31", _OFFICE31_TASKS),
        Suite("office31-refurb", "office31-refurb", _OFFICE31_TASKS),
    ]
