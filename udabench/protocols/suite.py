"""A protocol as a small, versioned declaration."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import permutations
from typing import Any, Literal

from udabench.errors import UsageError, unknown
from udabench.home import digest

Pair = tuple[str, str]  # source and target


@dataclass(frozen=True)
class Suite:
    """Which tasks are run on a dataset, and how they are scored."""

    name: str
    dataset: str
    tasks: Sequence[Pair] = ()  # none: every ordered pair of the dataset's domains
    backbone: str = "resnet50"
    metric: Literal["accuracy", "mean_class_accuracy"] = "accuracy"
    recipe: Mapping[str, Any] = field(default_factory=dict)  # `LossMethod` settings that all methods share
    target_classes: Sequence[str] = ()  # partial adaptation: the target keeps only these
    test_split: bool = False  # adapt to the target domain, but score the domain `<target>-test`
    version: int = 1

    @property
    def rules(self) -> str:
        """A digest of what decides a score, apart from the data and the method."""
        return digest(self.version, self.metric, sorted(self.target_classes), self.test_split)

    def domains(self, pair: Pair) -> list[str]:
        """What a task reads: its source, its target and any test split."""
        return [*pair, f"{pair[1]}-test"] if self.test_split else list(pair)

    def pairs(self, domains: Sequence[str]) -> list[Pair]:
        return [(source, target) for source, target in self.tasks or permutations(domains, 2)]


def select_pairs(pairs: Sequence[Pair], wanted: Iterable[str]) -> list[Pair]:
    """The pairs named as `source:target`, in the suite's order; all of them if none is named."""
    names = {f"{source}:{target}": (source, target) for source, target in pairs}
    folded = {name.casefold(): pair for name, pair in names.items()}
    chosen = set()
    for name in wanted:
        if ":" not in name:
            raise UsageError(f"A task is written SOURCE:TARGET, as in {next(iter(names))}; not '{name}'.")
        if not (pair := names.get(name) or folded.get(name.casefold())):
            raise unknown("task", name, names)
        chosen.add(pair)
    return [pair for pair in pairs if pair in chosen or not chosen]
