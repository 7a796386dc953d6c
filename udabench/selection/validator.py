"""The contract between a sweep and a validator."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from udabench.methods.method import Task


@dataclass(frozen=True, eq=False)
class Candidate:
    """What a method predicted under one setting. The last two are empty unless the validator has `folds`."""

    probs: Tensor  # (m, classes), for `task.target_features` and so in their shuffled order
    held_out_rows: Tensor  # (k,), numbers of source rows
    held_out_probs: Tensor  # (k, classes), for each of those rows from a fit that never saw it


class Validator(ABC):
    """Judges the candidates of one task and seed. Like a method, it never sees target labels."""

    name: ClassVar[str]
    paper: ClassVar[str] = ""
    folds: ClassVar[int] = 0  # how many thirds of the source are held out in turn; each costs a fit
    reverse: ClassVar[bool] = False  # held-out rows are predicted by a second fit, from target to source

    @abstractmethod
    def score(self, task: Task, candidates: Sequence[Candidate]) -> Sequence[float | Tensor] | Tensor:
        """One number a candidate. The highest wins, and among equals the first."""
