"""`udabench run`."""

from collections.abc import Iterable
from typing import Unpack

from udabench.arguments import listed
from udabench.errors import refuse_unknown
from udabench.records import SIDE_FILES
from udabench.reports.results import Results
from udabench.runs.setup import Methods, Options, Setup, check_baseline


def run(methods: Methods, suite: str, *, keep: Iterable[str] = (), **options: Unpack[Options]) -> Results:
    """Compare methods on a suite, doing only the runs that have no record yet.

    A run that fails is recorded as failed, and the others go on. See `docs/running.md`.

    Parameters
    ----------
    methods : str, Method class or instance, or a list of these
        A name may carry settings, as in `"bjda:lr=0.001"`.
    suite : str
    keep : list of str
        The side files to store with each record: `"probs"` or `"embedding"`.
    **options : keywords
        Any of those below, which `sweep` and `run_experiment` take too.
    tasks, seeds : list of str, int
        The tasks, each written `"source:target"`, and the number of seeds. By default all, and 5.
    shots : int
        Give every method this many labelled target rows of each class, and score the other rows.
    settings, preset : dict, str
        Values by `KEY` or `METHOD.KEY`, and a named group of settings such as `"paper"`.
    plugins : list of paths
    backbone, preprocess, image_size, scale : str, str, int, str
        Which features to use (`docs/backbones.md`), and how to scale them. By default the suite's.
    skip_broken, yes : bool
        Whether to leave out unreadable images, and whether to download a dataset without asking.
    device, jobs, stack : str, int, int
        Where to compute, in how many processes, and how many runs train together (`docs/hardware.md`).
    slurm : dict
        Submit the work to Slurm with these parameters of submitit.
    redo, pdb : bool
        Whether to repeat the runs that have a record, and whether to open the debugger on a failure.
    baseline : str
        The row that you will `compare` with. If there is no such row, that is an error before any work.
    metric : str
        The score to show and compare, such as `"macro_f1"`, in place of the suite's. It changes no run.

    Returns
    -------
    Results

    Examples
    --------
    >>> labels = torch.arange(20) % 2
    >>> domains = {name: (torch.eye(2)[labels] + torch.rand(20, 2) / 10, labels) for name in "ab"}
    >>> files = udabench.import_features("toy", "made-up", domains)
    >>> udabench.run(["1nn", "linear"], "toy", seeds=1, jobs=1).to_frame().accuracy.tolist()
    [100.0, 100.0, 100.0, 100.0]
    """
    keep = listed(keep)
    refuse_unknown("side file", keep, SIDE_FILES)
    setup = Setup(suite, options)
    variants = setup.variants(methods)
    check_baseline(options.get("baseline"), variants)
    return Results(setup.run(variants, keep), inputs=setup.inputs, metric=options.get("metric"))
