"""`udabench import`: ready-made features. Being the user's data, they live in `data/`, not the cache."""

import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from udabench.datasets.dataset import Dataset, Found
from udabench.datasets.local import declaration, warn_of_mismatches
from udabench.datasets.names import align, ordered
from udabench.errors import UdabenchError, UsageError, some, unknown
from udabench.features.file import FeatureFile, feature_path, readable_files, write_features
from udabench.features.label import Label
from udabench.home import data_folder, file_name
from udabench.plugins.registry import PluginFiles, Registry


@dataclass(frozen=True)
class Rows:
    features: np.ndarray
    labels: list[str]  # class names; empty without labels
    paths: list[str]


def import_features(
    name: str,
    backbone: str,
    files: Mapping[str, str | Path],
    *,
    replace: bool = False,
    plugins: PluginFiles = (),
) -> list[FeatureFile]:
    """Store one `.npz` a domain as the features called `backbone`. All are checked before any is kept."""
    dataset, label = declaration(name, Registry(plugins)), str(Label.parse(backbone))
    domains = {
        _domain_name(domain, dataset): _read_npz(Path(file), dataset) for domain, file in files.items()
    }
    paths = {domain: feature_path(imports_folder(), name, domain, label) for domain in domains}
    if not replace and (taken := [domain for domain, path in paths.items() if path.exists()]):
        raise UdabenchError(f"{name} already has {label} features of {some(taken)}. Pass --replace.")

    others = [file for file in imported_files(name, label) if file.domain not in domains]
    widths = {file.domain: file.width for file in others}
    widths |= {domain: rows.features.shape[1] for domain, rows in domains.items()}
    if len(set(widths.values())) > 1:
        raise UdabenchError(
            f"Domains differ in width: {some(f'{d} has {w} columns' for d, w in widths.items())}."
        )
    found = [
        Found(d, len(rows.features), ordered(rows.labels), rows.paths, "") for d, rows in domains.items()
    ]
    warn_of_mismatches(dataset, found + [file.found() for file in others])

    facts = {"dataset": name, "backbone": label}
    return [
        write_features(
            paths[domain], rows.features, rows.labels, facts | {"domain": domain}, paths=rows.paths
        )
        for domain, rows in domains.items()
    ]


def imports_folder() -> Path:
    return data_folder() / "imported"


def imported_datasets() -> set[str]:
    return {file.facts["dataset"] for file in readable_files(imports_folder())}


def imported_files(dataset: str, backbone: str | None = None) -> list[FeatureFile]:
    files = map(FeatureFile.open, sorted(imports_folder().glob(f"{file_name(dataset)}--*.h5")))
    return [f for f in files if f.facts["dataset"] == dataset and backbone in (None, f.facts["backbone"])]


def _domain_name(name: str, dataset: Dataset) -> str:
    if not dataset.domains:
        return name
    if (index := align([name], dataset.domain_names)[0]) < 0:
        raise unknown(f"{dataset.name} domain", name, dataset.domain_names)
    return dataset.domain_names[index]


def _read_npz(path: Path, dataset: Dataset) -> Rows:
    if not path.is_file():
        raise UsageError(f"There is no file {path}.")
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            if "features" not in archive:
                raise ValueError(f"it has no array 'features', only: {some(archive.files)}")
            features = _matrix(archive["features"])
            labels, paths = (_column(archive, key, len(features)) for key in ("labels", "paths"))
            classes = archive["classes"].astype(str).tolist() if "classes" in archive else []
        return Rows(features, _class_names(labels, classes, dataset), paths.astype(str).tolist())
    except (ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise UdabenchError(f"Cannot import {path}: {error}.") from error


def _matrix(array: np.ndarray) -> np.ndarray:
    if array.ndim != 2 or not array.size or array.dtype.kind not in "biuf":
        raise ValueError(f"'features' must be numbers in rows and columns, not {array.dtype} {array.shape}")
    with np.errstate(over="ignore"):
        features = array.astype(np.float32)
    if len(bad := np.argwhere(~np.isfinite(features))):
        row, column = bad[0]
        raise ValueError(f"features[{row}, {column}] is {array[row, column]}, not a finite float32")
    return features


def _column(archive: Mapping[str, np.ndarray], key: str, rows: int) -> np.ndarray:
    if key not in archive:
        return np.array([])
    if (column := archive[key].ravel()).size != rows:
        raise ValueError(f"it has {rows} rows of features but {column.size} {key}")
    return column


def _class_names(labels: np.ndarray, classes: list[str], dataset: Dataset) -> list[str]:
    if len(np.unique(labels)) == 1:
        raise ValueError("its labels name a single class; two are the least")
    if labels.dtype.kind in "US" or not labels.size:
        return labels.astype(str).tolist()
    if not np.isfinite(labels).all() or (labels % 1).any():
        raise ValueError("its labels must be whole numbers or class names")
    numbers = labels.astype(np.int64)
    if not (classes := classes or list(dataset.classes)):
        return numbers.astype(str).tolist()
    if numbers.min() < 0 or numbers.max() >= len(classes):
        span = f"{numbers.min()} to {numbers.max()}"
        raise ValueError(f"its labels run from {span}, but the classes from 0 to {len(classes) - 1}")
    return [classes[number] for number in numbers]
