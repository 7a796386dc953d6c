"""Records on disk: `results/<suite>/<key>.json`, with the run's arrays beside it in `<key>.npz`."""

import io
import json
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

    def save(self, record: Record, arrays: "dict[str, np.ndarray]") -> None:
        """The record is written last, so one that exists is whole."""
        import numpy as np

        if arrays:
            content = io.BytesIO()
            np.savez_compressed(content, allow_pickle=False, **arrays)
            write_atomically(self.folder / f"{record.key}.npz", content.getbuffer())
        text = json.dumps({"format_version": FORMAT_VERSION, **vars(record)})
        write_atomically(self.folder / f"{record.key}.json", text.encode())

    def get(self, key: str) -> Record | None:
        return _read(self.folder / f"{key}.json")

    def succeeded(self, key: str) -> Record | None:
        record = self.get(key)
        return record if record and record.status == "ok" else None

    def records(self) -> list[Record]:
        return [record for path in self.folder.glob("[!.]*.json") if (record := _read(path))]

    def arrays(self, key: str) -> "dict[str, np.ndarray]":
        import numpy as np

        with np.load(self.folder / f"{key}.npz") as arrays:
            return dict(arrays)


def stored_suites() -> list[str]:
    return sorted(unquote(folder.name) for folder in results_folder().glob("*") if folder.is_dir())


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
