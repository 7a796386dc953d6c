"""Columns of a table that would give a method the labels, whatever they are called."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from udabench.console import warn
from udabench.datasets.names import plain
from udabench.errors import UdabenchError, some
from udabench.features.rows import Rows

_CHANCE = 1e-3  # that any column of a table matches its labels by accident


def without_leaks(domains: Mapping[str, Rows], files: Mapping[str, Path]) -> dict[str, Rows]:
    """What leaks in one domain is left out of all, since a small or unlabelled one cannot show it."""
    leaks = {plain(name) for rows in domains.values() for name in rows.counters}
    for domain, rows in domains.items():
        leaks |= {plain(_names(rows)[column]) for column in _label_copies(rows, files[domain])}
    return {domain: _without(rows, leaks, files[domain]) for domain, rows in domains.items()}


def _names(rows: Rows) -> list[str]:
    """Empty for an array, which is taken as it is."""
    return list(rows.columns) or [f"column {place + 1}" for place in rows.places]


def _label_copies(rows: Rows, file: Path) -> Iterator[int]:
    """Whole numbers that map one-to-one onto the labels, in a table large enough to rule out chance."""
    if not (rows.places and rows.labels.size):
        return
    _, firsts, classes, sizes = np.unique(
        rows.labels, return_index=True, return_inverse=True, return_counts=True
    )
    whole = np.flatnonzero(~(rows.features % 1).any(0))
    # The logarithm of the number of ways to split the rows into groups of these sizes.
    splits = math.lgamma(len(classes) + 1) - sum(math.lgamma(count + 1) for count in (*sizes, len(sizes)))
    if not whole.size or splits < math.log(whole.size / _CHANCE):
        return
    are_counts = not rows.columns and 2 * whole.size > len(rows.places)
    for column in whole:
        codes = rows.features[firsts, column]
        if len(set(codes)) < len(codes) or (codes[classes] != rows.features[:, column]).any():
            continue
        if are_counts:  # where one indicator may well tell the classes apart
            warn(
                f"{file}: {_names(rows)[column]} maps one-to-one onto the labels. Remove it if it is a label."
            )
        else:
            yield int(column)


def _without(rows: Rows, leaks: set[str], file: Path) -> Rows:
    names = _names(rows)
    kept = [column for column, name in enumerate(names) if plain(name) not in leaks]
    if len(kept) == len(names):
        return rows
    left_out = some(name for name in names if plain(name) in leaks)
    if not kept:
        raise UdabenchError(f"{file} has no features but {left_out}, which would give the labels away.")
    warn(f"{file}: leaving out {left_out}, which in some domain repeats the labels or counts the rows.")
    return replace(
        rows,
        features=rows.features.take(kept, axis=1),
        columns=[names[column] for column in kept if rows.columns],
        places=[rows.places[column] for column in kept],
    )
