"""The labels that a user has for a few of the target's rows."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from udabench.datasets.delimited import GAPS
from udabench.datasets.folders import IMAGE_SUFFIXES
from udabench.datasets.names import align, counted, plain
from udabench.errors import first_few
from udabench.importing.labels import GivenLabels, read_labels
from udabench.importing.reading import Data, errors_about_data
from udabench.importing.request import ReadRequest, is_place
from udabench.importing.rows import Rows


def read_target_labels(
    data: Data, target: Rows, classes: Sequence[str], request: ReadRequest
) -> dict[int, int]:
    """By row of the target, the number of its class."""
    with errors_about_data(data, "the target's labels"):
        if isinstance(data, Mapping):
            given = GivenLabels(np.array(list(data.values()), object), list(map(str, data)), key="sample")
        else:
            given = _read(data, request, classes)
        found: dict[int, int] = {}
        for place, label in enumerate(given.values.ravel().tolist()):
            if (number := _class_of(label, classes)) is not None:
                found[place] = number
        rows = _rows_of(given, list(found), target)
        labelled: dict[int, int] = {}
        for row, (place, number) in zip(rows, found.items(), strict=True):
            if labelled.setdefault(row, number) != number:
                raise ValueError(f"it gives {given.names[place]} two classes")
        if not labelled:
            raise ValueError("it has no labels")
        if len(labelled) == len(target.features):
            raise ValueError("it labels every row, which leaves none to predict")
        return labelled


def _read(data: Data, request: ReadRequest, classes: Sequence[str]) -> GivenLabels:
    """The options name the source's columns, which this file may have too, or may not."""
    named = None if is_place(request.label_column or "") else request.label_column
    given = read_labels(data, ReadRequest(id_column=request.id_column, label_column=named), classes)
    return replace(given, key=given.key or str(getattr(getattr(data, "index", None), "name", None) or ""))


def _class_of(label: object, classes: Sequence[str]) -> int | None:
    """None for a row without a label."""
    text = "" if label is None else str(label).strip()
    for spelling in (*_spellings(text), {"true": "1", "false": "0"}.get(text.lower(), text)):
        if (number := align([spelling], classes)[0]) >= 0:
            return number
    if text in GAPS or re.fullmatch(r"-1(\.0+)?", text):
        return None
    raise ValueError(f"'{text}' is none of the source's classes: {first_few(classes, 10)}")


def _spellings(text: str) -> list[str]:
    """Also without what a spreadsheet adds."""
    return [text, text.removeprefix("'"), re.sub(r"\.0+$", "", text)]


def _rows_of(given: GivenLabels, places: list[int], target: Rows) -> list[int]:
    """The target's rows that the labels at these places are for."""
    count, names = len(target.features), list(given.names)
    may_be_index = not target.paths and plain(given.key) != "sample"
    numberings = [list(map(str, range(first, first + count))) for first in (0, 1)]
    # pandas writes its index without a name, from 0.
    is_index = not given.key and names == numberings[0] and set(names) != set(target.paths)
    if not names or is_index or (may_be_index and names in numberings):
        if given.values.size != count:
            raise ValueError(
                f"it has {counted(given.values.size, 'label')} for {counted(count, 'row')}. "
                "Give it the columns sample and class, as the predictions have"
            )
        return places
    if may_be_index:
        raise ValueError("its rows' numbers may count from 0 or from 1. Count from 1, and head them `sample`")
    rows_by_name: dict[str, list[int]] = defaultdict(list)
    for row, name in enumerate(target.paths or map(str, range(1, count + 1))):
        rows_by_name[name].append(row)
    by_ending: dict[str, list[int]] = defaultdict(list)
    for row, path in enumerate(map(PurePosixPath, target.paths)):
        for ending in {path.name, path.stem}:
            by_ending[ending].append(row)
    rows = []
    for name in (names[place].replace("\\", "/") for place in places):
        parts = name.split("/") if name.lower().endswith(IMAGE_SUFFIXES) else []
        spellings = [*_spellings(name), *("/".join(parts[n:]) for n in range(1, len(parts)))]
        fitting = next(filter(None, map(rows_by_name.get, spellings)), by_ending.get(name, []))
        if len(fitting) != 1:
            hint = f"Its samples are {first_few(rows_by_name, 3)}"
            raise ValueError(f"the target has {counted(len(fitting), 'sample')} named '{name}'. {hint}")
        rows += fitting
    return rows
