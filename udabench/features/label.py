"""The name of a set of features: a backbone and how images reach it, as in `resnet50.tv_in1k@squash@160`.

`a+b` names two sets side by side.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from udabench.errors import UsageError, some, unknown

PREPROCESSINGS = ("native", "squash")
MAX_IMAGE_SIZE = 2048
# timm's own defaults for these are newer weights; the literature's are torchvision's.
ALIASES = {"resnet50": "resnet50.tv_in1k", "resnet101": "resnet101.tv_in1k"}


@dataclass(frozen=True)
class Label:
    backbone: str
    preprocess: str = "native"
    image_size: int | None = None
    beside: "Label | None" = None  # the `b` of `a+b`

    def __post_init__(self) -> None:
        if self.preprocess not in PREPROCESSINGS:
            raise unknown("preprocessing", self.preprocess, PREPROCESSINGS)
        if self.image_size is not None and not 1 <= self.image_size <= MAX_IMAGE_SIZE:
            raise UsageError(f"The image size must be from 1 to {MAX_IMAGE_SIZE}, not {self.image_size}.")

    @classmethod
    def parse(cls, text: str, preprocess: str | None = None, image_size: int | None = None) -> "Label":
        first, plus, rest = text.partition("+")
        backbone, *options = first.strip().split("@")
        beside = cls.parse(rest, preprocess, image_size) if plus else None
        label = cls(ALIASES.get(backbone, backbone), preprocess or "native", image_size, beside)
        for option in options:
            sized = option.isdecimal()
            if not sized and option not in PREPROCESSINGS:
                raise UsageError(
                    f"In '{text}', '{option}' is no image size or preprocessing ({some(PREPROCESSINGS)}). "
                    "In a name, `@` is reserved for these, and `+` for two sets of features side by side."
                )
            label = replace(label, image_size=int(option)) if sized else replace(label, preprocess=option)
        return label

    @property
    def parts(self) -> "list[Label]":
        return [replace(self, beside=None), *(self.beside.parts if self.beside else [])]

    def __str__(self) -> str:
        options = [self.preprocess != "native" and self.preprocess, self.image_size]
        own = "@".join([self.backbone, *(str(option) for option in options if option)])
        return f"{own}+{self.beside}" if self.beside else own


def joined(labels: Iterable[Label]) -> Label:
    return Label.parse("+".join(map(str, labels)))
