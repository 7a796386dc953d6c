"""Unpacking zip and tar archives, which may come from anywhere."""

import errno
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, NamedTuple

from udabench.datasets.folders import is_clutter

MAX_FILES = 2_000_000
MAX_EXPANSION = 100  # times the archive's size; images hardly compress
_ALWAYS_ALLOWED = 2**26  # bytes
_MAX_PADDING = 2**20  # bytes after a tar archive's last member


class _Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes] | None]
    is_plain: bool = True  # not a link or a device


def unpack(archive: Path, folder: Path, only: str | None = None) -> None:
    """Write the archive's plain files below the folder.

    `only` is a path below the archive's top folder, whose content alone is written. Raises `ValueError`,
    the format's own errors, or an `OSError` if the disk is too small.
    """
    folder.mkdir(parents=True, exist_ok=True)
    limit = max(MAX_EXPANSION * archive.stat().st_size, _ALWAYS_ALLOWED)
    free = shutil.disk_usage(folder).free
    total = 0
    with closing(_members(archive)) as members:
        wanted = members if only is None else _within(only, members)
        for count, member in enumerate(wanted, start=1):
            if not member.is_plain:
                raise ValueError(f"{member.name} is a link or a device. If you trust it, unpack it yourself")
            total += member.size
            if count > MAX_FILES:
                raise ValueError(f"it holds more than {MAX_FILES:,} files")
            if total > limit:
                raise ValueError(f"it expands to more than {MAX_EXPANSION} times its size")
            if total > free:
                raise OSError(errno.ENOSPC, f"it needs more than the {free / 1e9:.1f} GB that are free")
            path = PureWindowsPath(member.name)  # splits at either slash, and knows drives
            if path.anchor or ".." in path.parts:
                raise ValueError(f"its path {member.name} leads outside the folder")
            if not any(map(is_clutter, path.parts)) and (content := member.open()):
                file = folder.joinpath(*path.parts)
                file.parent.mkdir(parents=True, exist_ok=True)
                with content, file.open("wb") as copy:
                    shutil.copyfileobj(content, copy)


def _within(subfolder: str, members: Iterator[_Member]) -> Iterator[_Member]:
    """The members in a subfolder of the top folder, whatever that is called, named from there."""
    for member in members:
        path = PurePosixPath(member.name.partition("/")[2])
        if PurePosixPath(subfolder) in path.parents:
            yield member._replace(name=str(path.relative_to(subfolder)))


def _members(archive: Path) -> Generator[_Member]:
    """The format is told from the content, since the mirrors of one dataset differ in it."""
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            for info in tar:
                if not info.isdir():
                    yield _Member(info.name, info.size, partial(tar.extractfile, info), info.isfile())
            # tarfile ends quietly where a file was cut between two members; a whole one ends in zeros.
            tar.fileobj.seek(tar.offset)
            if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise ValueError("it is cut short")
            tar.fileobj.read(_MAX_PADDING)  # gzip compares its checksum only at the very end
    elif zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if not entry.filename.endswith(("/", "\\")):
                    yield _Member(entry.filename, entry.file_size, partial(zipped.open, entry))
    else:
        raise ValueError("it is not a whole zip or tar archive")
