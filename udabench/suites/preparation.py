"""From stored features to a method's: categories encoded, gaps filled and columns scaled.

`run` and `predict` both come this way, and every method gets the same.
"""

import warnings
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from udabench.datasets.names import plain
from udabench.errors import UdabenchError

MAX_CATEGORIES = 2000  # in one column of a source
AS_STORED = "not scaled"  # the whole description, if nothing was done

_ROWS_SAMPLED = 5000
_WIDE = 200  # more columns than this mostly come from a network or a vocabulary, and some are nearly constant
_SCALINGS = {
    "none": AS_STORED,
    "unit-rows": "scaled to rows of unit length",
    "source": "standardised by the source",
    "each-domain": "standardised in each domain",
}


@dataclass(frozen=True)
class StoredRows:
    """A domain's rows: NaN in a gap, and a code in a categorical column."""

    features: np.ndarray
    categories: Mapping[int, Sequence[str]] = field(default_factory=dict)  # the codes' names, by column


@dataclass(frozen=True)
class Preparation:
    """It is plain data, so that a saved model can keep it."""

    scale: str = "none"
    categories: Sequence[tuple[int, Sequence[str]]] = ()  # each such column, with the source's categories
    fill: Sequence[float] = ()  # by numeric column, the source's median
    centre: Sequence[float] = ()  # by numeric column, if they are standardised
    spread: Sequence[float] = ()

    @classmethod
    def fit(cls, sources: Sequence[StoredRows], scale: str) -> Preparation:
        """From the source alone. `auto` standardises by it if its columns are in unlike units."""
        categories = [(column, _used(sources, column)) for column in sorted(sources[0].categories)]
        preparation = cls(scale, categories)
        stride = 1 + sum(len(source.features) for source in sources) // _ROWS_SAMPLED
        sample = np.concatenate([preparation._numeric(source.features[::stride]) for source in sources])
        with warnings.catch_warnings(action="ignore"):  # of a column that has nothing but gaps
            median = np.nanmedian if np.isnan(sample.sum()) else np.median
            preparation = replace(preparation, fill=np.nan_to_num(median(sample, axis=0)).tolist())
        if scale == "auto":
            unlike = _in_unlike_units(sample - preparation.fill, bool(categories))
            preparation = replace(preparation, scale="source" if unlike else "none")
        return preparation._standardising(sources) if preparation.scale == "source" else preparation

    @property
    def keeps_directions(self) -> bool:
        """Whether prepared rows can still be compared with the features of the classes' names."""
        return self.scale in ("none", "unit-rows")

    def for_domain(self, domain: StoredRows) -> Preparation:
        """For its rows, and for later ones like them."""
        if self.scale != "each-domain":
            return self
        shuffled = domain.features[content_order(domain.features)]  # the file's order must change no digit
        return self._standardising([replace(domain, features=shuffled)])

    def __call__(self, domain: StoredRows) -> np.ndarray:
        """The numeric columns, and then a column of 0 and 1 for each of the source's categories."""
        rows = self._filled(domain)
        if self.centre:
            rows = (rows - np.array(self.centre, np.float32)) / np.array(self.spread, np.float32)
        if self.categories:
            rows = np.hstack([rows, *(_one_hot(domain, *each) for each in self.categories)], dtype=np.float32)
        if self.scale == "unit-rows":
            rows = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
        return rows

    def describe(self, domains: Sequence[StoredRows]) -> str:
        """What it does to these, as in "Features are ..."."""
        steps = ["one-hot by the source's categories"] if self.categories else []
        for column, names in self.categories:
            if any((_places(each, column, names) < 0).all() for each in domains):
                steps[0] += f" (the target has none of those of feature {column + 1})"
        if any(np.isnan(self._numeric(each.features).sum()) for each in domains):
            steps.append("filled with the source's medians")
        return ", ".join(steps) + (" and " if steps else "") + _SCALINGS[self.scale]

    def _numeric(self, features: np.ndarray) -> np.ndarray:
        categorical = [column for column, _ in self.categories]
        return np.delete(features, categorical, 1) if categorical else features

    def _filled(self, domain: StoredRows) -> np.ndarray:
        rows = self._numeric(domain.features)
        if not np.isnan(rows.sum()):
            return rows
        if not self.fill:
            raise UdabenchError("The rows have gaps, but this model has no values to fill them with.")
        return np.where(np.isnan(rows), np.array(self.fill, np.float32), rows)

    def _standardising(self, domains: Sequence[StoredRows]) -> Preparation:
        rows = np.concatenate([self._filled(domain) for domain in domains])
        centre, spread = rows.mean(0, np.float64), rows.std(0, np.float64)
        return replace(self, centre=centre.tolist(), spread=np.where(spread > 0, spread, 1).tolist())


def content_order(features: np.ndarray) -> np.ndarray:
    """A shuffle that depends on the rows' values alone, because files come sorted by class."""
    rows = np.random.default_rng(0).permutation(len(features))  # settles ties between equal rows
    return rows[np.argsort([zlib.crc32(features[row].data) for row in rows], kind="stable")]


def _used(sources: Sequence[StoredRows], column: int) -> list[str]:
    """The categories that occur in a column."""
    names = set()
    for source in sources:
        codes = np.unique(source.features[:, column])
        names |= {source.categories[column][int(code)] for code in codes[codes >= 0]}
    if len(names) > MAX_CATEGORIES:
        raise UdabenchError(
            f"Feature {column + 1} has {len(names):,} categories, and the limit is {MAX_CATEGORIES:,}. "
            "Leave it out with --ignore."
        )
    return sorted(names)


def _one_hot(domain: StoredRows, column: int, names: Sequence[str]) -> np.ndarray:
    """A gap, or a category that the source lacks, is all zeros."""
    return _places(domain, column, names)[:, None] == np.arange(len(names))


def _places(domain: StoredRows, column: int, names: Sequence[str]) -> np.ndarray:
    """Each row's category among `names`, or -1. Another spelling matches where only one name has it."""
    exact, uses = {name: place for place, name in enumerate(names)}, Counter(map(plain, names))
    loose = {plain(name): place for name, place in exact.items() if uses[plain(name)] == 1}
    places = [exact.get(name, loose.get(plain(name), -1)) for name in domain.categories[column]]
    return np.array([*places, -1])[np.nan_to_num(domain.features[:, column], nan=-1).astype(int)]


def _in_unlike_units(deviations: np.ndarray, beside_categories: bool) -> bool:
    """A column's unit is its typical distance from its median, in the rows that are off the median.

    So a word that is rare, or a unit that seldom fires, does not count as small.
    """
    counts = (np.abs(deviations) > 0).sum(0)
    units = np.sqrt(np.nansum(np.square(deviations), axis=0)[counts > 0] / counts[counts > 0])
    units = np.append(units, [1.0] if beside_categories else [])
    if len(units) > _WIDE:
        return bool(units.max() > 100 * np.quantile(units, 0.1))
    return bool(len(units) and units.max() > 10 * units.min())
