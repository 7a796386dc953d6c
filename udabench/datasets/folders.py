"""Reading `<domain>/<class>/<image>` folders."""

import os
from collections.abc import Mapping
from pathlib import Path

from udabench.console import warn
from udabench.datasets.images import ImageFiles
from udabench.datasets.names import plain
from udabench.errors import UdabenchError, some

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
LAYOUT = "The layout is <domain>/<class>/<image>, or a list for each domain."


def read_domain(folder: Path) -> ImageFiles:
    """Images labelled by their folder, or unlabelled where there are no class folders."""
    names = image_names(folder)
    if names and all(name.lower().startswith("images/") for name in names):
        return read_domain(folder / names[0].partition("/")[0])
    labelled = [name for name in names if "/" in name]
    if not labelled:
        return ImageFiles(folder, names, [])
    if loose := [name for name in names if "/" not in name]:
        warn(f"{folder}: images outside the class folders are left out: {some(loose)}.")
    labels = [name.partition("/")[0] for name in labelled]
    if len(set(labels)) == 1:
        raise UdabenchError(f"{folder} has a single class, '{labels[0]}'; two are the least. {LAYOUT}")
    return ImageFiles(folder, labelled, labels)


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def subfolders(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        return sorted(Path(entry) for entry in entries if entry.is_dir() and not is_clutter(entry.name))


def image_names(folder: Path, above: frozenset[Path] = frozenset()) -> list[str]:
    """Sorted paths of the images below a folder. Links are followed, but never in a circle."""
    if folder.resolve() in above:
        return []
    names = [n for n in os.listdir(folder) if n.lower().endswith(IMAGE_SUFFIXES) and not is_clutter(n)]
    for inner in subfolders(folder):
        names += [f"{inner.name}/{name}" for name in image_names(inner, above | {folder.resolve()})]
    return sorted(names, key=lambda name: name.split("/"))


def wrappers(root: Path) -> list[Path]:
    """The folder, and those that are alone in it, as the one that an archive unpacks into is."""
    chain = [root]
    while len(inner := subfolders(chain[-1])) == 1 and len(chain) < 8:  # a link may lead in a circle
        chain += inner
    return chain


def find_named(root: Path, wanted: Mapping[str, str], depth: int = 3) -> dict[str, Path]:
    """The domain folders, which may lie a few levels below the root. `wanted` has `plain` keys."""
    folders = subfolders(root) if wanted else []
    if copies := [folder for folder in folders if plain(folder.name) in wanted]:
        found = {wanted[plain(folder.name)]: folder for folder in copies}
        if len(found) < len(copies):
            raise UdabenchError(f"{root} holds one domain twice: {some(f.name for f in copies)}.")
        return found
    below = {folder: find_named(folder, wanted, depth - 1) for folder in folders if depth}
    copies = [folder for folder, found in below.items() if found]
    if len(copies) > 1:
        raise UdabenchError(f"{root} holds several copies ({some(copies)}). Name one of them.")
    return below[copies[0]] if copies else {}
