"""Where udabench keeps its files, and how it names and writes them."""

import hashlib
import json
import os
import uuid
from pathlib import Path
from urllib.parse import quote

from udabench.errors import UdabenchError


def home() -> Path:
    return Path(os.environ.get("UDABENCH_HOME") or ".").expanduser().resolve()


def data_folder() -> Path:
    return home() / "data"


def cache_folder() -> Path:
    return home() / "feature_cache"


def results_folder() -> Path:
    return home() / "results"


def file_name(*parts: str) -> str:
    """One safe file name for any names; different names never share one."""
    escaped = (quote(part, safe="@+").replace("--", "-%2D") for part in parts)
    return "--".join("%2E" + part[1:] if part.startswith(".") else part for part in escaped)


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    """Readers see the old file or the whole new one, whenever the writer dies."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UdabenchError(f"Cannot write {path}: {error.strerror}.") from error


def digest(*facts: object) -> str:
    """A SHA-256 of JSON-like facts that is the same in every process."""
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()
