"""The HDF5 feature file. `feature_cache/README.md` describes the format."""

import hashlib
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from udabench.console import warn_once
from udabench.datasets.dataset import DomainSummary
from udabench.datasets.names import ordered
from udabench.errors import UdabenchError
from udabench.home import cache_folder, digest, file_name
from udabench.writing import write

FORMAT_VERSION = 2  # of a file with categories or gaps; any other is still of format 1
LONGEST_NAME = 200  # file systems allow 255


class DamagedFileError(UdabenchError):
    """A feature file cannot be read, or does not match its own digest."""


@dataclass(frozen=True)
class FeatureFile:
    """One domain's features on disk: `rows` of them, each `width` wide, with the class names `classes`.

    `facts` holds the attributes that feature_cache/README.md lists. Only `load` reads the rows.
    """

    path: Path
    rows: int
    width: int
    classes: Sequence[str]  # empty for an unlabelled domain
    facts: Mapping[str, Any]
    categories: Mapping[int, Sequence[str]]  # by column, the names that its codes stand for

    @classmethod
    def open(cls, path: Path) -> FeatureFile:
        with _reading(path) as file:
            if (version := file.attrs["format_version"]) > FORMAT_VERSION:
                raise UdabenchError(f"{path} has format {version}, which needs a newer udabench.")
            rows, width = file["features"].shape
            facts = dict(file.attrs)
            for name in _needed_facts(path, facts):
                if not isinstance(facts.get(name), str):
                    raise ValueError(f"it has no attribute '{name}' of text")
            if (labels := file["labels"].shape) not in ((rows,), (0,)):
                raise ValueError(f"it has {rows} rows, and labels of shape {labels}")
            classes = _strings(file, "classes")
            if labels != (0,) and not classes:
                raise ValueError("it has labels, but no 'classes'")
            entries = map(json.loads, _strings(file, "categories"))
            categories = {int(column): names for column, *names in entries}
            return cls(path, rows, width, classes, facts, categories)

    @property
    def domain(self) -> str:
        return self.facts["domain"]

    @property
    def digest(self) -> str:
        """Covers the features, the labels, the class names and any features of those."""
        return self.facts["digest"]

    @property
    def tuned_on(self) -> str:
        """The domain whose labels the network behind these features has seen, if any."""
        return self.facts.get("tuned_on", "")

    @property
    def extracted(self) -> bool:
        return "weights" in self.facts

    @property
    def remark(self) -> str:
        """What a reader of a table must know about it, if anything."""
        return str(self.facts.get("remark", ""))

    def strings(self, name: str) -> list[str]:
        with _reading(self.path) as file:
            return _strings(file, name)

    def labels(self) -> np.ndarray:
        with _reading(self.path) as file:
            return file["labels"][:]

    def class_features(self) -> np.ndarray | None:
        """Read the class names' features, of shape (classes, width), if the backbone has a text side."""
        with _reading(self.path) as file:
            return file["class_features"][:] if "class_features" in file else None

    def restamp(self, signature: str) -> None:
        """Replace the file by a copy with another `signature`."""
        content = io.BytesIO(self.path.read_bytes())
        with h5py.File(content, "r+") as file:
            file.attrs["signature"] = signature
        write(self.path, content.getbuffer())

    def summary(self) -> DomainSummary:
        content = self.facts.get("images", "")
        return DomainSummary(self.domain, self.rows, self.classes, self.strings("paths"), content)

    def load(self) -> tuple[np.ndarray, np.ndarray]:
        """Read the features, of shape (rows, width), and each row's index into `classes`."""
        with _reading(self.path) as file:
            if file.attrs["digest"] != self.digest:
                raise UdabenchError(f"{self.path} was replaced while in use. Run the command again.")
            features, labels = file["features"][:], file["labels"][:]
        if _digest(features, labels, self.classes, self.categories, self.class_features()) != self.digest:
            if not self.extracted:
                raise DamagedFileError(f"{self.path} is damaged. Import it again, with --replace.")
            self.path.unlink(missing_ok=True)
            raise DamagedFileError(f"{self.path} was damaged. Run the command again to rebuild it.")
        return features, labels


def feature_path(folder: Path, dataset: str, *names: str) -> Path:
    """`names` are the domain, the backbone and any `tuned_on`."""
    if "---" in "--".join((dataset, *names)):  # 0.1.0 named such a file otherwise, and it stays where it is
        for file in readable_files(folder.glob("*.h5")):
            held = file.facts["dataset"], file.domain, file.facts["backbone"], *filter(None, [file.tuned_on])
            if held == (dataset, *names):
                return file.path
    return folder / f"{file_name(dataset, *names, limit=LONGEST_NAME)}.h5"


def cached_files() -> list[FeatureFile]:
    return list(readable_files(cache_folder().glob("*.h5")))


def readable_files(paths: Iterable[Path]) -> Iterator[FeatureFile]:
    for path in sorted(paths):
        try:
            yield FeatureFile.open(path)
        except UdabenchError as error:
            if path.exists():  # if not, another process has just deleted it
                warn_once(f"{str(error).rstrip('.')}. It is ignored.")


def as_hdf5(
    features: np.ndarray,
    labels: Sequence[str],
    facts: Mapping[str, Any],
    categories: Mapping[int, Sequence[str]] = {},
    class_features: np.ndarray | None = None,
    /,
    **lists: Sequence[str],
) -> memoryview:
    """A whole file's content. `labels` are class names; `lists` become string datasets."""
    features = np.ascontiguousarray(features, np.float32)
    classes = ordered(labels)
    index = {name: number for number, name in enumerate(classes)}
    numbers = np.fromiter(map(index.__getitem__, labels), np.int64, len(labels))
    content = io.BytesIO()  # HDF5 does not recover from a failed write, so it never sees the disk
    with h5py.File(content, "w") as file:
        file.attrs.update(facts, digest=_digest(features, numbers, classes, categories, class_features))
        file.attrs["format_version"] = FORMAT_VERSION if categories or np.isnan(features.min()) else 1
        if categories:
            lists["categories"] = [json.dumps([column, *names]) for column, names in categories.items()]
        file["features"], file["labels"] = features, numbers
        if class_features is not None:
            file["class_features"] = class_features
        for name, strings in {"classes": classes, **lists}.items():
            encoded = [string.encode(errors="surrogateescape") for string in strings]
            file.create_dataset(name, data=np.array(encoded, object), dtype=h5py.string_dtype())
    return content.getbuffer()


def _needed_facts(path: Path, facts: Mapping[str, Any]) -> list[str]:
    if path.suffix == ".part":  # of an unfinished extraction
        return ["digest"]
    needed = ["digest", "dataset", "domain", "backbone"]
    if "tuned_on" in facts:
        needed.append("tuned_on")
    if "weights" in facts or path.parent == cache_folder():
        needed += ["weights", "transform", "precision", "revision", "images", "listing", "signature"]
    return needed


def _digest(
    features: np.ndarray,
    labels: np.ndarray,
    classes: Sequence[str],
    categories: Mapping[int, Sequence[str]],
    class_features: np.ndarray | None,
) -> str:
    arrays = [array for array in (features, labels, class_features) if array is not None]
    hashes = [hashlib.sha256(array.data).hexdigest() for array in arrays]
    return digest(features.shape, hashes, classes, *sorted(categories.items()))


def _strings(file: h5py.File, name: str) -> list[str]:
    return file[name].asstr(errors="surrogateescape")[:].tolist() if name in file else []


@contextmanager
def _reading(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False) as file:  # files are replaced, never changed in place
            yield file
    except (OSError, KeyError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise DamagedFileError(f"{path} is damaged or not a udabench feature file: {error}") from error
