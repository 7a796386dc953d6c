"""`udabench data fetch`: download, verify, unpack."""

import hashlib
import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import click

from udabench.console import say, warn
from udabench.datasets.archives import unpack
from udabench.datasets.dataset import Dataset, Found
from udabench.datasets.local import declaration, describe, has_images, registered_images, staging, store
from udabench.errors import UdabenchError, UsageError, unknown
from udabench.plugins.registry import PluginFiles, Registry

Files = Mapping[str, Mapping[str, str | None]]  # as `Dataset.files`

_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")
_TIMEOUT = 30  # seconds of silence


def fetch_dataset(
    name: str, *, url: str | None = None, replace: bool = False, plugins: PluginFiles = ()
) -> list[Found]:
    """Download a dataset into `data/`, unless it is there. A failure keeps nothing.

    `url` is a mirror of your own: the archive or, for a dataset of several files, their folder.
    """
    registry = Registry(plugins)
    if name in registry.suites:
        name = registry.suites[name].dataset
    if not url and name not in registry.datasets:
        raise unknown("dataset", name, registry.datasets)
    dataset = declaration(name, registry)
    if has_images(name) and not replace:
        say(f"{name} is already here. Pass --replace to download it again.")
        return describe(registered_images(dataset))
    files = _at(url, dataset) if url else dataset.files
    if not files:
        raise UdabenchError(f"No download is known for {name}.\n{dataset.manual_steps()}")
    _introduce(dataset)
    return _fetch(dataset, files)


def offer_to_fetch(dataset: Dataset, yes: bool) -> None:
    """For a command that needs a missing dataset: nothing is downloaded without consent."""
    if not dataset.files:
        raise UdabenchError(dataset.how_to_get())
    if not yes and not (sys.stdin and sys.stdin.isatty()):
        raise UdabenchError(f"{dataset.how_to_get()}\nWith --yes, `run` fetches it by itself.")
    _introduce(dataset)
    if not yes and not click.confirm(f"{dataset.name} is not on this machine. Download it?", err=True):
        raise UdabenchError(dataset.manual_steps())
    _fetch(dataset, dataset.files)


def _introduce(dataset: Dataset) -> None:
    for heading, text in (("Please cite", dataset.citation), ("Terms", dataset.terms)):
        if text:
            say(f"{heading}: {text}")


def _at(url: str, dataset: Dataset) -> Files:
    """The official files at another address. Their checksums still apply."""
    if urlsplit(url).scheme not in ("http", "https"):
        raise UsageError(f"'{url}' is no http or https address. For a local file: udabench data add")
    return {
        name: {f"{url.rstrip('/')}/{name}" if len(dataset.files) > 1 else url: next(iter(mirrors.values()))}
        for name, mirrors in (dataset.files or {"archive.zip": {url: None}}).items()
    }


def _fetch(dataset: Dataset, files: Files) -> list[Found]:
    try:
        with staging() as folder:
            for name, mirrors in files.items():
                if not any(_try(url, checksum, name, folder) for url, checksum in mirrors.items()):
                    raise UdabenchError(f"No mirror gave {name}.")
            return store(dataset, folder)
    except UdabenchError as error:
        raise UdabenchError(f"{error} Nothing was kept. By hand:\n{dataset.manual_steps()}") from error


def _try(url: str, checksum: str | None, name: str, folder: Path) -> bool:
    """Whether a mirror gave the file. The folder changes only if it did."""
    say(f"Downloading {url}")
    with TemporaryDirectory(dir=folder.parent) as scratch:
        file, content = Path(scratch, name), Path(scratch, "content")
        try:
            _download(url, file)
            _verify(file, checksum)
            if name.endswith(_ARCHIVES):
                say(f"Unpacking {name}.")
                unpack(file, content)
        except Exception as error:  # the clients and the formats raise many kinds
            warn(f"{url} failed: {' '.join(str(error).split())}")
            return False
        if content.exists():
            shutil.copytree(content, folder, copy_function=os.replace, dirs_exist_ok=True)
        else:
            file.replace(folder / name)
    return True


def _download(url: str, file: Path) -> None:
    if urlsplit(url).hostname == "drive.google.com":  # which asks for a confirmation first
        import gdown

        gdown.download(url, str(file), use_cookies=False)
    else:
        import pooch

        pooch.HTTPDownloader(progressbar=True, chunk_size=2**20, timeout=_TIMEOUT)(url, str(file), None)


def _verify(file: Path, checksum: str | None) -> None:
    with file.open("rb") as content:
        if content.read(512).lstrip().lower().startswith((b"<!doctype html", b"<html")):
            raise ValueError("it is a web page, not the data")
        if not checksum:
            say(f"No checksum is known for {file.name}.")
            return
        algorithm, expected = checksum.split(":")
        content.seek(0)
        if (actual := hashlib.file_digest(content, algorithm).hexdigest()) != expected:
            raise ValueError(f"its {algorithm} checksum is {actual}, not {expected}")
