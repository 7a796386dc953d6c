"""From a fitted predictor, or an error, to what a record keeps."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from udabench.methods.method import Predictor, Task
from udabench.methods.predictor import among_known, applied, predict
from udabench.suites.scoring import confusion, score
from udabench.suites.tasks import AnswerKey

Arrays = dict[str, np.ndarray]

_CURVE_POINTS = 300


@dataclass(frozen=True)
class Outcome:
    fields: dict[str, Any]  # of the record
    arrays: Arrays = field(default_factory=dict)
    extras: dict[str, Arrays] = field(default_factory=dict)  # side files, by name

    @classmethod
    def failure(cls, message: str) -> "Outcome":
        return cls({"status": "failed", "error": message})


@dataclass(frozen=True)
class Fitted:
    """A predictor with its task. Unless said, arrays have their rows in the order of the feature file."""

    predictor: Predictor
    task: Task
    answer_key: AnswerKey

    def scored(self, classes: Sequence[str]) -> Outcome:
        key, probs = self.answer_key, self._predict(self.answer_key.features)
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
        return Outcome(fields | scores | facts, arrays, {"confusion": counts})

    def tested_on(self, source_rows: torch.Tensor) -> Outcome:
        """A validator's refit is not scored. It answers for the source rows that it never saw."""
        held_out = self._for_validators(self.task.source_features[source_rows]).astype(np.float16)
        pseudo_labels = self._for_validators(self.task.target_features).argmax(1).astype(np.int32)
        return Outcome({"status": "ok"}, {"held_out": held_out, "pseudo_labels": pseudo_labels})

    def side_file(self, name: str) -> Arrays:
        order = self.answer_key.rows.argsort()
        if name == "probs":
            return {"probs": self._predict(self.answer_key.features)[order]}
        if name == "evidence":  # for validators, in the shuffled order in which the method saw the target
            return {"probs": self._for_validators(self.task.target_features).astype(np.float16)}
        embed = getattr(self.predictor, "embed", None)
        if isinstance(self.predictor, torch.nn.Sequential):
            embed = self.predictor[:-1]
        if embed is None:
            return {}
        target = applied(embed, self.answer_key.features)[order]
        return {"source": applied(embed, self.task.source_features), "target": target}

    def _predict(self, features: torch.Tensor) -> np.ndarray:
        return predict(self.predictor, features, self.task.num_classes, self.task.unknown)

    def _for_validators(self, features: torch.Tensor) -> np.ndarray:
        return among_known(self._predict(features), self.task.num_classes)
