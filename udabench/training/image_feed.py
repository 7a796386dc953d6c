"""Batches whose features the backbone has yet to compute."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from udabench.backbones.augmentation import TRAINING
from udabench.backbones.name import VIEW_KINDS
from udabench.finetuning.backbone import TunedBackbone
from udabench.finetuning.images import Pick

Inputs = Callable[[], Tensor]  # gives what the backbone's trained stages take in

_KINDS = (TRAINING, *VIEW_KINDS)


class ImageFeed:
    """The views of one domain's batches. Those of a kind that a loss has used are begun one batch ahead."""

    def __init__(
        self, backbone: TunedBackbone, numbers: Tensor, batches: Iterator[np.ndarray], seed: Sequence[int]
    ) -> None:
        self._backbone, self._numbers, self._seed = backbone, numbers.cpu().numpy(), seed
        self._batches = enumerate(batches)
        self._used: set[str] = set()
        self._ahead: dict[str, Callable[[], Inputs]] = {}

    def next(self) -> dict[str, Inputs]:
        now, self._ahead = self._ahead or self._begun(), self._begun()
        return {kind: partial(self._inputs, kind, start) for kind, start in now.items()}

    def _inputs(self, kind: str, start: Callable[[], Inputs]) -> Tensor:
        self._used.add(kind)
        return start()()

    def _begun(self) -> dict[str, Callable[[], Inputs]]:
        draw, rows = next(self._batches)
        numbers = self._numbers[rows].tolist()
        starts = {kind: cache(partial(self._start, draw, numbers, kind)) for kind in _KINDS}
        for kind in self._used:
            starts[kind]()
        return dict(starts)

    def _start(self, draw: int, numbers: Sequence[int], kind: str) -> Inputs:
        """With a few versions of each image, the epochs take turns at them, whatever the run's seed."""
        if versions := self._backbone.versions:
            version = draw * len(numbers) // len(self._numbers) % versions
            entropies = [(number, version) for number in numbers]
        else:
            entropies = [(*self._seed, draw, place) for place in range(len(numbers))]  # type: ignore[misc]
        seeds = [np.random.SeedSequence((_KINDS.index(kind), *each)).generate_state(1) for each in entropies]
        picks = [Pick(number, kind, int(seed)) for number, (seed,) in zip(numbers, seeds, strict=True)]
        return self._backbone.start_inputs(picks)


class BackbonePass:
    """The features of one batch, or of several in one pass, so that batch norm sees them all."""

    def __init__(self, backbone: TunedBackbone, batches: Sequence[Inputs]) -> None:
        self._backbone, self._batches = backbone, batches
        self._computed: dict[bool, list[Tensor]] = {}  # by the backbone's mode

    def features(self, batch: int = 0) -> Tensor:
        """The pass is made once, and always with a gradient, so that a loss may first read it without."""
        if (training := self._backbone.training) not in self._computed:
            with torch.inference_mode(False), torch.enable_grad():
                inputs = [each() for each in self._batches]
                parts = self._backbone.from_inputs(torch.cat(inputs)).split(list(map(len, inputs)))
                self._computed[training] = [
                    part.clone() for part in parts
                ]  # which a loss may change in place
        return self._computed[training][batch]
