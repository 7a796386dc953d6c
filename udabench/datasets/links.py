"""A dataset's link: the file in `data/` that says where its images are."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from udabench.console import warn_once
from udabench.datasets.dataset import DomainSummary
from udabench.datasets.names import SimilarLabels
from udabench.errors import UdabenchError
from udabench.home import LINK_SUFFIX, data_folder, file_name, home, now
from udabench.writing import write

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Link:
    root: Path
    lists: Mapping[str, Path] | None = None  # by domain; None for those that are found among the images
    similar_labels: SimilarLabels = None  # in its lists
    listings: Mapping[str, str] = field(default_factory=dict)  # by domain, a digest of its rows when added
    added: str = ""  # the time


def write_link(name: str, link: Link, domains: Sequence[DomainSummary]) -> None:
    lists = {domain: _portable(file) for domain, file in (link.lists or {}).items()}
    fields = {
        "format_version": FORMAT_VERSION,
        "name": name,
        "data_folder": str(data_folder().resolve()),
        "home": str(home()),
        "root": _portable(link.root),
        "lists": None if link.lists is None else lists,
        "listings": {domain.name: domain.listing for domain in domains},
        "added": now(),
        "similar_labels": link.similar_labels,
    }
    write(_link_file(name), json.dumps(fields).encode())


def read_link(name: str) -> Link | None:
    if not (file := _link_file(name)).exists():
        return None
    try:
        fields = json.loads(file.read_bytes())
        if (version := fields["format_version"]) > FORMAT_VERSION:
            raise UdabenchError(f"{file} has format {version}, which needs a newer udabench.")
        root = _located(fields["root"], fields, file)
        lists = fields["lists"] and {d: _located(place, fields, file) for d, place in fields["lists"].items()}
        if version == 1:
            return Link(root, lists, "merge", listings=dict.fromkeys(fields["domains"], ""))
        return Link(root, lists, fields["similar_labels"], dict(fields["listings"]), str(fields["added"]))
    except ValueError, KeyError, TypeError, AttributeError:
        raise UdabenchError(f"{file} is damaged. Run: udabench data add {name} PATH") from None


def added_datasets() -> list[str]:
    return sorted(map(_name, data_folder().glob(f"*{LINK_SUFFIX}")))


def added_listing(name: str, domain: str) -> tuple[str, str]:
    """The digest of a domain's rows as it was last added, and the time of that. Empty if unknown."""
    with suppress(UdabenchError):
        if (link := read_link(name)) and domain in link.listings:
            return link.listings[domain], link.added
    return "", ""


def other_home_around(path: Path, name: str) -> Path | None:
    """The home that a path lies in, if that is another one with a dataset of this name."""
    own = _link_file(name)
    for folder in path.parents:
        if os.path.isfile(link := folder / "data" / own.name):
            return None if folder == home() or link.resolve() == own.resolve() else folder
    return None


def _link_file(name: str) -> Path:
    return data_folder() / (file_name(name, limit=255 - len(LINK_SUFFIX)) + LINK_SUFFIX)


def _name(file: Path) -> str:
    """A long name's file is shortened, so the link itself says what it is."""
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        name = json.loads(file.read_bytes())["name"]
        if _link_file(name) == file:
            return name
    return unquote(file.name.removesuffix(LINK_SUFFIX))


def _portable(path: Path) -> str:
    """A path inside the home is kept relative, so that a moved or copied home reads its own files."""
    return os.path.relpath(path, data_folder()) if path.is_relative_to(home()) else str(path)


def _located(place: str, fields: Mapping[str, Any], link_file: Path) -> Path:
    """Where homes share one `data/` through a link, a path is in the home that added the dataset."""
    shared = fields.get("data_folder") == str(data_folder().resolve()) and os.path.isdir(fields["home"])
    folder = Path(fields["home"], "data") if shared else data_folder()
    path = Path(os.path.normpath(folder / place))
    return _in_this_home(path, link_file) if fields["format_version"] == 1 else path


def _in_this_home(path: Path, link_file: Path) -> Path:
    """Format 1 has absolute paths. If one leads into a home with this very link, this home is its copy."""
    for folder in (path, *path.parents):
        original, own = folder / "data" / link_file.name, home() / path.relative_to(folder)
        is_copy = os.path.isfile(original) and not original.samefile(link_file) and os.path.exists(own)
        if is_copy and original.read_bytes() == link_file.read_bytes():
            warn_once(f"This home seems a copy of {folder}, so {own} is read. `data add` settles that.")
            return own
    return path
