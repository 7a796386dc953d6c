"""A task's images by number, and the augmented batches that are made of them."""

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Self

import joblib
import torch
from PIL.Image import Image
from torch import Tensor

from udabench.backbones.augmentation import PLAIN, Augmenter
from udabench.backbones.name import Augmentation
from udabench.datasets.images import Images
from udabench.errors import UdabenchError
from udabench.plugins.reads import unwatched

KEPT_BYTES = 2**30  # of decoded images


class Pick(NamedTuple):
    """One view of one image."""

    number: int
    kind: str
    seed: int


@dataclass(eq=False)
class TaskImages:
    """They are numbered in the order of the task's rows, so a number tells nothing about a label."""

    places: Sequence[tuple[Images, int]] = field(repr=False)
    kept: dict[Hashable, Any] = field(default_factory=dict, repr=False)  # what the task's runs can share

    def open(self, number: int) -> Image:
        images, row = self.places[number]
        try:
            with unwatched():
                return images.open(row)
        except Exception as error:  # Pillow's decoders raise many kinds
            name = os.path.join(images.origin, images.names[row])
            raise UdabenchError(f"Cannot read {name} any more: {error}") from error


def places_of(images: Images, names: Sequence[str]) -> list[tuple[Images, int]]:
    """Those of a feature file's rows, which leave out any unreadable image."""
    rows = {name: row for row, name in enumerate(images.names)}
    return [(images, rows[name]) for name in names]


class ImageLoader:
    """For an accelerator, threads prepare a batch while the one before it trains."""

    def __init__(
        self,
        images: TaskImages,
        transform: Callable[[Image], Tensor],
        augmentation: Augmentation,
        overlaps: bool,
    ) -> None:
        self._images, self._transform = images, transform
        self._augmenter = Augmenter(transform, augmentation)
        self._shrunk: dict[int, Image] = images.kept.setdefault("shrunk", {})
        self._pool = ThreadPoolExecutor(joblib.cpu_count()) if overlaps else None

    def start(self, picks: Sequence[Pick]) -> Callable[[], Tensor]:
        """The function that it returns gives the batch, once."""
        views = self._pool.map(self._view, picks) if self._pool else map(self._view, picks)
        return partial(_stacked, views)

    def _view(self, pick: Pick) -> Tensor:
        if pick.kind == PLAIN:
            return self._transform(self._images.open(pick.number))
        if (shrunk := self._shrunk.get(pick.number)) is None:
            shrunk = self._augmenter.shrunk(self._images.open(pick.number))
            if len(self._shrunk) * 4 * shrunk.width * shrunk.height < KEPT_BYTES:
                self._shrunk[pick.number] = shrunk
        return self._augmenter.view(shrunk, pick.kind, pick.seed)

    def __deepcopy__(self, memo: dict) -> Self:
        return self


def _stacked(views: Iterator[Tensor]) -> Tensor:
    return torch.stack(list(views))
