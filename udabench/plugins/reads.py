"""The files that a plugin reads as it loads and runs, such as its settings or a helper loaded by name.

They are known only afterwards, so a record lists them beside its key, and is reused while they are unchanged.
Plugins in one folder share their list, since a helper that one has loaded is not read again for the next.
"""

import hashlib
import os
import sys
import sysconfig
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.util import source_from_cache
from pathlib import Path

from udabench.plugins.syntax import code_hash

type Reads = dict[str, str]
"""Each file's hash, by a name that holds in a copy of the plugin's folder. An absent file's is empty."""

CORE = Path(__file__).parent.parent

_BESIDE = "<plugin>/"
_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr/lib", "/usr/share", sysconfig.get_path("stdlib"), str(CORE))
_SITES = ("site-packages", "dist-packages")
_CHANGED = "changed while in use"

type Stamp = tuple[int, ...]


@dataclass
class Opened:
    """The files that were opened during a `watching`."""

    read: dict[str, Stamp] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)


_watchers: list[Opened] = []
_thread = threading.local()
_reads: dict[Path, Reads] = defaultdict(dict)  # by the plugin's folder


@contextmanager
def watching() -> Iterator[Opened]:
    """Sees what Python opens, but not what compiled code does on its own, as h5py's and safetensors'."""
    _install_hook()
    _watchers.append(opened := Opened())
    # Python's bytecode cache misses an edit that keeps a helper's size and second.
    writes, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield opened
    finally:
        sys.dont_write_bytecode = writes
        _watchers.pop()


@contextmanager
def unwatched() -> Iterator[None]:
    """For what udabench itself opens on this thread while a plugin runs."""
    before, _thread.unwatched = getattr(_thread, "unwatched", False), True
    try:
        yield
    finally:
        _thread.unwatched = before


@contextmanager
def noted_for(folder: Path) -> Iterator[None]:
    """A run that fails counts too, since later ones use what it has loaded."""
    with watching() as opened:
        try:
            yield
        finally:
            remember(folder, Opened(dict(opened.read), opened.written))


def remember(folder: Path, opened: Opened) -> None:
    """Add what was read to the list of the plugins in that folder."""
    written = set(map(os.path.abspath, opened.written))
    for file, stamp in opened.read.items():
        path = Path(os.path.abspath(file))
        is_its_own = str(path) in written
        if file in sys.path or not _is_input(path, folder) or (is_its_own and not path.exists()):
            continue
        is_as_read = is_its_own or _stamp(file) == stamp
        _reads[folder][_name(file, folder)] = hash_of(path) if is_as_read else _CHANGED


def presume(folder: Path, files: Iterable[Path]) -> None:
    """Files that a plugin may have read before anything was watching."""
    remember(folder, Opened({str(file): _stamp(str(file)) for file in files}))


def reads_of(folder: Path, so_far: bool = False) -> Reads:
    """`so_far` includes what a plugin that is still running has read."""
    if so_far and _watchers:
        remember(folder, Opened(dict(_watchers[-1].read), _watchers[-1].written))
    return dict(_reads[folder])


def are_unchanged(reads: Mapping[str, str], folder: Path) -> bool:
    return all(hash_of(locate(name, folder)) == found for name, found in reads.items())


def locate(name: str, folder: Path) -> Path:
    return folder / name.removeprefix(_BESIDE) if name.startswith(_BESIDE) else Path(name)


def hash_of(file: Path) -> str:
    return _hash(os.path.abspath(file), _stamp(str(file)))


def is_installed(file: Path) -> bool:
    return _installation_of(file) is not None


def _installation_of(file: Path) -> Path | None:
    """The folder that a file was installed into. After `pip install --target` it may have any name."""
    for folder in file.parents:
        if folder.name in _SITES or file.relative_to(folder).as_posix() in _recorded_in(folder):
            return folder
    return None


@cache
def _recorded_in(folder: Path) -> set[str]:
    """The files that an installer put into a folder."""
    records = (record.read_text("utf-8", "replace") for record in folder.glob("*.dist-info/RECORD"))
    return {line.partition(",")[0] for record in records for line in record.splitlines()}


@lru_cache(maxsize=4096)
def _hash(file: str, stamp: Stamp) -> str:
    if not os.path.isfile(file):
        return ""
    with suppress(OSError), open(file, "rb") as content:
        if file.endswith(".py"):
            return code_hash(content.read())[:16]
        return hashlib.file_digest(content, "sha256").hexdigest()[:16]
    return ""


def _stamp(file: str) -> Stamp:
    try:
        status = os.stat(file)
    except OSError, ValueError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _name(file: str, folder: Path) -> str:
    """A relative path stays so, since in another working folder the plugin would read another file."""
    beside = os.path.isabs(file) and Path(file).is_relative_to(folder)
    return _BESIDE + Path(file).relative_to(folder).as_posix() if beside else file


def _is_input(file: Path, folder: Path) -> bool:
    if os.path.isdir(file) or file.parent.suffix in (".egg-info", ".dist-info"):
        return False
    if installation := _installation_of(file):  # only an installed plugin's own package counts
        return installation in folder.parents and file.is_relative_to(folder)
    return not any(map(file.is_relative_to, _SYSTEM))


@cache
def _install_hook() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple) -> None:
    if event != "open" or not _watchers or not isinstance(arguments[0], str | bytes | os.PathLike):
        return
    if getattr(_thread, "unwatched", False):
        return
    if sys._getframe(1).f_globals.get("__name__") == "tokenize":  # source lines, for a warning or a traceback
        return
    file, flags = os.fsdecode(arguments[0]), arguments[2]
    with suppress(ValueError):
        file = source_from_cache(file)
    if flags & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC):
        _watchers[-1].written.add(file)
    elif file not in _watchers[-1].read and not os.path.isdir(file):
        _watchers[-1].read[file] = _stamp(file)
