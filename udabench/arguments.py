"""Making lists of things."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any


def listed(one_or_many: Any) -> list[Any]:
    """A lone name stands for a list of one, not for its letters."""
    many = isinstance(one_or_many, Iterable) and not isinstance(one_or_many, str)
    return list(one_or_many) if many else [one_or_many]


def group_by[T](items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())
