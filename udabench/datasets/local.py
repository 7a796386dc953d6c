"""The datasets that this home has images for."""

import dataclasses
import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.parse import unquote

from udabench.console import say, warn
from udabench.datasets.archives import unpack
from udabench.datasets.dataset import Dataset, Found
from udabench.datasets.files import blaming
from udabench.datasets.images import Images, content_digest
from udabench.datasets.layouts import read_images
from udabench.datasets.names import ordered, unmatched
from udabench.errors import UdabenchError, UsageError, some
from udabench.home import data_folder, file_name, write_atomically
from udabench.plugins.registry import PluginFiles, Registry

FORMAT_VERSION = 1
_SUFFIX = ".dataset.json"

Lists = Mapping[str, Path] | None  # by domain; None for those that are found among the images


class _Link(NamedTuple):
    root: Path
    lists: Lists
    domains: list[str]


def add_dataset(
    name: str,
    *paths: str | Path,
    lists: Mapping[str, str | Path] | None = None,
    replace: bool = False,
    plugins: PluginFiles = (),
) -> list[Found]:
    """Use a folder in place, or unpack archives. An unknown name makes a dataset, and a suite, of your own.

    `lists` names each domain's image list, in place of those that are found among the images.
    `replace` lets archives take the place of what was unpacked or fetched before.
    """
    dataset = declaration(name, Registry(plugins))
    places = [Path(path).expanduser().resolve() for path in paths]
    chosen = (
        None
        if lists is None
        else {domain: file.resolve() for domain, file in dataset.by_domain(lists).items()}
    )
    if len(places) == 1 and places[0].is_dir():
        found = _examine(dataset, places[0], chosen)
        _register(name, places[0], chosen, found)
        return found
    if absent := [place for place in places if not place.exists()]:
        raise UsageError(f"There is no folder or archive {some(absent)}.")
    if not places or not all(place.is_file() for place in places):
        raise UsageError("Give one folder, or one or more archives.")
    if _unpacked(name).exists() and not replace:
        raise UdabenchError(
            f"{name} already has images in {_unpacked(name)}. Pass --replace to delete them. "
            "Several archives of one dataset go in one command."
        )
    with staging() as folder:
        for archive in places:
            say(f"Unpacking {archive.name}.")
            with blaming(archive):
                unpack(archive, folder)
        return store(dataset, folder, chosen)


@contextmanager
def staging() -> Iterator[Path]:
    """An empty folder, in a scratch folder that goes unless `store` has taken it."""
    data_folder().mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".unpacking-", dir=data_folder()) as scratch:
        (folder := Path(scratch, "new")).mkdir()
        yield folder


def store(dataset: Dataset, folder: Path, lists: Lists = None) -> list[Found]:
    """Make a staged folder the dataset's own, once it has been read."""
    root = _unpacked(dataset.name)
    try:
        found = _examine(dataset, folder, lists)
    except UdabenchError as error:
        raise UdabenchError(str(error).replace(str(folder), "<unpacked>")) from error
    root.parent.mkdir(exist_ok=True)
    if root.exists():
        shutil.move(root, folder.with_name("old"))
    folder.rename(root)
    _register(dataset.name, root, lists, found)
    return [dataclasses.replace(d, origin=d.origin.replace(str(folder), str(root))) for d in found]


def declaration(name: str, registry: Registry) -> Dataset:
    """A plugin's declaration of the dataset, or a blank one for a user's own."""
    if name in registry.datasets:
        return registry.datasets[name]
    if name in registry.suites and (dataset := registry.suites[name].dataset) != name:
        raise UsageError(f"'{name}' is a suite. Its data is the dataset '{dataset}'.")
    if not name.strip():
        raise UsageError("A dataset needs a name.")
    return Dataset(name)


def describe(domains: Mapping[str, Images]) -> list[Found]:
    return [
        Found(
            name,
            len(own.names),
            ordered(own.labels),
            own.names,
            content_digest(own.hashes()),
            str(own.origin),
        )
        for name, own in domains.items()
    ]


def warn_of_mismatches(dataset: Dataset, found: Sequence[Found]) -> None:
    """Report departures from the published data, and classes that only some domains have."""
    remarks = [remark for domain in found for remark in dataset.differences(domain)]
    if absent := set(dataset.domain_names) - {domain.name for domain in found}:
        remarks.append(f"Domains not found: {some(sorted(absent))}.")
    labelled = [domain for domain in found if domain.classes]
    for domain in labelled:
        missing = {name for other in labelled for name in unmatched(other.classes, domain.classes)}
        if missing:
            remarks.append(f"{domain.name} lacks classes that other domains have: {some(ordered(missing))}.")
    for remark in remarks:
        warn(remark)


def added_datasets() -> list[str]:
    return sorted(unquote(link.name.removesuffix(_SUFFIX)) for link in data_folder().glob(f"*{_SUFFIX}"))


def image_root(name: str) -> Path | None:
    """The folder that was registered for a dataset; it may since have gone."""
    return link.root if (link := _link(name)) else None


def has_images(name: str) -> bool:
    return bool((root := image_root(name)) and root.is_dir())


def added_domains(name: str) -> list[str]:
    """As they were when the dataset was added."""
    return link.domains if (link := _link(name)) else []


def registered_images(dataset: Dataset) -> dict[str, Images]:
    if not (link := _link(dataset.name)) or not link.root.is_dir():
        raise UdabenchError(dataset.how_to_get())
    return read_images(dataset, link.root, link.lists)


def _examine(dataset: Dataset, root: Path, lists: Lists) -> list[Found]:
    found = describe(read_images(dataset, root, lists))
    warn_of_mismatches(dataset, found)
    return found


def _register(name: str, root: Path, lists: Lists, found: Sequence[Found]) -> None:
    """A root inside `data/` is kept relative, so that the home can move."""
    place = root.relative_to(data_folder()) if root.is_relative_to(data_folder()) else root
    link = {
        "format_version": FORMAT_VERSION,
        "root": place,
        "lists": lists,
        "domains": [d.name for d in found],
    }
    write_atomically(_link_file(name), json.dumps(link, default=str).encode())


def _link(name: str) -> _Link | None:
    if not (file := _link_file(name)).exists():
        return None
    try:
        link = json.loads(file.read_bytes())
        lists = link.get("lists") and {domain: Path(path) for domain, path in link["lists"].items()}
        return _Link(data_folder() / link["root"], lists, link.get("domains", []))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UdabenchError(f"{file} is damaged. Run: udabench data add {name} PATH") from None


def _unpacked(name: str) -> Path:
    return data_folder() / "unpacked" / file_name(name)


def _link_file(name: str) -> Path:
    return data_folder() / (file_name(name) + _SUFFIX)
