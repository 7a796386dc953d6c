"""The built-in suites."""

from itertools import permutations

from udabench.plugins.hooks import hookimpl
from udabench.protocols.suite import Suite

_OFFICE31_TASKS = tuple(permutations(("amazon", "dslr", "webcam"), 2))
_SHARED_WITH_CALTECH = (
    *("back_pack", "bike", "calculator", "headphones", "keyboard"),
    *("laptop_computer", "monitor", "mouse", "mug", "projector"),
)


@hookimpl
def udabench_suites() -> list[Suite]:
    return [
        Suite("office31", "office31", _OFFICE31_TASKS),
        Suite("office31-refurb", "office31-refurb", _OFFICE31_TASKS),
        Suite("office31-partial", "office31", _OFFICE31_TASKS, target_classes=_SHARED_WITH_CALTECH),
        Suite(
            "digits",
            "digits",
            (("mnist", "usps"), ("usps", "mnist"), ("svhn", "mnist")),
            backbone="pixels",
            recipe={"head": "lenet", "steps": 1000},
            test_split=True,
        ),
    ]
