"""The images of one domain."""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from udabench.errors import UdabenchError, first_few
from udabench.home import digest

MAX_PIXELS = 80_000_000

_TURNS: dict[object, Image.Transpose] = {  # by EXIF orientation; `exif_transpose` fails on mistyped tags
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class ImageFiles:
    folder: Path
    names: Sequence[str]  # relative to the folder
    labels: Sequence[str]  # empty for an unlabelled domain
    list_file: Path | None = None

    @property
    def origin(self) -> Path:
        """The folder or file that says which rows there are."""
        return self.list_file or self.folder

    @property
    def labelled(self) -> bool:
        return bool(self.labels)

    @property
    def files(self) -> Iterable[Path]:
        return (self.folder / name for name in self.names)

    def signature(self) -> str:
        """A cheap digest that changes whenever a row may have."""
        return digest(self.names, self.labels, [_stamp(os.path.join(self.folder, n)) for n in self.names])

    def hashes(self) -> list[str]:
        with ThreadPoolExecutor() as pool:
            return list(pool.map(_image_hash, self.files))

    def open(self, row: int) -> Image.Image:
        with Image.open(self.folder / self.names[row]) as image:
            if image.width * image.height > MAX_PIXELS:  # known from the header, before any decoding
                raise ValueError(f"{image.width}×{image.height} is more than {MAX_PIXELS:,} pixels")
            return as_viewed(image)


@dataclass(frozen=True)
class PackedImages:
    """Images packed into a few files, which are parsed only when rows are needed."""

    files: Sequence[Path]
    parse: Callable[..., tuple[np.ndarray, np.ndarray]]  # from the files to uint8 images and their labels
    labelled = True

    @property
    def origin(self) -> Path:
        return self.files[0]

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray]:
        try:
            pixels, labels = self.parse(*self.files)
            if len(pixels) != len(labels):
                raise ValueError(f"{len(pixels)} images have {len(labels)} labels")
        except Exception as error:  # decompressors and parsers raise many kinds
            raise UdabenchError(f"Cannot read {first_few(self.files)}: {error}") from error
        return np.ascontiguousarray(pixels), labels

    @cached_property
    def names(self) -> list[str]:
        return [f"{self.files[0].name}#{row}" for row in range(len(self.labels))]

    @cached_property
    def labels(self) -> list[str]:
        return self._arrays[1].astype(str).tolist()

    def signature(self) -> str:
        return digest([_stamp(file) for file in self.files])

    def hashes(self) -> list[str]:
        return [hashlib.sha256(image.data).hexdigest() for image in self._arrays[0]]

    def open(self, row: int) -> Image.Image:
        return Image.fromarray(self._arrays[0][row]).convert("RGB")


type Images = ImageFiles | PackedImages  # the two have the same members


def _stamp(file: str | Path) -> tuple[int, ...]:
    try:
        stat = os.stat(file)
    except OSError:  # such as a link that leads nowhere
        return ()
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _image_hash(path: Path) -> str:
    """A file that cannot be opened gets a stand-in, and is reported with those that cannot be decoded."""
    try:
        return file_hash(path)
    except OSError:
        return digest(str(path))


def file_hash(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def content_digest(hashes: Sequence[str]) -> str:
    """Identifies a set of images, whatever their names and order."""
    return digest(sorted(hashes))


def listing_digest(images: Images, hashes: Sequence[str]) -> str:
    """Identifies a domain's rows: their names, labels and contents."""
    return digest(images.names, images.labels, hashes)


def as_viewed(image: Image.Image) -> Image.Image:
    """The picture as a viewer shows it: upright, 8-bit RGB, on white where it is transparent."""
    if image.format == "TIFF" and (pages := getattr(image, "n_frames", 1)) > 1:
        raise ValueError(f"a TIFF with {pages} pages; save each page as an image of its own")
    image.load()  # which turns a TIFF upright
    turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation))
    image = image if turn is None else image.transpose(turn)
    if image.mode.startswith(("I", "F")):
        image = _as_8_bit(np.asarray(image))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _as_8_bit(pixels: np.ndarray) -> Image.Image:
    """16-bit grey is divided by 256. Nothing says what white is in any other deep image."""
    low, high = pixels.min(), pixels.max()
    if pixels.dtype.kind == "f" or low < 0 or 0 < high < 2**12 or high >= 2**16:
        raise ValueError(
            f"its values run from {low:g} to {high:g}; scale it to 8 bits, or to the whole of 16"
        )
    return Image.fromarray((pixels >> 8).astype(np.uint8))
