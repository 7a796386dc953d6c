"""Random views of an image, made by torchvision. A view depends on its seed alone, on whichever thread."""

import zlib
from collections.abc import Callable
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.overrides import TorchFunctionMode

from udabench.backbones.name import Augmentation, View
from udabench.backbones.normalisation import GEOMETRY, Transform, as_bytes, steps_of
from udabench.errors import UsageError

REVISION = "1"  # raise it when a change here moves the features of cached views
PLAIN, TRAINING = "plain", "training"  # the kinds of view besides the weak and the strong

_MARGIN = 256 / 224
_LONGEST = 2.0  # an image's longer side over its shorter one; beyond that it is squashed
_LEAST_AREA = {"standard": {TRAINING: 0.08, "weak": 0.5, "strong": 0.5}}
_LEAST_AREA["mild"] = dict.fromkeys(_LEAST_AREA["standard"], 0.7)
_DRAWS = {torch.rand, torch.randint, Tensor.uniform_}


class Augmenter:
    """Its views have the size and the normalisation that the backbone's own transform gives."""

    def __init__(self, transform: Transform, augmentation: Augmentation, in_bytes: bool = False) -> None:
        """With `in_bytes`, the views are for `normalised` to finish."""
        from torchvision import transforms

        if len(shape := transform(Image.new("RGB", (256, 256))).shape) != 3:
            raise UsageError("Only a backbone that takes (channels, height, width) can have augmented views.")
        _, height, width = shape
        self._size = width * _MARGIN, height * _MARGIN
        steps = steps_of(transform)
        self._keeps_shape = any(map(_resizes_one_side, steps))
        finish = [step for step in steps if type(step).__name__ not in GEOMETRY]
        flip = [transforms.RandomHorizontalFlip()] if augmentation == "standard" else []
        self._views = {}
        in_bytes = in_bytes and as_bytes(transform) is not transform
        for kind, area in _LEAST_AREA[augmentation].items():
            weak = [transforms.RandomResizedCrop((height, width), (area, 1.0)), *flip]
            strong = [*weak, transforms.RandAugment(2, 10), *finish, transforms.RandomErasing(1.0)]
            view = transforms.Compose(strong if kind == "strong" else [*weak, *finish])
            self._views[kind] = as_bytes(view) if in_bytes else view

    def shrunk(self, image: Image.Image) -> Image.Image:
        """What an image's views start from. It keeps its shape if the backbone's own transform does."""
        ratio = min(max(image.width / image.height, 1 / _LONGEST), _LONGEST) if self._keeps_shape else 1
        width, height = self._size[0] * max(1, ratio), self._size[1] * max(1, 1 / ratio)
        return image.resize((round(width), round(height)), Image.Resampling.BILINEAR)

    def view(self, shrunk: Image.Image, kind: str, seed: int) -> Tensor:
        with _OwnGenerator(seed):
            return self._views[kind](shrunk)


class FixedView:
    """A transform that always gives the same view of the same pixels, so that its features can be cached."""

    def __init__(self, transform: Transform, view: View) -> None:
        self._transform, self._view = transform, view
        self._augmenter = Augmenter(transform, view.augmentation)

    def __call__(self, image: Image.Image) -> Tensor:
        shrunk = self._augmenter.shrunk(image)
        seed = zlib.crc32(str(self._view).encode() + shrunk.tobytes())
        return self._augmenter.view(shrunk, self._view.kind, seed)

    def __repr__(self) -> str:
        return f"the view {self._view} for {self._transform!r}"


def _resizes_one_side(step: Any) -> bool:
    kind = type(step).__name__
    return kind == "ResizeKeepRatio" or (kind == "Resize" and isinstance(step.size, int))


class _OwnGenerator(TorchFunctionMode):
    """torchvision draws from torch's global generator, which all threads share. A mode holds for one."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._generator = torch.Generator().manual_seed(seed)

    def __torch_function__(self, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        own = {"generator": self._generator} if function in _DRAWS else {}
        return function(*args, **(kwargs or {}) | own)
