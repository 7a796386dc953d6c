"""A benchmark's protocol, as a small declaration."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import permutations
from typing import Any

from udabench.backbones.name import PIXELS
from udabench.errors import UsageError, unknown
from udabench.home import digest
from udabench.suites.metrics import check_metric
from udabench.suites.split import Split

type Pair = tuple[str, str]  # source and target; several sources are joined by `+`

MAX_SHOTS = 9999
NOT_THE_BUILT_IN = "This {} is a dataset of your own, not the built-in one."  # a remark in its records
SOURCE_FREE = "Source-free: after the source phase, methods were given their model and the target only."


@dataclass(frozen=True)
class Suite:
    """A benchmark: which tasks are run on a dataset, and how they are scored.

    Parameters
    ----------
    name, dataset : str
    tasks : list of (source, target)
        By default, every ordered pair of the dataset's domains.
    backbone, scale : str
        The features, and the scaling of imported ones, unless the user chooses others.
    metric : str
        The score that its tables show, such as "macro_f1". By default it is "accuracy", or "h_score" if
        there are unknown classes.
    recipe : dict
        Settings of `LossMethod` that all deep methods share, such as `steps`.
    target_classes : list of str
        For partial adaptation, the only classes that the target keeps.
    target_sizes : dict of str to int
        The published number of rows that each target then has.
    test_split : bool
        Adapt to the target, but score the domain `<target>-test`.
    histograms : bool
        Divide each row by its sum, and then standardise each domain's columns.
    multi_source : bool
        A source is several domains, joined by `+`. By default, it is all but the target.
    citation : str
        Of the protocol, if the dataset's paper did not define it.
    version : int
        Raise it when the rules change, so that earlier results are not reused.
    shots : int
        How many labelled target rows of each class every method is given. The other rows are scored.
    split : Split
        The classes that only one side of a task keeps.
    source_free : bool
        Whether methods must adapt without the source, once a model has learnt it.
    """

    name: str
    dataset: str
    tasks: Sequence[Pair] = ()
    backbone: str = "resnet50"
    metric: str = ""
    recipe: Mapping[str, Any] = field(default_factory=dict)
    target_classes: Sequence[str] = ()
    target_sizes: Mapping[str, int] = field(default_factory=dict)
    test_split: bool = False
    histograms: bool = False
    multi_source: bool = False
    citation: str = ""
    version: int = 1
    scale: str = "auto"
    shots: int = 0
    split: Split = field(default_factory=Split)
    source_free: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "metric", self.metric or ("h_score" if self.split.target_only else "accuracy")
        )
        check_metric(self.metric, self.name, has_unknown=bool(self.split.target_only))

    @property
    def rules(self) -> str:
        # A digest of what decides a score, apart from the data and the method.
        rules = self.version, self.metric, sorted(self.target_classes), self.test_split, self.histograms
        split = [sorted(names) for names in astuple(self.split)] if self.split.named else None
        return digest(*rules, *filter(None, (self.shots, split, self.source_free and "source-free")))

    def with_backbone(self, backbone: str | None) -> Suite:
        # A LeNet is for pixels: on other features, each method gets its own head and rate.
        if self.backbone not in PIXELS or not backbone or backbone.partition("@")[0] in PIXELS:
            return self
        return replace(self, recipe={k: v for k, v in self.recipe.items() if k not in ("head", "lr")})

    def pairs(self, domains: Sequence[str]) -> list[Pair]:
        if self.multi_source and not self.tasks:
            return all_to_one(domains)
        return [(source, target) for source, target in self.tasks or permutations(domains, 2)]

    def sources(self, pair: Pair) -> list[str]:
        return pair[0].split("+") if self.multi_source else [pair[0]]

    def domains(self, pair: Pair) -> list[str]:
        # What a task reads: its sources, its target and any test split.
        test = [f"{pair[1]}-test"] if self.test_split else []
        return [*self.sources(pair), pair[1], *test]


def name_with_shots(name: str, shots: int | None) -> str:
    """Runs with target labels have a suite of their own, so that no table mixes them with others."""
    if shots is not None and not 0 <= shots <= MAX_SHOTS:
        raise UsageError(f"shots must be from 0 to {MAX_SHOTS:,}, not {shots}.")
    return f"{name}-{shots}shot" if shots else name


def all_to_one(domains: Sequence[str]) -> list[Pair]:
    if joined := [domain for domain in domains if "+" in domain]:
        raise UsageError(f"A multi-source task joins names with '+', so rename the domain '{joined[0]}'.")
    return [("+".join(other for other in domains if other != target), target) for target in domains]


def select_pairs(pairs: Sequence[Pair], wanted: Iterable[str]) -> list[Pair]:
    """The pairs named as `source:target`, where `*` is any text, in the suite's order. By default, all."""
    names = {f"{source}:{target}": (source, target) for source, target in pairs}
    chosen = set()
    for name in wanted:
        if ":" not in name:
            raise UsageError(f"A task is written SOURCE:TARGET, as in {next(iter(names))}; not '{name}'.")
        pattern = re.sub(r"[?[]", r"[\g<0>]", name.casefold())  # which are letters like any other
        matches = [pair for text, pair in names.items() if fnmatchcase(text.casefold(), pattern)]
        if not matches:
            raise unknown("task", name, names)
        chosen.update([names[name]] if name in names else matches)
    return [pair for pair in pairs if pair in chosen or not chosen]
