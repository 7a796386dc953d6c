"""What the user says about how to read the data, and what is known of it beforehand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict

from udabench.arguments import listed
from udabench.datasets.names import SimilarLabels
from udabench.errors import UsageError, refuse_unknown

# For each categorical feature, the names that its codes stand for.
type Categories = Mapping[int, Sequence[str]]


class ReadingOptions(TypedDict, total=False):
    """`import_features` describes them."""

    label_column: str | None
    features_key: str | None
    domain_column: str | None
    id_column: str | None
    categorical: Sequence[str]
    numeric: Sequence[str]
    ignore: Sequence[str]
    header: bool | None
    transpose: bool
    similar_labels: SimilarLabels


class Columns(NamedTuple):
    """The features that further rows must have too."""

    width: int
    names: Sequence[str] = ()
    categories: Categories = {}


@dataclass(frozen=True)
class ReadRequest:
    label_column: str | None = None
    features_key: str | None = None
    domain_column: str | None = None
    id_column: str | None = None
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    ignore: Sequence[str] = ()
    header: bool | None = None
    transpose: bool = False
    similar_labels: SimilarLabels = None
    known: Columns | None = None  # another domain's, or a model's
    labelled: bool = True  # if not, labels are left out unread

    @classmethod
    def of(cls, options: ReadingOptions) -> ReadRequest:
        """Columns' names become text, since a frame's may be numbers."""
        given: dict[str, Any] = dict(options)
        refuse_unknown("option", given, ReadingOptions.__annotations__)
        for name, value in given.items():
            if name == "similar_labels" and value not in (None, "keep", "merge"):
                raise UsageError("similar_labels is 'keep' or 'merge'.")
            if name in ("categorical", "numeric", "ignore"):
                given[name] = tuple(map(str, listed(value)))
            elif name.endswith("_column") and value is not None:
                given[name] = str(value)
        return cls(**given)

    @property
    def numbered_columns(self) -> list[str]:
        """Those that options give by their place."""
        return list(filter(is_place, [*self.ignore, *self.categorical, self.id_column or ""]))


def is_place(column: str) -> bool:
    return column.isdecimal() or column in ("first", "last")
