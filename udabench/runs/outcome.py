"""From a fitted predictor, or an error, to what a record keeps."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch

from udabench.finetuning.backbone import TunedBackbone
from udabench.methods.method import Predictor, Side, Task, rows_of, side_of
from udabench.methods.predictor import among_known, applied, predict
from udabench.suites.scoring import calibration_error, confusion, score
from udabench.suites.tasks import AnswerKey

type Arrays = dict[str, np.ndarray]

_CURVE_POINTS = 300


@dataclass(frozen=True)
class Outcome:
    fields: dict[str, Any]  # of the record
    arrays: Arrays = field(default_factory=dict)
    extras: dict[str, Arrays] = field(default_factory=dict)  # side files, by name

    @classmethod
    def failure(cls, message: str) -> Outcome:
        return cls({"status": "failed", "error": message})


@dataclass(frozen=True)
class Fitted:
    """A predictor with its task. Unless said, arrays have their rows in the order of the feature file."""

    predictor: Predictor
    task: Task
    answer_key: AnswerKey
    backbone: TunedBackbone | None = None  # if it was fine-tuned, the predictor takes its new features

    def scored(self, classes: Sequence[str]) -> Outcome:
        key, probs = self.answer_key, self._predict(self._scored)
        predicted, order = probs.argmax(1), key.rows.argsort()
        arrays = {
            "predicted": predicted[order].astype(np.min_scalar_type(len(classes))),
            "confidence": probs.max(1)[order].astype(np.float16),
        }
        for name, curve in getattr(self.predictor, "curves", {}).items():
            steps = np.unique(np.linspace(0, len(curve) - 1, _CURVE_POINTS).astype(np.int32))
            arrays |= {"curve_steps": steps, f"curve/{name}": np.asarray(curve, np.float32)[steps]}
        for name, values in getattr(self.predictor, "diagnostics", {}).items():
            arrays[f"diagnostic/{name}"] = values.cpu().numpy()
        counts = {"classes": np.array(classes), "confusion": confusion(predicted, key.labels, len(classes))}
        fields = {"status": "ok", "shared_rows": key.shared, "preparation": key.preparation}
        facts = getattr(self.predictor, "training_facts", {})
        scores = score(predicted, key.labels, len(classes) if self.task.unknown else None)
        right = predicted == (key.labels.clip(max=len(classes)) if self.task.unknown else key.labels)
        scores["calibration_error"] = 100 * calibration_error(probs.max(1).clip(max=1), right)
        return Outcome(fields | scores | facts, arrays, {"confusion": counts})

    def tested_on(self, source_rows: torch.Tensor) -> Outcome:
        """A validator's refit is not scored. It answers for the source rows that it never saw."""
        source = self._features(rows_of(side_of(self.task, "source"), source_rows))
        held_out = self._for_validators(source).astype(np.float16)
        pseudo_labels = self._for_validators(self._target).argmax(1).astype(np.int32)
        return Outcome({"status": "ok"}, {"held_out": held_out, "pseudo_labels": pseudo_labels})

    def side_file(self, name: str) -> Arrays:
        order = self.answer_key.rows.argsort()
        if name == "probs":
            return {"probs": self._predict(self._scored)[order]}
        if name == "evidence":  # for validators, in the shuffled order in which the method saw the target
            return {"probs": self._for_validators(self._target).astype(np.float16)}
        embed = getattr(self.predictor, "embed", None)
        if isinstance(self.predictor, torch.nn.Sequential):
            embed = self.predictor[:-1]
        if embed is None:
            return {}
        target = applied(embed, self._scored)[order]
        return {"source": applied(embed, self._features(side_of(self.task, "source"))), "target": target}

    @cached_property
    def _scored(self) -> torch.Tensor:
        key = self.answer_key
        return (
            self.backbone.features_of(key.images)
            if self.backbone and key.images is not None
            else key.features
        )

    @property
    def _target(self) -> torch.Tensor:
        is_scored = self.task.target_features is self.answer_key.features
        return self._scored if is_scored else self._features(side_of(self.task, "target"))

    def _features(self, side: Side) -> torch.Tensor:
        return self.backbone.features_of(side["images"]) if self.backbone else side["features"]

    def _predict(self, features: torch.Tensor) -> np.ndarray:
        return predict(self.predictor, features, self.task.num_classes, self.task.unknown)

    def _for_validators(self, features: torch.Tensor) -> np.ndarray:
        return among_known(self._predict(features), self.task.num_classes)
