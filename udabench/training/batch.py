"""Rows of one domain, as a loss sees them."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NoReturn

import torch
from torch import Tensor

from udabench.training.model import EMBEDDING_PARTS, PARTS, Model, modes_of

_OUTPUTS = ("embedding", "logits", "probs")  # each is computed from the one before

NOTES_ARE_READ_ONLY = (
    "A loss cannot change `notes`; only a stage's `refresh` can. Keep what a loss learns about rows in a "
    "buffer, as in model.bank[target.indices] = values.detach()."
)
NO_VIEWS = (
    "This batch has no augmented views. Declare `needs_views = True` in the method's class, and give it "
    "images, not ready-made features."
)

type Features = Tensor | Callable[[], Tensor]  # a function, if a backbone has yet to compute them


class Batch:
    """Rows of one domain, with the model's outputs for them. udabench makes it, and passes it to a loss.

    The outputs are computed on first use and then kept. They have a gradient unless they are read under
    `torch.no_grad()`. Assigning to one of them, or to `features`, renews those that follow from it.

    Attributes
    ----------
    features : Tensor of shape (rows, d)
        When fine-tuning, they are one of the outputs: the backbone's, for augmented images.
    weak, strong : Batch
        The same rows, from weakly and from strongly augmented images.
    labels : Tensor of shape (rows,)
        Only the source has them.
    indices : Tensor of shape (rows,)
        Each row's position in the task's features, as a memory bank needs it.
    embedding : Tensor of shape (rows, model.width)
    logits, probs : Tensor of shape (rows, classes)
    notes : dict of str to Tensor of shape (rows, ...)
        What a stage's `refresh` left for these rows. The source also has "domains".
    model : Model
    """

    def __init__(
        self,
        model: Model,
        features: Features,
        notes: dict[str, Tensor],
        embed: Callable[[Batch], Tensor | None] | None = None,
        views: Mapping[str, Features] = {},
    ) -> None:
        self.model = model
        self.notes = notes
        self._given, self._views = features, views
        self._embed_jointly = embed  # in one pass with the other domain's batch, unless it gives None
        self._features_seen = self._features_assigned = False
        self._last_read: Tensor | None = None
        self._assigned: dict[str, Tensor] = {}
        self._computed: dict[tuple[str, tuple[bool, ...], bool], Tensor] = {}  # by name, modes and gradient

    @property
    def features(self) -> Tensor:
        self._features_seen = True  # and so perhaps changed in place
        features = self._features
        self._last_read = (
            features.detach() if callable(self._given) and not torch.is_grad_enabled() else features
        )
        return self._last_read

    @features.setter
    def features(self, features: Tensor) -> None:
        if features is not self._last_read or torch.is_grad_enabled():  # `+=` under no_grad keeps the graph
            self._given = features
        self._features_seen = self._features_assigned = True
        self._forget(_OUTPUTS)

    @cached_property
    def weak(self) -> Batch:
        return self._view("weak")

    @cached_property
    def strong(self) -> Batch:
        return self._view("strong")

    @property
    def indices(self) -> Tensor:
        return self.notes["row"]

    @property
    def labels(self) -> Tensor:
        if "labels" not in self.notes:
            raise AttributeError("The target has no labels. For pseudo-labels, use target.probs.argmax(1).")
        return self.notes["labels"]

    @property
    def embedding(self) -> Tensor:
        return self._output("embedding", self._embed)

    @embedding.setter
    def embedding(self, value: Tensor) -> None:
        self._assign("embedding", value)

    @property
    def logits(self) -> Tensor:
        return self._output("logits", lambda: self.model.classifier(self.embedding))

    @logits.setter
    def logits(self, value: Tensor) -> None:
        self._assign("logits", value)

    @property
    def probs(self) -> Tensor:
        return self._output("probs", lambda: self.logits.softmax(1))

    @probs.setter
    def probs(self, value: Tensor) -> None:
        self._assign("probs", value)

    @property
    def _features(self) -> Tensor:
        return self._given() if callable(self._given) else self._given

    def _view(self, kind: str) -> Batch:
        if kind not in self._views:
            raise AttributeError(NO_VIEWS)
        return Batch(self.model, self._views[kind], self.notes, views=self._views)

    def _embed(self) -> Tensor:
        joint = self._embed_jointly(self) if self._embed_jointly else None
        return self.model.embed(self._features) if joint is None else joint

    def _output(self, name: str, compute: Callable[[], Tensor]) -> Tensor:
        if name in self._assigned:
            return self._assigned[name]
        modes = modes_of(self.model, EMBEDDING_PARTS if name == "embedding" else PARTS)
        with_gradient = torch.is_grad_enabled()
        if not with_gradient and (name, modes, True) in self._computed:
            return self._computed[name, modes, True].detach().clone()
        if (key := (name, modes, with_gradient)) not in self._computed:
            self._computed[key] = compute()
        return self._computed[key]

    def _assign(self, name: str, value: Tensor) -> None:
        self._forget(_OUTPUTS[_OUTPUTS.index(name) :])
        self._assigned[name] = value

    def _forget(self, names: tuple[str, ...]) -> None:
        self._assigned = {name: value for name, value in self._assigned.items() if name not in names}
        self._computed = {key: value for key, value in self._computed.items() if key[0] not in names}


def was_only_embedded(batch: Batch) -> bool:
    """Whether a loss trained on the batch's embedding, and left its features alone."""
    return trained_output(batch, "embedding") is not None and not batch._features_seen


def trained_output(batch: Batch, name: str) -> Tensor | None:
    """An output that was computed in training mode and with a gradient, if there is one."""
    for (output, (training, *_), with_gradient), value in batch._computed.items():
        if output == name and training and with_gradient:
            return value
    return None


def was_assigned_to(batch: Batch) -> bool:
    return batch._features_assigned or bool(batch._assigned)


def was_changed_in_place(batch: Batch) -> bool:
    """Whether the features that a backbone computed for it were."""
    return callable(batch._given) and batch._last_read is not None and batch._last_read._version > 0


class ReadOnlyNotes(dict[str, Tensor]):
    """A training batch's notes are copies, so a write to them would vanish."""

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(NOTES_ARE_READ_ONLY)

    __setitem__ = __delitem__ = __ior__ = update = setdefault = pop = popitem = clear = _refuse
