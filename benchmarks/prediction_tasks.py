"""The tasks on which the trust report is fitted, of the kinds that `auto` was developed on."""

import gzip
from collections.abc import Iterator
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.io import loadmat
from sklearn.datasets import load_digits, load_svmlight_file

import udabench
from udabench.datasets import classes
from udabench.datasets.feature_readers import read_gas

type Domain = tuple[np.ndarray, np.ndarray]  # features and labels

MOVED, BOTH, NONE, SHARES = "moved", "moved, other shares", "no shift", "other shares"
SCRAMBLED = "scrambled"  # on purpose, so that adapting fails and the trust report must say so

_SHARED_TEN = [classes.OFFICE31.index(name) for name in classes.OFFICE_CALTECH10]
_GENERATED_SHIFTS = [  # with the number of classes and of columns, and the target's shares
    ("offset", 2, 8, None),
    ("offset gain", 4, 20, None),
    ("mixing", 5, 40, None),
    ("offset gain mixing", 3, 60, None),
    ("selection", 2, 10, None),
    ("offset", 3, 30, [0.7, 0.2, 0.1]),
    ("offset drift", 4, 10, None),
    ("offset drift drift", 6, 150, None),
]


class Case(NamedTuple):
    dataset: str  # cases that share rows have the same
    kind: str
    task: udabench.Task
    answers: torch.Tensor


def cases(data: Path) -> Iterator[Case]:
    random = np.random.default_rng(0)
    for dataset, domains, pairs, unequal, halved in _real(data):
        for source, target in pairs:
            yield _case(
                dataset, SCRAMBLED if target in "txy" else MOVED, domains[source], domains[target], random
            )
        for source, target, least in unequal:
            yield _case(dataset, BOTH, domains[source], thinned(domains[target], least, random), random)
        for features, labels in map(domains.get, halved):
            first = random.random(len(labels)) < 0.5
            source, target = (features[first], labels[first]), (features[~first], labels[~first])
            yield _case(dataset, NONE, source, target, random)
            yield _case(dataset, SHARES, source, thinned(target, 0.03, random), random)
    for number, form in enumerate(["blobs", "modes", "overlapping"]):
        for seed, (shift, count, width, shares) in enumerate(_GENERATED_SHIFTS, 10 * number):
            kind = SCRAMBLED if "drift" in shift else BOTH if shares else MOVED
            yield _case(
                "generated",
                kind,
                *_table(seed, form, shift, count, width, shares),
                random,
            )
        yield _case("generated", NONE, *_table(number, form, "", 4, 12, None), random)
        yield _case("generated", SHARES, *_table(number, form, "", 2, 12, [0.98, 0.02]), random)


def _real(data: Path) -> Iterator[tuple]:
    """Each dataset with its domains, its tasks, those with a thinned target, and the domains to halve."""
    office = {}
    for folder, spelt in {"office31-resnet50": str.upper, "office31-clip": str.lower}.items():
        for name in ("amazon", "dslr", "webcam"):
            with np.load(data / folder / f"{name}.npz") as file:
                office[spelt(name[0])] = file["features"], file["labels"]
    for name in "ADW":
        kept = np.isin(office[name][1], _SHARED_TEN)
        office[f"{name}10"] = office[name][0][kept], office[name][1][kept]
    office["x"], office["y"] = _scrambled(office["w"], 0.6), _scrambled(office["d"], 0.85)
    pairs = [
        "ax",
        "wy",
        *permutations("ADW", 2),
        *((a, f"{b}10") for a, b in permutations("ADW", 2)),
        "aw",
        "da",
        "ad",
    ]
    yield "Office-31", office, pairs, [("A", "W", 0.1), ("W", "A", 0.05), ("d", "a", 0.05)], "Aw"

    surf = {file.name[0].upper(): _mat(file) for file in (data / "office-caltech10-surf").glob("*.mat")}
    surf["x"] = _scrambled(surf["W"], 0.6)
    pairs = ["Dx", "AC", "AW", "CA", "CD", "DW", "WA", "DC", "WD"]
    yield "SURF", surf, pairs, [("A", "C", 0.1), ("C", "W", 0.2)], "C"

    reviews = {file.name[0]: _mat(file) for file in (data / "amazon-400").glob("*.mat")}
    for file in (data / "amazon-5000").glob("*_train.svmlight"):
        counts, signs = load_svmlight_file(file, n_features=5000)
        reviews[file.name[0].upper()] = counts.toarray(), signs
    pairs = ["bk", "ed", "db", "ke", "be", "BK", "ED"]
    yield "reviews", reviews, pairs, [("b", "k", 0.2), ("e", "d", 0.1)], "k"

    gas = {
        name[-1]: (rows, np.array(labels)) for name, (rows, labels) in read_gas(data / "gas-drift").items()
    }
    gas["x"], gas["y"] = _scrambled(gas["3"], 0.9, 8), _scrambled(gas["9"], 1, 8)
    pairs = ["2x", "6y", *(f"1{batch}" for batch in "2345689"), "23", "26", "36", "68", "69", "29", "61"]
    yield "gas drift", gas, pairs, [], "26"

    yield (
        "digits",
        _digits(data / "digits"),
        ["mu", "um", "cu", "uc", "ct", "ux"],
        [("c", "u", 0.1), ("u", "c", 0.05)],
        "ms",
    )


def _mat(file: Path) -> Domain:
    content = loadmat(file)
    return content["fts"], content["labels"].ravel()


def _digits(folder: Path) -> dict[str, Domain]:
    """MNIST at USPS's size, whole and cropped to fill the frame as USPS does; USPS; and scikit-learn's."""
    images, labels = (
        np.frombuffer(gzip.decompress((folder / f"t10k-{name}-ubyte.gz").read_bytes()), "u1", offset=offset)
        for name, offset in {"images-idx3": 16, "labels-idx1": 8}.items()
    )
    mnist = torch.tensor(images.reshape(-1, 1, 28, 28)[:2000] / 255)
    usps, numbers = load_svmlight_file(str(folder / "usps.bz2"))
    domains = {"u": ((usps.toarray()[:1800] + 1) / 2, numbers[:1800] - 1), "s": load_digits(return_X_y=True)}
    for name, pixels in {"m": mnist, "c": mnist[..., 4:24, 4:24]}.items():
        small = torch.nn.functional.interpolate(pixels, size=16, mode="bilinear", antialias=True)
        domains[name] = small.flatten(1).numpy(), labels[:2000]
    domains["t"] = domains["u"][0].reshape(-1, 16, 16).mT.reshape(-1, 256), domains["u"][1]
    return domains | {"x": _scrambled(domains["c"], 0.7)}


def _scrambled(domain: Domain, share: float, group: int = 1) -> Domain:
    """A shift that adapting cannot undo: this share of the columns swap places, in groups that stay whole."""
    random, order = np.random.default_rng(0), np.arange(domain[0].shape[1]).reshape(-1, group)
    swapped = np.flatnonzero(random.random(len(order)) < share)
    order[swapped] = order[random.permutation(swapped)]
    return domain[0][:, order.ravel()], domain[1]


def _table(
    seed: int, form: str, shift: str, count: int, width: int, shares: list[float] | None
) -> list[Domain]:
    """800 rows a domain: noisy mixtures of six hidden factors. Each class has one cluster or three."""
    random, modes = np.random.default_rng(seed), 3 if form == "modes" else 1
    centres = random.normal(size=(count, modes, 6)) * {"blobs": 1.3, "modes": 1.8, "overlapping": 0.5}[form]
    mixing, domains = random.normal(size=(6, width)) / 6**0.5, []
    for chances in (None, shares):
        labels = random.choice(count, 800, p=chances)
        factors = centres[labels, random.integers(modes, size=800)] + random.normal(size=(800, 6))
        domains.append((factors @ mixing + 0.5 * random.normal(size=(800, width)), labels))
    rows, labels = domains[1]
    for _ in range(shift.count("drift")):  # each class moves its own way
        rows = rows + (1.5 * centres.std() * random.normal(size=(count, 6)) @ mixing)[labels]
    if "offset" in shift:
        rows = rows + 1.2 * random.normal(size=width)
    if "gain" in shift:
        rows = rows * np.exp(0.5 * random.normal(size=width))
    if "mixing" in shift:
        rows = rows + rows @ random.normal(size=(width, width)) * 0.5 / width**0.5
    kept = rows[:, 0] + random.normal(size=800) > 0 if "selection" in shift else slice(None)
    return [domains[0], (rows[kept], labels[kept])]


def thinned(domain: Domain, least: float, random: np.random.Generator) -> Domain:
    """Each class keeps a share of its rows, from `least` to all."""
    names, numbers = np.unique(domain[1], return_inverse=True)
    kept = random.random(len(numbers)) < random.permutation(np.geomspace(least, 1, len(names)))[numbers]
    return domain[0][kept], domain[1][kept]


def _case(dataset: str, kind: str, source: Domain, target: Domain, random: np.random.Generator) -> Case:
    names, labels = np.unique(source[1], return_inverse=True)
    order = random.permutation(np.flatnonzero(np.isin(target[1], names)))
    rows = [torch.tensor(each.astype(np.float32)) for each in (source[0], target[0][order])]
    if dataset == "gas drift":  # whose columns are in unlike units
        rows = list(map(udabench.blocks.StandardScores.of(rows[0]), rows))
    task = udabench.Task(rows[0], torch.from_numpy(labels), rows[1], len(names))
    return Case(dataset, kind, task, torch.from_numpy(np.searchsorted(names, target[1][order])))
