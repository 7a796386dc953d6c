"""Fine-tuning on a user's own images, and running the backbone that comes of it."""

import uuid
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from udabench.backbones.builtin import find_backbone
from udabench.backbones.encoder import Encoder
from udabench.backbones.name import BackboneName
from udabench.console import progress_bar
from udabench.devices import checksum, choose_device
from udabench.errors import UdabenchError, UsageError, first_few
from udabench.finetuning.backbone import TunedBackbone
from udabench.finetuning.checkpoint import Checkpoint
from udabench.finetuning.images import TaskImages
from udabench.home import digest
from udabench.methods.method import Task, tensors_of
from udabench.methods.settings import settings_of
from udabench.plugins.code import folder_of
from udabench.plugins.registry import Registry
from udabench.prediction.samples import Reader, Samples
from udabench.runs.plan import as_json, code_version
from udabench.suites.preparation import content_order
from udabench.training.loss_method import LossMethod
from udabench.training.tunable import tunable_backbone

type Weights = dict[str, Tensor]


@dataclass(frozen=True)
class FineTuning:
    """What it takes to fine-tune, beyond a task."""

    name: BackboneName
    registry: Registry
    images: TaskImages

    @classmethod
    def of(cls, name: BackboneName, registry: Registry, source: Samples, target: Samples) -> Self:
        shuffled = [target.places[row] for row in content_order(target.rows.features)]
        return cls(name, registry, TaskImages([*source.places, *shuffled]))

    def backbone_for(self, method: LossMethod, task: Task, device: torch.device, seed: int) -> TunedBackbone:
        """The same request finds the checkpoint of one that was stopped."""
        data = [checksum(tensor) for tensor in tensors_of(task).values()]
        recipe = code_version(method, uuid.uuid4().hex), as_json(settings_of(method)), str(self.name), seed
        key = digest(*recipe, data, task.unknown)[:32]
        checkpoint = Checkpoint(key, method.name, folder_of(type(method)))
        return tunable_backbone(method, self.name, self.registry, self.images, device, checkpoint)


def trained_weights(backbone: TunedBackbone) -> Weights:
    """All of the network's state but the weights that stayed frozen."""
    return {
        name: value.cpu()
        for name, value in backbone.network.state_dict().items()
        if name not in backbone.frozen
    }


def with_tuned_features(samples: Samples, weights: Mapping[str, Tensor], reader: Reader) -> Samples:
    """These are never cached, since the weights belong to one model."""
    if not (samples.places and (name := reader.backbone)):
        raise UsageError("This model has fine-tuned its backbone, so it labels images, and not features.")
    extractor = find_backbone(name.backbone, reader.registry).load(name.preprocess, name.image_size)
    extractor = replace(extractor, network=deepcopy(extractor.network))
    if strange := extractor.network.load_state_dict(weights, strict=False).unexpected_keys:
        raise UdabenchError(
            f"{name} no longer has the weights that were fine-tuned: {first_few(strange, 3)}."
        )
    encoder = Encoder(extractor, choose_device(reader.device))
    features: dict[int, np.ndarray] = {}
    images, rows = samples.places[0][0], [row for _, row in samples.places]
    with progress_bar("Fine-tuned features", len(rows), "images") as advance:
        for encoded, unreadable in encoder.encode(images, rows):
            if unreadable:
                raise UdabenchError(
                    f"Cannot read {first_few(images.names[row] for row in unreadable)} any more."
                )
            features |= encoded
            advance(len(encoded))
    return replace(samples, tuned=np.stack([features[row] for row in rows]))
