"""The backbone as a part of the model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from copy import deepcopy
from functools import partial
from typing import Self

import torch
from torch import Tensor, nn

from udabench.backbones.augmentation import PLAIN
from udabench.backbones.backbone import Extractor
from udabench.backbones.name import Augmentation
from udabench.blocks.layers import MixedPrecision, evaluating
from udabench.devices import laid_out, lay_out_weights
from udabench.errors import UsageError
from udabench.finetuning.checkpoint import Checkpoint
from udabench.finetuning.images import ImageLoader, Pick, TaskImages
from udabench.finetuning.kept import KeptOutputs
from udabench.finetuning.last_stage import LastStage

BACKBONE = "backbone."  # the start of its tensors' names in a model

_IMAGES_AT_ONCE = 32
_FEEDERS = 4  # for each domain and kind of view
_IMAGES_WORTH_A_FEEDER = 256


class TunedBackbone(MixedPrecision):
    """A backbone that is being fine-tuned. A method finds it as `model.backbone`.

    A call maps images of shape (n, channels, height, width) to features of shape (n, d).
    """

    def __init__(
        self,
        extractor: Extractor,
        images: TaskImages,
        device: torch.device,
        *,
        only_last: bool,
        augmentation: Augmentation,
        versions: int,
        lr_factor: float | None,
        checkpoint: Checkpoint,
    ) -> None:
        super().__init__()
        self.network = deepcopy(extractor.network).eval()  # a plugin may hand out one network every time
        if not any(True for _ in self.network.parameters()):
            raise UsageError("This backbone has no weights to fine-tune.")
        self.network.requires_grad_(True)
        self.versions = versions if only_last else 0  # of each image; with 0, every draw is a new one
        self.lr_factor = _usual_lr_factor(extractor, only_last) if lr_factor is None else lr_factor
        self.checkpoint = checkpoint
        self._loader = ImageLoader(images, extractor.transform, augmentation, device)
        self.to(device)
        self._last = LastStage(self.network, self.images(torch.tensor([0, 1]))) if only_last else None
        self.frozen = self._last.frozen if self._last else {}  # the weights, by their names in the network
        self._kept: dict[bool, KeptOutputs] | None = None  # by `mixed`
        if self.versions and device.type == "cpu":
            self._kept = images.kept.setdefault(("outputs", augmentation, torch.get_num_threads()), {})
        lay_out_weights(self)
        self._writes = self._writes_to_frozen()

    def forward(self, images: Tensor) -> Tensor:
        return self._features(self.network, images)

    def images(self, numbers: Tensor) -> Tensor:
        """Load the images with these numbers, as they are prepared for prediction."""
        return self._placed(self._loader.load([Pick(number, PLAIN, 0) for number in numbers.tolist()]))

    @torch.no_grad()
    def features_of(self, numbers: Tensor, kind: str = PLAIN) -> Tensor:
        """Compute the features of any number of images, in evaluation mode and without a gradient."""
        parts = (
            [Pick(number, kind, number) for number in part.tolist()]
            for part in numbers.cpu().split(_IMAGES_AT_ONCE)
        )
        batches = self._loader.stream(parts, len(numbers) // _IMAGES_WORTH_A_FEEDER)
        with evaluating(self):
            return torch.cat([self(self._placed(images())) for images in batches])

    def train(self, mode: bool = True) -> Self:
        """Set the mode of the stages that train. Frozen ones keep their batch norms' statistics.

        :meta private:
        """
        super().train(mode)
        if self._last:
            self._last.hold()
        return self

    def inputs(self, batches: Iterable[Sequence[Pick]]) -> Iterator[Callable[[], Tensor]]:
        """For each batch of views, a function that gives what the trained stages take in.

        :meta private:
        """
        if self._kept is None:
            self._loader.share_decoded()
            return (partial(self._inputs, images) for images in self._loader.stream(batches, _FEEDERS))
        if self.mixed not in self._kept:
            self._kept[self.mixed] = KeptOutputs()
        kept = self._kept[self.mixed]
        return (partial(kept.of, picks, self._inputs_of) for picks in batches)

    def from_inputs(self, inputs: Tensor) -> Tensor:
        """The features, from what `inputs` gave.

        :meta private:
        """
        return self._features(self._last.finish, self._placed(inputs)) if self._last else self(inputs)

    def _inputs_of(self, picks: Sequence[Pick]) -> Tensor:
        return self._inputs(partial(self._loader.load, picks))

    def _inputs(self, load: Callable[[], Tensor]) -> Tensor:
        if self._writes != self._writes_to_frozen():
            raise ValueError("It changed weights that finetune=last keeps frozen. Use finetune=all.")
        images = self._placed(load())
        with torch.autocast(images.device.type, torch.bfloat16) if self.mixed else nullcontext():
            return self._last.inputs(images) if self._last else images

    def _writes_to_frozen(self) -> int:
        return sum(weight._version for weight in self.frozen.values())

    def _features(self, network: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
        with self.fast_products(inputs):
            return network(inputs).flatten(1).to(inputs.dtype)

    def _placed(self, inputs: Tensor) -> Tensor:
        like = next(self.parameters())
        return laid_out(inputs.to(like.device, like.dtype))


def _usual_lr_factor(extractor: Extractor, only_last: bool) -> float:
    """A ResNet's rate would wreck the early layers of CLIP, and of other networks without batch norm."""
    has_batch_norm = any(isinstance(module, nn.BatchNorm2d) for module in extractor.network.modules())
    return 0.1 if only_last or (has_batch_norm and not extractor.encode_text) else 0.001


def backbone_of(model: nn.Module) -> TunedBackbone | None:
    backbone = model._modules.get("backbone")
    return backbone if isinstance(backbone, TunedBackbone) else None
