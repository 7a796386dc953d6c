"""Optimal transport plans between uniform weights. No plan carries a gradient."""

from typing import Any

import numpy as np
import torch
from torch import Tensor


def exact_plan(cost: Tensor) -> Tensor:
    """The optimal plan for a square cost: an assignment, with mass 1/n on each match.

    The solver runs on the host, once for a whole stack of runs.
    """
    if cost.shape[-1] != cost.shape[-2]:
        raise ValueError(f"The exact plan needs a square cost, not {tuple(cost.shape)}.")
    return _Assignment.apply(cost.detach()) / cost.shape[-1]


def ipot_plan(cost: Tensor, beta: float = 0.5, iterations: int = 50) -> Tensor:
    """The inexact proximal point method (Xie et al., 2018), which converges to the exact plan.

    `beta` weighs the proximal term, against a cost scaled to a maximum of 1.
    """
    n, m = cost.shape
    kernel = (cost.detach() / (-beta * cost.detach().max().clamp(min=1e-12))).exp()
    plan, columns = torch.ones_like(kernel), torch.ones_like(kernel[0])
    for _ in range(iterations):
        plan = plan * kernel
        rows = 1 / (n * (plan @ columns))
        columns = 1 / (m * (rows @ plan))
        plan = rows[:, None] * plan * columns
    return plan


class _Assignment(torch.autograd.Function):
    @staticmethod
    def forward(cost: Tensor) -> Tensor:
        from scipy.optimize import linear_sum_assignment

        costs = cost.nan_to_num(0.0, 0.0, 0.0).cpu().numpy().reshape(-1, *cost.shape[-2:])
        matches = torch.from_numpy(np.stack([linear_sum_assignment(one)[1] for one in costs])).to(cost.device)
        return torch.eye(cost.shape[-1], dtype=cost.dtype, device=cost.device)[matches].reshape(cost.shape)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor], output: Tensor) -> None:
        ctx.mark_non_differentiable(output)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int], cost: Tensor) -> tuple[Tensor, int]:
        return _Assignment.apply(cost.movedim(in_dims[0], 0)), 0
