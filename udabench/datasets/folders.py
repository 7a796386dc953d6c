"""Reading `<domain>/<class>/<image>` folders."""

import os
from collections.abc import Sequence
from pathlib import Path

from udabench.console import warn
from udabench.datasets.images import ImageFiles, Images
from udabench.datasets.names import plain
from udabench.errors import UdabenchError, some

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
_LAYOUT = "The layout is <domain>/<class>/<image>."


def read_folders(root: Path, domains: Sequence[str]) -> dict[str, Images]:
    """The named domains that are present or, with no names, every domain."""
    if domains:
        folders = _find_named(root, {plain(name): name for name in domains})
        if not folders:
            raise UdabenchError(f"{root} has none of the domain folders {some(domains)}. {_LAYOUT}")
    else:
        while len(inner := _subfolders(root)) == 1:  # the folder that an archive unpacks into
            root = inner[0]
        folders = {folder.name: folder for folder in inner}
    found: dict[str, Images] = {
        name: images for name, folder in folders.items() if (images := read_domain(folder)).names
    }
    if not any(images.labels for images in found.values()):
        raise UdabenchError(f"{root} has no domains with images in class folders. {_LAYOUT}")
    return found


def read_domain(folder: Path) -> ImageFiles:
    """Images labelled by their folder, or unlabelled where there are no class folders."""
    names = _image_names(folder)
    if names and all(name.lower().startswith("images/") for name in names):
        return read_domain(folder / names[0].partition("/")[0])
    labelled = [name for name in names if "/" in name]
    if not labelled:
        return ImageFiles(folder, names, [])
    if loose := [name for name in names if "/" not in name]:
        warn(f"{folder}: images outside the class folders are left out: {some(loose)}.")
    labels = [name.partition("/")[0] for name in labelled]
    if len(set(labels)) == 1:
        raise UdabenchError(f"{folder} has a single class, '{labels[0]}'; two are the least. {_LAYOUT}")
    return ImageFiles(folder, labelled, labels)


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def _subfolders(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        return sorted(Path(entry) for entry in entries if entry.is_dir() and not _is_clutter(entry.name))


def _image_names(folder: Path, above: frozenset[Path] = frozenset()) -> list[str]:
    """Sorted paths of the images below a folder. Links are followed, but never in a circle."""
    if folder.resolve() in above:
        return []
    names = [n for n in os.listdir(folder) if n.lower().endswith(IMAGE_SUFFIXES) and not _is_clutter(n)]
    for inner in _subfolders(folder):
        names += [f"{inner.name}/{name}" for name in _image_names(inner, above | {folder.resolve()})]
    return sorted(names, key=lambda name: name.split("/"))


def _find_named(root: Path, wanted: dict[str, str], depth: int = 2) -> dict[str, Path]:
    """The domain folders, which may lie a few levels below the root."""
    folders = _subfolders(root)
    if here := {wanted[plain(folder.name)]: folder for folder in folders if plain(folder.name) in wanted}:
        return here
    below = {folder: _find_named(folder, wanted, depth - 1) for folder in folders if depth}
    copies = [folder for folder, found in below.items() if found]
    if len(copies) > 1:
        raise UdabenchError(f"{root} holds several copies ({some(copies)}). Name one of them.")
    return below[copies[0]] if copies else {}
