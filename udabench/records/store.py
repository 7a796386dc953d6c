"""Records on disk: `results/<suite>/<key>.json`, with the run's arrays beside it in `<key>.npz`."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from udabench.console import warn
from udabench.errors import UdabenchError
from udabench.home import file_name, now, results_folder
from udabench.records import SIDE_FILES
from udabench.records.record import Record
from udabench.records.validation import check
from udabench.writing import write

FORMAT_VERSION = 4
_USES = ".last-used"
_TRIALS = "trials"
_OPTIONAL_EXTRAS = {"evidence", *SIDE_FILES}


@dataclass(frozen=True)
class Store:
    """The records of one suite."""

    folder: Path

    @classmethod
    def of(cls, suite: str) -> Store:
        return cls(results_folder() / file_name(suite))

    @property
    def trials(self) -> Store:
        """The runs behind sweeps and plots, which no report lists."""
        return Store(self.folder / _TRIALS)

    def save(self, record: Record, arrays: dict[str, np.ndarray], **extras: dict[str, np.ndarray]) -> None:
        """The record is written last, so one that exists is whole."""
        if record.status == "ok":
            old = self.reuse(record.key)
            if not old or _read_different_files(old, record):
                for extra in _OPTIONAL_EXTRAS - extras.keys():  # left by a run that this one supersedes
                    self._arrays_path(record.key, extra).unlink(missing_ok=True)
        if arrays:
            extras = {"": arrays} | extras
        for extra, content in extras.items():
            file = io.BytesIO()
            np.savez_compressed(file, allow_pickle=False, **content)
            write(self._arrays_path(record.key, extra), file.getbuffer())
        self.amend(record)

    def versions(self, key: str) -> list[Record]:
        """A run's success and its failure, as far as it has them."""
        paths = (self._record_path(key, status) for status in ("ok", "failed"))
        return [record for path in paths if (record := _read(path))]

    def reuse(self, key: str, extras: Iterable[str] = ()) -> Record | None:
        """A run that succeeded and kept these side files."""
        kept = all(self._arrays_path(key, extra).exists() for extra in extras)
        return _read(self._record_path(key, "ok")) if kept else None

    def withdraw(self, key: str) -> None:
        """Delete a run's record, which `amend` can put back."""
        for status in ("ok", "failed"):
            self._record_path(key, status).unlink(missing_ok=True)

    def delete(self, key: str) -> None:
        self.withdraw(key)  # first, so that no record is left without its arrays
        for extra in ("", "confusion", *_OPTIONAL_EXTRAS):
            self._arrays_path(key, extra).unlink(missing_ok=True)

    def records(self) -> list[Record]:
        """Oldest first, where a version of code and features is as new as its last use."""
        found = list(_read_all(self.folder))
        done = {record.key: record for record in found if record.status == "ok"}
        # A success hides a failure with its key, unless the two read different files.
        shown = [*done.values()]
        shown += [r for r in found if r.key not in done or _read_different_files(done[r.key], r)]
        uses = self._last_uses()
        return sorted(shown, key=lambda r: (max(r.created, uses.get(_version(r), "")), r.created))

    def mark_current(self, records: Iterable[Record], amended: Iterable[Record]) -> None:
        """Note that these were just asked for, so that after an edit is undone a report shows them again."""
        with suppress(UdabenchError):  # a read-only store still serves
            uses = self._last_uses() | dict.fromkeys(map(_version, records), now())
            write(self.folder / _USES, json.dumps(uses).encode())
            for record in amended:
                self.amend(record)

    def arrays(self, key: str, extra: str = "") -> dict[str, np.ndarray]:
        """A run's own arrays, or those of one of its side files."""
        path = self._arrays_path(key, extra)
        try:
            with path.open("rb") as file, np.load(file) as arrays:
                return dict(arrays)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise UdabenchError(
                f"{path} is missing or damaged. Delete {key}.json beside it, and make that run again."
            ) from error

    def amend(self, record: Record) -> None:
        """Write the record alone."""
        fields = {name: value for name, value in vars(record).items() if name != "outdated"}
        text = json.dumps({"format_version": FORMAT_VERSION, **fields})
        write(self._record_path(record.key, record.status), text.encode())
        if record.status == "ok":
            self._record_path(record.key, "failed").unlink(missing_ok=True)

    def _last_uses(self) -> dict[str, str]:
        path = self.folder / _USES
        with suppress(OSError, ValueError):
            if not path.exists():
                return {}
            uses = json.loads(path.read_bytes())
            if isinstance(uses, dict) and all(isinstance(time, str) for time in uses.values()):
                return uses
        warn(f"{path} is damaged, and is ignored.")
        return {}

    def _record_path(self, key: str, status: str) -> Path:
        """A failure has a name of its own, so that copying folders together cannot replace a success."""
        return self.folder / (f"{key}.json" if status == "ok" else f"{key}.failed.json")

    def _arrays_path(self, key: str, extra: str) -> Path:
        return self.folder / ".".join(filter(None, (file_name(key), extra, "npz")))


def stored_suites() -> list[str]:
    """A long name's folder is shortened, so the records say what it is."""
    firsts = (next(_read_all(folder), None) for folder in results_folder().glob("*"))
    return sorted(record.suite for record in firsts if record)


def _version(record: Record) -> str:
    parts = record.code, record.protocol, *record.features.values(), *record.reads.values()
    return " ".join(part[:12] for part in parts)


def _read_different_files(one: Record, other: Record) -> bool:
    """Whether two runs of one key found different contents in a file that their plugin read."""
    return any(other.reads.get(file, found) != found for file, found in one.reads.items())


def _read_all(folder: Path) -> Iterator[Record]:
    return filter(None, map(_read, folder.glob("*.json")))


def _read(path: Path) -> Record | None:
    try:
        fields = json.loads(path.read_bytes())
        if (version := fields.pop("format_version")) > FORMAT_VERSION:
            raise UdabenchError(f"{path} has format {version}, which needs a newer udabench.")
        record = Record(**fields)
        check(record, scored=path.parent.name != _TRIALS)
        if path.name.partition(".")[0] != record.key:
            raise ValueError("its name is not its key")
        return record
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f": {error}" if type(error) is ValueError else ""
        warn(f"{path} is damaged, and is ignored{cause}.")
        return None
