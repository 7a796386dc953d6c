"""The built-in suites."""

from dataclasses import replace
from itertools import permutations

from udabench.datasets import catalog, classes
from udabench.plugins.hooks import hookimpl
from udabench.suites.split import Split
from udabench.suites.suite import Pair, Suite

_PADA = "Cao et al., ECCV 2018"
_OSBP = "Saito et al., ECCV 2018"
_UAN = "You et al., CVPR 2019"
_UNFLIPPED = {"image_augmentation": "mild"}


def _all_pairs(*domains: str) -> tuple[Pair, ...]:
    return tuple(permutations(domains, 2))


def _partial(suite: Suite, kept: tuple[str, ...], **sizes: int) -> Suite:
    name = f"{suite.name}-partial"
    return replace(suite, name=name, target_classes=kept, target_sizes=sizes, citation=_PADA)


def _with_unknown(suite: Suite, kind: str, split: Split, citation: str) -> Suite:
    return replace(suite, name=f"{suite.name}-{kind}", split=split, metric="", citation=citation)


# The shared 300 steps of 128 rows are 14 passes over Office-31's largest domain. Larger datasets get
# budgets by their size and their number of classes, never by a score.
OFFICE31 = Suite("office31", "office31", _all_pairs("amazon", "dslr", "webcam"))
OFFICE_CALTECH10 = Suite(
    "office-caltech10", "office-caltech10", _all_pairs("amazon", "caltech", "dslr", "webcam")
)
IMAGECLEF = Suite(
    "imageclef", "imageclef", (("i", "p"), ("p", "i"), ("i", "c"), ("c", "i"), ("c", "p"), ("p", "c"))
)
OFFICE_HOME = Suite(
    "office-home",
    "office-home",
    _all_pairs("art", "clipart", "product", "real_world"),
    recipe={"steps": 500, "batch_size": 256},
)
ADAPTIOPE = Suite(
    "adaptiope",
    "adaptiope",
    _all_pairs("product", "real_life", "synthetic"),
    recipe={"steps": 1000, "batch_size": 256},
)
DOMAINNET = Suite(
    "domainnet",
    "domainnet",
    _all_pairs("clipart", "infograph", "painting", "quickdraw", "real", "sketch"),
    backbone="resnet101",
    recipe={"steps": 3000, "batch_size": 512},
    test_split=True,
)
VISDA = Suite(
    "visda", "visda", (("synthetic", "real"),), metric="mean_class_accuracy", recipe={"steps": 2000}
)
DIGITS = Suite(
    "digits",
    "digits",
    (("mnist", "usps"), ("usps", "mnist"), ("svhn", "mnist")),
    backbone="pixels",
    recipe={"head": "lenet", "lr": 0.01, "steps": 1000, **_UNFLIPPED},
    test_split=True,
)
MNIST_M = replace(
    DIGITS,
    name="mnist-m",
    dataset="mnist-m",
    tasks=(("mnist", "mnist-m"),),
    backbone="colour-pixels",
    citation="Ganin et al., JMLR 2016",
)
PACS = Suite("pacs", "pacs", _all_pairs("art_painting", "cartoon", "photo", "sketch"))
AMAZON_REVIEWS = Suite(
    "amazon-reviews",
    "amazon-reviews",
    _all_pairs("books", "dvd", "electronics", "kitchen"),
    backbone="words5000",
    test_split=True,
    citation="Ganin et al., JMLR 2016",
)
COIL20 = Suite("coil20", "coil20", _all_pairs("coil1", "coil2"), backbone="grey32", scale="unit-rows")
GAS_DRIFT = Suite(
    "gas-drift",
    "gas-drift",
    tuple(("batch1", later) for later in catalog.GAS_DRIFT.domain_names[1:]),
    backbone="sensors128",
    scale="source",
)
DEMO = Suite(
    "demo-digits", "demo-digits", backbone="resnet18.a1_in1k@64", recipe={"batch_size": 64, **_UNFLIPPED}
)


@hookimpl
def udabench_suites() -> list[Suite]:
    home, ten = classes.OFFICE_HOME, classes.OFFICE_CALTECH10
    others = [name for name in classes.OFFICE31 if name not in ten]
    both_ways = replace(VISDA, tasks=_all_pairs("synthetic", "real"))
    suites = [OFFICE31, OFFICE_CALTECH10, IMAGECLEF, OFFICE_HOME, ADAPTIOPE, DOMAINNET, VISDA, DIGITS, DEMO]
    suites += [
        MNIST_M,
        PACS,
        AMAZON_REVIEWS,
        replace(OFFICE31, name="office31-refurb", dataset="office31-refurb"),
        replace(OFFICE_CALTECH10, name="office-caltech10-surf", backbone="surf", histograms=True),
        replace(OFFICE_CALTECH10, name="office-caltech10-decaf", backbone="decaf"),
        _partial(OFFICE31, ten, amazon=958, dslr=157, webcam=295),
        _partial(OFFICE_HOME, home[:25], art=1089, clipart=1675, product=1785, real_world=1811),
        _partial(both_ways, classes.VISDA[:6], real=28_978),
        _with_unknown(OFFICE31, "open", Split(ten, (), others[10:]), _OSBP),
        _with_unknown(OFFICE31, "universal", Split(ten, others[:10], others[10:]), _UAN),
        _with_unknown(OFFICE_HOME, "open", Split(home[:25], (), home[25:]), "Liu et al., CVPR 2019"),
        _with_unknown(OFFICE_HOME, "universal", Split(home[:10], home[10:15], home[15:]), _UAN),
    ]
    unscaled = [replace(suite, scale="none") for suite in suites]  # as their papers take the features
    return [*unscaled, COIL20, GAS_DRIFT]
