"""Where udabench keeps its files, and how it names them."""

import hashlib
import json
import os
import re
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

LINK_SUFFIX = ".dataset.json"
DIGEST_LETTERS = 16  # at the end of a shortened name


def user_path(path: str | os.PathLike[str]) -> Path:
    """Unlike `Path.expanduser`, it leaves a `~name` that is nobody's as it is."""
    return Path(os.path.expanduser(path))


def home() -> Path:
    return user_path(os.environ.get("UDABENCH_HOME") or ".").resolve()


def data_folder() -> Path:
    return home() / "data"


def cache_folder() -> Path:
    return home() / "feature_cache"


def results_folder() -> Path:
    return home() / "results"


def checkpoint_file(key: str) -> Path:
    return results_folder() / ".checkpoints" / f"{key}.pt"


def is_kept_by_udabench(path: Path) -> bool:
    """Whether it is a dataset's link or a record. The home may also hold files of the user's."""
    path = Path(os.path.realpath(path))
    is_link = path.parent == data_folder().resolve() and path.name.endswith(LINK_SUFFIX)
    is_record = path.is_relative_to(results_folder().resolve()) and re.match(r"[0-9a-f]{32}\.", path.name)
    return bool(is_link or is_record)


def file_name(*parts: str, limit: int = 255) -> str:
    """One safe file name for any names; different names never share one. A long one ends in a digest."""
    escaped = (quote(part, safe="@+").replace("--", "-%2D") for part in parts)
    name = "/".join("%2E" + part[1:] if part.startswith(".") else part for part in escaped)
    name = name.replace("-/", "%2D/").replace("/-", "/%2D").replace("/", "--")  # no dash touches a separator
    return name if len(name) <= limit else name[: limit - DIGEST_LETTERS] + digest(name)[:DIGEST_LETTERS]


def digest(*facts: object) -> str:
    """A SHA-256 of JSON-like facts that is the same in every process."""
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


def now() -> str:
    """The time, as text that sorts by it."""
    return datetime.now(UTC).isoformat(timespec="microseconds")
