"""An adapted model, its predictions, and its file: safetensors, so loading one runs no code."""

import csv
import io
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import safetensors.torch
import torch

from udabench.datasets.files import blaming
from udabench.errors import UdabenchError
from udabench.features.label import Label
from udabench.features.rows import Reading
from udabench.home import write_atomically
from udabench.methods.method import Method, Predictor
from udabench.plugins.registry import PluginFiles, Registry
from udabench.prediction.samples import Data, Reader, Samples
from udabench.reports.formats import spreadsheet_cell
from udabench.runs import outcome
from udabench.training.model import Rescale
from udabench.variants.settings import configure, settings_of

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
_RESCALE = "udabench/rescale/"  # sets its tensors apart from the predictor's


@dataclass(frozen=True)
class Signature:
    """What a model takes and gives."""

    classes: Sequence[str] | Sequence[int]
    width: int
    columns: Sequence[str]  # if it learnt from a table with a header
    backbone: str | None  # if it takes images
    weights: str  # the backbone's digest, if it learnt from images


@dataclass(frozen=True, eq=False)
class AdaptedModel:
    """A fitted method, which labels new data without adapting again."""

    method: Method
    predictor: Predictor = field(repr=False)
    rescale: torch.nn.Module = field(repr=False)  # precedes the predictor, on the CPU
    signature: Signature = field(repr=False)
    registry: Registry = field(repr=False)
    device: torch.device = field(repr=False)  # the predictor's

    def predict(
        self,
        target: Data,
        *,
        features_key: str | None = None,
        label_column: str | None = None,
        device: str | None = None,
        skip_broken: bool = False,
    ) -> "Predictions":
        """Label images, a feature file or an array. `device` is the backbone's."""
        own = self.signature
        reader = Reader(
            Label.parse(own.backbone) if own.backbone else None, self.registry, device, skip_broken
        )
        samples = reader.target(target, Reading(features_key, label_column, own.width, own.columns))
        if own.weights and samples.weights not in ("", own.weights):
            raise UdabenchError(f"The weights of {own.backbone} are not those that the model learnt from.")
        return self.label(samples, np.arange(len(samples.features)))

    def label(self, samples: Samples, order: np.ndarray) -> "Predictions":
        """The predictor sees the rows in the given order; the result has the input's."""
        rows = self.rescale(torch.from_numpy(samples.features[order])).to(self.device)
        probabilities = outcome.predict(self.predictor, rows, len(self.signature.classes))[order.argsort()]
        return Predictions(samples.names or range(1, len(order) + 1), probabilities, self)

    def save(self, path: str | Path) -> None:
        """The backbone is named, not included."""
        check_savable(self.method)
        if not isinstance(self.predictor, torch.nn.Module):
            raise UdabenchError(f"{self.method.name} cannot be saved: its predictor has no `state_dict`.")
        tensors = self.predictor.state_dict() | self.rescale.state_dict(prefix=_RESCALE)
        state = {name: value.cpu().contiguous().clone() for name, value in tensors.items()}
        about = {
            "format_version": FORMAT_VERSION,
            "method": self.method.name,
            "settings": {key: str(value) for key, value in settings_of(self.method).items()},
            "signature": asdict(self.signature),
        }
        write_atomically(
            Path(path).expanduser(), safetensors.torch.save(state, {"udabench": json.dumps(about)})
        )


@dataclass(frozen=True, eq=False)
class Predictions:
    """One row a sample, in the input's order."""

    samples: Sequence[str] | Sequence[int] = field(repr=False)  # their names, or else row numbers from 1
    probabilities: np.ndarray  # a column for each of `classes`
    model: AdaptedModel

    @property
    def classes(self) -> np.ndarray:
        return np.array(self.model.signature.classes)

    @property
    def labels(self) -> np.ndarray:
        return self.classes[self.probabilities.argmax(1)]

    @property
    def confidence(self) -> np.ndarray:
        return self.probabilities.max(1)

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame({"sample": self.samples, "class": self.labels, "confidence": self.confidence})

    def to_csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(["sample", "class", "confidence"])
        for sample, label, confidence in zip(
            self.samples, self.labels.tolist(), self.confidence, strict=True
        ):
            writer.writerow([spreadsheet_cell(sample), spreadsheet_cell(label), f"{confidence:.4f}"])
        return text.getvalue()


def check_savable(method: Method) -> None:
    if type(method).restore is Method.restore:
        method.restore({})  # which says why not


def load_model(path: str | Path, *, plugins: PluginFiles = ()) -> AdaptedModel:
    """A model that `predict --save` or `AdaptedModel.save` wrote. Its method must be installed."""
    file, registry = Path(path).expanduser(), Registry(plugins)
    with blaming(file):
        try:
            with safetensors.safe_open(file, "pt") as content:
                about = json.loads((content.metadata() or {})["udabench"])
        except (safetensors.SafetensorError, KeyError):
            raise ValueError("it is damaged, or not a model that udabench saved") from None
        if about["format_version"] > FORMAT_VERSION:
            raise ValueError(f"it has format {about['format_version']}, which needs a newer udabench")
        (variant,) = configure([about["method"]], registry.methods, {}, about["settings"], None)
        signature, state = Signature(**about["signature"]), safetensors.torch.load(file.read_bytes())
        scales = {name.removeprefix(_RESCALE): state.pop(name) for name in list(state) if _RESCALE in name}
        rescale = Rescale(signature.width) if scales else torch.nn.Identity()
        rescale.load_state_dict(scales)
        predictor = variant.method.restore(state)
    return AdaptedModel(variant.method, predictor, rescale, signature, registry, torch.device("cpu"))
