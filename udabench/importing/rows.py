"""Rows of features as a user has them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from udabench.datasets.names import SimilarLabels, class_labels, counted, name_numbers, ordered
from udabench.errors import first_few
from udabench.importing.request import Categories, Columns

MAX_VALUES = 2**31  # in one file: 8 GiB as float32
NO_LABELS = np.array([])


@dataclass(frozen=True)
class Rows:
    """Its methods, and the readers, raise a `ValueError` that continues "Cannot read FILE: "."""

    features: np.ndarray  # NaN in a gap, and a category's code in its column
    labels: np.ndarray = field(default_factory=NO_LABELS.copy)  # as given
    label_name: str = ""  # the column, array or file that they came from
    classes: Sequence[str] = ()  # what the file says that its numbers stand for
    paths: Sequence[str] = ()  # the rows' names
    domains: np.ndarray | None = None  # each row's, if the file holds several
    columns: Sequence[str] = ()  # the features' names
    categories: Categories = field(default_factory=dict)
    sparse: bool = False  # whether a column that it does not name is all zeros
    left_out: Sequence[str] = ()
    places: tuple[str, np.ndarray] | None = None  # the word for a row's place in its file, and each one's

    @property
    def feature_columns(self) -> Columns:
        return Columns(self.features.shape[1], self.columns, self.categories)

    def column_name(self, column: int) -> str:
        return self.columns[column] if self.columns else str(column + 1)

    def checked(self) -> Rows:
        """With float32 features, finite but for gaps, and with as many labels and names as rows."""
        array, labels = self.features, self.labels
        if array.ndim != 2 or not array.size or array.dtype.kind not in "biuf":
            raise ValueError(f"features must be numbers in rows and columns, not {array.dtype} {array.shape}")
        with np.errstate(over="ignore", invalid="ignore"):
            features = np.ascontiguousarray(array, np.float32)
            doubtful = np.flatnonzero(~np.isfinite(features @ np.ones(features.shape[1], np.float32)))
        for rows in np.array_split(doubtful, 1 + len(doubtful) // 1000):  # in blocks, to spare memory
            self._check_values(features[rows], rows)
        is_matrix = labels.ndim == 2 and min(labels.shape) > 1
        if is_matrix and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():  # one-hot
            labels = labels.argmax(1)
        domains = 0 if self.domains is None else self.domains.size
        for noun, count in {"label": labels.size, "name": len(self.paths), "domain": domains}.items():
            if count not in (0, len(features)):
                raise ValueError(
                    f"it has {counted(len(array), 'row')} of features but {counted(count, noun)}"
                )
        return replace(self, features=features, labels=labels.ravel())

    def by_domain(self) -> dict[str, Rows]:
        if self.domains is None:
            raise ValueError("it has no such --domain-column")
        names = np.char.strip(self.domains.astype(str)).ravel()
        if (names == "").any():
            raise ValueError(f"{self._place(int((names == '').argmax()))} has no domain")
        return {str(name): self._only(np.flatnonzero(names == name)) for name in dict.fromkeys(names)}

    def class_names(
        self, similar: SimilarLabels, declared: Sequence[str] = (), first: int | None = None
    ) -> list[str]:
        """Each row's class. Numbers refer to the file's own classes, or else to those `declared`."""
        labels = class_labels(self.labels.tolist(), similar, self._place)
        distinct, classes = set(labels), self.classes or declared
        if not labels or not all(re.fullmatch(r"0|-?[1-9]\d*", label) for label in distinct):
            return labels
        numbers = list(map(int, distinct))
        try:
            names = name_numbers(numbers, classes, first) if classes else [n - (first or 0) for n in numbers]
        except ValueError as error:
            raise ValueError(f"{error}. --labels-from gives the first class's number") from None
        renamed = dict(zip(distinct, map(str, names), strict=True))
        return list(map(renamed.__getitem__, labels))

    def summary(self, classes: Sequence[str]) -> str:
        """What was taken. `classes` has each row's."""
        rows, width = self.features.shape
        gaps = sum(np.isnan(block).sum(0) for block in np.array_split(self.features, 1 + rows // 1000))
        kinds = [f"{len(self.categories)} categorical"] if self.categories else []
        if np.any(gaps):
            kinds.append(counted(int(np.sum(gaps)), "gap"))
        if empty := np.flatnonzero(gaps == rows).tolist():
            kinds.append(f"no values in column {first_few(map(self.column_name, empty))}")
        text = f"{counted(rows, 'row')} of {counted(width, 'feature')}"
        if kinds:
            text += f" ({', '.join(kinds)})"
        if names := ordered(classes):
            origin = f"labels from {self.label_name}, " if self.label_name else ""
            text += f"; {origin}{counted(len(names), 'class')}: {first_few(names)}"
        else:
            text += "; no labels"
        return f"{text}; left out: {first_few(self.left_out, 10)}" if self.left_out else text

    def _check_values(self, block: np.ndarray, rows: np.ndarray) -> None:
        if np.isinf(block).any():
            place, column = np.argwhere(np.isinf(block))[0].tolist()
            value = self.features[rows[place], column]  # as given, since it may only be too large for float32
            raise ValueError(f"{self._place(rows[place])} is {value} in column {self.column_name(column)}")
        empty = rows[np.isnan(block).all(1)]
        if empty.size:
            raise ValueError(f"{self._place(empty[0])} has no values")

    def _place(self, row: int) -> str:
        return f"{self.places[0]} {self.places[1][row]}" if self.places else f"row {row + 1}"

    def _only(self, rows: np.ndarray) -> Rows:
        return replace(
            self,
            features=self.features[rows],
            labels=self.labels[rows] if self.labels.size else NO_LABELS,
            paths=[self.paths[row] for row in rows] if self.paths else [],
            domains=None,
            places=(self.places[0], self.places[1][rows]) if self.places else ("row", rows + 1),
        )


def check_size(shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_VALUES:
        raise ValueError(f"it has {math.prod(shape):,} values; the limit for one file is {MAX_VALUES:,}")
