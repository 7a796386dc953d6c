"""The head's first layer in dual form, which saves most of a step's arithmetic on small tasks.

The inputs X (N rows, both domains) never change, so under SGD with momentum and weight decay the
layer stays W = a W0 + Cᵀ X. A batch's output is a (X W0ᵀ)[rows] + (X Xᵀ)[rows] C, and C moves by the
output's gradient, scattered to those rows: one product of size N in place of two of the input's width.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from udabench.finetuning.backbone import backbone_of
from udabench.methods.method import Task
from udabench.training.model import EMBEDDING_PARTS, Model, depends_on_batch, is_stock, teacher_of
from udabench.training.optimizers import SGD
from udabench.training.stages import Stage

_WEIGHT = "encoder.0.weight"
_BOOKKEEPING = {"requires_grad", "_backward_hooks", "_version"}  # what may be read of a weight out of date


class WeightsNeeded(BaseException):
    """A loss touched W, so it must train in the plain form. No `except Exception` in it may hide this."""


def saves_time(model: Model, task: Task, stages: Sequence[Stage], batch_size: int) -> bool:
    """Whether the dual form can be exact here, and is clearly cheaper. bfloat16 saves as much."""
    encoder, updates = model.encoder, [update for stage in stages for update in stage.updates]
    if not (task.source_features.is_cpu and is_stock(model, EMBEDDING_PARTS)) or encoder.mixed:
        return False
    starts_linear = type(next(encoder.children())) is nn.Linear
    if not (starts_linear and all(p.requires_grad for p in encoder.parameters())):
        return False
    if teacher_of(model) or backbone_of(model):
        return False
    if depends_on_batch(model) and not all(update.together for update in updates):
        return False
    if any(stage.shared_as or stage.refresh for stage in stages):
        return False
    if not all(type(rule) is SGD for update in updates for rule in update.trains.values()):
        return False
    hidden, width = model.get_parameter(_WEIGHT).shape
    rows = len(task.source_features) + len(task.target_features)
    seen = 2 * batch_size * sum(stage.steps * len(stage.updates) for stage in stages)
    return rows * (seen * hidden + width * (rows + hidden)) < 0.8 * 2 * width * seen * hidden


class DualForm:
    """It lives beside the model, whose W is out of date until `write_back`."""

    def __init__(self, model: Model, task: Task) -> None:
        self._model, self._weight = model, model.get_parameter(_WEIGHT)
        self._source_size = len(task.source_features)
        self._inputs = model.rescale(torch.cat([task.source_features, task.target_features]))
        self._gram = self._inputs @ self._inputs.T
        self._initial_outputs = self._inputs @ self._weight.detach().T
        self._decay = nn.Parameter(self._inputs.new_ones(1))
        self._coefficients = nn.Parameter(torch.zeros_like(self._initial_outputs))

    def trained(self, parameters: dict[str, Tensor]) -> dict[str, Tensor]:
        """The parameters, with a and C in place of W."""
        others = {name: tensor for name, tensor in parameters.items() if tensor is not self._weight}
        if len(others) == len(parameters):
            return parameters
        return others | {f"{_WEIGHT}/a": self._decay, f"{_WEIGHT}/C": self._coefficients}

    def embed(self, source_rows: Tensor, target_rows: Tensor) -> Tensor:
        """The embeddings of the numbered rows of both domains."""
        first, *others = self._model.encoder.children()
        rows = torch.cat([source_rows, self._source_size + target_rows])
        known = self._initial_outputs[rows], self._gram[rows], rows
        outputs = _DualProduct.apply(self._decay, self._coefficients, *known) + first.bias
        for layer in others:
            outputs = layer(outputs)
        return outputs

    @contextmanager
    def guarding(self) -> Iterator[None]:
        """Within it, whatever uses W raises `WeightsNeeded`, by whichever reference."""
        self._weight.__class__ = _OutOfDate
        try:
            yield
        finally:
            self._weight.__class__ = nn.Parameter

    @torch.no_grad()
    def write_back(self) -> None:
        self._weight.copy_(torch.addmm(self._decay * self._weight, self._coefficients.T, self._inputs))


class _OutOfDate(nn.Parameter):
    @classmethod
    def __torch_function__(cls, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        attribute = getattr(getattr(function, "__self__", None), "__name__", None)
        if function.__name__ != "__get__" or attribute not in _BOOKKEEPING:
            raise WeightsNeeded
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args)


class _DualProduct(torch.autograd.Function):
    """Its gradients are those of W, written in a and C; not the derivatives by a and C."""

    @staticmethod
    def forward(
        ctx: Any, decay: Tensor, coefficients: Tensor, initial: Tensor, gram: Tensor, rows: Tensor
    ) -> Tensor:
        ctx.rows, ctx.shape = rows, coefficients.shape
        return torch.addmm(decay * initial, gram, coefficients)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        scattered = gradient.new_zeros(ctx.shape).index_add_(0, ctx.rows, gradient)
        return gradient.new_zeros(1), scattered, None, None, None
