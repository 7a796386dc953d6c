"""Parts of the extraction benchmark: `python -m benchmarks.extraction plain|rates FOLDER BACKBONE DEVICE`."""

import json
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks import plain_loops
from udabench.backbones.builtin import Timm
from udabench.backbones.encoder import Encoder
from udabench.datasets.folders import read_domain


def plain(folder: str, backbone: str, device: str, output: str) -> None:
    np.save(output, plain_loops.extract(Path(folder), backbone, device).numpy())


def rates(folder: str, backbone: str, device: str) -> None:
    """Images a second as udabench extracts them, and with decoding and transforms taken away."""
    images, extractor = read_domain(Path(folder)), Timm(backbone).load("native", None)
    ready = extractor.transform(images.open(0))

    class Decoded:
        def open(self, row: int) -> None:
            return None

    def rate(encoder: Encoder, source: object) -> float:
        rows = range(0, len(images.names), 3 if device == "cpu" else 1)
        list(encoder.encode(source, rows[:16]))
        started = time.perf_counter()
        list(encoder.encode(source, rows))
        return round(len(rows) / (time.perf_counter() - started), 1)

    whole = rate(Encoder(extractor, torch.device(device)), images)
    bare = rate(Encoder(replace(extractor, transform=lambda _: ready), torch.device(device)), Decoded())
    print(json.dumps({"Ours, images/s": whole, "Network alone, images/s": bare}))


if __name__ == "__main__":
    torch.multiprocessing.set_start_method("fork")  # the quickest way to start the peer's workers
    {"plain": plain, "rates": rates}[sys.argv[1]](*sys.argv[2:])
