"""A deep method's stages under the source-free protocol: one on the source alone, and then the target's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn, cast

from udabench.methods.method import NO_SOURCE, NO_TARGET, WithheldError
from udabench.training.batch import Batch
from udabench.training.model import Model
from udabench.training.stages import Stage, Update


class _Withheld:
    """Stands in for a batch, and has nothing but the model."""

    def __init__(self, model: Model, message: str) -> None:
        self.model, self._message = model, message

    def __getattr__(self, name: str) -> NoReturn:
        raise WithheldError(self._message)


def source_free_stages(stages: Sequence[Stage]) -> list[Stage]:
    """The first stage is the source phase."""
    first, *others = stages
    first = first if first.shared_as else _guarded(first, _without_target)
    return [first, *(_guarded(stage, without_source_batch) for stage in others)]


def without_source_batch(function: Any) -> Any:
    """A loss or a refresh that gets no source."""
    return lambda _, target, *rest: function(cast(Batch, _Withheld(target.model, NO_SOURCE)), target, *rest)


def _without_target(function: Any) -> Any:
    return lambda source, _, *rest: function(source, cast(Batch, _Withheld(source.model, NO_TARGET)), *rest)


def _guarded(stage: Stage, guard: Any) -> Stage:
    """The domains never share a pass, through which batch norm would see both."""
    updates = [Update(guard(each.loss), each.trains, each.fresh, together=False) for each in stage.updates]
    return replace(stage, updates=updates, refresh=stage.refresh and guard(stage.refresh))
