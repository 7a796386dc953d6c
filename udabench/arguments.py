"""Arguments of the Python API."""

from collections.abc import Iterable
from typing import Any


def listed(one_or_many: Any) -> list[Any]:
    """A lone name stands for a list of one, not for its letters."""
    many = isinstance(one_or_many, Iterable) and not isinstance(one_or_many, str)
    return list(one_or_many) if many else [one_or_many]
