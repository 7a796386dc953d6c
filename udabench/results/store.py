"""Records on disk: `results/<suite>/<key>.json`, with the run's arrays beside it in `<key>.npz`."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from udabench.console import warn
from udabench.errors import UdabenchError
from udabench.home import file_name, results_folder, write_atomically
from udabench.results.record import Record

if TYPE_CHECKING:
    import numpy as np

FORMAT_VERSION = 1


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
        text = json.dumps({"format_version": FORMAT_VERSION, **vars(record)})
        write_atomically(self.folder / f"{record.key}.json", text.encode())

    def get(self, key: str) -> Record | None:
        return _read(self.folder / f"{key}.json")

    def succeeded(self, key: str) -> Record | None:
        record = self.get(key)
        return record if record and record.status == "ok" else None

    def reuse(self, key: str, extras: Iterable[str]) -> Record | None:
        """A run that succeeded and kept these side files. One that lacks any is dropped, to be done again."""
        record = self.succeeded(key)
        if record and not all(self._arrays_path(key, extra).exists() for extra in extras):
            (self.folder / f"{key}.json").unlink(missing_ok=True)
            return None
        return record

    def records(self) -> list[Record]:
        return [record for path in self.folder.glob("[!.]*.json") if (record := _read(path))]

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

    def _arrays_path(self, key: str, extra: str) -> Path:
        return self.folder / ".".join(filter(None, (file_name(key), extra, "npz")))


def stored_suites() -> list[str]:
    return sorted(unquote(folder.name) for folder in results_folder().glob("*") if any(folder.glob("*.json")))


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
