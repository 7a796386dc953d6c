"""`udabench tune`."""

from typing import Unpack

from udabench.arguments import group_by
from udabench.errors import UsageError, refuse_unknown
from udabench.runs.setup import Methods, Options, Setup
from udabench.selection.tuning import Try, entrants, search

_OPTIONS = ("plugins", "settings", "yes", "device", "jobs", "stack", "slurm", "redo", "pdb")


def tune(methods: Methods, **options: Unpack[Options]) -> list[Try]:
    """Choose deep methods' defaults by the search that chose the built-in ones. See `docs/defaults.md`.

    Each method gets eight tries of head, learning rate and main weights, on four tasks with one seed.

    Parameters
    ----------
    methods : str, LossMethod class or instance, or a list of these
        Of a group, such as "all", only the deep methods are taken.
    **options : keywords
        As for `run`: plugins, settings, yes, device, jobs, stack, slurm, redo and pdb.

    Returns
    -------
    list
        For each try, its `method`, its `settings`, its `scores` by task, its mean `rank` among that method's
        tries, and whether it is `chosen`.
    """
    refuse_unknown("option", options, _OPTIONS)
    deep = entrants(Setup("office31", options).variants(methods))
    if not deep:
        raise UsageError("Only deep methods are tuned this way. For the others, use `udabench sweep`.")
    by_panel = group_by(deep, lambda entrant: entrant.method.tuning_panel)
    return [each for group in by_panel for each in search(group, options)]
