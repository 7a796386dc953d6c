"""Records on disk: `results/<suite>/<key>.json`, with the run's arrays beside it in `<key>.npz`."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from udabench.console import warn
from udabench.errors import UdabenchError
from udabench.home import file_name, results_folder, write_atomically
from udabench.results.record import Record, now

if TYPE_CHECKING:
    import numpy as np

FORMAT_VERSION = 1
_USES = ".last-used"


@dataclass(frozen=True)
class Store:
    """The records of one suite."""

    folder: Path

    @classmethod
    def of(cls, suite: str) -> "Store":
        return cls(results_folder() / file_name(suite))

    @property
    def trials(self) -> "Store":
        """The runs behind sweeps and plots, which no report lists."""
        return Store(self.folder / "trials")

    def save(
        self, record: Record, arrays: "dict[str, np.ndarray]", **extras: "dict[str, np.ndarray]"
    ) -> None:
        """The record is written last, so one that exists is whole."""
        import numpy as np

        for extra, content in (({"": arrays} if arrays else {}) | extras).items():
            file = io.BytesIO()
            np.savez_compressed(file, allow_pickle=False, **content)
            write_atomically(self._arrays_path(record.key, extra), file.getbuffer())
        self._write(record)

    def get(self, key: str) -> Record | None:
        return self.reuse(key) or _read(self._record_path(key, "failed"))

    def reuse(self, key: str, extras: Iterable[str] = ()) -> Record | None:
        """A run that succeeded and kept these side files."""
        kept = all(self._arrays_path(key, extra).exists() for extra in extras)
        return _read(self._record_path(key, "ok")) if kept else None

    def records(self) -> list[Record]:
        """Oldest first, where a version of code and features is as new as its last use."""
        found = [record for path in self.folder.glob("*.json") if (record := _read(path))]
        by_key = {record.key: record for record in sorted(found, key=lambda record: record.status == "ok")}
        uses = self._last_uses()
        return sorted(by_key.values(), key=lambda r: (max(r.created, uses.get(_version(r), "")), r.created))

    def mark_current(self, records: Iterable[Record], amended: Iterable[Record]) -> None:
        """Note that these were just asked for, so that after an edit is undone a report shows them again."""
        with suppress(UdabenchError):  # a read-only store still serves
            uses = self._last_uses() | dict.fromkeys(map(_version, records), now())
            write_atomically(self.folder / _USES, json.dumps(uses).encode())
            for record in amended:
                self._write(record)

    def arrays(self, key: str, extra: str = "") -> "dict[str, np.ndarray]":
        """A run's own arrays, or those of one of its side files."""
        import numpy as np

        try:
            with (path := self._arrays_path(key, extra)).open("rb") as file, np.load(file) as arrays:
                return dict(arrays)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise UdabenchError(
                f"{path} is missing or damaged. Delete {key}.json beside it, and make that run again."
            ) from error

    def _write(self, record: Record) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION, **vars(record)})
        write_atomically(self._record_path(record.key, record.status), text.encode())
        if record.status == "ok":
            self._record_path(record.key, "failed").unlink(missing_ok=True)

    def _last_uses(self) -> dict[str, str]:
        try:
            return json.loads((self.folder / _USES).read_bytes())
        except (OSError, ValueError):
            return {}

    def _record_path(self, key: str, status: str) -> Path:
        """A failure has a name of its own, so that copying folders together cannot replace a success."""
        return self.folder / (f"{key}.json" if status == "ok" else f"{key}.failed.json")

    def _arrays_path(self, key: str, extra: str) -> Path:
        return self.folder / ".".join(filter(None, (file_name(key), extra, "npz")))


def stored_suites() -> list[str]:
    return sorted(unquote(folder.name) for folder in results_folder().glob("*") if any(folder.glob("*.json")))


def _version(record: Record) -> str:
    return " ".join(part[:12] for part in (record.code, record.protocol, *record.features.values()))


def _read(path: Path) -> Record | None:
    try:
        fields = json.loads(path.read_bytes())
        if (version := fields.pop("format_version")) > FORMAT_VERSION:
            raise UdabenchError(f"{path} has format {version}, which needs a newer udabench.")
        return Record(**fields)
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError, AttributeError):
        warn(f"{path} is damaged, and is ignored.")
        return None
