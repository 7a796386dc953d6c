"""Optimal transport plans between uniform weights. No plan carries a gradient."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

_SCALINGS_A_ROUND = 10
_MAX_SCALING = 1e6  # within a round; the next one takes up the rest
_LOG_FLOOR = -50.0  # keeps clear of subnormal numbers, which are slow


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


def sinkhorn_plan(
    cost: Tensor, epsilon: float, tau: float = math.inf, rounds: int = 10, tolerance: float = 0.0
) -> Tensor:
    """The entropic plan, which minimises <plan, cost> - epsilon · H(plan) + tau · KL(marginals | uniform).

    A round is one step in logarithms, which makes any epsilon safe, and ten cheap scalings. A `tolerance`
    on a scaling's relative change ends them early, but waits for the device: leave it out of a loss.
    """
    (n, m), logits, power = cost.shape, cost.detach() / -epsilon, 1 / (1 + epsilon / tau)
    log_v = torch.zeros_like(logits[0])
    for _ in range(rounds):
        log_u = -power * (math.log(n) + _log_sum_exp(logits + log_v, 1))
        log_v = -power * (math.log(m) + _log_sum_exp(logits + log_u[:, None], 0))
        plan = _exp(logits + log_u[:, None] + log_v)
        a, b = _exp(log_u * (-epsilon / tau)) / n, _exp(log_v * (-epsilon / tau)) / m
        v = torch.ones_like(b)
        for _ in range(_SCALINGS_A_ROUND):
            u = (a / (plan @ v)).pow(power).clamp(1 / _MAX_SCALING, _MAX_SCALING)
            v = (b / (u @ plan)).pow(power).clamp(1 / _MAX_SCALING, _MAX_SCALING)
        log_v = log_v + v.log()
        if tolerance and ((a / (plan @ v)).pow(power) / u - 1).abs().max() < tolerance:
            break
    return u[:, None] * plan * v


def _exp(logs: Tensor) -> Tensor:
    return logs.clamp(min=_LOG_FLOOR).exp_()


def _log_sum_exp(logs: Tensor, dim: int) -> Tensor:
    largest = logs.amax(dim, keepdim=True)
    return _exp(logs - largest).sum(dim).log() + largest.squeeze(dim)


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
