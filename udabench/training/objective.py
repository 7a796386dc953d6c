"""Calling a loss on one run's batches."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from numbers import Real

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from udabench.backbones.augmentation import TRAINING
from udabench.finetuning.backbone import backbone_of
from udabench.training.batch import (
    NOTES_ARE_READ_ONLY,
    Batch,
    Features,
    ReadOnlyNotes,
    trained_output,
    was_assigned_to,
    was_changed_in_place,
    was_only_embedded,
)
from udabench.training.dual import DualForm
from udabench.training.feed import Rows
from udabench.training.image_feed import BackbonePass
from udabench.training.joint import JointPass, Shortcut
from udabench.training.model import Model, depends_on_batch
from udabench.training.stages import SourceTerms, Terms, Update

IS_PLAIN = "<is plain>"  # beside the terms: whether a loss's own "cross_entropy" equals the harness's


class Objective(nn.Module):
    """A loss as a module's forward pass, which is what `functional_call` can give other weights."""

    def __init__(self, model: Model, dual: DualForm | None = None) -> None:
        super().__init__()
        self.model = model
        self.changes_weights: set[Update] = set()  # these updates' batches are never embedded together
        self.gives_source_term: set[Update] = set()  # those whose last "cross_entropy" was the harness's
        self.reports_plain = True
        self._dual = dual
        self._embeds_both: set[Update] = set()  # the updates whose loss did so last time

    def forward(self, update: Update, source_rows: Rows, target_rows: Rows, progress: Tensor) -> Terms:
        sides = source_rows, target_rows
        joint = self._joint_pass(update, source_rows, target_rows)
        notes = [ReadOnlyNotes(rows.notes) for rows in sides]
        source, target = (
            Batch(self.model, features, notes[side], joint.embedding if joint else None, views)
            for side, (features, views) in enumerate(self._features_and_views(update, sides))
        )
        if joint:
            joint.batches = source, target
        with self._dual.guarding() if self._dual else nullcontext():
            terms = named_terms(update.loss(source, target, progress))
        if joint:
            joint.batches = ()  # or the cycle would keep the step's tensors alive
        if source.notes is not notes[0] or target.notes is not notes[1]:
            raise TypeError(NOTES_ARE_READ_ONLY)
        self._embeds_both.discard(update)
        if was_only_embedded(source) and was_only_embedded(target):
            self._embeds_both.add(update)
        scalars = {name: _scalar(name, term, progress) for name, term in terms.items()}
        self.gives_source_term.discard(update)
        if was_assigned_to(source) or was_changed_in_place(
            source
        ):  # which makes any cross-entropy the method's own
            return scalars
        if isinstance(terms, SourceTerms):
            self.gives_source_term.add(update)
        elif self.reports_plain and "cross_entropy" in terms:
            scalars |= _compared_with_plain(scalars["cross_entropy"], source)
        return scalars

    def _features_and_views(
        self, update: Update, sides: Sequence[Rows]
    ) -> Iterator[tuple[Features, Mapping[str, Features]]]:
        if not (backbone := backbone_of(self.model)):
            yield from ((rows.features, rows.views) for rows in sides)
            return
        both = BackbonePass(backbone, [rows.images[TRAINING] for rows in sides])
        for side, rows in enumerate(sides):
            alone = {kind: BackbonePass(backbone, [inputs]).features for kind, inputs in rows.images.items()}
            own = alone.pop(TRAINING)
            yield partial(both.features, side) if update.together else own, alone

    def _joint_pass(self, update: Update, source: Rows, target: Rows) -> JointPass | None:
        if self._dual:
            return Shortcut(self.model, partial(self._dual.embed, source.notes["row"], target.notes["row"]))
        if depends_on_batch(self.model):
            return JointPass(self.model) if update.together else None
        if update in self._embeds_both - self.changes_weights:
            return Shortcut(
                self.model, lambda: self.model.embed(torch.cat([source.features, target.features]))
            )
        return None


def named_terms(returned: object) -> Mapping[str, Tensor]:
    """What a loss returned. A bare `return` stands for no terms."""
    if returned is not None and not isinstance(returned, Mapping):
        raise TypeError('A loss must return named terms, as in {"entropy": tensor}.')
    return returned or {}


def _compared_with_plain(term: Tensor, source: Batch) -> Terms:
    """Only logits that the loss has read serve, since another pass would move batch norm's statistics."""
    logits = trained_output(source, "logits")
    if logits is None or logits.shape != (len(source.labels), source.model.num_classes):
        return {}
    plain = cross_entropy(logits.detach(), source.labels)
    return {IS_PLAIN: (term.detach() - plain).abs() <= 1e-5 * plain}


def _scalar(name: str, term: object, like: Tensor) -> Tensor:
    if isinstance(term, Real):
        return torch.full_like(like, float(term))
    if not isinstance(term, Tensor) or term.numel() != 1:
        raise ValueError(f"The loss term '{name}' must be one number. Take its mean.")
    return term.reshape(()).to(like)
