"""The name of a set of features: a backbone and how images reach it, as in `resnet50.tv_in1k@squash@160`.

`a+b` names two sets side by side, and a last `@unit-rows` or the like says how the whole is scaled.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from udabench.errors import UsageError, refuse_unknown

PREPROCESSINGS = ("native", "squash")
SCALES = ("auto", "none", "unit-rows", "source", "each-domain")
MAX_IMAGE_SIZE = 2048
HUB_PREFIXES = ("hf-hub", "hf_hub")  # before a colon, timm's way to name a repository
# timm's own defaults for these are newer weights; the literature's are torchvision's.
ALIASES = {"resnet50": "resnet50.tv_in1k", "resnet101": "resnet101.tv_in1k"}
OPEN_CLIP = "open-clip"  # before a colon
CLIP_ALIASES = {
    "clip-vit-b32": "ViT-B-32/openai",
    "clip-vit-b16": "ViT-B-16/openai",
    "siglip-b16": "ViT-B-16-SigLIP/webli",
}


@dataclass(frozen=True)
class BackboneName:
    backbone: str
    preprocess: str = "native"
    image_size: int | None = None
    beside: "BackboneName | None" = None  # the `b` of `a+b`
    scale: str | None = None  # one of SCALES, if the user chose

    def __post_init__(self) -> None:
        refuse_unknown("preprocessing", [self.preprocess], PREPROCESSINGS)
        checked_scale(self.scale)
        if self.image_size is not None and not 1 <= self.image_size <= MAX_IMAGE_SIZE:
            raise UsageError(f"The image size must be from 1 to {MAX_IMAGE_SIZE}, not {self.image_size}.")

    @classmethod
    def parse(cls, text: str, preprocess: str | None = None, image_size: int | None = None) -> "BackboneName":
        unscaled, at, scale = text.rpartition("@")
        if at and scale in SCALES:
            return replace(cls.parse(unscaled, preprocess, image_size), scale=scale)
        first, plus, rest = text.partition("+")
        backbone, *options = first.strip().split("@")
        backbone = re.sub(r"^hf[-_]hub:timm/", "", backbone)
        beside = cls.parse(rest, preprocess, image_size) if plus else None
        for option in options:
            if option.isdecimal():
                image_size = int(option)
            elif option in PREPROCESSINGS:
                preprocess = option
            else:
                raise UsageError(
                    f"In '{text}', '{option}' is no image size or preprocessing (native or squash). "
                    "In a name, `@` is reserved for these, and `+` for two sets of features side by side."
                )
        return cls(ALIASES.get(backbone, backbone), preprocess or "native", image_size, beside)

    @property
    def parts(self) -> "list[BackboneName]":
        return [replace(self, beside=None, scale=None), *(self.beside.parts if self.beside else [])]

    def __str__(self) -> str:
        preprocess = "" if self.preprocess == "native" else f"@{self.preprocess}"
        size = f"@{self.image_size}" if self.image_size else ""
        beside = f"+{self.beside}" if self.beside else ""
        scale = f"@{self.scale}" if self.scale else ""
        return self.backbone + preprocess + size + beside + scale

    @property
    def checkpoint(self) -> Path | None:
        """The file in `ARCHITECTURE:FILE`."""
        architecture, colon, file = self.backbone.partition(":")
        return Path(file).expanduser() if colon and architecture not in (*HUB_PREFIXES, OPEN_CLIP) else None


def checked_scale(scale: str | None) -> str | None:
    if scale is not None:
        refuse_unknown("scale", [scale], SCALES)
    return scale


def joined(names: Iterable[BackboneName]) -> BackboneName:
    return BackboneName.parse("+".join(map(str, names)))
