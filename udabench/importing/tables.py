"""What each column of a table is: a feature, the labels, the rows' names, or left out."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from udabench.datasets.delimited import GAPS
from udabench.datasets.names import ID_NAMES, LABEL_NAMES, SimilarLabels, align, plain, spellings
from udabench.errors import first_few
from udabench.importing.request import ReadRequest
from udabench.importing.rows import NO_LABELS, Rows, check_size

_ENDINGS = ("", "id", "idx", "index", "code", "num", "number", "name", "true")
_LIKE_LABELS = set(map("".join, product(("", "true"), (*LABEL_NAMES, "domain"), _ENDINGS)))


@dataclass(frozen=True)
class Table:
    header: Sequence[str]  # empty without one
    width: int
    blocks: Callable[[Collection[int]], Iterable[pd.DataFrame]]  # given the columns that stay as typed
    unit: str = "line"  # what a block's index counts
    categorical: Collection[int] = ()  # as a data frame declares them

    def name(self, column: int) -> str:
        return self.header[column] if self.header and self.header[column] else f"column {column + 1}"

    def find(self, *names: str | None) -> list[int]:
        """The columns that these names, numbers from 1, "first" or "last" stand for, where there is one."""
        places = {"first": 0, "last": self.width - 1} | {str(c + 1): c for c in range(self.width)}
        given = [str(name) for name in names if name is not None]
        places |= {name: column for name in given if (column := align([name], self.header)[0]) >= 0}
        return [places[name] for name in given if name in places]

    def headed(self, *names: str) -> list[int]:
        """The columns whose headings have one of these `plain` forms."""
        return [column for column, heading in enumerate(self.header) if plain(heading) in names]


def table_rows(table: Table, request: ReadRequest) -> Rows:
    for number in request.numbered_columns:
        if request.labelled and not table.find(number):
            raise ValueError(f"it has no column {number}, only {table.width}")
    known, domain = request.known, table.find(request.domain_column)
    ids = table.find(request.id_column)
    if table.header and not table.header[0]:  # an index, as pandas and R write it
        ids.append(0)
    ids += table.headed(*ID_NAMES)
    categorical = set(table.find(*request.categorical))
    if known and known.names and table.header:
        categorical.update(table.find(*(known.names[column] for column in known.categories)))
    features, label = _features_and_label(table, request, {*ids, *domain}, categorical)
    categorical.update(table.categorical)
    if known and not categorical:  # then they go by position
        categorical = {column for place, column in enumerate(features) if place in known.categories}

    values, cells = _read(table, features, categorical, {*label, *ids[:1], *domain})
    categories = {}
    for place, column in enumerate(features):
        if column in categorical:
            values[:, place], categories[place] = _coded(cells[column], request.similar_labels)
    if request.labelled:
        each_domain = cells.groupby(domain[0]).indices.values() if domain else ()
        for group in (slice(None), *each_domain):
            _refuse_counters(table, features, values[group], {*categorical, *table.find(*request.numeric)})
    return Rows(
        values,
        labels=cells[label[0]].to_numpy(object) if label else NO_LABELS,
        label_name=table.name(label[0]) if label else "",
        paths=list(cells[ids[0]]) if ids else [],
        domains=cells[domain[0]].to_numpy(str) if domain else None,
        columns=list(map(table.name, features)) if table.header else [],
        categories=categories,
        left_out=[table.name(c) for c in sorted({*range(table.width)} - {*features, *label})],
        places=(table.unit, cells.index.to_numpy()),
    )


def _features_and_label(
    table: Table, request: ReadRequest, taken: set[int], categorical: set[int]
) -> tuple[list[int], list[int]]:
    """The columns of features, apart from those `taken`; and that of the labels, if there is one to read."""
    if request.known and request.known.names and not request.labelled:
        places = align(request.known.names, table.header)
        if len(set(places) - {-1}) == len(places):  # a target may hold anything beside the source's columns
            return places, []
    ignored = set(table.find(*request.ignore))
    coordinates = table.headed("y") if table.headed("x") else []
    not_labels = {*coordinates, *categorical.intersection(table.headed("category"))}
    like_labels = set(table.headed(*_LIKE_LABELS)) - not_labels
    features = sorted(set(range(table.width)) - taken - ignored - like_labels)
    usual = sorted(set(table.headed(*LABEL_NAMES)) - not_labels - ignored)
    label = _label_column(table, request, usual, features)
    return [column for column in features if column not in label], label if request.labelled else []


def _label_column(table: Table, request: ReadRequest, usual: list[int], features: list[int]) -> list[int]:
    """One column, or none. A table that holds just another domain's features has none."""
    name, known = request.label_column, request.known
    is_heading = name and align([name], table.header) != [-1]
    if name == "none" or (known and len(features) == known.width and not usual and not is_heading):
        return []
    if not request.labelled and not (known and len(features) > known.width):
        return []
    found = table.find(name) if name else usual
    if name and not found:
        every = first_few(map(table.name, range(table.width)), 10)
        raise ValueError(f"it has no column '{name}', only: {every}")
    if len(found) != 1:
        doubt = f"may be in {' or '.join(map(table.name, found))}" if found else "have no usual column name"
        raise ValueError(f"its labels {doubt}: pass --label-column with a name, or with first, last or none")
    among_features = features and features[0] < found[0] < features[-1]
    if not name and among_features and found[0] in table.headed("category"):
        raise ValueError("category may be its labels or a feature: pass --label-column with the labels' name")
    return found


def _read(
    table: Table, features: list[int], categorical: set[int], wanted: set[int]
) -> tuple[np.ndarray, pd.DataFrame]:
    """The features as float32, with NaN for the categorical ones; and those and the `wanted` as text."""
    texts = (set(range(table.width)) - set(features)) | categorical
    values, cells = bytearray(), []  # a bytearray grows without a second copy
    for block in table.blocks(texts):
        typed = {column: _as_typed(block[column]) for column in wanted | categorical}
        cells.append(pd.DataFrame(typed, block.index, dtype=object))
        for column, dtype in block.dtypes[features].items():
            if column in categorical:
                block[column] = np.nan
            elif dtype.kind not in "biuf":
                block[column] = _numbers(table, block[column])
        with np.errstate(over="ignore"):
            values += block[features].to_numpy(np.float32, na_value=np.nan).tobytes()
        check_size([len(values) // 4])
    if not values:
        raise ValueError("it has no rows, or no columns of features")
    return np.frombuffer(values, np.float32).reshape(-1, len(features)), pd.concat(cells)


def _as_typed(column: pd.Series) -> list[str]:
    return list(map(str, column.astype(object).where(column.notna(), "").tolist()))


def _numbers(table: Table, column: pd.Series) -> pd.Series:
    """Convert a column that pandas left as text or objects."""
    cells = column.astype(object).map(str).str.strip().replace({"True": "1", "False": "0"})
    marks = {",": ".", ".": ","} if column.attrs.get("decimal") == "," else {}
    plain_cells = cells.str.translate(str.maketrans({"\N{MINUS SIGN}": "-", **marks}))
    numbers = pd.to_numeric(plain_cells, errors="coerce").astype(float)
    wrong = numbers.isna() & column.notna() & ~cells.isin(GAPS)
    if wrong.any():
        name, place = table.name(column.name).removeprefix("column "), wrong.idxmax()
        raise ValueError(
            f"{table.unit} {place} has '{cells[place]}' in column {name}, which is no number: correct it, "
            f"or pass --categorical, --id-column or --ignore with '{name}'"
        )
    return numbers


def _coded(cells: pd.Series, similar: SimilarLabels) -> tuple[np.ndarray, list[str]]:
    """Each cell's code, or NaN for a gap; and the categories that the codes stand for."""
    meant = spellings(Counter(cells[~cells.isin(GAPS)]), similar, "categories")
    codes, names = pd.factorize(cells.map(meant), sort=True)
    return np.where(codes < 0, np.nan, codes), list(names)


def _refuse_counters(table: Table, features: list[int], values: np.ndarray, allowed: set[int]) -> None:
    """Files come sorted by class, so a row's number would give its label away."""
    if len(values) < 10:
        return
    with np.errstate(invalid="ignore"):  # a look at the first rows spares sorting every column
        first = np.sort(values[:100], 0)
        may_count = (values[:10] % 1 == 0).all(0) & (np.diff(first, axis=0) > 0).all(0)
    for place in np.flatnonzero(may_count):
        if features[place] not in allowed and (np.diff(np.sort(values[:, place])) == 1).all():
            name = table.name(features[place]).removeprefix("column ")
            raise ValueError(
                f"column {name} numbers the rows: pass --id-column '{name}', or --numeric '{name}'"
            )
