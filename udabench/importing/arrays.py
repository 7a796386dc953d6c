"""Features among named arrays: NumPy, MATLAB, HDF5 and torch. Nothing is ever unpickled."""

import pickle
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from udabench.datasets.names import ID_NAMES, LABEL_NAMES, plain
from udabench.errors import first_few
from udabench.importing.request import ReadRequest
from udabench.importing.rows import NO_LABELS, Rows, check_size

type Arrays = dict[str, np.ndarray]

_FEATURE_NAMES = ("features", "fts", "feas", "fea", "feats", "feat", "x", "embeddings", "data")
_CLASS_NAMES = ("classes", "classnames")
_HOW_TO_NAME = "features by --features-key or, where domains share a file, as FILE:FEATURES,LABELS"


def load_npy(path: Path) -> Arrays:
    mapped = np.lib.format.open_memmap(path, mode="r")
    check_size(mapped.shape)
    return {"features": np.array(mapped)}


def load_npz(path: Path) -> Arrays:
    with zipfile.ZipFile(path) as members:
        check_size([sum(member.file_size for member in members.infolist()) // 8])
    with np.load(path, allow_pickle=False) as archive:
        if not {"format", "shape", "data"} <= set(archive):
            return dict(archive)
    import scipy.sparse

    return {"features": as_array(scipy.sparse.load_npz(path))}


def load_mat(path: Path) -> Arrays:
    if h5py.is_hdf5(path):  # version 7.3, which stores columns first
        return {name: array.T for name, array in load_hdf5(path).items()}
    import scipy.io

    def plain_array(value: np.ndarray) -> np.ndarray:
        if not isinstance(value, np.ndarray):
            return as_array(value)
        return np.array([str(cell.squeeze()) for cell in value.flat]) if value.dtype == object else value

    check_size([sum(np.prod(shape) for _, shape, _ in scipy.io.whosmat(path))])
    arrays = scipy.io.loadmat(path, spmatrix=False)
    return {name: plain_array(value) for name, value in arrays.items() if name[:2] != "__"}


def load_hdf5(path: Path) -> Arrays:
    arrays = {}

    def visit(name: str, item: object) -> None:
        if not isinstance(item, h5py.Dataset) or name.startswith("#") or not item.shape:
            return
        check_size(item.shape)
        if h5py.check_string_dtype(item.dtype):
            arrays[name] = item.asstr("utf-8")[()].astype(str)
        elif h5py.check_ref_dtype(item.dtype):  # a MATLAB cell array of text
            arrays[name] = np.array(["".join(map(chr, file[cell][()].flat)) for cell in item[()].flat])
        else:
            arrays[name] = item[()]

    with h5py.File(path, "r", locking=False) as file:
        file.visititems(visit)
    return arrays


def load_torch(path: Path) -> Arrays:
    import torch

    def named(value: Any, name: str) -> Iterator[tuple[str, Any]]:
        if isinstance(value, tuple | list) and any(map(torch.is_tensor, value)):
            value = dict(enumerate(value))
        if isinstance(value, Mapping):
            for key, inner in value.items():
                yield from named(inner, f"{name}/{key}" if name else str(key))
        elif torch.is_tensor(value) or isinstance(value, tuple | list):
            yield name or "features", as_array(value)

    try:
        return dict(named(torch.load(path, "cpu", weights_only=True), ""))
    except pickle.UnpicklingError:
        raise ValueError("it holds more than tensors, lists and dicts, or is damaged") from None


def as_array(values: Any) -> np.ndarray:
    """A dense copy of a tensor, a sparse matrix or anything else that NumPy takes."""
    check_size(getattr(values, "shape", ()))
    if hasattr(values, "to_dense") and hasattr(values, "detach"):
        values = values.detach().cpu().to_dense()
        values = (values.float() if values.is_floating_point() else values).numpy()
    return values.astype(np.float32).toarray() if hasattr(values, "toarray") else np.array(values)


def array_rows(arrays: Arrays, request: ReadRequest, count: int = 0) -> Rows:
    """Find the features, labels and names by their usual names. `count` is that of labels from elsewhere."""
    arrays = {name: array for name, array in arrays.items() if array.size}
    every = first_few((f"{name} {array.shape}" for name, array in arrays.items()), 10) or "none"

    def take(candidates: Sequence[str], how: str) -> np.ndarray:
        if len(candidates) != 1 or candidates[0] not in arrays:
            raise ValueError(f"name the array with the {how}. Its arrays: {every}")
        return arrays.pop(candidates[0])

    matrices = [name for name, a in arrays.items() if a.dtype.kind in "biuf" and a.squeeze().ndim > 1]
    likeliest = _named(arrays, _FEATURE_NAMES) or matrices or list(arrays)
    features = take([request.features_key] if request.features_key else likeliest, _HOW_TO_NAME)
    domain = [request.domain_column] if request.domain_column else []
    domains = take(domain, "domains by --domain-column") if domain else None
    paths, classes = _pop_names(arrays, ID_NAMES), _pop_names(arrays, _CLASS_NAMES)

    labels, label_name = NO_LABELS, request.label_column or ""
    column = None if label_name in arrays else _place_of(label_name)
    if request.labelled and label_name != "none" and column is None:
        candidates = [label_name] if label_name else _named(arrays, LABEL_NAMES)
        if candidates:
            labels, label_name = take(candidates, "labels by --label-column"), candidates[0]
        elif any(array.size in features.shape for array in arrays.values()):
            raise ValueError(
                f"its labels have no usual name: pass --label-column with one of {every}, or none"
            )
    count = label_count(labels) or count or len(paths)
    features, columns = _flattened(_upright(features, count, request.transpose))
    has_only_features = request.known and features.shape[1:] == (request.known.width,)
    if column is not None and features.ndim == 2 and not has_only_features:
        label_name = f"column {column % features.shape[1] + 1}"
        labels = features[:, column] if request.labelled else NO_LABELS
        features = np.delete(features, column, axis=1)
    return Rows(
        features,
        labels,
        label_name,
        classes=classes,
        paths=paths,
        domains=domains,
        columns=columns,
        left_out=[*arrays, *domain],
    )


def label_count(labels: np.ndarray) -> int:
    """They may be one-hot, or lie in a single row."""
    return labels.size if labels.squeeze().ndim < 2 else len(labels)


def _place_of(column: str) -> int | None:
    return int(column) - 1 if column.isdecimal() and int(column) else {"first": 0, "last": -1}.get(column)


def _upright(features: np.ndarray, count: int, transpose: bool) -> np.ndarray:
    """With a row a sample. Where the number of labels fits only one way round, that decides."""
    if count - 1 in features.shape and count not in features.shape:  # with the labels' header
        count -= 1
    if features.ndim > 1 and count and (len(features) == count) != (features.shape[-1] == count):
        transpose = len(features) != count and (transpose or features.ndim == 2)
    return np.moveaxis(features, -1, 0) if transpose else features


def _flattened(features: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Windows of (channels, time) become rows. Their columns are named, so that other shapes do not fit."""
    if features.ndim < 3:
        return features, []
    shape = [size for size in features.shape[1:] if size > 1]
    names = [str(list(place)) for place in np.ndindex(*shape)] if len(shape) > 1 else []
    return features.reshape(len(features), -1), names


def _named(arrays: Mapping[str, np.ndarray], usual: Sequence[str]) -> list[str]:
    """The arrays with the most usual of the names, in any letter case or HDF5 group."""
    matches = ([name for name in arrays if plain(name.rpartition("/")[2]) == key] for key in usual)
    return next(filter(None, matches), [])


def _pop_names(arrays: Arrays, usual: Sequence[str]) -> list[str]:
    """MATLAB pads the rows of a character matrix with spaces."""
    found = _named(arrays, usual)
    return [str(name).rstrip() for name in arrays.pop(found[0]).astype(str).flat] if found else []
