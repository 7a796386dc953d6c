"""Any method as a scikit-learn classifier."""

import inspect
import traceback
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from udabench.backbones.name import checked_scale
from udabench.devices import choose_device
from udabench.importing.arrays import as_array
from udabench.methods.predictor import predict
from udabench.methods.settings import MethodSpec, configure_one
from udabench.plugins.registry import PluginFiles, Registry
from udabench.prediction.fitting import Problem, fit
from udabench.suites.preparation import StoredRows
from udabench.training.loss_method import device_for


class AdaptedClassifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier that adapts to a target with any of udabench's methods.

    Rows may be dense or sparse, and NaN is a gap. They are taken as float32. See `docs/predict.md`.

    Parameters
    ----------
    method : str or Method
        A name may carry settings, as in `"bjda:steps=600"`.
    settings, preset, scale, device, plugins : as for `run`
    random_state : int, RandomState or None

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The source's classes.
    method_ : Method
        The method, with its settings.

    Examples
    --------
    >>> source, target = [[0.1, 0.9], [0.8, 0.2]], [[0.9, 0.4], [0.2, 0.7]]
    >>> classifier = udabench.AdaptedClassifier("1nn").fit(source, ["ill", "well"], X_target=target)
    >>> classifier.predict(target).tolist()
    ['well', 'ill']
    """

    __metadata_request__fit = {"sample_domain": True, "X_target": True}
    __metadata_request__score = {"sample_domain": True}

    def __init__(
        self,
        method: MethodSpec = "auto",
        *,
        settings: Mapping[str, Any] | None = None,
        preset: str | None = None,
        scale: str = "auto",
        random_state: Any = 0,
        device: str | None = None,
        plugins: PluginFiles = (),
    ) -> None:
        self.method = method
        self.settings = settings
        self.preset = preset
        self.scale = scale
        self.random_state = random_state
        self.device = device
        self.plugins = plugins

    def fit(self, X: Any, y: Any, sample_domain: Any = None, X_target: Any = None) -> Self:
        """Learn from the source, and adapt to the target. Without a target, the source stands in for it.

        Parameters
        ----------
        X, y : array of shapes (n, d) and (n,)
        sample_domain : integer array of shape (n,), optional
            As in skada, a negative number marks a row of the target, whose entry of `y` is never read. The
            other numbers tell several sources apart.
        X_target : array of shape (m, d), optional
            The target's rows, if `X` holds only the source's.

        Returns
        -------
        self
        """
        method = configure_one(self.method, Registry(self.plugins).methods, self.settings or {}, self.preset)
        rows = self._rows(X, reset=True)
        if y is None:
            raise ValueError("AdaptedClassifier requires y to be passed, but the target y is None.")
        labels = column_or_1d(y, warn=True)
        domains = _domains(sample_domain, len(rows))
        check_consistent_length(rows, labels, domains)
        if X_target is not None:
            _refuse_untransformed_target()
        in_source = domains >= 0
        targets = [rows[~in_source], *([] if X_target is None else [self._rows(X_target, reset=False)])]
        source, labels, target = rows[in_source], labels[in_source], np.concatenate(targets)
        if labels.dtype == object and not in_source.all():  # as a None for each row of the target makes it
            labels = np.array(labels.tolist())
        self.classes_, numbers = _numbered(labels, may_mark_targets=bool(in_source.all()))

        stored = StoredRows(source), numbers, StoredRows(target if len(target) else source)
        task, self.preparation_ = Problem(*stored, checked_scale(self.scale) or "auto").prepared()
        sources = np.unique(domains[in_source], return_inverse=True)[1]
        task = replace(task, source_domains=torch.from_numpy(sources) if sources.any() else None)
        is_number = isinstance(self.random_state, int | np.integer)
        seed = self.random_state if is_number else check_random_state(self.random_state).randint(2**31)
        self.method_, self.device_ = method, device_for(method, choose_device(self.device))
        self.predictor_ = fit(method, task, self.device_, int(seed))
        return self

    def predict_proba(self, X: Any, sample_domain: Any = None) -> np.ndarray:
        """Return the method's own probabilities, which unlike those of `udabench.predict` are not calibrated.

        Every row is taken for one of the target, whatever `sample_domain` says.
        """
        check_is_fitted(self, "predictor_")
        rows = torch.tensor(self.preparation_(StoredRows(self._rows(X, reset=False))), device=self.device_)
        return predict(self.predictor_, rows, len(self.classes_))

    def predict(self, X: Any, sample_domain: Any = None) -> np.ndarray:
        """Return the most probable class of each row."""
        numbers = self.predict_proba(X).argmax(1)
        return self.classes_[numbers]

    def score(self, X: Any, y: Any, sample_weight: Any = None, sample_domain: Any = None) -> float:
        """Return the accuracy, from 0 to 1. Target rows whose label is no class are left out."""
        labels, predicted = column_or_1d(y), self.predict(X)
        classes = set(self.classes_.tolist())
        has_class = np.array([label in classes for label in labels.tolist()])
        scored = has_class | (_domains(sample_domain, len(labels)) >= 0)
        if not scored.any():
            raise ValueError("No row has a label to score it by.")
        weights = None if sample_weight is None else column_or_1d(sample_weight)[scored]
        return float(np.average(predicted[scored] == labels[scored], weights=weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _rows(self, X: Any, reset: bool) -> np.ndarray:
        rows = validate_data(
            self, X, reset=reset, accept_sparse="csr", dtype=np.float32, ensure_all_finite="allow-nan"
        )
        return np.array(as_array(rows), order="C")


def _domains(sample_domain: Any, rows: int) -> np.ndarray:
    domains = np.zeros(rows, int) if sample_domain is None else column_or_1d(sample_domain)
    if domains.dtype.kind not in "iuf":
        raise ValueError(f"sample_domain must be numbers, negative for the target; not {domains.dtype}.")
    return domains


def _refuse_untransformed_target() -> None:
    """A pipeline hands X_target on as it is, and nothing in the rows would show that."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        caller = frame.f_locals.get("self")
        if (
            isinstance(caller, Pipeline)
            and len(caller) > 1
            and "X_target" not in (caller.transform_input or ())
        ):
            raise ValueError(
                "The pipeline's earlier steps would not transform X_target. Put all rows in X and pass "
                "sample_domain, or give the pipeline transform_input=['X_target']."
            )


def _numbered(labels: np.ndarray, may_mark_targets: bool) -> tuple[np.ndarray, np.ndarray]:
    """The source's classes, and each row's number among them."""
    check_classification_targets(labels)
    classes, numbers = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"The source has {len(classes)} class, and two are the least.")
    if may_mark_targets and len(classes) > 2 and classes[0] == -1:
        warnings.warn(
            "-1 is taken for a class. If it marks the target's rows, pass sample_domain.", stacklevel=3
        )
    return classes, numbers
