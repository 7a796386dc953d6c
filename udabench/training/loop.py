"""The training loop."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from udabench.methods.method import Task
from udabench.training.batch import Batch
from udabench.training.feed import Feed
from udabench.training.model import Model
from udabench.training.optimizers import Optimizer
from udabench.training.stack import Stack
from udabench.training.stages import Stage, Terms, Update

_STEPS_BETWEEN_CHECKS = 100  # a check waits for the device


class Loop:
    """Trains one model a task through the same stages, all at once."""

    def __init__(self, models: Sequence[Model], tasks: Sequence[Task], batch_size: int) -> None:
        self._models, self._tasks, self._batch_size = models, tasks, batch_size
        self._stack = Stack(models)
        self._source_notes = [{"labels": task.source_labels} for task in tasks]
        self._target_notes: list[dict[str, Tensor]] = [{} for _ in tasks]
        self._history: dict[str, dict[int, Tensor]] = defaultdict(dict)  # by term and step
        self._steps_done = 0

    def train(self, stages: Sequence[Stage]) -> None:
        for number, stage in enumerate(stages):
            self._train_stage(number, stage)
        self._stack.adopt()
        for name, values in self._history.items():
            curves = torch.full((len(self._models), self._steps_done), torch.nan)
            curves[:, list(values)] = torch.stack(list(values.values()), dim=1).float().cpu()
            for model, curve in zip(self._models, curves, strict=True):
                model.curves[name] = curve

    def _train_stage(self, number: int, stage: Stage) -> None:
        tasks, size = self._tasks, self._batch_size
        source_seeds, target_seeds = ([(task.seed, number, side) for task in tasks] for side in (0, 1))
        source = Feed(
            [t.source_features for t in tasks], self._source_notes, source_seeds, size, stage.balanced
        )
        target = Feed([t.target_features for t in tasks], self._target_notes, target_seeds, size, False)
        parts = dict.fromkeys(part for update in stage.updates for part in update.trains.items())
        optimizers = {(part, spec): spec.build(self._stack.parameters(part)) for part, spec in parts}
        progress = torch.arange(stage.steps).to(tasks[0].source_features) / stage.steps

        for step in range(stage.steps):
            if stage.refresh and stage.refreshes_at(step):
                self._refresh(stage)
                source.reload_notes()
                target.reload_notes()
            for (_, spec), optimizer in optimizers.items():
                if spec.schedule:
                    optimizer.param_groups[0]["lr"] = spec.lr * spec.schedule(step / stage.steps)
            for turn, update in enumerate(stage.updates):
                if turn == 0 or update.fresh:
                    rows = source.next(), target.next()
                terms = self._stack.losses(update, *rows, progress[step])
                _descend(update, terms, optimizers)
                for name, term in terms.items():
                    self._history[name][self._steps_done] = term.detach()
            self._steps_done += 1
            if self._steps_done % _STEPS_BETWEEN_CHECKS == 0 or step == stage.steps - 1:
                self._check_finite()

    @torch.no_grad()
    def _refresh(self, stage: Stage) -> None:
        assert stage.refresh
        for model, task, *notes in zip(
            self._models, self._tasks, self._source_notes, self._target_notes, strict=True
        ):
            model.eval()
            stage.refresh(
                Batch(model, task.source_features, notes[0]), Batch(model, task.target_features, notes[1])
            )
            model.train()
        self._stack.adopt()

    def _check_finite(self) -> None:
        recent = range(self._steps_done - _STEPS_BETWEEN_CHECKS, self._steps_done)
        for name, history in self._history.items():
            values = [history[step] for step in recent if step in history]
            if values and not torch.stack(values).isfinite().all():
                raise FloatingPointError(
                    f"Training diverged: '{name}' is not finite by step {self._steps_done}."
                )


def _descend(
    update: Update, terms: Terms, optimizers: dict[tuple[str, Optimizer], torch.optim.Optimizer]
) -> None:
    moving = [optimizers[part] for part in update.trains.items()]
    parameters = [parameter for optimizer in moving for parameter in optimizer.param_groups[0]["params"]]
    # Runs share no weights, so the gradient of the sum is each run's own.
    torch.stack(list(terms.values())).sum().backward(inputs=parameters)
    for optimizer in moving:
        optimizer.step()
        optimizer.zero_grad()
