"""The trainable head on top of the cached features."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import TYPE_CHECKING, Any, Self, cast
from weakref import WeakKeyDictionary, WeakSet

import torch
from torch import Tensor, nn

from udabench.blocks import with_unknown
from udabench.finetuning.backbone import TunedBackbone, backbone_of
from udabench.training.heads import ENCODERS, Head, classifier_of
from udabench.training.rescale import Rescale

PARTS = ("rescale", "encoder", "classifier")  # from features to logits
EMBEDDING_PARTS = PARTS[:2]
ANSWERS_UNKNOWN = "answers_unknown"  # in the state of a model that has its method's rule for that

_ROWS_AT_ONCE = 2048

_training_before_eval: WeakKeyDictionary[nn.Module, WeakSet[nn.Module]] = WeakKeyDictionary()


class Network(nn.Module):
    """The way from features to class probabilities."""

    rescale: Rescale
    encoder: nn.Module
    classifier: nn.Module

    def embed(self, features: Tensor) -> Tensor:
        if self.training:
            return self.encoder(self.rescale(features))
        return torch.cat([self.encoder(self.rescale(rows)) for rows in features.split(_ROWS_AT_ONCE)])

    def logits(self, features: Tensor) -> Tensor:
        return self.classifier(self.embed(features))

    def forward(self, features: Tensor) -> Tensor:
        """Probabilities, not logits."""
        return self.logits(features).softmax(1)


class Model(Network):
    """An encoder and a classifier, to which a method's `build` may attach modules and buffers.

    For (rows, d) features `x`, `model.embed(x)` gives (rows, width) embeddings, `model.logits(x)` gives
    (rows, classes) logits, and `model(x)` gives their softmax. Once trained, it is the method's predictor.

    Parameters
    ----------
    features, num_classes : int
        The widths of its input and its output.
    head : {"mlp", "bottleneck", "linear", "sigmoid", "lenet", "dann-cnn"}
    dropout : float
        The share of the embedding that is dropped while training.

    Attributes
    ----------
    rescale, encoder, classifier : torch.nn.Module
        The way from features to logits. The first is fixed.
    backbone : torch.nn.Module
        Only when fine-tuning, and only after `build`. It maps images to features.
    width : int
    curves, diagnostics : dict of str to Tensor
        After training, each loss term's value at every step, and what the method's `diagnose` returned.
    """

    def __init__(self, features: int, num_classes: int, head: Head = "mlp", dropout: float = 0.0) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.register_buffer("classes", torch.arange(num_classes))  # tells a saved state's class count
        self.rescale = Rescale(features)
        layers, self.width = ENCODERS[head](features)
        self.encoder = layers.append(nn.Dropout(dropout)) if dropout else layers
        self.classifier = classifier_of(head, self.width, num_classes)
        self.curves: dict[str, Tensor] = {}
        self.diagnostics: dict[str, Tensor] = {}
        self.training_facts: dict[str, Any] = {}  # fields of the run's record
        self.shared_seconds = 0.0  # what training had cost before: in a shared stage, or up to a checkpoint
        self._doubt: Callable[[Model, Tensor], Tensor] | None = None
        self._stock_head = head
        self._depends_on_batch = head == "bottleneck" or bool(dropout)
        self._stock_wiring = {part: _wiring(getattr(self, part)) for part in PARTS}

    def forward(self, features: Tensor) -> Tensor:
        """Probabilities, not logits. A finished model adds "unknown" if its method has a rule for that."""
        probs = super().forward(features)
        return with_unknown(probs, self._doubt(self, features)) if self._doubt else probs

    def add_teacher(self, decay: float = 0.99) -> None:
        """Attach `teacher`, a copy of the model as it is now that follows it as a moving average.

        After every step, teacher = decay · teacher + (1 - decay) · model.
        """
        self.teacher = Teacher(self, decay)

    def train(self, mode: bool = True) -> Self:
        """Set the mode of every module, as in torch.

        :meta private:
        """
        if self.training and not mode:
            _training_before_eval[self] = WeakSet(module for module in self.modules() if module.training)
        return super().train(mode)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...  # whatever a method attached


class Teacher(Network):
    """It is always in evaluation mode, and its weights take no gradient."""

    def __init__(self, student: Model, decay: float) -> None:
        super().__init__()
        if not 0 <= decay <= 1:
            raise ValueError(f"A teacher's decay must be from 0 to 1, not {decay}.")
        self.decay = decay
        self.rescale, self.encoder, self.classifier = deepcopy([getattr(student, part) for part in PARTS])
        self.requires_grad_(False).eval()
        self.shares_backbone = False

    def embed(self, features: Tensor) -> Tensor:
        return super().embed(features.detach() if self.shares_backbone else features)

    def train(self, mode: bool = True) -> Self:
        return super().train(False)


def teacher_of(model: Model) -> Teacher | None:
    teacher = model._modules.get("teacher")
    return teacher if isinstance(teacher, Teacher) else None


def attach_backbone(model: Model, backbone: TunedBackbone) -> None:
    """A teacher gets its features from the same one, and must not send a gradient back."""
    if hasattr(model, "backbone"):
        raise ValueError("Its `build` attaches a 'backbone', and fine-tuning needs that name.")
    model.backbone = backbone.train()
    if teacher := teacher_of(model):
        teacher.shares_backbone = True


def undo_eval(model: Model) -> None:
    """Take back a `model.eval()`. Unlike `model.train()`, it spares the modules that had their own `eval`."""
    if not model.training:
        for module in _training_before_eval.get(model, [model]):
            module.training = True


def modes_of(model: Model, parts: tuple[str, ...] = PARTS) -> tuple[bool, ...]:
    """Whether the model is training, and then whether each layer of these parts is."""
    layers = [model._modules.get(part) for part in parts]
    for layer in layers:  # the list grows; `modules()` is too slow to call for every output
        if layer is not None:
            layers += layer._modules.values()
    return model.training, *[layer.training for layer in layers if layer is not None]


def is_stock(model: Model, parts: tuple[str, ...] = PARTS) -> bool:
    """Whether these parts compute what udabench made them to, whatever their weights are by now.

    Only then is it known how rows affect each other, and that the tensors are all of their state.
    """
    overridden = vars(model).keys() & {"embed", "logits", "forward"}
    hooked = model._forward_hooks or model._forward_pre_hooks
    rewired = any(_wiring(getattr(model, part)) != model._stock_wiring[part] for part in parts)
    return type(model) is Model and not (overridden or hooked or rewired)


def depends_on_batch(model: Model) -> bool:
    """Whether it may have batch norm or dropout, so that one pass over two batches differs from two."""
    return model._depends_on_batch or bool(backbone_of(model))


def stock_head(predictor: object) -> Head | None:
    """The shared head that a predictor is, if it is nothing else."""
    is_plain = isinstance(predictor, Model) and is_stock(predictor) and not predictor._doubt
    return cast(Model, predictor)._stock_head if is_plain else None


def answering_unknown(model: Model, doubt: Callable[[Model, Tensor], Tensor]) -> Model:
    model.register_buffer(ANSWERS_UNKNOWN, torch.ones_like(model.classes[0]))
    model._doubt = doubt
    return model


def blank_stock_model(state: Mapping[str, Tensor], head: Head) -> Model:
    return Model(len(state["rescale.offset"]), len(state["classes"]), head)


def head_state(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The part of a model's state that predicts."""
    return {name: tensor for name, tensor in state.items() if name.partition(".")[0] in (*PARTS, "classes")}


def with_state(model: Model, state: Mapping[str, Tensor]) -> Model:
    """The model with saved tensors, whatever their shapes. Those that only served training may differ."""
    own = model.state_dict(keep_vars=True)
    if odd := sorted(head_state(own).keys() ^ head_state(state).keys()):
        raise ValueError(
            f"its method builds another model than the one that was trained: only one of the two has {odd[0]}"
        )
    for name in own.keys() & state.keys():
        own[name].data = state[name]
    return model.eval()


def _wiring(module: nn.Module) -> list[tuple]:
    """Each layer's class and attributes. Its dicts, which hold hooks and tensors, count by their keys."""
    wiring = []
    for layer in module.modules():
        attributes = {name: value for name, value in vars(layer).items() if name not in ("training", "mixed")}
        shown = {name: list(v) if isinstance(v, dict) else repr(v) for name, v in attributes.items()}
        hooked = any(tensor is not None and tensor._backward_hooks for tensor in layer._parameters.values())
        wiring.append((type(layer), shown, hooked))
    return wiring
