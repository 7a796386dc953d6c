"""`udabench data fetch`: which files a dataset needs, their checks, and what a failure keeps."""

import dataclasses
import errno
import os
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import click

from udabench.console import say, warn
from udabench.datasets.archives import unpack
from udabench.datasets.dataset import Dataset, DomainSummary, PinnedFolder
from udabench.datasets.downloads import DownloadFailed, download
from udabench.datasets.images import content_digest, file_hash
from udabench.datasets.layouts import read_images
from udabench.datasets.links import Link
from udabench.datasets.local import (
    UnreadableDataset,
    describe,
    has_images,
    refuse_to_replace,
    registered_images,
    staging,
    store,
)
from udabench.errors import UdabenchError, UsageError, first_few
from udabench.home import data_folder, digest, file_name
from udabench.locks import take_turn

type _Extract = Callable[[Path, Path], None]  # checks a download, and writes its content into a folder

_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")
# What a bad archive can cause; any other error of the system is this machine's, and the download stays.
_FAULTS_OF_A_FILE = (None, errno.EINVAL, errno.ENAMETOOLONG, errno.EEXIST, errno.ENOTDIR, errno.EISDIR)


def fetch_images(dataset: Dataset, url: str | None, replace: bool) -> list[DomainSummary]:
    """Download and unpack them, unless that was done before."""
    if not replace:
        if has_images(dataset.name):
            say(f"{dataset.name} is already here. Pass --replace to download it again.")
            return _present_images(dataset)
        refuse_to_replace(dataset.name)
    dataset = from_mirror(dataset, url)
    if not dataset.fetchable:
        steps = dataset.manual_steps()
        raise UdabenchError(f"No automatic download is known for {dataset.name}. By hand:\n{steps}")
    announce(dataset)
    return _fetch_images(dataset)


def offer_images(dataset: Dataset, yes: bool) -> None:
    """For a command that needs a missing dataset."""
    if not dataset.fetchable:
        raise UdabenchError(dataset.how_to_get())
    refuse_to_replace(dataset.name, f"Or use them:  udabench data add {dataset.name} PATH")
    ask_to_fetch(dataset, yes)
    _fetch_images(dataset)


def ask_to_fetch(dataset: Dataset, yes: bool) -> None:
    """Returns only with the user's consent."""
    if not yes and not (sys.stdin and sys.stdin.isatty()):
        raise UdabenchError(f"{dataset.how_to_get()}\nWith --yes, `run` fetches it by itself.")
    announce(dataset)
    if not yes and not click.confirm(f"{dataset.name} is not on this machine. Download it?", err=True):
        raise UdabenchError(dataset.manual_steps())


def announce(dataset: Dataset) -> None:
    if dataset.citation:
        say(f"Please cite: {dataset.citation}")
    if dataset.terms:
        say(f"Terms: {dataset.terms}")


def from_mirror(dataset: Dataset, url: str | None) -> Dataset:
    """The dataset with the user's address, if there is one, as its only source."""
    return dataclasses.replace(dataset, files=_files_at(url, dataset), pinned=None) if url else dataset


def _files_at(url: str, dataset: Dataset) -> dict[str, dict[str, str | None]]:
    """The official files at another address. Their checksums still apply."""
    try:
        scheme = urlsplit(url).scheme
    except ValueError as error:
        raise UsageError(f"'{url}' is not a valid address: {error}.") from None
    if scheme not in ("http", "https"):
        raise UsageError(f"'{url}' is no http or https address. For a local file: udabench data add")
    if not dataset.files:
        suffix = next((suffix for suffix in _ARCHIVES if url.endswith(suffix)), ".zip")
        return {f"archive-{digest(url)[:8]}{suffix}": {url: None}}  # never mistaken for another address's
    checksums = dataset.checksums
    if len(checksums) == 1:
        return {name: {url: checksum} for name, checksum in checksums.items()}
    return {name: {f"{url.rstrip('/')}/{name}": checksum} for name, checksum in checksums.items()}


def _fetch_images(dataset: Dataset) -> list[DomainSummary]:
    present = list if has_images(dataset.name) else partial(_present_images, dataset)
    return fetch(dataset, lambda folder: store(dataset, Link(folder)), present)


def _present_images(dataset: Dataset) -> list[DomainSummary]:
    return describe(registered_images(dataset)) if has_images(dataset.name) else []


def fetch(
    dataset: Dataset, keep: Callable[[Path], list[DomainSummary]], present: Callable[[], list[DomainSummary]]
) -> list[DomainSummary]:
    """Download and check the content, and `keep` it from its folder, unless some is `present` by then."""
    downloads = data_folder() / "downloads" / file_name(dataset.name)
    with take_turn(downloads, f"downloading {dataset.name}"):
        if summaries := present():  # another process fetched it meanwhile
            return summaries
        try:
            with staging() as folder:
                _gather(dataset, downloads, folder)
                summaries = keep(folder)
        except (UdabenchError, OSError) as error:
            if isinstance(error, UnreadableDataset):
                shutil.rmtree(downloads)  # any of the files may be at fault, and would fail again
            cause = str(error).rstrip(".")
            raise UdabenchError(f"{cause}. {_kept(downloads)}\nBy hand:\n{dataset.manual_steps()}") from error
        except KeyboardInterrupt:
            say(_kept(downloads))
            raise
        shutil.rmtree(downloads)
    return summaries


def _kept(downloads: Path) -> str:
    entries = sorted(downloads.glob("*"))
    finished = [entry.name for entry in entries if entry.is_file()]
    begun = [f"part of {Path(entry.stem).stem}" for entry in entries if entry.is_dir()]
    if not entries:
        return "Nothing was kept."
    return f"Kept in {downloads}: {first_few(begun + finished)}. Run the command again to continue."


def _gather(dataset: Dataset, downloads: Path, folder: Path) -> None:
    """Put the dataset's content into the folder: from its pinned commit, or else from its files."""
    if pinned := dataset.pinned:
        archive = downloads / f"{pinned.commit}.tar.gz"
        if _try(pinned.archive_url, archive, partial(_extract_pinned, dataset, pinned), folder):
            return
        if not dataset.files:
            raise UdabenchError(f"{pinned.repository} did not give {dataset.name}.")
    for name, mirrors in dataset.files.items():
        file = downloads / name
        if not any(_try(url, file, partial(extract_file, mirrors[url]), folder) for url in mirrors):
            raise UdabenchError(f"No mirror gave {name}.")


def _try(url: str, file: Path, extract: _Extract, folder: Path) -> bool:
    """Whether a mirror gave the file. The folder changes only if it did."""
    try:
        reused = _obtain(url, file)
        fault = _add(file, extract, folder)
        if fault and reused:  # what an earlier attempt left may be to blame
            warn(f"What was kept of {file.name} is of no use: {fault}")
            _obtain(url, file)
            fault = _add(file, extract, folder)
    except DownloadFailed as error:
        fault = str(error) or repr(error)
    if fault:
        warn(f"{url} failed: {' '.join(fault.split())}")
    return not fault


def _obtain(url: str, file: Path) -> bool:
    """Download the file unless it is there. Returns whether any of it is from an earlier attempt."""
    if file.exists():
        say(f"{file.name} was downloaded before.")
        return True
    say(f"Downloading {url}")
    return download(url, file)


def _add(file: Path, extract: _Extract, folder: Path) -> str | None:
    """Add a download's content to the folder. A bad download is deleted, and its fault returned."""
    with TemporaryDirectory(dir=folder.parent) as scratch:
        content = Path(scratch, "content")
        content.mkdir()
        try:
            _refuse_web_page(file)
            extract(file, content)
        except MemoryError:
            raise UdabenchError(f"Cannot unpack {file.name}: there is too little memory.") from None
        except Exception as error:  # the formats raise many kinds
            if isinstance(error, OSError) and error.errno not in _FAULTS_OF_A_FILE:
                raise UdabenchError(f"Cannot unpack {file.name}: {error.strerror}.") from error
            file.unlink()
            return str(error).replace(str(content), "<unpacked>") or repr(error)
        shutil.copytree(content, folder, copy_function=os.replace, dirs_exist_ok=True)
    return None


def _refuse_web_page(file: Path) -> None:
    with file.open("rb") as content:
        if content.read(512).lstrip().lower().startswith((b"<!doctype html", b"<html")):
            raise ValueError("it is a web page, not the data")


def extract_file(checksum: str | None, file: Path, folder: Path) -> None:
    """Unpack or copy a file into the folder. A wrong checksum is a `ValueError`."""
    if checksum:
        algorithm, expected = checksum.split(":")
        if (actual := file_hash(file, algorithm)) != expected:
            raise ValueError(f"its {algorithm} checksum is {actual}, not {expected}")
    else:
        say(f"No checksum is known for {file.name}.")
    if file.name.endswith(_ARCHIVES):
        say(f"Unpacking {file.name}.")
        unpack(file, folder)
    else:
        shutil.copyfile(file, folder / file.name)


def _extract_pinned(dataset: Dataset, pinned: PinnedFolder, archive: Path, folder: Path) -> None:
    say(f"Unpacking {pinned.folder} of {pinned.repository}.")
    unpack(archive, folder, only=pinned.folder)
    images = read_images(dataset, folder)
    for domain in dataset.domains:
        if domain.name not in images:
            raise ValueError(f"it lacks the domain {domain.name}")
        if not domain.content:
            say(f"No checksum is known for the images of {domain.name}.")
        elif content_digest(images[domain.name].hashes()) != domain.content:
            raise ValueError(f"the images of {domain.name} are not the published files")
