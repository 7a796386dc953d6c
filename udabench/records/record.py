"""What is known about one run. `docs/results.md` describes the stored form."""

from dataclasses import dataclass, field
from typing import Any, Literal

ORACLE = "oracle"  # in place of a validator's name: the choice that target labels would make
BUDGET = ("batch_size", "steps", "epochs")  # settings that every deep method has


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
    macro_f1: float | None = None
    h_score: float | None = None  # this and the next two only in a suite with unknown classes
    known_recall: float | None = None
    unknown_recall: float | None = None
    calibration_error: float | None = None  # in points
    seconds: float = 0.0
    error: str | None = None
    training: dict[str, int] = field(default_factory=dict)  # its `budget`, `steps` and `updates`
    idle_terms: list[str] = field(default_factory=list)  # the loss terms that never had a gradient
    shared_rows: int = 0  # the scored rows that the source has too
    preparation: str = ""  # what was done to the features; empty if the protocol takes them as they are

    settings: dict[str, Any]
    changes: dict[str, Any]  # the settings that the user chose
    code: str
    reads: dict[str, str] = field(default_factory=dict)  # the hash of each file that the plugin read
    dataset: str = ""
    features: dict[str, str]  # the digest of each domain's file
    protocol: str  # the digest of the suite's rules
    metric: str
    remarks: list[str]
    selection: dict[str, Any] = field(default_factory=dict)  # how a sweep chose this run, if one did
    uses_target_labels: bool = False  # a ceiling or an oracle, which is never ranked
    uses_class_names: bool = False
    plugins: list[str] = field(default_factory=list)  # the files, as the user named them
    core: str = ""  # the part of `code` that is udabench's own

    # What the run was part of, so that a report knows what is missing.
    suite_tasks: int
    planned_tasks: list[list[str]]
    planned_seeds: int

    device: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    created: str = ""

    outdated: tuple[str, ...] = ()  # the domains that have changed since the run; never stored

    @property
    def task(self) -> tuple[str, str]:
        return self.source, self.target

    @property
    def head(self) -> str | None:
        """None unless the method is deep."""
        return str(self.settings["head"]) if self.settings.keys() >= {"head", *BUDGET} else None

    @property
    def finetune(self) -> str | None:
        """How much of the backbone the run trained, "last" or "all". None if that stayed frozen."""
        chosen = self.settings.get("finetune")
        return chosen if "backbone_lr_factor" in self.settings and chosen in ("last", "all") else None

    @property
    def score(self) -> float:
        """The score by `metric`, of a run that succeeded."""
        return getattr(self, self.metric)
