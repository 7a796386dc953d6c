"""The head's first layer in dual form, which saves most of a step's arithmetic on small tasks.

The inputs X (N rows, both domains) never change, so under SGD with momentum and weight decay the
layer stays W = a W0 + Cᵀ X. A batch's output is a (X W0ᵀ)[rows] + (X Xᵀ)[rows] C, and C moves by the
output's gradient, scattered to those rows: one product of size N in place of two of the input's width.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from udabench.blocks import Perceptron
from udabench.methods.method import Task
from udabench.training.model import Model
from udabench.training.optimizers import SGD
from udabench.training.stages import Stage


def saves_time(model: Model, task: Task, stages: Sequence[Stage], batch_size: int) -> bool:
    """Whether the dual form is exact for this training, and clearly cheaper. bfloat16 saves as much."""
    encoder, updates = model.encoder, [update for stage in stages for update in stage.updates]
    if type(encoder) is not Perceptron or encoder.mixed or not task.source_features.is_cpu:
        return False
    if any(stage.shared_as for stage in stages) or not all(p.requires_grad for p in encoder.parameters()):
        return False
    if not all(isinstance(rule, SGD) for update in updates for rule in update.trains.values()):
        return False
    hidden, width = encoder.get_parameter("0.weight").shape
    rows = len(task.source_features) + len(task.target_features)
    seen = 2 * batch_size * sum(stage.steps * len(stage.updates) for stage in stages)
    return rows * (seen * hidden + width * (rows + hidden)) < 0.8 * 2 * width * seen * hidden


@contextmanager
def dual_form(model: Model, task: Task) -> Iterator[None]:
    """Within it, a loss that needs the layer's own weights raises; train again without it then."""
    encoder: Any = model.encoder
    layer = encoder[0]
    encoder[0] = DualLinear(layer, model.rescale(task.source_features), model.rescale(task.target_features))
    yield
    layer.weight.data = encoder[0].weights()
    encoder[0] = layer


def embed_rows(model: Model, source_rows: Tensor, target_rows: Tensor) -> Tensor | None:
    """The embeddings of the numbered rows of both domains, if the model is in dual form."""
    layers = model.encoder.children()
    if not isinstance(first := next(layers, None), DualLinear):
        return None
    outputs = first.on_rows(torch.cat([source_rows, first.source_size + target_rows]))
    for layer in layers:
        outputs = layer(outputs)
    return outputs


class DualLinear(nn.Module):
    def __init__(self, layer: nn.Linear, source: Tensor, target: Tensor) -> None:
        super().__init__()
        self.source_size = len(source)
        self._inputs, self._initial = torch.cat([source, target]), layer.weight.detach()
        self._gram, self._initial_outputs = self._inputs @ self._inputs.T, self._inputs @ self._initial.T
        self.bias = layer.bias
        self.decay = nn.Parameter(source.new_ones(1))
        self.coefficients = nn.Parameter(torch.zeros_like(self._initial_outputs))
        # Only weight decay moves `decay`. A gradient on it means that the loss reads the parameters.
        self.decay.register_hook(lambda gradient: _refuse() if gradient.any() else None)

    def weights(self) -> Tensor:
        return torch.addmm(self.decay.detach() * self._initial, self.coefficients.detach().T, self._inputs)

    def on_rows(self, rows: Tensor) -> Tensor:
        known = self._initial_outputs[rows], self._gram[rows], rows
        return _DualProduct.apply(self.decay, self.coefficients, *known) + self.bias

    def forward(self, inputs: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            _refuse()
        return nn.functional.linear(inputs, self.weights(), self.bias)


def _refuse() -> None:
    raise NotImplementedError("This loss needs the first layer's own weights.")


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
        if torch.is_grad_enabled():  # a loss is differentiating through its own gradients
            _refuse()
        return (
            gradient.new_zeros(1),
            gradient.new_zeros(ctx.shape).index_add_(0, ctx.rows, gradient),
            None,
            None,
            None,
        )
