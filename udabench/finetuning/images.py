"""A task's images by number, and the augmented batches that are made of them."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, Self

import torch
from PIL.Image import Image
from torch import Tensor

from udabench.backbones.augmentation import PLAIN, Augmenter
from udabench.backbones.feeders import fed, feeders_for
from udabench.backbones.name import Augmentation
from udabench.backbones.normalisation import Transform, as_bytes, normalised
from udabench.datasets.images import Images
from udabench.devices import laid_out
from udabench.errors import UdabenchError
from udabench.plugins.reads import unwatched

KEPT_BYTES = 2**30  # of decoded images

_DECODING_THREADS = 8
_LEAST_FEEDERS = 2  # one is slower than the threads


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
    kept_bytes: int = 0  # of decoded images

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
    """For a GPU, other processes prepare the coming batches while one trains."""

    def __init__(
        self, images: TaskImages, transform: Transform, augmentation: Augmentation, device: torch.device
    ) -> None:
        self._images, self._transform, self._plain = images, transform, as_bytes(transform)
        self._augmenter = Augmenter(transform, augmentation, in_bytes=True)
        self._shrunk: dict[int, Image] = images.kept.setdefault("shrunk", {})
        self._device = device

    def load(self, picks: Sequence[Pick]) -> Tensor:
        if self._device.type == "cpu":  # whose cores all train
            return self._finished(self._batch(picks))
        with ThreadPoolExecutor(_DECODING_THREADS) as pool:
            return self._finished(torch.stack(list(pool.map(self._view, picks))))

    def stream(self, batches: Iterable[Sequence[Pick]], feeders: int) -> Iterator[Callable[[], Tensor]]:
        """For each batch, a function that gives it. Without feeders, one that is skipped costs nothing."""
        if (feeders := min(feeders, feeders_for(self._device))) < _LEAST_FEEDERS:
            return (partial(self.load, picks) for picks in batches)
        return (partial(self._finished, batch) for batch in fed(self._batch, batches, feeders))

    def share_decoded(self) -> None:
        """Decode the images that memory has room for now, or each feeder would have to."""
        if feeders_for(self._device):
            missing = (number for number in range(len(self._images.places)) if number not in self._shrunk)
            with ThreadPoolExecutor(_DECODING_THREADS) as pool:
                while self._has_room() and (numbers := list(islice(missing, 256))):
                    list(pool.map(self._shrunk_image, numbers))

    def _batch(self, picks: Sequence[Pick]) -> Tensor:
        return torch.stack([self._view(pick) for pick in picks])

    def _finished(self, batch: Tensor) -> Tensor:
        there = batch.to(self._device, non_blocking=self._device.type == "cuda")
        return normalised(laid_out(there), self._transform)

    def _view(self, pick: Pick) -> Tensor:
        if pick.kind == PLAIN:
            return self._plain(self._images.open(pick.number))
        return self._augmenter.view(self._shrunk_image(pick.number), pick.kind, pick.seed)

    def _shrunk_image(self, number: int) -> Image:
        if (shrunk := self._shrunk.get(number)) is None:
            shrunk = self._augmenter.shrunk(self._images.open(number))
            if self._has_room():
                self._shrunk[number] = shrunk
                self._images.kept_bytes += 4 * shrunk.width * shrunk.height
        return shrunk

    def _has_room(self) -> bool:
        return self._images.kept_bytes < KEPT_BYTES

    def __deepcopy__(self, memo: dict) -> Self:
        return self
