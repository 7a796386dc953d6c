"""Reading the domains that belong together: with their labels, and with one set of columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from udabench.console import warn
from udabench.datasets.lists import is_list
from udabench.datasets.names import unmatched
from udabench.errors import UdabenchError, UsageError, first_few
from udabench.importing.arrays import label_count
from udabench.importing.labels import GivenLabels, read_labels
from udabench.importing.matching import fitted_to, refuse_other_numbering, shared_columns
from udabench.importing.reading import Data, errors_about_data, is_path, read_rows, split_path
from udabench.importing.request import ReadRequest, is_place
from udabench.importing.rows import Rows

_FEWEST_ROWS_A_CLASS = 5  # in the mean, for a column's match with the labels to be more than chance


def read_domain_rows(data: Data, labels: Data, request: ReadRequest, role: str) -> Rows:
    """One domain. Of a file that holds several, that is the one named in `FILE:DOMAIN`, or else `role`."""
    rows = read_labelled_rows(data, labels, request, role)
    if rows.domains is None:
        return rows
    with errors_about_data(data, role):
        domains = rows.by_domain()
        if len(domains) > 1 and role not in domains:
            raise ValueError(f"it holds several domains. Name one, as in FILE:{next(iter(domains))}")
        return domains.get(role, rows)


def read_labelled_rows(data: Data, labels: Data, request: ReadRequest, role: str) -> Rows:
    """`data` may be the pair (features, labels). Labels that are given apart take the place of its own."""
    if isinstance(data, tuple) and len(data) == 2:
        data, labels = data
    with errors_about_data(data, role):
        if is_path(data) and lists_images(split_path(data)[0], request):
            raise ValueError(
                "it is a list of images. If its other columns are features, name the --id-column"
            )
        if labels is None or not request.labelled:
            return read_rows(data, request)
    with errors_about_data(labels, f"the labels of {role}"):
        given = read_labels(labels, request)
    with errors_about_data(data, role):
        rows = read_rows(data, _beside(given, request), label_count(given.values))
        values, how = given.for_rows(rows.paths, len(rows.features))
        origin = f"{split_path(labels)[0].name if is_path(labels) else 'the argument'}, {how}"
        if not is_path(labels) and how == "in order":  # nothing was chosen, so there is nothing to tell
            origin = ""
        return replace(rows, labels=values, label_name=origin, places=None).checked()


def lists_images(file: Path, request: ReadRequest) -> bool:
    """A table with images' paths is a list of them, unless the user takes those for mere names."""
    return is_list(file, besides=[*request.ignore, request.id_column or ""])


def _beside(labels: GivenLabels, request: ReadRequest) -> ReadRequest:
    """How to read features whose labels are apart: without the labels' column, and with their key as ids."""
    ignore = list(request.ignore)
    if request.label_column and request.label_column != "none" and not is_place(request.label_column):
        ignore.append(request.label_column)
    key = labels.key if labels.key and not labels.key.isdecimal() else None
    return replace(request, label_column="none", ignore=ignore, id_column=request.id_column or key)


def with_shared_columns(
    domains: Mapping[str, Rows], data: Mapping[str, Data], request: ReadRequest
) -> dict[str, Rows]:
    """Each domain with the columns that the request knows, or else with those that the domains share."""
    every = list(domains.values())
    _check_named_columns(every, request)
    shared, fitted = request.known or shared_columns(every), {}
    for name, rows in domains.items():
        with errors_about_data(data[name], name):
            refuse_other_numbering(rows, request.known or every[0].feature_columns)
            fitted[name] = fitted_to(rows, shared)
    return fitted


def refuse_one_array_twice(data: Sequence[Data], request: ReadRequest) -> None:
    places = [(file.resolve(), part) for file, part in (split_path(each) for each in data if is_path(each))]
    twice = [file.name for file, part in places if places.count((file, part)) > 1]
    if request.features_key and twice:
        raise UsageError(
            f"--features-key would take one array of {twice[0]} for two domains. "
            f"Give each its own, as {twice[0]}:FEATURES,LABELS."
        )


def files_of(*data: Data) -> list[Path]:
    parts = (part for each in data for part in (each if isinstance(each, tuple) else [each]))
    return [split_path(part)[0] for part in parts if is_path(part)]


def warn_of_label_copies(rows: Rows, classes: Sequence[str], domain: str) -> str:
    """Warn of features that map one-to-one onto the labels. They stay, as labels never choose features."""
    examples = dict(zip(classes, range(len(classes)), strict=True))  # one row of each class
    if len(classes) < _FEWEST_ROWS_A_CLASS * max(len(examples), 3):
        return ""
    features, step = rows.features, 1 + len(classes) // 100
    fits_a_sample = (features[::step] == features[[examples[name] for name in classes[::step]]]).all(0)
    copies = [
        rows.columns[column] if rows.columns else f"column {column + 1}"
        for column in np.flatnonzero(fits_a_sample).tolist()
        if len(set(features[list(examples.values()), column])) == len(examples)
        and (features[:, column] == features[[examples[name] for name in classes], column]).all()
    ]
    if not copies:
        return ""
    remark = f"In {domain}, the feature {first_few(copies)} repeats the labels. If it is a copy, --ignore it."
    warn(remark)
    return remark


def _check_named_columns(domains: Sequence[Rows], request: ReadRequest) -> None:
    """A mistyped name must not leave a column in, or read as what it is not."""
    present = list({name for rows in domains for name in (*rows.columns, *rows.left_out)})
    named = *request.ignore, *request.categorical, *request.numeric, request.id_column, request.domain_column
    if absent := [name for name in named if name and not is_place(name) and unmatched([name], present)]:
        raise UdabenchError(f"No table has a column {first_few(map(repr, absent))}.")
