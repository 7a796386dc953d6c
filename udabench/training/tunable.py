"""Loading a backbone for a method to fine-tune."""

import torch

from udabench.backbones.builtin import find_backbone
from udabench.backbones.name import PIXELS, BackboneName
from udabench.errors import UsageError
from udabench.finetuning.backbone import TunedBackbone
from udabench.finetuning.checkpoint import Checkpoint
from udabench.finetuning.images import TaskImages
from udabench.plugins.registry import Registry
from udabench.training.loss_method import LossMethod


def check_tunable(name: BackboneName, scale: str) -> None:
    if name.view:
        raise UsageError(f"Fine-tuning makes its own views, so leave out @{name.view}.")
    if name.beside or scale != "none":
        raise UsageError("Fine-tuning needs one backbone, whose features are not scaled.")
    if name.backbone in PIXELS:
        raise UsageError(f"{name.backbone} has no weights to fine-tune. The head already learns from them.")


def tunable_backbone(
    method: LossMethod,
    name: BackboneName,
    registry: Registry,
    images: TaskImages,
    device: torch.device,
    checkpoint: Checkpoint,
) -> TunedBackbone:
    with torch.random.fork_rng([]):  # building a network draws weights, which are then replaced
        extractor = find_backbone(name.backbone, registry).load(name.preprocess, name.image_size)
    return TunedBackbone(
        extractor,
        images,
        device,
        only_last=method.finetune == "last",
        augmentation=method.image_augmentation,
        versions=method.cached_views,
        lr_factor=method.backbone_lr_factor,
        checkpoint=checkpoint,
    )
