"""Putting off a transform's normalisation, so that images reach their device at a quarter of the size."""

from collections.abc import Callable
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor

type Transform = Callable[[Image], Tensor]

GEOMETRY = ("Resize", "ResizeKeepRatio", "CenterCrop", "CenterCropOrPad")  # torchvision's and timm's
_KEEP_A_PICTURE = {*GEOMETRY, "RandomResizedCrop", "RandomHorizontalFlip", "ConvertMode"}


def steps_of(transform: Transform) -> list[Any]:
    return getattr(transform, "transforms", [transform])


def as_bytes(transform: Transform) -> Transform:
    """The transform without its final normalisation, if that can be put off."""
    if not _can_be_put_off(transform):
        return transform
    from torchvision import transforms

    return transforms.Compose([*steps_of(transform)[:-2], transforms.PILToTensor()])


def normalised(images: Tensor, transform: Transform) -> Tensor:
    """Make up for what `as_bytes` left out, for a batch on any device."""
    if images.dtype != torch.uint8 or not _can_be_put_off(transform):
        return images
    last = steps_of(transform)[-1]
    mean, spread = (
        torch.as_tensor(values, dtype=torch.float32, device="cpu").to(images.device, non_blocking=True)
        for values in (last.mean, last.std)
    )
    return images.float().div_(255).sub_(mean.view(-1, 1, 1)).div_(spread.view(-1, 1, 1))


def _can_be_put_off(transform: Transform) -> bool:
    kinds = [type(step).__name__.removeprefix("Maybe") for step in steps_of(transform)]
    is_plain = type(transform).__name__ == "Compose" and set(kinds[:-2]) <= _KEEP_A_PICTURE
    return is_plain and kinds[-2:] == ["ToTensor", "Normalize"]
