"""Rows of features as a user's file holds them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from udabench.datasets.names import align, name_numbers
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
    columns: Sequence[str] = ()  # the names of that model's columns, if it has any


@dataclass(frozen=True)
class Rows:
    """Its methods, and the readers, raise a `ValueError` that continues "Cannot read FILE: "."""

    features: np.ndarray
    labels: np.ndarray = field(default_factory=lambda: np.array([]))  # numbers or names; empty without
    paths: Sequence[str] = ()
    columns: Sequence[str] = ()  # a table's header
    classes: Sequence[str] = ()  # what the file says that its numbers stand for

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
        places = align(columns, self.columns)
        if len(columns) != len(self.columns) or all(place in (-1, n) for n, place in enumerate(places)):
            return self
        if sorted(places) == list(range(len(places))):
            return replace(self, features=self.features.take(places, axis=1), columns=columns)
        if all(name.isdecimal() or name[1:].isdecimal() for name in (*columns, *self.columns)):
            return self  # numbered from 0 in one file, and from 1 in the other
        raise ValueError(f"its columns ({some(self.columns)}) are not the other domain's ({some(columns)})")


def check_size(shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_VALUES:
        raise ValueError(f"it has {math.prod(shape):,} values; the limit for one file is {MAX_VALUES:,}")
