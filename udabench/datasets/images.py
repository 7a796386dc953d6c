"""The images of one domain."""

import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from PIL import Image, ImageOps

from udabench.home import digest


class Images(Protocol):
    """Rows of a domain, each with a name and, unless the domain is unlabelled, a class name."""

    @property
    def names(self) -> Sequence[str]: ...

    @property
    def labels(self) -> Sequence[str]: ...

    def signature(self) -> str:
        """A cheap digest that changes whenever a row may have."""

    def hashes(self) -> list[str]:
        """The SHA-256 of each image."""

    def open(self, row: int) -> Image.Image:
        """One image, in RGB."""


@dataclass(frozen=True)
class ImageFiles:
    folder: Path
    names: Sequence[str]  # relative to the folder
    labels: Sequence[str]

    def signature(self) -> str:
        stats = (os.stat(os.path.join(self.folder, name)) for name in self.names)
        return digest(self.names, self.labels, [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats])

    def hashes(self) -> list[str]:
        with ThreadPoolExecutor() as pool:
            return list(pool.map(file_hash, (self.folder / name for name in self.names)))

    def open(self, row: int) -> Image.Image:
        with Image.open(self.folder / self.names[row]) as image:
            return as_viewed(image)


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def content_digest(hashes: Sequence[str]) -> str:
    """Identifies a set of images, whatever their names and order."""
    return digest(sorted(hashes))


def as_viewed(image: Image.Image) -> Image.Image:
    """The picture as a viewer shows it: upright, 8-bit RGB, on white where it is transparent."""
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip rather than scale
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
