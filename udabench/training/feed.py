"""Drawing batches. A run's rows depend on its own seed alone, never on the runs beside it."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, repeat, tee
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from udabench.backbones.name import VIEW_KINDS
from udabench.finetuning.backbone import TunedBackbone
from udabench.training.image_feed import ImageFeed, Inputs

_BATCHES_AT_ONCE = 100


class Rows(NamedTuple):
    """A batch of each run. The run is the first dimension of every tensor."""

    features: Tensor
    notes: dict[str, Tensor]
    views: dict[str, Tensor]  # cached features, by kind
    images: dict[str, Inputs]  # by kind of view, if the one run is fine-tuned


class Feed:
    """Batches of one domain for each of several runs."""

    def __init__(
        self,
        features: Sequence[Tensor],
        notes: Sequence[dict[str, Tensor]],
        seeds: Sequence[Sequence[int]],
        batch_size: int,
        balanced: bool,
    ) -> None:
        self._notes = notes
        self._features = _Pool(features)
        self._seeds, self._batch_size, self._balanced = seeds, batch_size, balanced
        self._sizes, self._device = list(map(len, features)), features[0].device
        self._blocks = self._draw()
        self._batches = self._on_device(self._blocks)
        self._views: _Pool | None = None
        self._images: ImageFeed | None = None
        self.reload_notes()

    def add_views(self, views: Sequence[Tensor]) -> None:
        """Each row of a batch comes with one of its weak and one of its strong views."""
        generators = [np.random.default_rng((*seed, 1)) for seed in self._seeds]
        count, size = views[0].shape[2], _BATCHES_AT_ONCE * self._batch_size
        blocks = (np.stack([rng.integers(count, size=size) for rng in generators]) for _ in repeat(None))
        self._views, self._versions = _Pool(views), self._on_device(blocks)

    def add_images(self, backbone: TunedBackbone, numbers: Tensor) -> None:
        own, copy = tee(self._blocks)
        self._batches = self._on_device(own)
        batches = (rows for block in copy for rows in block.reshape(-1, self._batch_size))
        self._images = ImageFeed(backbone, numbers, batches, self._seeds[0])

    def reload_notes(self) -> None:
        self._note_pools = {name: _Pool([notes[name] for notes in self._notes]) for name in self._notes[0]}

    def next(self) -> Rows:
        rows = next(self._batches)
        notes = {name: pool[rows] for name, pool in self._note_pools.items()}
        views = self._views.of_each_kind(rows, next(self._versions)) if self._views else {}
        return Rows(self._features[rows], notes, views, self._images.next() if self._images else {})

    def close(self) -> None:
        """End any processes that prepare its images."""
        if self._images:
            self._images.close()

    def _draw(self) -> Iterator[np.ndarray]:
        """The rows of many batches at a time."""
        generators = map(np.random.default_rng, self._seeds)
        orders = [
            _Balanced(notes["labels"].cpu().numpy(), rng)
            if self._balanced
            else _Shuffled(np.arange(size), rng)
            for size, notes, rng in zip(self._sizes, self._notes, generators, strict=True)
        ]
        while True:
            yield np.stack([order.take(_BATCHES_AT_ONCE * self._batch_size) for order in orders])

    def _on_device(self, blocks: Iterator[np.ndarray]) -> Iterator[Tensor]:
        """Many batches reach the device in one copy."""
        for block in blocks:
            yield from torch.from_numpy(block).to(self._device).split(self._batch_size, dim=1)


class _Shuffled:
    """An endless sequence of epochs, so that every batch is full however small the domain."""

    def __init__(self, items: np.ndarray, rng: np.random.Generator) -> None:
        self._items, self._rng, self._left = items, rng, items[:0]

    def take(self, count: int) -> np.ndarray:
        if count > len(self._left):
            epochs = np.tile(self._items, (count // len(self._items) + 1, 1))
            self._left = np.concatenate([self._left, self._rng.permuted(epochs, axis=1).ravel()])
        taken, self._left = self._left[:count], self._left[count:]
        return taken


class _Balanced:
    """Classes take turns, each going through its own epochs."""

    def __init__(self, labels: np.ndarray, rng: np.random.Generator) -> None:
        classes = np.unique(labels)
        self._members = {label: _Shuffled(np.flatnonzero(labels == label), rng) for label in classes}
        self._turns = _Shuffled(classes, rng)

    def take(self, count: int) -> np.ndarray:
        turns = self._turns.take(count)
        rows = np.empty(count, np.int64)
        for label, members in self._members.items():
            rows[turns == label] = members.take(int((turns == label).sum()))
        return rows


class _Pool:
    """One tensor a run, laid end to end so that one look-up serves all runs. Shared ones are kept once."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        distinct = list({id(tensor): tensor for tensor in tensors}.values())
        starts = dict(zip(map(id, distinct), accumulate(map(len, distinct), initial=0), strict=False))
        self._table = torch.cat(distinct) if len(distinct) > 1 else distinct[0]
        self._starts = torch.tensor([[starts[id(tensor)]] for tensor in tensors], device=self._table.device)

    def __getitem__(self, rows: Tensor) -> Tensor:
        return self._table.index_select(0, (rows + self._starts).flatten()).unflatten(0, rows.shape)

    def of_each_kind(self, rows: Tensor, versions: Tensor) -> dict[str, Tensor]:
        """From a pool of views."""
        return {kind: self._table[rows + self._starts, n, versions] for n, kind in enumerate(VIEW_KINDS)}
