"""MNIST, USPS, SVHN and MNIST-M, read from their official files."""

import gzip
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from udabench.datasets.images import Images, PackedImages
from udabench.datasets.lists import read_list
from udabench.errors import UdabenchError, first_few


def _mnist(images: Path, labels: Path) -> tuple[np.ndarray, np.ndarray]:
    def body(file: Path, header: int) -> np.ndarray:
        content = file.read_bytes()
        return np.frombuffer(gzip.decompress(content) if file.suffix == ".gz" else content, np.uint8)[header:]

    return body(images, 16).reshape(-1, 28, 28), body(labels, 8)


def _padded_mnist(images: Path, labels: Path) -> tuple[np.ndarray, np.ndarray]:
    """To 32 by 32, as MNIST-M's digits are. Resizing would otherwise make those the smaller."""
    pixels, digits = _mnist(images, labels)
    return np.pad(pixels, ((0, 0), (2, 2), (2, 2))), digits


def _usps(file: Path) -> tuple[np.ndarray, np.ndarray]:
    """LIBSVM text: the label is the digit plus 1, and pixels run from -1 to 1."""
    from sklearn.datasets import load_svmlight_file

    pixels, labels = load_svmlight_file(file, n_features=256, zero_based=False)
    grey = ((pixels.toarray() + 1) * 127.5).round().astype(np.uint8)
    return grey.reshape(-1, 16, 16), labels.astype(int) - 1


def _svhn(file: Path) -> tuple[np.ndarray, np.ndarray]:
    """The sample axis comes last, and the digit 0 has the label 10."""
    from scipy.io import loadmat

    arrays = loadmat(file)
    return np.moveaxis(arrays["X"], -1, 0), arrays["y"].ravel().astype(int) % 10


_FILES: dict[str, tuple[Callable, list[str]]] = {
    "mnist": (_mnist, ["train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"]),
    "mnist-test": (_mnist, ["t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"]),
    "usps": (_usps, ["usps.bz2"]),
    "usps-test": (_usps, ["usps.t.bz2"]),
    "svhn": (_svhn, ["train_32x32.mat"]),
}


def read_digits(root: Path, domains: Sequence[str]) -> dict[str, Images]:
    """Finds the files up to two folders down, compressed or not."""
    nearest_last = [*root.glob("*/*/*"), *root.glob("*/*"), *root.glob("*")]
    present = {file.name: file for file in nearest_last if file.is_file()}
    found: dict[str, Images] = {}
    for domain in domains:
        parse, names = _FILES[domain]
        names = [name if name in present else Path(name).stem for name in names]
        if all(name in present for name in names):
            found[domain] = PackedImages([present[name] for name in names], parse)
    if not found:
        expected = (name for domain in domains for name in _FILES[domain][1])
        raise UdabenchError(f"{root} has none of the official files: {first_few(expected, 10)}.")
    return found


def read_mnist_m(root: Path, domains: Sequence[str]) -> dict[str, Images]:
    """MNIST's training files, and MNIST-M's two folders with their lists, up to three folders down."""
    found: dict[str, Images] = {
        "mnist": PackedImages(list(read_digits(root, ["mnist"])["mnist"].files), _padded_mnist)
    }
    for domain, folder in {"mnist-m": "mnist_m_train", "mnist-m-test": "mnist_m_test"}.items():
        lists = (file for depth in range(4) for file in root.glob(f"{'*/' * depth}{folder}_labels.txt"))
        if file := next(lists, None):
            found[domain] = read_list(file, [file.with_name(folder)])
    return found
