"""The one way in which udabench writes a file: whole or not at all, and never over an input."""

import os
import shutil
import time
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from udabench.errors import UdabenchError, UsageError
from udabench.home import is_kept_by_udabench, user_path

Content = bytes | memoryview
Inputs = Iterable[str | Path]

_READY = ".ready-"  # a folder of files that are to take their places together
_SECONDS_TILL_ABANDONED = 24 * 3600  # for the drafts of a writer that was killed
_OPEN_STREAMS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/")
_FORMAT_ENDINGS = {
    ".csv", ".tsv", ".json", ".jsonl", ".xml", ".yaml", ".yml", ".toml", ".py", ".ipynb",
    ".md", ".rst", ".tex", ".htm", ".html", ".rtf", ".pdf", ".doc", ".docx", ".odt", ".ppt", ".pptx",
    ".xls", ".xlsx", ".xlsm", ".ods", ".numbers", ".parquet", ".feather", ".arrow", ".db", ".sqlite",
    ".npy", ".npz", ".mat", ".h5", ".hdf5", ".rds", ".sav", ".dta", ".pkl", ".pickle", ".joblib",
    ".safetensors", ".pt", ".pth", ".ckpt", ".onnx", ".zip", ".tar", ".gz", ".bz2", ".xz", ".zst",
    ".png", ".jpg", ".jpeg", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".svg", ".eps", ".ps",
}  # fmt: skip


def write(path: Path, content: Content, inputs: Inputs = ()) -> None:
    """Readers see the old file or the whole new one, whenever the writer dies.

    A link is followed and a file keeps its permissions. A pipe or a device is written into.
    """
    _refuse_input(path, inputs)
    with _errors_writing(path):
        if str(path).startswith(_OPEN_STREAMS) or (path.exists() and not path.is_file()):
            with path.open("ab") as stream:
                stream.write(content)
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            with draft.open("wb") as file:
                _keep_mode(target, draft)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def write_together(folder: Path, files: Iterable[tuple[str, Content]], inputs: Collection[Path] = ()) -> None:
    """Write all of these files of a folder, or none. Its readers must call `finish_writing` first."""
    for abandoned in folder.glob(".*.tmp"):
        with suppress(OSError):
            if abandoned.stat().st_mtime < time.time() - _SECONDS_TILL_ABANDONED:
                shutil.rmtree(abandoned)
    drafts = folder / f".{uuid.uuid4().hex}.tmp"
    try:
        for name, content in files:
            _refuse_input(folder / name, inputs)
            write(drafts / name, content)
        with _errors_writing(folder):
            drafts.rename(folder / f"{_READY}{time.time_ns()}")  # from here on, all will be written
    finally:
        shutil.rmtree(drafts, ignore_errors=True)
    finish_writing(folder)


def finish_writing(folder: Path) -> None:
    """Complete a `write_together` that was stopped, or that another process is still doing."""
    for ready in sorted(folder.glob(f"{_READY}*")):
        with _errors_writing(folder):
            for file in list(ready.glob("*")):
                with suppress(FileNotFoundError):
                    target = os.path.realpath(folder / file.name)
                    _keep_mode(Path(target), file)
                    shutil.move(file, target)
            with suppress(FileNotFoundError):
                ready.rmdir()


def check_output(path: Path, endings: Collection[str], inputs: Inputs = ()) -> None:
    """Refuse, before any work, a file that a user asks for and that should not be written.

    `endings` are those of the formats on offer. An ending that names no format is the user's own business.
    """
    _refuse_input(path, inputs)
    if path.suffix.lower() in _FORMAT_ENDINGS - set(endings):
        raise UsageError(f"Cannot write {path}: udabench writes this as {' or '.join(endings)}.")
    if path.is_dir() or (path.exists() and not os.access(path, os.W_OK)):
        raise UsageError(f"Cannot write {path}: it is {'a folder' if path.is_dir() else 'read-only'}.")
    if is_kept_by_udabench(path):
        raise UsageError(f"Cannot write {path}: udabench keeps its own data there.")


def _keep_mode(old: Path, new: Path) -> None:
    with suppress(OSError):  # there is no old file, or the disk knows no permissions
        shutil.copymode(old, new)


def _refuse_input(path: Path, inputs: Inputs) -> None:
    if os.path.isfile(path):
        for file in map(user_path, inputs):
            if os.path.isfile(file) and path.samefile(file):
                raise UsageError(f"{path} is one of the inputs, so it is not replaced. Name another file.")


@contextmanager
def _errors_writing(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UdabenchError(f"Cannot write {path}: {error.strerror}.") from error
