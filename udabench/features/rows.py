"""Rows of features as a user's file holds them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from udabench.console import warn
from udabench.datasets.names import align, name_numbers, unmatched
from udabench.errors import some

MAX_VALUES = 2**31  # in one file: 8 GiB as float32

LABEL_NAMES = ("label", "labels", "class", "classname", "category", "y", "gnd", "target", "targets", "lbl")
PATH_NAMES = (
    "path",
    "paths",
    "file",
    "files",
    "filename",
    "filenames",
    "image",
    "id",
    "ids",
    "name",
    "names",
)


@dataclass(frozen=True)
class Reading:
    """What the user says about a file, where it does not speak for itself."""

    features_key: str | None = None  # the array with the features
    label_column: str | None = None  # a column's or an array's name; or "first", "last" or "none"
    width: int | None = None  # known if the rows must fit a model; their labels are then dropped
    columns: Sequence[str] = ()  # the names of that model's columns, or of another domain's


@dataclass(frozen=True)
class Rows:
    """Its methods, and the readers, raise a `ValueError` that continues "Cannot read FILE: "."""

    features: np.ndarray
    labels: np.ndarray = field(default_factory=lambda: np.array([]))  # numbers or names; empty without
    paths: Sequence[str] = ()
    columns: Sequence[str] = ()  # a table's header
    classes: Sequence[str] = ()  # what the file says that its numbers stand for
    places: Sequence[int] = ()  # in a table, the column that each feature came from
    counters: Sequence[str] = ()  # in a table, the names of the columns that number its rows

    def checked(self) -> "Rows":
        """With finite float32 features, and as many labels and paths as rows."""
        array = self.features
        if array.ndim != 2 or not array.size or array.dtype.kind not in "biuf":
            raise ValueError(f"features must be numbers in rows and columns, not {array.dtype} {array.shape}")
        with np.errstate(over="ignore"):
            features = np.ascontiguousarray(array, np.float32)
        if not np.isfinite(features).all():
            row, column = np.argwhere(~np.isfinite(features))[0]
            raise ValueError(
                f"row {row + 1}, column {column + 1} is {array[row, column]}, not a finite float32"
            )
        labels = self.labels
        if labels.ndim == 2 and min(labels.shape) > 1 and np.isin(labels, (0, 1)).all():
            labels = labels.argmax(1) if (labels.sum(1) == 1).all() else labels  # one-hot
        for name, count in (("labels", labels.size), ("paths", len(self.paths))):
            if count not in (0, len(features)):
                raise ValueError(f"it has {len(features)} rows of features but {count} {name}")
        return replace(self, features=features, labels=labels.ravel())

    def class_names(self, declared: Sequence[str] = (), first: int | None = None) -> list[str]:
        """Each row's class. Numbers refer to the file's own classes, or else to the dataset's."""
        labels = self.labels
        if labels.dtype.kind == "O":
            labels = np.array(labels.tolist())
        if len(np.unique(labels)) == 1:
            raise ValueError("its labels name a single class; two are the least")
        if labels.dtype.kind in "US" or not labels.size:
            return [name.strip() for name in labels.astype(str).tolist()]
        if len(bad := np.flatnonzero(~np.isfinite(labels) | (labels != np.trunc(labels.astype(float))))):
            raise ValueError(
                f"its labels must be whole numbers or class names, but row {bad[0] + 1} has {labels[bad[0]]}"
            )
        numbers = labels.astype(np.int64).tolist()
        if not (classes := self.classes or declared):
            return [str(number - (first or 0)) for number in numbers]
        if self.classes and first is None and max(numbers) < len(classes):
            first = 0  # indices into the file's own list
        try:
            return name_numbers(numbers, classes, first)
        except ValueError as error:
            raise ValueError(f"{error}. --labels-from gives the first class's number") from None

    def in_order_of(self, columns: Sequence[str]) -> "Rows":
        """Two headers that name the same columns in different orders mean the same features."""
        if len(columns) != len(self.columns) or list(columns) == list(self.columns):
            return self
        places = align(columns, self.columns)
        if sorted(places) == list(range(len(places))):
            return replace(self, features=self.features.take(places, axis=1), columns=columns)
        if _are_numbered(columns) and _are_numbered(self.columns):
            return self  # from 0 in one file, and from 1 in the other
        if set(places) == {-1}:
            warn(f"No column names agree, so {some(self.columns)} are taken for {some(columns)}, in order.")
            return self
        ours, theirs = unmatched(self.columns, columns), unmatched(columns, self.columns)
        raise ValueError(
            f"its columns are not the other domain's: it has {some(ours or self.columns)} "
            f"in place of {some(theirs or columns)}"
        )


def counts_up(values: Sequence[float] | np.ndarray) -> bool:
    """0, 1, 2 and so on, or the same from 1."""
    return values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _are_numbered(columns: Sequence[str]) -> bool:
    digits = [re.sub(r"^\D*", "", name) for name in columns]
    return all(map(str.isdecimal, digits)) and counts_up(list(map(int, digits)))


def check_size(shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_VALUES:
        raise ValueError(f"it has {math.prod(shape):,} values; the limit for one file is {MAX_VALUES:,}")
