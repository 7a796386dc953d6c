"""The built-in backbones: every timm model, local checkpoints of them, open_clip's models and `pixels`."""

from dataclasses import dataclass
from pathlib import Path

import torch

from udabench.backbones.backbone import Backbone, Extractor, weights_needed
from udabench.backbones.checkpoints import CHECKPOINT_SUFFIXES, load_weights
from udabench.backbones.clip import OpenClip
from udabench.backbones.name import ALIASES, CLIP_ALIASES, HUB_PREFIXES, OPEN_CLIP, PIXELS, BackboneName
from udabench.datasets.files import errors_about
from udabench.datasets.images import file_hash
from udabench.errors import UsageError, unknown
from udabench.plugins.registry import Registry

_REVISION = "1"  # raise it when a change to decoding or to a transform moves the features


def find_backbone(name: str, registry: Registry) -> Backbone:
    if name in registry.backbones and name != "pixels":
        return registry.backbones[name]
    if name in PIXELS:
        return Pixels(name)
    architecture = name.partition(":")[0]
    if name in CLIP_ALIASES or architecture == OPEN_CLIP:
        return OpenClip(name)
    if file := BackboneName(name).checkpoint:
        return Checkpoint(name, ALIASES.get(architecture, architecture), file)
    if architecture in HUB_PREFIXES:
        return Timm(name)
    if Path(name).suffix in CHECKPOINT_SUFFIXES:
        raise UsageError(f"Name a checkpoint with its timm architecture, as in resnet50:{name}")
    # An exact name needs no look-up, and timm is slow to import.
    return Timm(name if "." in name else _exact_name(name))


@dataclass
class Pixels(Backbone):
    """Grey or coloured pixels from 0 to 1, 28 by 28 unless another size is asked for. It needs no weights."""

    name: str
    revision = _REVISION

    def load(self, preprocess: str, image_size: int | None) -> Extractor:
        from torchvision import transforms

        size = image_size or 28
        grey = [transforms.Grayscale()] if self.name == "pixels" else []
        steps = [*grey, transforms.Resize((size, size)), transforms.ToTensor()]
        return Extractor(torch.nn.Flatten(), transforms.Compose(steps))


@dataclass
class Timm(Backbone):
    """The pooled features of a pretrained timm model."""

    name: str
    revision = _REVISION

    def load(self, preprocess: str, image_size: int | None) -> Extractor:
        name = _exact_name(self.name)
        with weights_needed(self.name):
            return _create(name, preprocess, image_size, pretrained=True)


@dataclass
class Checkpoint(Backbone):
    """A timm architecture with weights from a file, named `ARCHITECTURE:FILE`."""

    name: str
    architecture: str
    file: Path

    @property
    def revision(self) -> str:
        with errors_about(self.file):
            return f"{_REVISION}:{file_hash(self.file)}"

    def load(self, preprocess: str, image_size: int | None) -> Extractor:
        import timm

        if not timm.is_model(self.architecture):
            raise unknown("timm architecture", self.architecture, timm.list_models())
        name = _exact_name(self.architecture) if "." in self.architecture else self.architecture
        extractor = _create(name, preprocess, image_size, pretrained=False)
        with errors_about(self.file):
            load_weights(extractor.network, self.file, self.architecture)
        return extractor


def _create(name: str, preprocess: str, image_size: int | None, pretrained: bool) -> Extractor:
    import timm

    config = None if name.startswith(HUB_PREFIXES) else timm.get_pretrained_cfg(name)
    resized = {"img_size": image_size} if image_size and config and config.fixed_input_size else {}
    network = timm.create_model(name, pretrained=pretrained, num_classes=0, **resized)
    settings = timm.data.resolve_model_data_config(network)
    if image_size:
        settings["input_size"] = (3, image_size, image_size)
    if preprocess == "squash":
        settings.update(crop_mode="squash", crop_pct=1.0, interpolation="bilinear")
    return Extractor(network, timm.data.create_transform(**settings))


def _exact_name(name: str) -> str:
    """`architecture.tag`, with timm's default tag where the name has none."""
    import timm

    if name.startswith(HUB_PREFIXES) or name in timm.list_pretrained():
        return name
    if "." not in name and timm.is_model(name):
        if timm.is_model_pretrained(name):
            tag = timm.get_pretrained_cfg(name).tag
            return f"{name}.{tag}" if tag else name
        raise UsageError(f"timm has no pretrained weights for '{name}'.")
    raise unknown("backbone", name, [*PIXELS, *CLIP_ALIASES, *timm.list_models(), *timm.list_pretrained()])
