"""The datasets that this home has images for."""

import dataclasses
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

from udabench.console import say, warn, warn_once
from udabench.datasets.archives import unpack
from udabench.datasets.dataset import Dataset, DomainSummary
from udabench.datasets.files import errors_about
from udabench.datasets.folders import IMAGE_SUFFIXES
from udabench.datasets.images import ImageFiles, Images, content_digest, listing_digest
from udabench.datasets.layouts import read_images
from udabench.datasets.links import Link, added_datasets, other_home_around, read_link, write_link
from udabench.datasets.lists import is_list
from udabench.datasets.names import SimilarLabels, ordered, unmatched
from udabench.errors import UdabenchError, UsageError, first_few
from udabench.home import data_folder, file_name, home, user_path
from udabench.plugins.registry import Registry

_ONCE_FREE = ("pacs", "amazon-reviews", "coil20", "gas-drift", "mnist-m")  # 0.1.0 left these to users


class UnreadableDataset(UdabenchError):
    """What was unpacked is not the dataset."""


def add_images(
    dataset: Dataset,
    places: Sequence[Path],
    lists: Mapping[str, str | Path] | None,
    replace: bool,
    similar_labels: SimilarLabels,
) -> list[DomainSummary]:
    """Use one folder in place, or unpack archives."""
    name = dataset.name
    chosen = None
    if lists is not None:
        chosen = {d: user_path(file).resolve() for d, file in dataset.by_domain(lists).items()}
    if len(places) == 1 and places[0].is_dir():
        link = Link(places[0], chosen, similar_labels)
        summaries = _examine(dataset, link)
        write_link(name, link, summaries)
        return summaries
    if absent := [place for place in places if not place.exists()]:
        raise UsageError(f"There is no folder or archive {first_few(absent)}.")
    if not places or not all(place.is_file() for place in places):
        raise UsageError("Give one folder, or one or more archives.")
    if not replace:
        refuse_to_replace(name, "Several archives of one dataset go in one command.")
    inputs = [*places, *(chosen or {}).values()]
    if inside := [file for file in inputs if file.is_relative_to(_unpacked(name).resolve())]:
        raise UsageError(
            f"{first_few(inside)} would be deleted with the old images. Move it elsewhere first."
        )
    with staging() as folder:
        for archive in places:
            say(f"Unpacking {archive.name}.")
            with errors_about(archive):
                unpack(archive, folder)
        return store(dataset, Link(folder, chosen, similar_labels))


def refuse_to_replace(name: str, advice: str = "") -> None:
    if (folder := _unpacked(name)).exists():
        how = "Pass --replace to `data add` or `data fetch` to delete them."
        raise UdabenchError(f"{name} already has images in {folder}. {how} {advice}".strip())


@contextmanager
def staging() -> Iterator[Path]:
    """An empty folder to unpack into. It is deleted at the end, unless `store` has moved it into place."""
    data_folder().mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".unpacking-", dir=data_folder()) as scratch:
        folder = Path(scratch, "new")
        folder.mkdir()
        yield folder


def store(dataset: Dataset, staged: Link) -> list[DomainSummary]:
    """Read a staged folder and, if it holds the dataset, put it in the place of the earlier images."""
    folder, root = staged.root, _unpacked(dataset.name)
    try:
        summaries = _examine(dataset, staged)
    except UdabenchError as error:
        raise UnreadableDataset(str(error).replace(str(folder), "<unpacked>")) from error
    root.parent.mkdir(exist_ok=True)
    old = folder.with_name("old")
    try:
        if root.exists():
            shutil.move(root, old)
        folder.rename(root)
        write_link(dataset.name, dataclasses.replace(staged, root=root), summaries)
    except BaseException:  # Ctrl-C too: the old images must not go with the scratch folder
        if old.exists():
            shutil.rmtree(root, ignore_errors=True)
            shutil.move(old, root)
        raise
    return [dataclasses.replace(d, origin=d.origin.replace(str(folder), str(root))) for d in summaries]


def declaration(name: str, registry: Registry, imported: Iterable[str] = ()) -> Dataset:
    """A plugin's declaration, or a blank one for a user's own dataset, which has the `imported` domains."""
    if name in registry.datasets:
        return Dataset(name) if is_namesake(registry.datasets[name], imported) else registry.datasets[name]
    if name in registry.suites and (dataset := registry.suites[name].dataset) != name:
        raise UsageError(f"'{name}' is a suite. Its data is the dataset '{dataset}'.")
    if not name.strip():
        raise UsageError("A dataset needs a name.")
    return Dataset(name)


def is_namesake(dataset: Dataset, imported: Iterable[str]) -> bool:
    """Whether this home has a dataset of the user's own under a name that has since become a built-in's."""
    if dataset.name not in _ONCE_FREE:
        return False
    added = []
    with suppress(UdabenchError):  # `data add` must be able to replace a damaged link
        added = added_domains(dataset.name)
    domains, published = {*added, *imported}, set(dataset.domain_names)
    tests = {domain for domain in published if domain.endswith("-test")}
    lacks_tests = domains and tests and not domains & tests
    return bool(domains - published or lacks_tests or (added and dataset.features))


def describe(domains: Mapping[str, Images]) -> list[DomainSummary]:
    return [_summary(name, images) for name, images in domains.items()]


def warn_of_mismatches(dataset: Dataset, domains: Sequence[DomainSummary]) -> None:
    """Report departures from the published data, and classes that only some domains have."""
    remarks = [remark for domain in domains for remark in dataset.differences(domain)]
    if absent := set(dataset.domain_names) - {domain.name for domain in domains}:
        remarks.append(f"Domains not found: {first_few(sorted(absent))}.")
    for one, other in combinations(domains, 2):
        if one.content and one.content == other.content:
            remarks.append(f"{one.name} and {other.name} hold the same images, so no task can join them.")
    labelled = [domain for domain in domains if domain.classes]
    for domain in labelled:
        missing = ordered(name for other in labelled for name in unmatched(other.classes, domain.classes))
        if missing:
            remarks.append(f"{domain.name} lacks classes that other domains have: {first_few(missing)}.")
    for remark in remarks:
        warn(remark)


def image_root(name: str) -> Path | None:
    """The folder that was registered for a dataset; it may since have gone."""
    return link.root if (link := read_link(name)) else None


def has_images(name: str) -> bool:
    root = image_root(name)
    return root is not None and root.is_dir()


def added_domains(name: str) -> list[str]:
    """As they were when the dataset was added."""
    return list(link.listings) if (link := read_link(name)) else []


def registered_images(dataset: Dataset) -> dict[str, Images]:
    if dataset.features:
        raise UdabenchError(f"{dataset.name} has no images, only the features {dataset.features.backbone}.")
    link = read_link(dataset.name)
    if not link or not link.root.is_dir():
        raise UdabenchError(dataset.how_to_get())
    return _read(dataset, link)


def dataset_files_near(path: Path) -> Iterator[Path]:
    """The images and lists of the datasets that the path may belong to, so that no output replaces one."""
    for name in added_datasets():
        with suppress(UdabenchError):
            if not (link := read_link(name)):
                continue
            yield from (link.lists or {}).values()
            may_be_data = path.suffix.lower() in IMAGE_SUFFIXES or is_list(path)
            if may_be_data and Path(os.path.realpath(path)).is_relative_to(link.root):
                for images in registered_images(declaration(name, Registry())).values():
                    yield from (images.origin, *images.files)


def _read(dataset: Dataset, link: Link) -> dict[str, Images]:
    domains = read_images(dataset, link.root, link.lists, link.similar_labels)
    for domain, images in domains.items():
        if isinstance(images, ImageFiles) and images.list_file and link.root.is_relative_to(home()):
            domains[domain] = _in_this_home(images, dataset.name, link.root)
    return domains


def _in_this_home(images: ImageFiles, dataset: str, root: Path) -> ImageFiles:
    """In a copied home, a list's absolute paths still lead into the original."""
    first = images.folder / images.names[0]
    if first.is_relative_to(root) or not (original := other_home_around(first, dataset)):
        return images
    names = [Path(os.path.relpath(file, original)).as_posix() for file in images.files]
    if all(os.path.isfile(home() / name) for name in names):
        warn_once(f"{images.origin} names images in {original}. Their copies in this home are read.")
        return dataclasses.replace(images, folder=home(), names=names)
    warn_once(f"{images.origin} names images in {original}. They are read there, as this home lacks some.")
    return images


def _examine(dataset: Dataset, link: Link) -> list[DomainSummary]:
    summaries = describe(_read(dataset, link))
    warn_of_mismatches(dataset, summaries)
    return summaries


def _summary(name: str, images: Images) -> DomainSummary:
    hashes = images.hashes()
    digests = {"content": content_digest(hashes), "listing": listing_digest(images, hashes)}
    size, classes = len(images.names), ordered(images.labels)
    return DomainSummary(name, size, classes, paths=images.names, origin=str(images.origin), **digests)


def _unpacked(name: str) -> Path:
    return data_folder() / "unpacked" / file_name(name)
