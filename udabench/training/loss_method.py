"""A deep method: a loss, trained by the shared loop."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self, TypeGuard

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from udabench.arguments import listed
from udabench.backbones.name import MAX_VIEWS, Augmentation, View, views_up_to
from udabench.blocks.layers import MixedPrecision
from udabench.blocks.unknown import uncertainty
from udabench.devices import has_bfloat16
from udabench.errors import UsageError
from udabench.finetuning.backbone import TunedBackbone, backbone_of
from udabench.methods.method import ClassNames, Method, Task, tensors_of, without_source
from udabench.training.batch import Batch
from udabench.training.dual import DualForm, WeightsNeeded, saves_time
from udabench.training.finetuning_loop import FineTuningLoop
from udabench.training.heads import Head
from udabench.training.loop import Loop
from udabench.training.model import (
    ANSWERS_UNKNOWN,
    Model,
    answering_unknown,
    attach_backbone,
    undo_eval,
    with_state,
)
from udabench.training.objective import named_terms
from udabench.training.optimizers import SGD, Optimizer
from udabench.training.randomness import Streams, is_refused_draw
from udabench.training.source_guard import source_free_stages, without_source_batch
from udabench.training.stack import Single, Stack
from udabench.training.stages import SourceTerms, Stage, Terms, Update

MAX_STEPS = 1_000_000
MAX_BATCH = 8192
FINE_TUNINGS = ("last", "all")

_NEEDS_IMAGES = "needs the images themselves, and a backbone to run on them. Ready-made features will not do."
_BLANK_ROWS = 256  # enough for a `build` that looks for neighbours


@dataclass(frozen=True, kw_only=True)
class LossMethod(Method):
    """A deep method: a loss, which udabench trains with the shared recipe.

    Override `loss`, and where that is not enough also `build`, `optimizer` or `stages`.

    Parameters
    ----------
    steps, epochs : int
        The length of training. Unless it is 0, `epochs` decides: it counts passes over the smaller domain.
    batch_size : int
        The rows of each domain in a step.
    lr, momentum, weight_decay : float
        Of SGD.
    nesterov : bool
        Whether SGD's momentum is Nesterov's.
    head : {"mlp", "bottleneck", "linear", "sigmoid", "lenet", "dann-cnn"}
        The encoder. `docs/running.md` gives the layers of each.
    head_dropout : float
        The share of the embedding that is dropped while training.
    precision : {"auto", "float32"}
        "auto" multiplies in bfloat16 where the hardware can.
    finetune : {"none", "last", "all"}
        How much of the backbone trains too, on augmented images: nothing, its last stage or all of it.
    backbone_lr_factor : float, optional
        The backbone's rate over the encoder's. By default 0.1, or 0.001 for all of a transformer.
    image_augmentation : {"standard", "mild"}
        "mild" never flips an image or crops it closely, as suits digits and text.
    cached_views : int
        How many versions of each augmented view there are, with a frozen backbone or with "last". With
        "last", 0 makes a new one each time.

    Attributes
    ----------
    needs_views : bool
        Whether the loss reads a batch's `weak` or `strong`. It then runs only where there are images.
    only_logged : tuple of str
        The terms that are kept as curves, and not trained on.
    main_weights : dict of str to float
        The settings that `tune` scales, with the values that it starts from. By default, those that are
        named `weight` or end in `_weight`.
    tuning_heads, tuning_panel : tuple of str, and {"closed", "partial", "unknown", "views"}
        The heads that `tune` tries, and the kind of tasks that it tries them on.

    Examples
    --------
    >>> class Confident(udabench.LossMethod):
    ...     name = "confident"
    ...
    ...     def loss(self, source, target, progress):
    ...         return {"entropy": progress * blocks.entropy(target.probs).mean()}
    >>> task = udabench.Task(torch.eye(2), torch.tensor([1, 0]), torch.eye(2) + 0.1, num_classes=2)
    >>> model = Confident(steps=20, batch_size=4).fit(task)
    >>> model(task.target_features).argmax(1), list(model.curves)
    (tensor([1, 0]), ['cross_entropy', 'entropy'])
    """

    needs_views: ClassVar[bool] = False
    only_logged: ClassVar[tuple[str, ...]] = ()
    main_weights: ClassVar[Mapping[str, float] | None] = None
    tuning_heads: ClassVar[tuple[Head, ...]] = ("mlp", "bottleneck")
    tuning_panel: ClassVar[str] = "closed"

    steps: int = 300
    epochs: int = 0
    batch_size: int = 128
    lr: float = 0.01
    momentum: float = 0.9
    weight_decay: float = 5e-4
    nesterov: bool = False
    head: Head = "mlp"
    head_dropout: float = 0.0
    precision: Literal["auto", "float32"] = "auto"
    finetune: Literal["none", "last", "all"] = "none"
    backbone_lr_factor: float | None = None
    image_augmentation: Augmentation = "standard"
    cached_views: int = 4

    def __post_init__(self) -> None:
        self.require(1 <= self.steps <= MAX_STEPS, f"steps must be from 1 to {MAX_STEPS:,}.")
        self.require(0 <= self.epochs <= MAX_STEPS, f"epochs must be from 0 to {MAX_STEPS:,}.")
        self.require(1 <= self.batch_size <= MAX_BATCH, f"batch_size must be from 1 to {MAX_BATCH}.")
        self.require(0 < self.lr < math.inf, "lr must be positive.")
        self.require(0 <= self.momentum < 1, "momentum must be at least 0 and below 1.")
        self.require(self.weight_decay >= 0, "weight_decay cannot be negative.")
        self.require(0 <= self.head_dropout < 1, "head_dropout must be at least 0 and below 1.")
        self.require(0 <= (self.backbone_lr_factor or 0) < math.inf, "backbone_lr_factor cannot be negative.")
        least = int(uses_cached_views(self))
        self.require(
            least <= self.cached_views <= MAX_VIEWS, f"cached_views must be from {least} to {MAX_VIEWS}."
        )

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        """The terms to add to the source cross-entropy. One named "cross_entropy" replaces it.

        `progress` runs from 0 towards 1 over the stage.
        """
        return {}

    def build(self, model: Model, task: Task) -> None:
        """Attach any modules and buffers that the loss needs; it finds them on `source.model`."""

    def optimizer(self) -> Optimizer:
        """The optimiser of the default stage: SGD with this method's settings."""
        return SGD(self.lr, self.momentum, self.weight_decay, nesterov=self.nesterov)

    def stages(self) -> Sequence[Stage]:
        """The phases of training. By default there is one, which trains the whole model on `objective`."""
        return [Stage(self.steps, [Update(self.objective, {"": self.optimizer()})])]

    def source_stage(self) -> Stage:
        """A stage of `steps` on the source alone. If it is the first, all targets and methods share it."""
        optimizer = LossMethod.optimizer(self)
        update = Update(_source_loss, {"encoder": optimizer, "classifier": optimizer}, together=False)
        stage = Stage(self.steps, (update,))
        settings = self.lr, self.momentum, self.weight_decay, self.nesterov
        object.__setattr__(stage, "shared_as", (*settings, self.head_dropout, self.precision))
        return stage

    def diagnose(self, source: Batch, target: Batch) -> dict[str, Tensor]:
        """Small tensors about the whole domains after training, which the run's record keeps."""
        return {}

    def unknown_score(self, rows: Batch) -> Tensor:
        """After training, each row's doubt from 0 to 1. If the task allows it, above 0.5 means "unknown"."""
        return uncertainty(rows.probs)

    def objective(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        """The source cross-entropy, and the terms of `loss`."""
        terms = dict(named_terms(self.loss(source, target, progress)))
        if "cross_entropy" in terms:
            return terms
        return SourceTerms(_source_loss(source, target, progress) | terms)

    def fit(self, task: Task) -> Model:
        return self.fit_together([task])[0]

    def fit_together(self, tasks: Sequence[Task]) -> list[Model]:
        """Train a model for each task as one stack, or one for each shape of model. Their steps must agree.

        :meta private:
        """
        method, *others = (self.in_steps(task) for task in tasks)
        if any(other.steps != method.steps for other in others):
            raise ValueError("Runs of different lengths cannot be stacked.")
        given = [task.backbone if fine_tunes(self) else task.target_views for task in tasks]
        if (lack := lack_of_images(self)) and any(each is None for each in given):
            raise UsageError(lack)
        if not self.needs_views and any(task.target_views is not None for task in tasks):
            tasks = [replace(task, source_views=None, target_views=None) for task in tasks]
        unchanged = _versions(tasks)
        models = [method.new_model(task) for task in tasks]
        alike: dict[tuple, list[int]] = defaultdict(list)
        for run, model in enumerate(models):
            alike[tuple(tensor.shape for tensor in model.state_dict().values())].append(run)
        for runs in alike.values():
            fit = method._fit_stack if len(runs) > 1 else method._fit_single
            trained = fit([models[run] for run in runs], [tasks[run] for run in runs])
            for run, model in zip(runs, trained, strict=True):
                models[run] = model
        if _versions(tasks) != unchanged:
            raise ValueError(
                "It changed a whole domain's rows in place, and those are scored. Change a copy."
            )
        return models

    def _fit_single(self, models: list[Model], tasks: Sequence[Task]) -> list[Model]:
        (model,), (task,) = models, tasks
        stages = self._stages_for(task)
        if saves_time(model, task, stages, self.batch_size):
            with suppress(WeightsNeeded):
                dual = DualForm(model, task)
                return self._train(stages, [model], tasks, Single(model, dual), dual)
            model = self.new_model(task)
        return self._train(stages, [model], tasks, Single(model))

    def _fit_stack(self, models: list[Model], tasks: Sequence[Task]) -> list[Model]:
        stages = self._stages_for(tasks[0])
        try:
            return self._train(stages, models, tasks, Stack(models, watch_for_draws=False))
        except RuntimeError as error:
            if not is_refused_draw(error):
                raise
        models = [self.new_model(task) for task in tasks]
        return self._train(stages, models, tasks, Stack(models, watch_for_draws=True))

    def _stages_for(self, task: Task) -> Sequence[Stage]:
        return source_free_stages(self.stages()) if task.source_free else self.stages()

    def _train(
        self,
        stages: Sequence[Stage],
        models: list[Model],
        tasks: Sequence[Task],
        runs: Single,
        dual: DualForm | None = None,
    ) -> list[Model]:
        kind = FineTuningLoop if backbone_of(models[0]) else Loop
        loop = kind(models, tasks, runs, self.batch_size, listed(self.only_logged))
        loop.train(stages)
        if dual:
            dual.write_back()
        diagnose = without_source_batch(self.diagnose) if tasks[0].source_free else self.diagnose
        history, diagnostics = loop.history, loop.on_whole_domains(diagnose)
        for run, model in enumerate(models):
            model.curves, model.diagnostics = history.curves(run), diagnostics[run]
            model.training_facts = {
                "training": {"budget": self.steps, "steps": history.steps, "updates": history.updates},
                "idle_terms": history.idle_terms(run) if self._has_own_loss() else [],
            }
            if self._answers_unknown(tasks[run]):
                answering_unknown(model, self._doubt)
        return [model.eval() for model in models]

    def _answers_unknown(self, task: Task) -> bool:
        return task.unknown and type(self).unknown_score is not LossMethod.unknown_score

    def _doubt(self, model: Model, features: Tensor) -> Tensor:
        doubt = self.unknown_score(Batch(model, features, {}))
        if doubt.shape != features.shape[:1]:
            raise ValueError(
                f"`unknown_score` must give one number a row, not the shape {tuple(doubt.shape)}."
            )
        return doubt

    def _has_own_loss(self) -> bool:
        losses = [update.loss for stage in self.stages() for update in stage.updates]
        given = (_source_loss, self.objective)
        return type(self).loss is not LossMethod.loss or any(loss not in given for loss in losses)

    def restore(self, state: Mapping[str, Tensor]) -> Model:
        model = with_state(self.blank_model(len(state["rescale.offset"]), len(state["classes"])), state)
        return answering_unknown(model, self._doubt) if ANSWERS_UNKNOWN in state else model

    def blank_model(self, width: int, num_classes: int) -> Model:
        # Of the right shape, for no task in particular.
        rows = max(num_classes, _BLANK_ROWS)
        features = torch.randn(rows, width, generator=torch.Generator().manual_seed(0))
        names = ClassNames(list(map(str, range(num_classes))), features[:num_classes])
        labels = torch.arange(rows) % num_classes
        return self.new_model(Task(features, labels, features, num_classes, class_names=names))

    def in_steps(self, task: Task) -> Self:
        if not self.epochs:
            return self
        smaller = min(len(task.source_features), len(task.target_features))
        return replace(self, epochs=0, steps=self.epochs * math.ceil(smaller / self.batch_size))

    def new_model(self, task: Task) -> Model:
        # Initial weights are drawn on the CPU from the task's seed, so every device starts alike.
        features = task.source_features
        with Streams([task.seed], features.device).of(0), torch.device("cpu"):
            model = Model(features.shape[1], task.num_classes, self.head, self.head_dropout)
            rescale = model.to(features.device, features.dtype).rescale  # first, as `build` may use it
            (rescale.fit_pixels if self.head == "dann-cnn" else rescale.fit)(features)
            self.build(model, without_source(task) if task.source_free else task)
        undo_eval(model)
        if isinstance(task.backbone, TunedBackbone):  # only now, or a `build` might initialise it anew
            attach_backbone(model, task.backbone)
        model.to(features.device, features.dtype)
        mixed = self.precision == "auto" and features.dtype == torch.float32 and has_bfloat16(features.device)
        for module in model.modules():
            if isinstance(module, MixedPrecision):
                module.mixed = mixed
        return model


def uses_shared_loop(method: Method) -> TypeGuard[LossMethod]:
    """Whether the shared loop does all of the method's training."""
    return type(method).fit is LossMethod.fit


def fine_tunes(method: Method) -> TypeGuard[LossMethod]:
    return isinstance(method, LossMethod) and method.finetune in FINE_TUNINGS


def uses_cached_views(method: Method) -> TypeGuard[LossMethod]:
    return isinstance(method, LossMethod) and method.needs_views and not fine_tunes(method)


def cached_views_of(method: Method) -> list[View]:
    return views_up_to(method.cached_views, method.image_augmentation) if uses_cached_views(method) else []


def lack_of_images(method: Method) -> str:
    """What to tell a user who has none for it. It is empty if the method needs none."""
    if fine_tunes(method):
        return f"Fine-tuning {_NEEDS_IMAGES}"
    return f"{method.name} {_NEEDS_IMAGES}" if uses_cached_views(method) else ""


def device_for(method: Method, device: torch.device) -> torch.device:
    """MPS lacks float64 and much of the linear algebra that methods with a `fit` of their own rely on."""
    return torch.device("cpu") if device.type == "mps" and not uses_shared_loop(method) else device


def _versions(tasks: Sequence[Task]) -> list[int]:
    """Counters that every change in place advances."""
    return [tensor._version for task in tasks for tensor in tensors_of(task).values()]


def _source_loss(source: Batch, target: Batch, progress: Tensor) -> Terms:
    return SourceTerms(cross_entropy=cross_entropy(source.logits, source.labels))
