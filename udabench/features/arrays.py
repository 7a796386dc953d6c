"""Features in files of named arrays: NumPy, MATLAB and HDF5. Nothing is ever unpickled."""

import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import h5py
import numpy as np

from udabench.datasets.names import plain
from udabench.errors import some
from udabench.features.rows import LABEL_NAMES, PATH_NAMES, Reading, Rows, check_size

Arrays = dict[str, np.ndarray]

_FEATURE_NAMES = ("features", "fts", "feas", "fea", "feats", "feat", "x", "embeddings", "data")
_CLASS_NAMES = ("classes", "classnames")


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

    return {"features": _dense(scipy.sparse.load_npz(path))}


def load_mat(path: Path) -> Arrays:
    if h5py.is_hdf5(path):  # version 7.3, which stores columns first
        return {name: array.T for name, array in load_hdf5(path).items()}
    import scipy.io

    def plain_array(value: np.ndarray) -> np.ndarray:
        if not isinstance(value, np.ndarray):
            return _dense(value)
        return np.array([str(cell.squeeze()) for cell in value.flat]) if value.dtype == object else value

    check_size([sum(np.prod(shape) for _, shape, _ in scipy.io.whosmat(path))])
    return {name: plain_array(value) for name, value in scipy.io.loadmat(path).items() if name[:2] != "__"}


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


def array_rows(arrays: Arrays, reading: Reading) -> Rows:
    """Find the features, labels, paths and class names by their usual names, or else by their shapes."""
    arrays = {name: array for name, array in arrays.items() if array.size}
    every = some(f"{name} {array.shape}" for name, array in arrays.items()) or "none"

    def take(chosen: str | None, usual: Sequence[str], fits: Callable, option: str) -> np.ndarray | None:
        names = [chosen] if chosen else _named(arrays, usual) or [n for n in arrays if fits(arrays[n])]
        if len(names) > 1 or (chosen and chosen not in arrays):
            raise ValueError(f"name the array with the {usual[0]} by {option}. Its arrays: {every}")
        return arrays.pop(names[0]) if names else None

    features = take(reading.features_key, _FEATURE_NAMES, _is_matrix, "--features-key")
    if features is None:
        raise ValueError(f"it has no matrix of features. Its arrays: {every}")
    if features.ndim > 2:  # pooled maps, such as (rows, 2048, 1, 1)
        features = features.reshape(features.shape[0], *(size for size in features.shape[1:] if size > 1))
    paths, classes = _pop_names(arrays, PATH_NAMES), _pop_names(arrays, _CLASS_NAMES)
    labels = None
    if reading.label_column != "none" and not reading.width:
        sizes = features.shape
        labels = take(reading.label_column, LABEL_NAMES, lambda a: a.size in sizes, "--label-column")
    rows = Rows(features, np.array([]) if labels is None else labels, paths, classes=classes)
    return upright(rows, reading.width)


def upright(rows: Rows, width: int | None) -> Rows:
    """Turn features that have a column, not a row, for each label."""
    shape, count = rows.features.shape, rows.labels.size or len(rows.paths)
    turned = len(shape) == 2 and (shape[0] != count == shape[1] or shape[1] != width == shape[0])
    return Rows(rows.features.T, rows.labels, rows.paths, classes=rows.classes) if turned else rows


def _named(arrays: Mapping[str, np.ndarray], usual: Sequence[str]) -> list[str]:
    """The arrays with the most usual of the names, in any letter case or HDF5 group."""
    matches = ([name for name in arrays if plain(name.rpartition("/")[2]) == key] for key in usual)
    return next(filter(None, matches), [])


def _pop_names(arrays: Arrays, usual: Sequence[str]) -> list[str]:
    """MATLAB pads the rows of a character matrix with spaces."""
    found = _named(arrays, usual)
    return [str(name).rstrip() for name in arrays.pop(found[0]).astype(str).flat] if found else []


def _is_matrix(array: np.ndarray) -> bool:
    return array.dtype.kind in "biuf" and array.squeeze().ndim > 1


def _dense(sparse: np.ndarray) -> np.ndarray:
    check_size(sparse.shape)
    return sparse.astype(np.float32).toarray()  # type: ignore[attr-defined]
