"""Running a backbone over images."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import batched, starmap
from threading import Lock

import joblib
import numpy as np
import torch

from udabench.backbones.backbone import Extractor
from udabench.backbones.cpu_speedups import sped_up_for_cpu
from udabench.backbones.feeders import fed, feeders_for
from udabench.backbones.normalisation import as_bytes, normalised
from udabench.datasets.images import Images
from udabench.devices import laid_out, lay_out_weights, single_threaded
from udabench.errors import UdabenchError

# A batch's features by row, and by row the reason why an image could not be read.
type Encoded = tuple[dict[int, np.ndarray], dict[int, str]]

# The readable rows, their batch, and the reasons for the others.
type _Decoded = tuple[list[int], torch.Tensor | None, dict[int, str]]

PROMPT = "a photo of a {}."

_BATCHES_WORTH_A_FEEDER = 4


class Encoder:
    """Each core decodes a batch and then encodes it. For a GPU, other processes do the decoding."""

    def __init__(self, extractor: Extractor, device: torch.device) -> None:
        self._mixed = device.type == "cuda"
        self.recipe = {
            "weights": _weights_digest(extractor.network),
            "transform": re.sub(r" at 0x\w+", "", " ".join(repr(extractor.transform).split())),
            "precision": "float16" if self._mixed else "float32",
        }
        network = extractor.network.eval()
        self._network = sped_up_for_cpu(network) if device.type == "cpu" else network.to(device)
        lay_out_weights(self._network)
        self._transform, self._as_bytes = extractor.transform, as_bytes(extractor.transform)
        self._encode_text = extractor.encode_text
        self._class_features: dict[str, np.ndarray] = {}
        self._device = device
        self._batch_size = 8 if device.type == "cpu" else 64
        self._turn = nullcontext() if device.type == "cpu" else Lock()  # a GPU takes one batch at a time

    def encode(self, images: Images, rows: Sequence[int]) -> Iterator[Encoded]:
        batches = list(batched(rows, self._batch_size, strict=False))
        decode = partial(self._decode, images)
        with single_threaded():
            if (feeders := min(feeders_for(self._device), len(batches) // _BATCHES_WORTH_A_FEEDER)) > 1:
                yield from starmap(self._encode, fed(decode, batches, feeders))
            else:
                pool = joblib.Parallel(-1, backend="threading", return_as="generator", batch_size=1)
                yield from pool(map(joblib.delayed(lambda batch: self._encode(*decode(batch))), batches))

    @torch.inference_mode()
    def encode_classes(self, classes: Sequence[str]) -> np.ndarray | None:
        """None without a text side. Each name goes alone, so that the others change none of its digits."""
        if not (self._encode_text and classes):
            return None
        with single_threaded():
            for name in set(classes) - self._class_features.keys():
                sentence = PROMPT.format(name.replace("_", " "))
                self._class_features[name] = self._encode_text([sentence])[0].float().cpu().numpy()
        return np.stack([self._class_features[name] for name in classes])

    def _decode(self, images: Images, rows: Sequence[int]) -> _Decoded:
        inputs, unreadable = {}, {}
        for row in rows:
            try:
                image = images.open(row)
            except Exception as error:  # Pillow's decoders raise many kinds
                unreadable[row] = str(error)
            else:
                inputs[row] = self._as_bytes(image)
        return list(inputs), torch.stack(list(inputs.values())) if inputs else None, unreadable

    def _encode(self, rows: list[int], batch: torch.Tensor | None, unreadable: dict[int, str]) -> Encoded:
        return dict(zip(rows, [] if batch is None else self._forward(batch), strict=True)), unreadable

    def _forward(self, batch: torch.Tensor) -> list[np.ndarray]:
        with self._turn:
            try:
                features = self._features(batch, self._mixed)
                if self._mixed and not features.isfinite().all():  # float16 overflowed
                    features = self._features(batch, mixed=False)
            except (RuntimeError, AssertionError) as error:
                raise UdabenchError(
                    f"The backbone fails on inputs of {list(batch.shape)}: {error}"
                ) from error
        if not features.isfinite().all():
            raise UdabenchError("The backbone gives features that are not finite.")
        return list(features.numpy())

    @torch.inference_mode()
    def _features(self, batch: torch.Tensor, mixed: bool) -> torch.Tensor:
        try:
            inputs = normalised(laid_out(batch.to(self._device)), self._transform)
            with torch.autocast("cuda", torch.float16) if mixed else nullcontext():
                return self._network(inputs).flatten(1).float().cpu()
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise
        return torch.cat([self._features(half, mixed) for half in batch.chunk(2)])


def _weights_digest(network: torch.nn.Module) -> str:
    total = hashlib.sha256()
    for tensor in network.state_dict().values():
        total.update(tensor.cpu().flatten().view(torch.uint8).numpy().data)
    return total.hexdigest()
