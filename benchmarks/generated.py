"""Comparisons on generated images and a network of random weights, which need no download."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import joblib
import numpy as np
from PIL import Image

from benchmarks.measure import Measured, measure, udabench

_CLASSES, _SIDE = 10, 300  # the side is that of Office-31's amazon


def _write_class(folder: Path, domain: str, label: int, count: int) -> None:
    pattern = np.random.default_rng(label).integers(0, 160, (4, 4, 3)).repeat(8, 0).repeat(8, 1)
    rng, folder = np.random.default_rng([ord(domain), label]), folder / domain / str(label)
    folder.mkdir(parents=True)
    for number in range(count):
        pixels = (pattern + rng.integers(0, 96, pattern.shape)).astype(np.uint8)
        Image.fromarray(pixels).resize((_SIDE, _SIDE)).save(folder / f"{number}.jpg", quality=90)


def write_pictures(folder: Path, count: int) -> None:
    """Two domains, `a` and `b`, of so many JPEG files each."""
    write = joblib.delayed(_write_class)
    joblib.Parallel(-1)(write(folder, d, c, count // _CLASSES) for d in "ab" for c in range(_CLASSES))


@dataclass
class Pictures:
    """Two domains of JPEG files, as the dataset `pictures` of a home."""

    home: Path
    count: int  # in each domain
    architecture: str
    side: int
    device: str

    @cached_property
    def folder(self) -> Path:
        folder = self.home / "pictures"
        write_pictures(folder, self.count)
        udabench("data", "add", "pictures", folder, home=self.home)
        return folder

    @cached_property
    def weights(self) -> Path:
        import timm
        from safetensors.torch import save_file

        file = self.home / "weights.safetensors"
        save_file(timm.create_model(self.architecture, num_classes=0).state_dict(), file)
        return file

    @property
    def _options(self) -> list[str]:
        return ["--backbone", f"{self.architecture}:{self.weights}@{self.side}", "--device", self.device]

    def extracted(self) -> Measured:
        return udabench("extract", "--dataset", self.folder.name, *self._options, home=self.home)

    def extracted_plainly(self) -> Measured:
        network = f"{self.architecture}:{self.weights}@{self.side}"
        arguments = "plain", self.folder, network, self.device, self.home / "plain.npy"
        return measure(["-m", "benchmarks.extraction", *arguments], self.home)

    def fine_tuned(self, part: str, steps: int, settings: str = "precision=float32") -> Measured:
        """Call `extracted` first, or its time counts too."""
        method = f"dann:finetune={part},steps={steps},{settings}"
        task = "--suite", self.folder.name, "--task", "a:b", "--seeds", 1, "--format", "json"
        return udabench("run", method, *task, *self._options, home=self.home)

    def fine_tuned_plainly(self, part: str, steps: int) -> Measured:
        arguments = self.folder, self.architecture, self.weights, self.side, part, steps, self.device
        return measure(["-m", "benchmarks.plain_finetuning", *arguments], self.home)
