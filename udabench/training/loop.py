"""The training loop."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import TypeVar

import torch
from torch import Tensor, nn

from udabench.devices import checksum
from udabench.methods.method import Task
from udabench.training.batch import Batch
from udabench.training.feed import Feed
from udabench.training.model import Model
from udabench.training.optimizers import Descent
from udabench.training.stack import Stack
from udabench.training.stages import Stage, Terms

_STEPS_BETWEEN_CHECKS = 100  # a check waits for the device
_SOURCE_STAGES_KEPT = 4
_SOURCE_STAGES: dict[tuple, tuple[dict[str, Tensor], dict[str, dict[int, Tensor]], float]] = {}

Outcome = TypeVar("Outcome")


class Loop:
    """Trains one model a task through the same stages, all at once."""

    def __init__(self, models: Sequence[Model], tasks: Sequence[Task], batch_size: int) -> None:
        self._models, self._tasks, self._batch_size = models, tasks, batch_size
        self._stack = Stack(models)
        self._source_notes = [_known_of_source(task) for task in tasks]
        self._target_notes = [_numbered(task.target_features) for task in tasks]
        self._history: dict[str, dict[int, Tensor]] = defaultdict(dict)  # by term and step
        self._steps_done = 0

    def train(self, stages: Sequence[Stage]) -> None:
        for number, stage in enumerate(stages):
            if number == 0 and stage.shared_as and len(self._models) == 1:
                self._train_shared(stage)
            else:
                self._train_stage(number, stage)

    def curves(self) -> list[dict[str, Tensor]]:
        """For each run, every term's value at every step; NaN in the stages that lack the term."""
        curves = {}
        for name, values in self._history.items():
            curves[name] = torch.full((len(self._models), self._steps_done), torch.nan, device="cpu")
            curves[name][:, list(values)] = torch.stack(list(values.values()), dim=1).float().cpu()
        return [{name: curve[run] for name, curve in curves.items()} for run in range(len(self._models))]

    def _train_stage(self, number: int, stage: Stage) -> None:
        tasks, size = self._tasks, self._batch_size
        source_seeds, target_seeds = ([(task.seed, number, side) for task in tasks] for side in (0, 1))
        source = Feed(
            [t.source_features for t in tasks], self._source_notes, source_seeds, size, stage.balanced
        )
        target = Feed([t.target_features for t in tasks], self._target_notes, target_seeds, size, False)
        parts = dict.fromkeys(part for update in stage.updates for part in update.trains.items())
        descents = {(part, rule): Descent(rule, self._stack.parameters(part)) for part, rule in parts}
        progress = torch.arange(stage.steps, device="cpu").to(tasks[0].source_features) / stage.steps

        for step in range(stage.steps):
            if stage.refresh and stage.refreshes_at(step):
                self.on_whole_domains(stage.refresh)
                source.reload_notes()
                target.reload_notes()
            for turn, update in enumerate(stage.updates):
                if turn == 0 or update.fresh:
                    rows = source.next(), target.next()
                terms = self._stack.losses(update, *rows, progress[step])
                _descend(terms, [descents[part] for part in update.trains.items()], step / stage.steps)
                for name, term in terms.items():
                    self._history[name][self._steps_done] = term.detach()
            self._steps_done += 1
            if self._steps_done % _STEPS_BETWEEN_CHECKS == 0 or step == stage.steps - 1:
                self._check_finite()

    @torch.no_grad()
    def on_whole_domains(self, function: Callable[[Batch, Batch], Outcome]) -> list[Outcome]:
        """Call `function(source, target)` for each run, as for prediction."""
        outcomes = []
        for run, (model, task) in enumerate(zip(self._models, self._tasks, strict=True)):
            source = Batch(model.eval(), task.source_features, self._source_notes[run])
            outcomes.append(function(source, Batch(model, task.target_features, self._target_notes[run])))
            model.train()
        self._stack.adopt()
        return outcomes

    def _train_shared(self, stage: Stage) -> None:
        """A first stage that sees only the source, taken over from an earlier run where there was one."""
        (model,), (task,) = self._models, self._tasks
        head = nn.Sequential(model.rescale, model.encoder, model.classifier)
        data = (task.source_features, task.source_labels, *head.state_dict().values())
        layers = repr(head), *(parameter.requires_grad for parameter in head.parameters())
        key = (stage.shared_as, stage.steps, self._batch_size, task.seed, layers, *map(checksum, data))
        if key in _SOURCE_STAGES:
            weights, history, model.shared_seconds = _SOURCE_STAGES[key]
            head.load_state_dict(weights)
            self._history |= {name: dict(values) for name, values in history.items()}
            self._steps_done = stage.steps
            return
        started = time.perf_counter()
        self._train_stage(0, stage)
        history = {name: dict(values) for name, values in self._history.items()}
        _SOURCE_STAGES[key] = deepcopy(head.state_dict()), history, time.perf_counter() - started
        if len(_SOURCE_STAGES) > _SOURCE_STAGES_KEPT:
            del _SOURCE_STAGES[next(iter(_SOURCE_STAGES))]

    def _check_finite(self) -> None:
        recent = range(self._steps_done - _STEPS_BETWEEN_CHECKS, self._steps_done)
        for name, history in self._history.items():
            values = [history[step] for step in recent if step in history]
            if values and not torch.stack(values).isfinite().all():
                raise FloatingPointError(
                    f"Training diverged: '{name}' is not finite by step {self._steps_done}."
                )


def _numbered(features: Tensor) -> dict[str, Tensor]:
    return {"row": torch.arange(len(features), device=features.device)}


def _known_of_source(task: Task) -> dict[str, Tensor]:
    domains = torch.zeros_like(task.source_labels) if task.source_domains is None else task.source_domains
    return _numbered(task.source_features) | {"labels": task.source_labels, "domains": domains}


def _descend(terms: Terms, descents: Sequence[Descent], progress: float) -> None:
    # Runs share no weights, so the gradient of the sum is each run's own.
    total = torch.stack(list(terms.values())).sum()
    total.backward(inputs=[parameter for descent in descents for parameter in descent.parameters])
    for descent in descents:
        descent.step(progress)
