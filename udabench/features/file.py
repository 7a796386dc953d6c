"""The HDF5 feature file. `feature_cache/README.md` describes the format."""

import hashlib
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from udabench.datasets.dataset import Found
from udabench.datasets.names import ordered
from udabench.errors import UdabenchError
from udabench.home import digest, file_name, write_atomically

FORMAT_VERSION = 1
_LONGEST_NAME = 200  # file systems allow 255


class DamagedFileError(UdabenchError):
    """A feature file cannot be read, or does not match its own digest."""


@dataclass(frozen=True)
class FeatureFile:
    """The description of a file, which is quick to read; `load` reads its rows."""

    path: Path
    rows: int
    width: int
    classes: Sequence[str]  # empty for an unlabelled domain
    facts: Mapping[str, Any]  # the file's attributes

    @classmethod
    def open(cls, path: Path) -> "FeatureFile":
        with _reading(path) as file:
            if (version := file.attrs["format_version"]) > FORMAT_VERSION:
                raise UdabenchError(f"{path} has format {version}, which needs a newer udabench.")
            rows, width = file["features"].shape
            return cls(path, rows, width, _strings(file, "classes"), dict(file.attrs))

    @property
    def domain(self) -> str:
        return self.facts["domain"]

    @property
    def digest(self) -> str:
        """Covers the features, the labels and the class names."""
        return self.facts["digest"]

    @property
    def tuned_on(self) -> str:
        """The domain whose labels the network behind these features has seen, if any."""
        return self.facts.get("tuned_on", "")

    @property
    def extracted(self) -> bool:
        return "weights" in self.facts

    def strings(self, name: str) -> list[str]:
        with _reading(self.path) as file:
            return _strings(file, name)

    def labels(self) -> np.ndarray:
        with _reading(self.path) as file:
            return file["labels"][:]

    def restamp(self, signature: str) -> None:
        """Replace the file by a copy with another `signature`."""
        content = io.BytesIO(self.path.read_bytes())
        with h5py.File(content, "r+") as file:
            file.attrs["signature"] = signature
        write_atomically(self.path, content.getbuffer())

    def found(self) -> Found:
        return Found(
            self.domain, self.rows, self.classes, self.strings("paths"), self.facts.get("images", "")
        )

    def load(self) -> tuple[np.ndarray, np.ndarray]:
        """The features, and each row's index into `classes`."""
        with _reading(self.path) as file:
            if file.attrs["digest"] != self.digest:
                raise UdabenchError(f"{self.path} was replaced while in use. Run the command again.")
            features, labels = file["features"][:], file["labels"][:]
        if _digest(features, labels, self.classes) != self.digest:
            if not self.extracted:
                raise DamagedFileError(f"{self.path} is damaged. Import it again, with --replace.")
            self.path.unlink(missing_ok=True)
            raise DamagedFileError(f"{self.path} was damaged. Run the command again to rebuild it.")
        return features, labels


def feature_path(folder: Path, dataset: str, *names: str) -> Path:
    if len(name := file_name(dataset, *names)) > _LONGEST_NAME:
        name = name[: _LONGEST_NAME - 16] + digest(name)[:16]
    return folder / f"{name}.h5"


def readable_files(folder: Path, pattern: str = "*.h5") -> Iterator[FeatureFile]:
    for path in sorted(folder.glob(pattern)):
        with suppress(UdabenchError):
            yield FeatureFile.open(path)


def write_features(
    path: Path, features: np.ndarray, labels: Sequence[str], facts: Mapping[str, Any], **lists: Sequence[str]
) -> FeatureFile:
    """Write a whole file at once. `labels` are class names; `lists` become string datasets."""
    features = np.ascontiguousarray(features, np.float32)
    classes = ordered(labels)
    index = {name: number for number, name in enumerate(classes)}
    numbers = np.array([index[name] for name in labels], np.int64)
    content = io.BytesIO()  # HDF5 does not recover from a failed write, so it never sees the disk
    with h5py.File(content, "w") as file:
        file.attrs.update(facts, format_version=FORMAT_VERSION, digest=_digest(features, numbers, classes))
        file["features"], file["labels"] = features, numbers
        for name, strings in {"classes": classes, **lists}.items():
            encoded = [string.encode(errors="surrogateescape") for string in strings]
            file.create_dataset(name, data=np.array(encoded, object), dtype=h5py.string_dtype())
    write_atomically(path, content.getbuffer())
    return FeatureFile.open(path)


def _digest(features: np.ndarray, labels: np.ndarray, classes: Sequence[str]) -> str:
    return digest(features.shape, [hashlib.sha256(a.data).hexdigest() for a in (features, labels)], classes)


def _strings(file: h5py.File, name: str) -> list[str]:
    return file[name].asstr(errors="surrogateescape")[:].tolist() if name in file else []


@contextmanager
def _reading(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False) as file:  # files are replaced, never changed in place
            yield file
    except (OSError, KeyError, ValueError, RuntimeError) as error:
        raise DamagedFileError(f"{path} is damaged or not a udabench feature file: {error}") from error
