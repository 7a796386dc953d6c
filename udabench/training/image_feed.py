"""Batches whose features the backbone has yet to compute."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import islice, starmap, tee

import numpy as np
import torch
from torch import Tensor

from udabench.backbones.augmentation import TRAINING
from udabench.backbones.name import VIEW_KINDS
from udabench.finetuning.backbone import TunedBackbone
from udabench.finetuning.images import Pick

type Inputs = Callable[[], Tensor]  # gives what the backbone's trained stages take in

_KINDS = (TRAINING, *VIEW_KINDS)


class ImageFeed:
    """The views of one domain's batches. Once a loss has used a kind, a GPU has it prepared ahead."""

    def __init__(
        self, backbone: TunedBackbone, numbers: Tensor, batches: Iterator[np.ndarray], seed: Sequence[int]
    ) -> None:
        self._backbone = backbone
        self._picks = partial(_picks, numbers.cpu().numpy(), backbone.versions, seed)
        self._draws: Iterator[tuple[int, np.ndarray]] = enumerate(batches)
        self._streams: dict[str, tuple[int, Iterator[Inputs]]] = {}  # by kind, with the draw that comes next

    def next(self) -> dict[str, Inputs]:
        self._draws, *copies = tee(self._draws, 1 + len(_KINDS))
        draw, _ = next(self._draws)
        return {
            kind: cache(partial(self._inputs, kind, draw, coming))
            for kind, coming in zip(_KINDS, copies, strict=True)
        }

    def close(self) -> None:
        self._streams.clear()

    def _inputs(self, kind: str, draw: int, coming: Iterator[tuple[int, np.ndarray]]) -> Tensor:
        if kind not in self._streams or draw < self._streams[kind][0]:
            self._streams[kind] = draw, self._backbone.inputs(starmap(partial(self._picks, kind), coming))
        due, stream = self._streams[kind]
        self._streams[kind] = draw + 1, stream
        return next(islice(stream, draw - due, None))()


def _picks(
    all_numbers: np.ndarray, versions: int, seed: Sequence[int], kind: str, draw: int, rows: np.ndarray
) -> list[Pick]:
    """With a few versions of each image, the epochs take turns at them, whatever the run's seed."""
    numbers = all_numbers[rows].tolist()
    if versions:
        version = draw * len(numbers) // len(all_numbers) % versions
        entropies = [(number, version) for number in numbers]
    else:
        entropies = [(*seed, draw, place) for place in range(len(numbers))]  # type: ignore[misc]
    seeds = [np.random.SeedSequence((_KINDS.index(kind), *each)).generate_state(1) for each in entropies]
    return [Pick(number, kind, int(own)) for number, (own,) in zip(numbers, seeds, strict=True)]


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
