"""The training loop."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from copy import deepcopy
from functools import partial

import numpy as np
import torch
from torch import Tensor

from udabench.backbones.name import VIEW_KINDS
from udabench.blocks.layers import evaluating
from udabench.devices import checksum
from udabench.finetuning.backbone import backbone_of
from udabench.methods.method import Side, Task, side_of
from udabench.training.batch import NOTES_ARE_READ_ONLY, Batch, was_assigned_to
from udabench.training.feed import Feed, Rows
from udabench.training.history import History
from udabench.training.model import Model, head_state, is_stock, modes_of, teacher_of
from udabench.training.objective import IS_PLAIN
from udabench.training.optimizers import Optimizer, RunningOptimizer
from udabench.training.randomness import Streams
from udabench.training.stack import Single
from udabench.training.stages import Stage, Update

_STEPS_BETWEEN_CHECKS = 100  # a check waits for the device
_SOURCE_STAGES_KEPT = 4
_SOURCE_STAGES: dict[tuple, tuple[dict[str, Tensor], History, float]] = {}
_GIVEN_NOTES = ("row", "labels", "domains")  # of the source; the target is given only its "row"

type Optimizers = dict[tuple[str, Optimizer], RunningOptimizer]  # by part and rule


class Loop:
    """Trains one model a task through the same stages, all at once."""

    def __init__(
        self,
        models: Sequence[Model],
        tasks: Sequence[Task],
        runs: Single,
        batch_size: int,
        only_logged: Collection[str],
    ) -> None:
        self._models, self._tasks, self._runs = models, tasks, runs
        self._batch_size, self._only_logged = batch_size, only_logged
        self._source_notes = [_known_of_source(task) for task in tasks]
        self._target_notes = [_numbered(task.target_features) for task in tasks]
        self._streams = self._streams_of_stage(0)
        self._backbone = backbone_of(models[0])
        self.history = History(len(models), only_logged)

    def train(self, stages: Sequence[Stage]) -> None:
        model, *others = self._models
        for number, stage in enumerate(stages):
            if number == 0 and stage.shared_as and not others and is_stock(model) and not teacher_of(model):
                self._train_shared(stage)
            else:
                with explaining_freed_graphs():
                    self._train_stage(number, stage)

    @torch.no_grad()
    def on_whole_domains[Outcome](self, function: Callable[[Batch, Batch], Outcome]) -> list[Outcome]:
        """Call `function(source, target)` for each run, as for prediction."""
        self._runs.scatter()
        outcomes = []
        for run, (model, task) in enumerate(zip(self._models, self._tasks, strict=True)):
            known = {name: self._source_notes[run][name] for name in _GIVEN_NOTES}
            source = self._whole(model, side_of(task, "source"), self._source_notes[run])
            target = self._whole(model, side_of(task, "target"), self._target_notes[run])
            with evaluating(model), self._streams.of(run):
                outcomes.append(function(source, target))
            self._source_notes[run] = _row_notes(known | source.notes, task.source_features)
            self._target_notes[run] = _row_notes(target.notes, task.target_features)
        self._runs.gather()
        return outcomes

    def _whole(self, model: Model, side: Side, notes: dict[str, Tensor]) -> Batch:
        views = (
            dict(zip(VIEW_KINDS, side["views"][:, :, 0].unbind(1), strict=True)) if "views" in side else {}
        )
        return Batch(model, side["features"], notes, views=views)

    def _train_stage(self, number: int, stage: Stage) -> None:
        for _ in self._steps(number, stage, self._begin(number, stage)):
            pass

    def _begin(self, number: int, stage: Stage) -> Optimizers:
        self._streams = self._streams_of_stage(number)
        factor = self._backbone.lr_factor if self._backbone else None
        rules = [(part, rule) for update in stage.updates for part, rule in update.trains.items()]
        return {(part, rule): RunningOptimizer(rule, factor) for part, rule in rules}

    def _feed(self, domain: str, number: int, balanced: bool) -> Feed:
        sides = [side_of(task, domain) for task in self._tasks]
        seeds = [(task.seed, number, int(domain == "target")) for task in self._tasks]
        notes = self._source_notes if domain == "source" else self._target_notes
        feed = Feed([side["features"] for side in sides], notes, seeds, self._batch_size, balanced)
        if self._backbone:
            feed.add_images(self._backbone, sides[0]["images"])
        elif "views" in sides[0]:
            feed.add_views([side["views"] for side in sides])
        return feed

    def _steps(self, number: int, stage: Stage, optimizers: Optimizers, first: int = 0) -> Iterator[int]:
        """Make the stage's steps from `first` on, and after each yield how many are done."""
        source, target = self._feed("source", number, stage.balanced), self._feed("target", number, False)
        for _ in range(first * (1 + sum(update.fresh for update in stage.updates[1:]))):
            source.next(), target.next()
        progress = torch.arange(stage.steps, device="cpu").to(self._tasks[0].source_features) / stage.steps

        with closing(source), closing(target):
            for step in range(first, stage.steps):
                if stage.refresh and stage.refreshes_at(step):
                    self.on_whole_domains(partial(_refresh, stage.refresh))
                    source.reload_notes()
                    target.reload_notes()
                for turn, update in enumerate(stage.updates):
                    if turn == 0 or update.fresh:
                        rows = source.next(), target.next()
                    parts = self._backward(update, rows, progress[step], step)
                    for part, rule in update.trains.items():
                        optimizers[part, rule].step(parts[part], step / stage.steps)
                self._runs.move_teacher()
                self.history.steps += 1
                if step % _STEPS_BETWEEN_CHECKS == 0 or step == stage.steps - 1:
                    self.history.check_finite()
                    self._runs.check_alike()
                yield step + 1

    def _backward(self, update: Update, rows: tuple[Rows, Rows], progress: Tensor, step: int) -> dict:
        """Give gradients to the parameters that the update trains, and return those by part."""
        (source_features, source_notes, *_), (_, target_notes, *_) = rows
        terms = self._runs.losses(update, *rows, progress, self._streams)
        is_plain = terms.pop(IS_PLAIN, None)
        own_notes = [note for name, note in source_notes.items() if name not in _GIVEN_NOTES]
        own_notes += [note for name, note in target_notes.items() if name != "row"]
        if any(note._version for note in own_notes):
            raise TypeError(NOTES_ARE_READ_ONLY)
        # Only now, since a loss may freeze or thaw some.
        parts = {part: self._runs.parameters(part) for part in update.trains}
        parameters = {name: parameter for named in parts.values() for name, parameter in named.items()}
        objective, own_terms = self._runs.objective, dict(terms)
        if source_features._version or source_notes["labels"]._version:  # the loss changed them in place
            is_plain = None
        elif update in objective.gives_source_term:
            own_terms.pop("cross_entropy", None)
        self.history.watch(update.loss, own_terms, is_plain, parameters, step)
        if objective.reports_plain and self.history.reached_all_predictors:
            objective.reports_plain = False
        if (trained := self.history.add_update(terms)) and parameters:
            # Runs share no weights, so the gradient of the sum is each run's own.
            torch.stack(list(trained.values())).sum().backward(inputs=list(parameters.values()))
        return parts

    def _train_shared(self, stage: Stage) -> None:
        """A first stage that sees only the source, taken over from an earlier run where there was one."""
        (model,), (task,) = self._models, self._tasks
        head = head_state(model.state_dict(keep_vars=True))
        data = (task.source_features, task.source_labels, *head.values())
        layers = [(tensor.shape, tensor.requires_grad) for tensor in head.values()]
        arithmetic = task.source_features.device, model.encoder.mixed
        key = (
            stage.shared_as,
            stage.steps,
            self._batch_size,
            task.seed,
            *arithmetic,
            modes_of(model),
            *layers,
        )
        key += tuple(map(checksum, data))
        if key in _SOURCE_STAGES:
            weights, history, model.shared_seconds = _SOURCE_STAGES[key]
            model.load_state_dict(weights, strict=False)
            self.history = history.continued(self._only_logged)
            return
        started = time.perf_counter()
        self._train_stage(0, stage)
        weights = deepcopy(head_state(model.state_dict()))
        _SOURCE_STAGES[key] = weights, self.history.continued(()), time.perf_counter() - started
        if len(_SOURCE_STAGES) > _SOURCE_STAGES_KEPT:
            del _SOURCE_STAGES[next(iter(_SOURCE_STAGES))]

    def _streams_of_stage(self, number: int) -> Streams:
        seeds = [np.random.SeedSequence((task.seed, number, 2)).generate_state(1)[0] for task in self._tasks]
        return Streams(list(map(int, seeds)), self._tasks[0].source_features.device)


@contextmanager
def explaining_freed_graphs() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if "through the graph a second time" not in str(error):
            raise
        raise RuntimeError(
            "A graph was used after it had been freed. If the loss calls `autograd.grad` or `backward` on a "
            "batch's outputs, pass retain_graph=True: the source cross-entropy and the other terms share "
            "them. If it keeps a tensor for a later step, detach it."
        ).with_traceback(error.__traceback__) from error


def _refresh(refresh: Callable[[Batch, Batch], None], source: Batch, target: Batch) -> None:
    refresh(source, target)
    if was_assigned_to(source) or was_assigned_to(target):
        raise ValueError(
            "A `refresh` cannot assign to a batch's features or outputs, since later batches would not get "
            "them. Change a copy, and leave it in `notes` for the loss."
        )


def _numbered(features: Tensor) -> dict[str, Tensor]:
    return {"row": torch.arange(len(features), device=features.device)}


def _known_of_source(task: Task) -> dict[str, Tensor]:
    domains = torch.zeros_like(task.source_labels) if task.source_domains is None else task.source_domains
    return _numbered(task.source_features) | {"labels": task.source_labels, "domains": domains}


def _row_notes(notes: dict[str, Tensor], features: Tensor) -> dict[str, Tensor]:
    """What a refresh left, for later batches to take their rows from."""
    for name, note in notes.items():
        if not isinstance(note, Tensor) or note.shape[:1] != features.shape[:1]:
            raise ValueError(
                f"The note '{name}' must be a tensor with an entry for each of the {len(features)} rows. "
                "Keep anything else in a buffer of the model."
            )
    return _numbered(features) | {name: note.detach().to(features.device) for name, note in notes.items()}
