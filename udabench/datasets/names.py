"""Matching class and domain names that people spell differently."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from udabench.console import warn
from udabench.errors import some


def plain(name: str) -> str:
    """`Back_Pack`, `back pack` and `backpack` give one key; `-1` and `1`, or `1_1` and `11`, do not."""
    name = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"(?<=[^\W\d])[ _-]+|[ _-]+(?=[^\W\d])", "", name)


def ordered(names: Iterable[str]) -> list[str]:
    """Distinct names in an order that ignores spelling and puts `2` before `10`."""
    return sorted(set(names), key=lambda name: (re.sub(r"\d+", lambda m: m[0].zfill(20), plain(name)), name))


def align(names: Sequence[str], reference: Sequence[str]) -> list[int]:
    """Each name's index in the reference, or -1. Another spelling matches only where that is unambiguous."""
    exact = {name: index for index, name in enumerate(reference)}
    uses = Counter(map(plain, reference)) | Counter(map(plain, names))
    loose = {plain(name): index for index, name in enumerate(reference) if uses[plain(name)] == 1}
    return [exact.get(name, loose.get(plain(name), -1)) for name in names]


def unmatched(names: Sequence[str], reference: Sequence[str]) -> list[str]:
    return [name for name, index in zip(names, align(names, reference), strict=True) if index < 0]


def union(groups: Iterable[Sequence[str]]) -> list[str]:
    """Each class of any group once, as the first group that has it spells it."""
    names: list[str] = []
    for group in groups:
        names += unmatched(group, names)
    return ordered(names)


def respelt_alike(labels: Sequence[str]) -> list[str]:
    """Typed labels such as `cat` and `Cat` take their commonest spelling. Single letters keep their case."""
    commonest = {plain(name): name for name, _ in reversed(Counter(labels).most_common())}
    spelling = {name: commonest[plain(name)] if len(name) > 1 else name for name in dict.fromkeys(labels)}
    if changed := [f"'{name}' as '{usual}'" for name, usual in spelling.items() if name != usual]:
        warn(f"Reading the label {some(changed)}.")
    return [spelling[label] for label in labels]


def name_numbers(numbers: Sequence[int], classes: Sequence[str], first: int | None = None) -> list[str]:
    """Class names for labels that count from `first`. Without it, their range must show where they start."""
    low, high = min(numbers), max(numbers)
    starts = (0, 1) if first is None else (first,)
    fitting = [start for start in starts if start <= low and high < start + len(classes)]
    if len(fitting) == 1:
        return [classes[number - fitting[0]] for number in numbers]
    doubt = "may count from 0 or from 1" if fitting else "do not fit"
    raise ValueError(f"its labels run from {low} to {high}, which for {len(classes)} classes {doubt}")
