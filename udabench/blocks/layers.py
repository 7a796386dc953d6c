"""Layers for heads and discriminators."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu
from torch.nn.utils import parameters_to_vector

_SLOPE = 0.2


def linear(inputs: int, outputs: int) -> nn.Linear:
    """Make a fully connected layer with Xavier weights and zero bias.

    Parameters
    ----------
    inputs, outputs : int
        The widths before and after the layer.

    Returns
    -------
    torch.nn.Linear
    """
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class MixedPrecision(nn.Module):
    """A base for modules that multiply in bfloat16 while training, if `precision` and the hardware allow.

    Put the products under `with self.fast_products(inputs)`. Weights and predictions stay float32.
    """

    mixed = False

    def fast_products(self, inputs: Tensor) -> AbstractContextManager:
        if self.mixed and self.training:
            return torch.autocast(inputs.device.type, torch.bfloat16, cache_enabled=False)
        return nullcontext()


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Each module then has its mode back. A new one keeps its own, so a copy made to evaluate stays one."""
    modes = {module: module.training for module in model.modules()}
    model.eval()
    yield
    for module in model.modules():
        module.training = modes.get(module, module.training)


class Layers(MixedPrecision, nn.Sequential):
    """A `torch.nn.Sequential` with `MixedPrecision`, whose output has its input's type."""

    def forward(self, inputs: Tensor) -> Tensor:
        with self.fast_products(inputs):
            return super().forward(inputs).to(inputs.dtype)


class Perceptron(Layers):
    """Fully connected layers with LeakyReLU(0.2) between them.

    Parameters
    ----------
    *widths : int
        The widths of the input, of each hidden layer and of the output.
    activate_output, batch_norm : bool
        Whether the last layer is followed by the activation too, and whether each hidden one is normalised.
    dropout : float
        The share of each hidden layer that is dropped while training.

    Examples
    --------
    >>> blocks.Perceptron(8, 16, 3)(torch.zeros(5, 8)).shape
    torch.Size([5, 3])
    """

    def __init__(
        self, *widths: int, activate_output: bool = False, batch_norm: bool = False, dropout: float = 0.0
    ) -> None:
        layers: list[nn.Module] = []
        for inputs, hidden in pairwise(widths[:-1]):
            layers.append(linear(inputs, hidden))
            if batch_norm:
                layers.append(nn.BatchNorm1d(hidden))
            layers.append(nn.LeakyReLU(_SLOPE))
            if dropout:
                layers.append(nn.Dropout(dropout))
        layers.append(linear(*widths[-2:]))
        if activate_output:
            layers.append(nn.LeakyReLU(_SLOPE))
        super().__init__(*layers)


class Perceptrons(MixedPrecision):
    """Independent perceptrons that run as one module. Row i of `weights` holds all parameters of number i.

    A call takes rows (n, inputs) or (count, n, inputs), and optionally other `weights` to use in place of
    its own. It gives (count, n, outputs).

    Parameters
    ----------
    count, *widths : int
        The number of perceptrons, and the widths of each as in `Perceptron`.
    """

    def __init__(self, count: int, *widths: int) -> None:
        super().__init__()
        self._widths = widths
        members = [parameters_to_vector(Perceptron(*widths).parameters()) for _ in range(count)]
        self.weights = nn.Parameter(torch.stack(members).detach())

    def forward(self, inputs: Tensor, weights: Tensor | None = None) -> Tensor:
        weights = self.weights if weights is None else weights
        shapes = list(pairwise(self._widths))
        parts = weights.split([size for m, n in shapes for size in (m * n, n)], dim=1)
        hidden = inputs.expand(len(weights), -1, -1).mT  # columns, so gradients arrive in the weights' layout
        with self.fast_products(inputs):
            for depth, (matrix, bias) in enumerate(zip(parts[::2], parts[1::2], strict=True)):
                hidden = leaky_relu(hidden, _SLOPE) if depth else hidden
                hidden = torch.baddbmm(bias[..., None], matrix.unflatten(1, shapes[depth][::-1]), hidden)
        return hidden.mT.to(inputs.dtype)


class UnitLength(nn.Module):
    """A layer that scales each row of a matrix (n, d) to length 1."""

    def forward(self, rows: Tensor) -> Tensor:
        return nn.functional.normalize(rows, dim=1)


def shortened(rows: Tensor, longest: float) -> Tensor:
    """Scale the rows that are longer than `longest` down to that length.

    Parameters
    ----------
    rows : Tensor of shape (n, d)
    longest : float

    Returns
    -------
    Tensor of shape (n, d)
    """
    return rows * (longest / rows.norm(dim=1, keepdim=True).clamp(min=longest))


def submodule_state(state: Mapping[str, Tensor], name: str | int) -> dict[str, Tensor]:
    """Take one module's state out of the state of a larger one, as a method's `restore` may need to.

    Parameters
    ----------
    state : mapping of str to Tensor
    name : str or int
        The module's name, or its position in a `torch.nn.Sequential`.

    Returns
    -------
    dict of str to Tensor
    """
    prefix = f"{name}."
    return {key.removeprefix(prefix): tensor for key, tensor in state.items() if key.startswith(prefix)}
