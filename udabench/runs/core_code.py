"""udabench's own part in a record's key."""

from functools import cache
from pathlib import Path

from udabench.home import digest
from udabench.plugins.reads import CORE
from udabench.plugins.syntax import code_hash

# All that runs between a feature file and a score. A test traces real runs to keep this list whole.
_RESULT_CODE = {
    ".": ("arguments", "devices", "home"),
    "backbones": ("augmentation", "feeders", "normalisation"),
    "blocks": ("*",),
    "datasets": ("names",),
    "features": ("file", "side_by_side"),
    "finetuning": ("*",),
    "methods": ("method", "predictor"),
    "runs": ("execute", "jobs", "loading", "outcome"),
    "suites": ("ceiling", "metrics", "preparation", "scoring", "split", "tasks"),
    "training": ("*",),
}


def result_files() -> list[Path]:
    patterns = [f"{folder}/{module}.py" for folder, modules in _RESULT_CODE.items() for module in modules]
    files = {pattern: sorted(CORE.glob(pattern)) for pattern in patterns}
    if lost := [pattern for pattern, found in files.items() if not found]:
        raise FileNotFoundError(f"udabench has no {lost[0]}, which belongs in every record's key.")
    return [file for found in files.values() for file in found]


@cache
def core_digest() -> str:
    return digest([code_hash(file.read_bytes()) for file in result_files()])
