"""Image lists: a line an image, with its label. Their paths are often from someone else's machine."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice, product
from pathlib import Path

from udabench.datasets.dataset import Dataset
from udabench.datasets.files import blaming
from udabench.datasets.folders import IMAGE_SUFFIXES
from udabench.datasets.images import ImageFiles
from udabench.datasets.names import plain, respelt_alike
from udabench.errors import some

LIST_SUFFIXES = (".txt", ".csv", ".tsv", ".lst")

_PATH = rf"""["']?(?P<path>[^\t]*(?:{"|".join(map(re.escape, IMAGE_SUFFIXES))}))["']?"""
_NUMBER = r"-?\d+(?:\.\d*)?(?:[eE]\+?\d+)?"
_LABEL = rf"""["']?(?P<label>{_NUMBER}|[^\W\d][^\t,;|"/\\]*?|\d+[^\s\d,;|"/\\.][^\t,;|"/\\]*?)["']?"""
_LABEL_LAST = re.compile(rf"{_PATH}[\s,;|]+{_LABEL}", re.I)
_LABEL_FIRST = re.compile(rf"{_LABEL}(?:(?<=[\d\"])\s+|\s*[\t,;|]\s*){_PATH}", re.I)
_UNLABELLED = re.compile(_PATH, re.I)
_ANY_IMAGE = re.compile(rf"(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})\b", re.I)
_PADDING = " \t\r\n,;\N{NO-BREAK SPACE}"
_PROBES = 25


def is_list(file: Path) -> bool:
    """Whether its first lines name images, and hold no features."""
    if file.suffix.lower() not in LIST_SUFFIXES or not file.is_file():
        return False
    with file.open(encoding="utf-8-sig", errors="replace") as lines:
        line = next(filter(_ANY_IMAGE.search, islice(lines, 20)), "").strip(_PADDING)
    return len(re.findall(r"[\t,;|]", line)) < 3 and _form(line) is not None


def read_list(file: Path, places: Sequence[Path]) -> ImageFiles:
    """The images in the list's order, labelled as it labels them. They are looked for in `places`."""
    with blaming(file):
        paths, labels = _entries(file)
        folder, dropped = _locate(paths, places)
        names = ["/".join(parts[dropped:]) for parts in paths]
        if missing := [name for name in names if not os.path.isfile(os.path.join(folder, name))]:
            raise ValueError(
                f"{len(missing)} of its {len(names)} images are not in {folder}: {some(missing, 3)}"
            )
        if len(set(labels)) == 1:
            labels = []  # a placeholder, such as -1
        return ImageFiles(folder, names, labels, file)


def with_class_names(lists: Mapping[str, ImageFiles], dataset: Dataset) -> dict[str, ImageFiles]:
    """Lists number the classes in different orders, so their paths' folders name them where they can."""
    names = {d: _folder_names(images, dataset) for d, images in lists.items() if _is_numbered(images)}
    spelt = [set(map(plain, own.values())) for own in names.values()]
    if not dataset.classes and not (spelt and set.intersection(*spelt)):
        return dict(lists)
    return {
        domain: replace(images, labels=[names[domain][n] for n in images.labels])
        if names.get(domain)
        else images
        for domain, images in lists.items()
    }


def _form(line: str) -> re.Pattern | None:
    return next((form for form in (_LABEL_LAST, _LABEL_FIRST, _UNLABELLED) if form.fullmatch(line)), None)


def _entries(file: Path) -> tuple[list[list[str]], list[str]]:
    """Each path's parts, and the labels. Titles and a header may come first."""
    paths, labels, form = [], {}, None
    for number, text in enumerate(file.read_text("utf-8-sig").splitlines(), start=1):
        line = text.strip(_PADDING)
        if not line or line.startswith("#") or not (form or _ANY_IMAGE.search(line)):
            continue
        form = form or _form(line)
        if not (match := form and form.fullmatch(line)):
            raise ValueError(f"line {number} is not an image's path with one label: {line[:100]}")
        paths.append([part for part in re.split(r"[/\\]", match["path"].strip()) if part not in ("", ".")])
        if label := match.groupdict().get("label"):
            labels[number] = label.strip()
    if not paths:
        raise ValueError("it names no images")
    return paths, _labels(labels)


def _labels(by_line: Mapping[int, str]) -> list[str]:
    """Names, or else whole numbers however they are written. Among numbers, a word is a mistake."""
    numbers = {label: float(label) for label in set(by_line.values()) if re.fullmatch(_NUMBER, label)}
    whole = {label: str(int(value)) for label, value in numbers.items() if value.is_integer()}
    if 2 * sum(label in numbers for label in by_line.values()) <= len(by_line):
        return respelt_alike(list(by_line.values()))
    for line, label in by_line.items():
        if label not in whole:
            raise ValueError(f"line {line} has the label '{label}', not a whole number")
    return [whole[label] for label in by_line.values()]


def _locate(paths: Sequence[list[str]], places: Sequence[Path]) -> tuple[Path, int]:
    """The folder, and how many leading parts to drop, that find the most images."""
    probes = paths[:: 1 + len(paths) // _PROBES]

    def hits(rule: tuple[int, Path]) -> int:
        return sum(os.path.isfile(os.path.join(rule[1], *parts[rule[0] :])) for parts in probes)

    rules = [*product(range(max(map(len, probes))), places), (0, Path("/"))]
    if not hits(best := max(rules, key=hits)):
        raise ValueError(f"its images, such as {'/'.join(paths[0])}, are not under {some(places, 3)}")
    return best[1], best[0]


def _is_numbered(images: ImageFiles) -> bool:
    return images.labelled and all(label.isdecimal() for label in set(images.labels))


def _folder_names(images: ImageFiles, dataset: Dataset) -> dict[str, str]:
    """By label, its images' folder; nothing unless those folders are the classes."""
    folders = dataset.class_names([f"/{name}".split("/")[-2] for name in images.names])
    uses: dict[str, Counter[str]] = defaultdict(Counter)
    for label, folder in zip(images.labels, folders, strict=True):
        uses[label][folder] += 1
    names = {label: counts.most_common(1)[0][0] for label, counts in uses.items()}
    if dataset.classes:
        are_classes = set(names.values()) <= set(dataset.classes)
    else:
        are_classes = all(len(counts) == 1 for counts in uses.values())
    return names if are_classes and len(set(names.values())) == len(names) else {}
