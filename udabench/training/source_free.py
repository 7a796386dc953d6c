"""Adapting a model of the source when the source itself is gone."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from udabench.errors import UsageError
from udabench.finetuning.backbone import backbone_of
from udabench.methods.method import (
    NEEDS_NAMES,
    Method,
    Predictor,
    Task,
    WithheldError,
    without_source,
    without_target,
)
from udabench.training.loss_method import LossMethod, lack_of_images, uses_shared_loop
from udabench.training.model import (
    Model,
    answering_unknown,
    head_state,
    stock_head,
    teacher_of,
    undo_eval,
    with_state,
)
from udabench.training.stack import Single
from udabench.training.stages import Stage


@dataclass(frozen=True, kw_only=True)
class SourceFreeMethod(LossMethod):
    """A method that adapts a model of the source with the target alone, in code of its own.

    udabench trains the shared head on the source, and then calls `adapt`. A method that only trains further
    needs no more than a `LossMethod` with a second stage.

    Examples
    --------
    >>> class Centred(udabench.SourceFreeMethod):
    ...     name = "centred"
    ...
    ...     def adapt(self, model, task):
    ...         model.classifier.bias.data -= model.logits(task.target_features).mean(0)
    ...         return model
    >>> task = udabench.Task(torch.eye(2), torch.tensor([1, 0]), torch.eye(2) + 0.1, num_classes=2)
    >>> Centred(steps=20).fit(task)(task.target_features).argmax(1)
    tensor([1, 0])
    """

    family = "source-free"

    @abstractmethod
    def adapt(self, model: Model, task: Task) -> Predictor:
        """Return a predictor, which may be the changed model. The task has no source."""

    def stages(self) -> Sequence[Stage]:
        """The source phase.

        :meta private:
        """
        return [self.source_stage()]

    def fit(self, task: Task) -> Predictor:  # type: ignore[override]
        model = super().fit(replace(task, source_free=True, unknown=False))
        if (backbone := backbone_of(model)) and task.target_images is not None:
            task = replace(task, target_features=backbone.features_of(task.target_images))
        predictor = self.adapt(model, without_source(task))
        if self._answers_unknown(task):
            if not isinstance(predictor, Model):
                raise TypeError("`unknown_score` needs `adapt` to return the model.")
            answering_unknown(predictor, self._doubt)
        with suppress(AttributeError):  # so that its time includes a source phase that another run paid for
            predictor.shared_seconds = model.shared_seconds  # type: ignore[attr-defined]
        return predictor


def is_trained_by_udabench(cls: type[Method]) -> bool:
    """Whether no `fit` of the method's own stands between the task and the shared loop."""
    return cls.fit in (LossMethod.fit, SourceFreeMethod.fit)


def fit_by_the_rules(method: Method, task: Task) -> Predictor:
    """The shared loop guards the source itself. Any other `fit` may then see either domain, but not both."""
    if method.needs_class_names and not task.class_names:
        raise UsageError(f"It {NEEDS_NAMES}")
    if not len(task.source_labels):
        return method.fit(without_source(task))
    if not task.source_free or is_trained_by_udabench(type(method)):
        return method.fit(task)
    try:
        return method.fit(without_target(task))
    except WithheldError as error:
        with suppress(WithheldError):
            return method.fit(without_source(task))
        raise error


def adapted(method: Method, task: Task, saved: Predictor) -> Predictor:
    """Adapt a trained predictor. In the task, the target's rows with its answers stand in for the source.

    A predictor that is not the shared head first teaches those answers to one. If it is, the method must
    have the same head.
    """
    method, task = adapter(method), replace(task, source_free=True)
    if not (isinstance(saved, Model) and stock_head(saved)):
        return method.fit(task)
    method = method.in_steps(task)
    state = {
        name: value.to(task.target_features.device, copy=True) for name, value in saved.state_dict().items()
    }
    model = with_state(method.new_model(task), head_state(state))
    if isinstance(method, SourceFreeMethod):
        return method.adapt(model, without_source(task))
    undo_eval(model)
    if teacher := teacher_of(model):
        teacher.load_state_dict(state, strict=False)
    _, *stages = method._stages_for(task)
    return method._train([Stage(0, []), *stages], [model], [task], Single(model))[0]


def adapter(method: Method) -> LossMethod:
    """The method, if it has a phase after the source's."""
    if lack_of_images(method):
        raise UsageError("A saved model is adapted on features, with no fine-tuning and no augmented views.")
    if isinstance(method, SourceFreeMethod):
        return method
    if uses_shared_loop(method) and len(method.stages()) > 1:
        return method
    raise UsageError(f"{method.name} cannot adapt a saved model. Choose one of the family source-free.")
