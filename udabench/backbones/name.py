"""The name of a set of features: a backbone and how images reach it, as in `resnet50.tv_in1k@squash@160`.

`a+b` names two sets side by side, and a last `@unit-rows` or the like says how the whole is scaled.
`@weak1` or the like stands for an augmented view of each image.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from udabench.errors import UsageError, refuse_unknown
from udabench.home import user_path

PREPROCESSINGS = ("native", "squash")
SCALES = ("auto", "none", "unit-rows", "source", "each-domain")
MAX_IMAGE_SIZE = 2048
MAX_VIEWS = 64
VIEW_KINDS = ("weak", "strong")
HUB_PREFIXES = ("hf-hub", "hf_hub")  # before a colon, timm's way to name a repository
# timm's own defaults for these are newer weights; the literature's are torchvision's.
ALIASES = {"resnet50": "resnet50.tv_in1k", "resnet101": "resnet101.tv_in1k"}
PIXELS = ("pixels", "colour-pixels")
OPEN_CLIP = "open-clip"  # before a colon
CLIP_ALIASES = {
    "clip-vit-b32": "ViT-B-32/openai",
    "clip-vit-b16": "ViT-B-16/openai",
    "siglip-b16": "ViT-B-16-SigLIP/webli",
}


Augmentation = Literal["standard", "mild"]


class View(NamedTuple):
    kind: str  # one of VIEW_KINDS
    number: int  # from 1
    augmentation: Augmentation

    def __str__(self) -> str:
        return f"{self.augmentation}-{self.kind}{self.number}".removeprefix("standard-")


def views_up_to(count: int, augmentation: Augmentation) -> list[View]:
    """The weak ones, and then the strong."""
    refuse_unknown("augmentation", [augmentation], get_args(Augmentation))
    if not 0 <= count <= MAX_VIEWS:
        raise UsageError(f"The number of views must be from 0 to {MAX_VIEWS}, not {count}.")
    return [View(kind, number + 1, augmentation) for kind in VIEW_KINDS for number in range(count)]


@dataclass(frozen=True)
class BackboneName:
    backbone: str
    preprocess: str = "native"
    image_size: int | None = None
    beside: BackboneName | None = None  # the `b` of `a+b`
    scale: str | None = None  # one of SCALES, if the user chose
    view: View | None = None

    def __post_init__(self) -> None:
        refuse_unknown("preprocessing", [self.preprocess], PREPROCESSINGS)
        checked_scale(self.scale)
        if self.image_size is not None and not 1 <= self.image_size <= MAX_IMAGE_SIZE:
            raise UsageError(f"The image size must be from 1 to {MAX_IMAGE_SIZE}, not {self.image_size}.")

    @classmethod
    def parse(cls, text: str, preprocess: str | None = None, image_size: int | None = None) -> BackboneName:
        unscaled, at, scale = text.rpartition("@")
        if at and scale in SCALES:
            return replace(cls.parse(unscaled, preprocess, image_size), scale=scale)
        first, plus, rest = text.partition("+")
        backbone, *options = first.strip().split("@")
        backbone = re.sub(r"^hf[-_]hub:timm/", "", backbone)
        beside = cls.parse(rest, preprocess, image_size) if plus else None
        view = None
        for option in options:
            if option.isdecimal():
                image_size = int(option)
            elif option in PREPROCESSINGS:
                preprocess = option
            elif match := re.fullmatch(r"(mild-)?(weak|strong)([1-9]\d?)", option):
                view = View(match[2], int(match[3]), "mild" if match[1] else "standard")
            else:
                raise UsageError(
                    f"In '{text}', '{option}' is no image size or preprocessing (native or squash). "
                    "In a name, `@` is reserved for these, and `+` for two sets of features side by side."
                )
        return cls(ALIASES.get(backbone, backbone), preprocess or "native", image_size, beside, view=view)

    @property
    def parts(self) -> list[BackboneName]:
        return [replace(self, beside=None, scale=None), *(self.beside.parts if self.beside else [])]

    def __str__(self) -> str:
        preprocess = "" if self.preprocess == "native" else f"@{self.preprocess}"
        size = f"@{self.image_size}" if self.image_size else ""
        beside = f"+{self.beside}" if self.beside else ""
        scale = f"@{self.scale}" if self.scale else ""
        view = f"@{self.view}" if self.view else ""
        return self.backbone + preprocess + size + view + beside + scale

    @property
    def checkpoint(self) -> Path | None:
        """The file in `ARCHITECTURE:FILE`."""
        architecture, colon, file = self.backbone.partition(":")
        return user_path(file) if colon and architecture not in (*HUB_PREFIXES, OPEN_CLIP) else None


def checked_scale(scale: str | None) -> str | None:
    if scale is not None:
        refuse_unknown("scale", [scale], SCALES)
    return scale


def joined(names: Iterable[BackboneName]) -> BackboneName:
    return BackboneName.parse("+".join(map(str, names)))
