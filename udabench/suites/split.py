"""Which classes each side of a task keeps."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import chain
from typing import Self

from udabench.datasets.names import align, plain, unmatched
from udabench.errors import UsageError, first_few, refuse_unknown, unknown

_NAMES_SHOWN = 11


@dataclass(frozen=True)
class Split:
    """A suite's split of the classes, by their names. Target-only classes must be answered as "unknown".

    Parameters
    ----------
    shared : list of str
        The classes that both domains keep. By default, all that the other two lists do not name.
    source_only, target_only : list of str

    Examples
    --------
    >>> udabench.Suite("pacs-open", "pacs", split=udabench.Split(target_only=["house", "person"])).metric
    'h_score'
    """

    shared: Sequence[str] = ()
    source_only: Sequence[str] = ()
    target_only: Sequence[str] = ()

    def __post_init__(self) -> None:
        for field in fields(self):
            names = getattr(self, field.name)
            object.__setattr__(
                self, field.name, (names,) if isinstance(names, str) else tuple(map(str, names))
            )
        keys = list(map(plain, self.named))
        if twice := [name for name, key in zip(self.named, keys, strict=True) if keys.count(key) > 1]:
            raise UsageError(f"A split names each class once, but this one repeats '{twice[0]}'.")

    @classmethod
    def parse(cls, parts: Sequence[str]) -> Self:
        """From texts such as `target-only=fox,wolf`.

        :meta private:
        """
        roles, lists = {field.name.replace("_", "-"): field.name for field in fields(cls)}, {}
        for part in parts:
            role, _, text = part.partition("=")
            role = role.strip().lower().replace("_", "-")
            refuse_unknown("part of a split", [role], roles)
            if roles[role] in lists or not (names := list(filter(None, map(str.strip, text.split(","))))):
                raise UsageError(f"Give {role} once, with its classes, as in {role}=cat,dog.")
            lists[roles[role]] = names
        return cls(**lists)

    @property
    def named(self) -> list[str]:
        return [*self.shared, *self.source_only, *self.target_only]

    def in_source(self, classes: Sequence[str]) -> list[bool]:
        return self._kept(classes, self.source_only, self.target_only)

    def in_target(self, classes: Sequence[str]) -> list[bool]:
        return self._kept(classes, self.target_only, self.source_only)

    def refuse_strangers(self, classes: Sequence[str]) -> None:
        if strangers := unmatched(self.named, classes):
            raise unknown("class in the split", strangers[0], classes)

    def _kept(self, classes: Sequence[str], own: Sequence[str], others: Sequence[str]) -> list[bool]:
        if self.shared:
            return [place >= 0 for place in align(classes, [*self.shared, *own])]
        return [place < 0 for place in align(classes, others)]


def describe_split(source: Sequence[str], target: Sequence[str]) -> str:
    """From the classes that a task's two sides really have."""
    source_only, target_only = unmatched(source, target), unmatched(target, source)
    groups = {
        "Shared": unmatched(source, source_only),
        "Source only": source_only,
        "Target only": target_only,
    }
    counts = f"The classes are split {'/'.join(str(len(names)) for names in groups.values())}."
    lists = (f"{role}: {first_few(names, _NAMES_SHOWN)}." for role, names in groups.items() if names)
    return " ".join(chain([counts], lists))
