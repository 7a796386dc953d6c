"""The loop for one run that fine-tunes its backbone: it reports its progress, and can be resumed."""

import time
from collections.abc import Callable, Sequence
from functools import cache, partial

import torch
from torch import Tensor

from udabench.backbones.name import VIEW_KINDS
from udabench.console import say, warn
from udabench.devices import on_threads
from udabench.finetuning.backbone import TunedBackbone
from udabench.finetuning.checkpoint import Checkpoint, State
from udabench.methods.method import Side
from udabench.training import resuming
from udabench.training.batch import Batch
from udabench.training.loop import Loop, Optimizers, explaining_freed_graphs
from udabench.training.model import Model
from udabench.training.stages import Stage


class FineTuningLoop(Loop):
    _backbone: TunedBackbone

    def train(self, stages: Sequence[Stage]) -> None:
        """A resumed run keeps its number of threads, since that decides the order of sums."""
        checkpoint = self._backbone.checkpoint
        self._losses: list[Callable] = [update.loss for stage in stages for update in stage.updates]
        self._started = time.perf_counter()
        saved = self._resumed(checkpoint)
        progress = resuming.Progress(checkpoint.title, sum(each.steps for each in stages), self.history.steps)
        with (
            on_threads(saved.get("threads", torch.get_num_threads())),
            torch.backends.cudnn.flags(enabled=True, deterministic=True),
            explaining_freed_graphs(),
        ):
            for number in range(saved.get("stage", 0), len(stages)):
                optimizers, first = self._begin(number, stages[number]), 0
                if number == saved.get("stage"):
                    self._streams.states, first = saved["streams"], saved["step"]
                    for optimizer, states in zip(optimizers.values(), saved["optimizers"], strict=True):
                        optimizer.states = states
                for step in self._steps(number, stages[number], optimizers, first):
                    progress.report(self.history.steps)
                    checkpoint.save_if_due(partial(self._state, number, step, optimizers))

    def _whole(self, model: Model, side: Side, notes: dict[str, Tensor]) -> Batch:
        features_of = partial(self._backbone.features_of, side["images"])
        views = {kind: cache(partial(features_of, kind)) for kind in VIEW_KINDS}
        return Batch(model, cache(features_of), notes, views=views)

    def _state(self, stage: int, step: int, optimizers: Optimizers) -> State:
        (model,) = self._models
        return {
            "stage": stage,
            "step": step,
            "threads": torch.get_num_threads(),
            "seconds": model.shared_seconds + time.perf_counter() - self._started,
            "model": resuming.model_state(model),
            "optimizers": [optimizer.states for optimizer in optimizers.values()],
            "notes": (self._source_notes, self._target_notes),
            "history": self.history.state(self._losses),
            "streams": self._streams.states,
            "generators": resuming.generator_states(),
        }

    def _resumed(self, checkpoint: Checkpoint) -> State:
        """Take up what outlasts a stage, and return the whole. It is empty if there is nothing to resume."""
        (model,), (task,) = self._models, self._tasks
        if not (saved := checkpoint.load(task.source_features.device)):
            return {}
        same_modules = saved["model"].keys() == dict(model.named_modules()).keys()
        if not same_modules or len(saved["streams"][0]) != len(self._streams.states[0]):
            warn(
                f"{checkpoint.title} starts again, since its checkpoint has other modules or another device."
            )
            return {}
        resuming.restore_model(model, saved["model"])
        resuming.restore_generators(saved["generators"])
        self._source_notes, self._target_notes = saved["notes"]
        self.history.restore(saved["history"], self._losses)
        model.shared_seconds = saved["seconds"]
        say(f"{checkpoint.title}: resuming after step {self.history.steps:,}.")
        return saved
