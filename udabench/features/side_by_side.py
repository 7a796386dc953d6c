"""Feature files seen as one: the backbones of `a+b` side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from udabench.datasets.names import align
from udabench.errors import UdabenchError
from udabench.features.file import FeatureFile
from udabench.home import digest


@dataclass(frozen=True)
class SideBySide(FeatureFile):
    """The same rows as several backbones see them, each at unit length. `path` is the first part's."""

    parts: Sequence[FeatureFile]

    def load(self) -> tuple[np.ndarray, np.ndarray]:
        blocks, labels = zip(*(part.load() for part in self.parts), strict=True)
        for block in blocks:
            block /= np.linalg.norm(block, axis=1, keepdims=True).clip(1e-12)
        return np.hstack(blocks), labels[0]

    def class_features(self) -> np.ndarray | None:
        blocks = [part.class_features() for part in self.parts]
        for number, (part, block) in enumerate(zip(self.parts, blocks, strict=True)):
            blocks[number] = None if block is None else block[align(self.classes, part.classes)]
        return names_side_by_side(blocks, [part.width for part in self.parts])


def names_side_by_side(blocks: Sequence[np.ndarray | None], widths: Sequence[int]) -> np.ndarray | None:
    """Each backbone's features of the class names at unit length, or zeros where it has no text side."""
    found = {n: b / np.linalg.norm(b, axis=1, keepdims=True) for n, b in enumerate(blocks) if b is not None}
    if not found:
        return None
    classes = len(next(iter(found.values())))
    return np.hstack([found.get(n, np.zeros((classes, width), np.float32)) for n, width in enumerate(widths)])


def side_by_side(parts: Sequence[FeatureFile]) -> FeatureFile:
    first = parts[0]
    if len(parts) == 1:
        return first
    _check_joinable(parts)
    facts = {
        **first.facts,
        "digest": joint_digest([part.digest for part in parts]),
        "tuned_on": max(part.tuned_on for part in parts),
        "remark": " ".join(part.remark for part in parts if part.remark),
    }
    width = sum(part.width for part in parts)
    return SideBySide(first.path, first.rows, width, first.classes, facts, categories={}, parts=parts)


def joint_digest(parts: Sequence[str]) -> str:
    return digest(parts) if len(parts) > 1 else parts[0]


def named_in_records(file: FeatureFile) -> str:
    """A domain has other features for each source that they were fine-tuned on."""
    return f"{file.domain}, tuned on {file.tuned_on}" if file.tuned_on else file.domain


def _check_joinable(parts: Sequence[FeatureFile]) -> None:
    file_names, labels = set(), set()
    for part in parts:
        if part.facts["format_version"] > 1:
            backbone = part.facts["backbone"]
            raise UdabenchError(f"{backbone} has categories or gaps, so it cannot be joined by `+`.")
        if paths := part.strings("paths"):
            file_names.add(tuple(path.rpartition("/")[2] for path in paths))
        numbers = np.array(align(part.classes, parts[0].classes), int)
        labels.add((part.rows, numbers[part.labels()].tobytes()))
    if len(file_names) > 1 or len(labels) > 1:
        backbones = " and ".join(part.facts["backbone"] for part in parts)
        raise UdabenchError(f"{backbones} do not hold the same rows of {parts[0].domain} in the same order.")
