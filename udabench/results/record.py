"""What is known about one run. `docs/results.md` describes the stored form."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class Record:
    key: str  # a digest of everything that can change the outcome
    method: str
    suite: str
    backbone: str
    source: str
    target: str
    seed: int
    status: Literal["ok", "failed"] = "failed"
    accuracy: float | None = None
    mean_class_accuracy: float | None = None
    seconds: float = 0.0
    error: str | None = None

    settings: dict[str, Any]
    changes: dict[str, Any]  # the settings that the user chose
    code: str
    features: dict[str, str]  # the digest of each domain's file
    protocol: str  # the digest of the suite's rules
    metric: str
    remarks: list[str]

    # What the run was part of, so that a report knows what is missing.
    suite_tasks: int
    planned_tasks: list[list[str]]
    planned_seeds: int

    device: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    created: str = ""

    @property
    def task(self) -> tuple[str, str]:
        return self.source, self.target
