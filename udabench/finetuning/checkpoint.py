"""The file from which a fine-tuning goes on after a kill. It holds no code."""

import io
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from udabench.console import warn, warn_once
from udabench.errors import UdabenchError
from udabench.home import checkpoint_file
from udabench.plugins.reads import are_unchanged, reads_of, unwatched
from udabench.writing import write

SECONDS_BETWEEN_SAVES = 60.0

type State = dict[str, Any]


@dataclass
class Checkpoint:
    key: str  # a digest of all that decides the training
    title: str  # what messages call the run
    plugin_folder: Path
    _saved_at: float = field(default_factory=time.monotonic, init=False)

    def load(self, device: torch.device) -> State | None:
        """Unless there is none, or a file that the plugin had read has changed since."""
        if not (file := checkpoint_file(self.key)).exists():
            return None
        with unwatched():
            try:
                saved = torch.load(file, device, weights_only=True)
                return saved["state"] if are_unchanged(saved["reads"], self.plugin_folder) else None
            except Exception:  # the unpickler raises many kinds
                warn(f"{file} is damaged, so {self.title} starts again.")
        return None

    def save_if_due(self, state: Callable[[], State]) -> None:
        """A failure to save does not stop the training."""
        if time.monotonic() - self._saved_at < SECONDS_BETWEEN_SAVES:
            return
        try:
            content = io.BytesIO()
            torch.save({"state": state(), "reads": reads_of(self.plugin_folder, so_far=True)}, content)
            with unwatched():
                write(checkpoint_file(self.key), content.getbuffer())
        except UdabenchError as error:
            warn_once(f"{self.title} could not be resumed after a stop. {error}")
        self._saved_at = time.monotonic()

    def delete(self) -> None:
        checkpoint_file(self.key).unlink(missing_ok=True)
