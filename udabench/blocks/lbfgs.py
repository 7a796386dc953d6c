"""L-BFGS for a convex objective whose gradient is known.

torch's optimiser classes take a second to import the compiler, which is longer than most of these fits.
"""

from collections import deque
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

_MEMORY = 10
_HALVINGS = 30
_PATIENCE = 2  # steps in a row that gain nothing


def minimise(objective: Callable[[Tensor], tuple[float, Tensor]], start: Tensor, iterations: int) -> Tensor:
    """`objective` gives a vector's value and gradient. The search ends once only rounding lowers it."""
    point, (value, gradient) = start, objective(start)
    history: deque[tuple[Tensor, Tensor, float]] = deque(maxlen=_MEMORY)
    stalls = 0
    for _ in range(iterations):
        move = -_newton_step(gradient, history)
        for _ in range(_HALVINGS):
            new_value, new_gradient = objective(point + move)
            if new_value <= value + 1e-4 * float(gradient @ move):
                break
            move /= 2
        else:
            break
        change, gain = new_gradient - gradient, value - new_value
        point, value, gradient = point + move, new_value, new_gradient
        stalls = stalls + 1 if gain <= torch.finfo(point.dtype).eps * value else 0
        if stalls == _PATIENCE:
            break
        if (curvature := float(move @ change)) > 0:
            history.append((move, change, curvature))
    return point


def _newton_step(gradient: Tensor, history: Sequence[tuple[Tensor, Tensor, float]]) -> Tensor:
    """The two-loop recursion (Nocedal, 1980). With no history, the step has unit length."""
    if not history:
        return gradient / gradient.norm().clamp(min=1e-30)
    step, shares = gradient.clone(), []
    for move, change, curvature in reversed(history):
        shares.append(float(move @ step) / curvature)
        step.sub_(change, alpha=shares[-1])
    _, change, curvature = history[-1]
    step *= curvature / (change @ change).clamp(min=1e-30)
    for (move, change, curvature), share in zip(history, reversed(shares), strict=True):
        step.add_(move, alpha=share - float(change @ step) / curvature)
    return step
