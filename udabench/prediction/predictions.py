"""The labels of one target."""

from __future__ import annotations  # or `inspect.signature` would look for pandas, which loads late

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from udabench.console import spreadsheet_cell
from udabench.errors import UdabenchError, UsageError
from udabench.prediction.trust import Trust

if TYPE_CHECKING:
    import pandas as pd

    from udabench.prediction.saved import AdaptedModel

MAX_SUGGESTIONS = 1000
UNKNOWN = "unknown"
NO_REPORT = (
    "There is no trust report or calibration, which need rows of known classes and a model that knows its "
    "source. One made from --classes does not, nor does one saved by an earlier udabench."
)


@dataclass(frozen=True, eq=False)
class Predictions:
    """What `predict` returns. Each array has an entry for each sample, in the order of the input.

    Attributes
    ----------
    samples : sequence
        The samples' names, or else their row numbers from 1.
    labels, confidence : ndarray of shape (m,)
        The predicted class, and the estimated chance that it is right.
    probabilities, classes : ndarray of shapes (m, classes) and (classes,)
        The largest of a row is its `confidence`. The last class is "unknown" if that answer is allowed.
    method_probabilities : ndarray of shape (m, classes)
        The method's own, which are not calibrated.
    unlike_source : boolean ndarray of shape (m,)
        Whether the sample is unlike anything in the source.
    trust : Trust
        This and `unlike_source` are None if the model does not know its source, or no row has a known class.
    model : object
        It labels further data, and is what `load_model` returns.
    """

    samples: Sequence[str] | Sequence[int] = field(repr=False)
    probabilities: np.ndarray = field(repr=False)
    method_probabilities: np.ndarray = field(repr=False)
    model: AdaptedModel = field(repr=False)
    trust: Trust | None = None
    unlike_source: np.ndarray | None = field(default=None, repr=False)
    image_folder: Path | None = field(default=None, repr=False)
    # Rows, and their places.
    candidates: tuple[np.ndarray, np.ndarray] | None = field(default=None, repr=False)

    @property
    def classes(self) -> np.ndarray:
        own = self.model.signature
        return np.array([*own.classes, UNKNOWN], object) if own.unknown else np.array(own.classes)

    @property
    def labels(self) -> np.ndarray:
        return self.classes[self.probabilities.argmax(1)]

    @property
    def confidence(self) -> np.ndarray:
        return self.probabilities.max(1)

    def suggest(self, count: int = 10) -> list[str | int]:
        """Return the samples to label next: uncertain ones that each stand for many others.

        They lie nearest to the centres of a k-means clustering in which each row weighs by its chance of
        being wrong (Prabhu et al., 2021). Those of the most doubtful clusters come first. Outliers, which
        lie far from the source and from most of the target, are never suggested.
        """
        from sklearn.cluster import KMeans

        if not 1 <= count <= MAX_SUGGESTIONS:
            raise UsageError(f"The number of suggestions must be from 1 to {MAX_SUGGESTIONS:,}, not {count}.")
        if self.candidates is None:
            raise UdabenchError(f"No rows can be suggested. {NO_REPORT}")
        rows, places = self.candidates
        if not len(rows):
            return []
        doubt, count = 1 - self.confidence[rows], min(count, len(np.unique(places, axis=0)))
        clusters = KMeans(count, n_init=1, random_state=0).fit(places, sample_weight=doubt)
        gaps = np.linalg.norm(places - clusters.cluster_centers_[clusters.labels_], axis=1)
        groups = [np.flatnonzero(clusters.labels_ == number) for number in np.unique(clusters.labels_)]
        groups.sort(key=lambda members: -doubt[members].sum())
        return [self.samples[rows[members[gaps[members].argmin()]]] for members in groups]

    def to_frame(self) -> pd.DataFrame:
        """Return a data frame with the columns `sample`, `class`, `confidence` and `unlike_source`."""
        import pandas as pd

        columns = {"sample": self.samples, "class": self.labels, "confidence": self.confidence}
        return pd.DataFrame(
            columns if self.unlike_source is None else columns | {"unlike_source": self.unlike_source}
        )

    def to_csv(self) -> str:
        """Return the same columns as the text that the command line writes."""
        columns = {
            "sample": map(spreadsheet_cell, self.samples),
            "class": map(spreadsheet_cell, self.labels.tolist()),
            "confidence": map("{:.4f}".format, self.confidence),
        }
        if self.unlike_source is not None:
            columns["unlike_source"] = map(int, self.unlike_source)
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])
        return text.getvalue()

    def to_html(self) -> str:
        """Return the trust report as a page with pictures, which needs no other file."""
        from udabench.prediction.page import as_html

        return as_html(self)

    def _repr_html_(self) -> str:
        report = self.trust._repr_html_() if self.trust else ""
        return report + self.to_frame().to_html(index=False, max_rows=10, float_format="{:.2f}".format)
