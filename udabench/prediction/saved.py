"""An adapted model, and its file: safetensors, so loading one runs no code."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Unpack

import numpy as np
import safetensors.torch
import torch

from udabench.backbones.name import BackboneName
from udabench.blocks import submodule_state
from udabench.console import say
from udabench.datasets.files import errors_about
from udabench.datasets.names import SimilarLabels
from udabench.devices import CPU
from udabench.errors import UdabenchError, refuse_unknown
from udabench.features.imported import known_data_files
from udabench.finetuning.backbone import BACKBONE
from udabench.home import user_path
from udabench.importing.reading import Data
from udabench.importing.request import Columns, ReadingOptions, ReadRequest
from udabench.methods.method import Method, Predictor, Task
from udabench.methods.predictor import among_known, predict
from udabench.methods.settings import as_saved, settings_of
from udabench.plugins.frames import explain
from udabench.plugins.registry import PluginFiles, Registry
from udabench.prediction import trust
from udabench.prediction.finetuned import Weights, with_tuned_features
from udabench.prediction.fitting import failures_explained
from udabench.prediction.predictions import NO_REPORT, Predictions
from udabench.prediction.reference import Reference
from udabench.prediction.samples import Reader, Samples
from udabench.prediction.smoothing import Smoothing
from udabench.suites.preparation import Preparation, content_order
from udabench.training.heads import Head
from udabench.training.model import blank_stock_model, head_state, stock_head, with_state
from udabench.writing import check_output, write

FORMAT_VERSION = 5
_PROBE, _ANSWERS = "udabench/probe", "udabench/answers"
_REFERENCE, _SMOOTHING = "udabench/reference", "udabench/smoothing"
_TUNED = "udabench/backbone"
_PROBE_ROWS = 32
_FEW_ROWS = 100  # too few to rule out the shift that the model's first target had
_CANDIDATES = 10_000  # rows, among which some are suggested for labelling


@dataclass(frozen=True)
class Signature:
    """What a model takes and gives."""

    classes: Sequence[str] | Sequence[int]
    width: int
    columns: Sequence[str]  # if it learnt from a table with a header
    backbone: str | None  # if it takes images
    weights: str  # the backbone's digest, if it learnt from images
    similar_labels: SimilarLabels = None  # how its first data's categories were read
    unknown: bool = False  # whether it may answer "unknown"


@dataclass(frozen=True, eq=False)
class AdaptedModel:
    """A fitted method, which labels new data without adapting again."""

    method: Method
    predictor: Predictor = field(repr=False)
    preparation: Preparation = field(repr=False)  # precedes the predictor
    signature: Signature = field(repr=False)
    plugins: Sequence[Path] = field(repr=False)
    device: torch.device = field(repr=False)  # the predictor's
    probe: torch.Tensor = field(repr=False)  # see `probe_like`
    inputs: Sequence[Path] = field(repr=False)  # the user's files behind it, which no output may replace
    reference: Reference | None = field(repr=False)  # of the source, if it had one; formats 1 and 2 lack it
    checked: trust.Checked = field(default=(0, 0), repr=False)  # on its first target
    target_moved: bool = field(default=False, repr=False)  # whether its first target had a shift
    smoothing: Smoothing | None = field(default=None, repr=False)  # follows the predictor
    tuned: Weights = field(default_factory=dict, repr=False)  # of a fine-tuned backbone

    def predict(
        self,
        target: Data,
        *,
        device: str | None = None,
        skip_broken: bool = False,
        **options: Unpack[ReadingOptions],
    ) -> Predictions:
        """Label images, a feature file, a data frame or an array. `device` is the backbone's."""
        return self.label(self.read(target, device, skip_broken, options))

    def read(self, target: Data, device: str | None, skip_broken: bool, options: ReadingOptions) -> Samples:
        own = self.signature
        backbone = BackboneName.parse(own.backbone) if own.backbone else None
        options["similar_labels"] = options.get("similar_labels") or own.similar_labels
        reader = Reader(backbone, Registry(self.plugins), device, skip_broken, ReadRequest.of(options))
        samples = reader.target(target, Columns(own.width, own.columns, dict(self.preparation.categories)))
        if own.weights and samples.weights not in ("", own.weights):
            raise UdabenchError(f"The weights of {own.backbone} are not those that the model learnt from.")
        return with_tuned_features(samples, self.tuned, reader) if self.tuned else samples

    def label(self, samples: Samples, given: Mapping[int, int] = {}) -> Predictions:
        """The predictor sees the rows shuffled. Those with a `given` class keep it, and are not judged.

        The trust report always rests on the frozen features, which have not been fitted to the source.
        """
        order, classes = content_order(samples.rows.features), self.signature.classes
        order = order[~np.isin(order, list(given))]
        rows = torch.from_numpy(self.preparation(samples.stored)[order])
        own = np.zeros((len(samples.rows.features), len(classes) + self.signature.unknown), np.float32)
        own[list(given), list(given.values())] = 1
        with failures_explained(self.method):
            own[order] = self.probabilities(
                rows if samples.tuned is None else torch.from_numpy(samples.tuned[order])
            )
        if self.smoothing:
            own[order] = self.smoothing(rows, torch.from_numpy(own[order])).numpy()
        names, known = samples.rows.paths or range(1, len(own) + 1), own[order].argmax(1) < len(classes)
        if self.reference is None or not known.any():
            say(NO_REPORT)
            return Predictions(names, own, own, self)

        probabilities, unlike = own.copy(), np.zeros(len(own), bool)
        if not known.all():
            unlike[order[~known]] = self.reference.is_unlike(rows[~known]).numpy()
            order, rows = order[known], rows[known]
        evidence = self.reference.evidence(rows)
        moved = trust.has_moved(evidence) or (self.target_moved and len(rows) < _FEW_ROWS)
        probs = torch.from_numpy(among_known(own[order], len(classes)))
        chance = trust.chances(probs, evidence, moved, self.checked)
        report = trust.report(probs.argmax(1), chance, evidence, moved, classes, self.checked)
        report = replace(report, unknown=int((~known).sum()) if self.signature.unknown else None)
        say(str(report))
        probabilities[order], unlike[order] = 0, evidence.unlike_source.numpy()
        probabilities[order, : len(classes)] = trust.calibrated(probs, chance).numpy()
        typical = np.flatnonzero(evidence.isolation <= 1)[:_CANDIDATES]  # an outlier's label teaches nothing
        candidates = order[typical], evidence.places.numpy()[typical]
        return Predictions(names, probabilities, own, self, report, unlike, samples.folder, candidates)

    def probabilities(self, prepared: torch.Tensor) -> np.ndarray:
        rows = prepared.to(self.device, copy=True)
        return predict(self.predictor, rows, len(self.signature.classes), self.signature.unknown)

    def save(self, path: str | Path) -> None:
        """Write the model as a safetensors file, which holds no weight of a backbone that did not train."""
        file = user_path(path)
        check_savable(self.method, file, self.inputs)
        if not isinstance(self.predictor, torch.nn.Module):
            raise UdabenchError(f"{self.method.name} cannot be saved: its predictor has no `state_dict`.")
        head = stock_head(self.predictor)
        tensors = head_state(self.predictor.state_dict()) if head else self.predictor.state_dict()
        if self.tuned:
            tensors = {name: value for name, value in tensors.items() if not name.startswith(BACKBONE)}
        answers = self.probabilities(self.probe)
        if _agree(answers, self.probabilities(self.probe)):  # unless it predicts at random
            tensors |= {_PROBE: self.probe, _ANSWERS: torch.from_numpy(answers)}
        state = {name: value.cpu().contiguous().clone() for name, value in tensors.items()}
        try:
            _rebuilt(self.method, head, dict(state), self.signature)
        except Exception as error:  # a plugin's `build` may raise anything
            problem = explain(error, self.method.__module__)
            raise UdabenchError(
                f"{self.method.name} cannot be saved, as it could not be loaded again: {problem}"
            ) from error
        for prefix, part in {_REFERENCE: self.reference, _SMOOTHING: self.smoothing}.items():
            for name, tensor in (part.state_dict() if part else {}).items():
                state[f"{prefix}.{name}"] = tensor.contiguous().clone()
        state |= {f"{_TUNED}.{name}": value.contiguous().clone() for name, value in self.tuned.items()}
        about = {
            "format_version": FORMAT_VERSION,
            "method": self.method.name,
            "settings": {key: str(value) for key, value in settings_of(self.method).items()},
            "head": head,
            "preparation": asdict(self.preparation),
            "signature": asdict(self.signature),
            "checked": self.checked,
            "target_moved": self.target_moved,
        }
        write(file, safetensors.torch.save(state, {"udabench": json.dumps(about)}), self.inputs)


def check_savable(method: Method, file: Path, inputs: Sequence[Path]) -> None:
    if type(method).restore is Method.restore:
        method.restore({})  # which says why not
    check_output(file, [".safetensors"], chain(inputs, known_data_files(file)))


def probe_like(task: Task) -> torch.Tensor:
    """Made-up rows with the task's means and spreads. A saved model keeps its answers for them."""
    sample = torch.cat(
        [rows[:: 1 + len(rows) // 500] for rows in (task.source_features, task.target_features)]
    )
    noise = torch.randn(_PROBE_ROWS, sample.shape[1], generator=torch.Generator().manual_seed(0))
    return sample.mean(0) + sample.std(0, correction=0) * noise


def load_model(path: str | Path, *, plugins: PluginFiles = ()) -> AdaptedModel:
    """Load a model that `predict` saved, to label new data without adapting again.

    Parameters
    ----------
    path : str or Path
    plugins : paths
        Files that declare the model's method, unless it is installed.

    Returns
    -------
    model
        Its `predict(target, device=None, skip_broken=False, **options)` takes and returns what
        `udabench.predict` does. Its `save(path)` writes it as a safetensors file.
    """
    file, registry = user_path(path), Registry(plugins)
    with errors_about(file):
        try:
            with safetensors.safe_open(file, "pt") as content:
                about = json.loads((content.metadata() or {})["udabench"])
        except safetensors.SafetensorError, KeyError:
            raise ValueError("it is damaged, or not a model that udabench saved") from None
        if (version := about["format_version"]) > FORMAT_VERSION:
            raise ValueError(f"it has format {version}, which needs a newer udabench")
        refuse_unknown("method", [about["method"]], registry.methods)
        method = as_saved(registry.methods[about["method"]], about["settings"])
        signature = Signature(**about["signature"])
        state = safetensors.torch.load(file.read_bytes())
        preparation = _of_format_1(state) if version == 1 else Preparation(**about["preparation"])
        probe = state.get(_PROBE, torch.ones(1, signature.width))
        kept = submodule_state(state, _REFERENCE)
        reference = Reference.restored(kept) if kept else None
        kept = submodule_state(state, _SMOOTHING)
        smoothing = Smoothing.restored(kept) if kept else None
        tuned = submodule_state(state, _TUNED)
        state = {
            name: value
            for name, value in state.items()
            if not name.startswith((_REFERENCE, _SMOOTHING, _TUNED))
        }
        predictor = _rebuilt(method, about.get("head"), state, signature)
        of_target = tuple(about.get("checked", (0, 0))), bool(about.get("target_moved")), smoothing
    files = registry.files
    return AdaptedModel(
        method, predictor, preparation, signature, files, CPU, probe, files, reference, *of_target, tuned
    )


def _rebuilt(
    method: Method, head: Head | None, state: dict[str, torch.Tensor], signature: Signature
) -> Predictor:
    """The shared head needs none of the method's code. Either way, it must answer the probe as it did."""
    probe, answers = state.pop(_PROBE, None), state.pop(_ANSWERS, None)
    predictor = with_state(blank_stock_model(state, head), state) if head else method.restore(state)
    if probe is None or answers is None:
        return predictor
    if not _agree(
        predict(predictor, probe.clone(), len(signature.classes), signature.unknown), answers.numpy()
    ):
        raise ValueError(
            f"{method.name} rebuilds a model that predicts otherwise. Its code has changed, or it keeps "
            "something outside its tensors and settings"
        )
    return predictor


def _of_format_1(state: dict[str, torch.Tensor]) -> Preparation:
    """Format 1 may keep a factor and an offset for each column in the state. They are taken out of it."""
    if "udabench/rescale/factor" not in state:
        return Preparation()
    factor, offset = (state.pop(f"udabench/rescale/{name}").double() for name in ("factor", "offset"))
    return Preparation("source", centre=(-offset / factor).tolist(), spread=(1 / factor).tolist())


def _agree(probs: np.ndarray, others: np.ndarray) -> bool:
    """Whether they are equal but for rounding, which can tip a row or two of a nearest-neighbour rule."""
    return (abs(probs - others).max(1) > 0.01).mean() < 0.1
