"""WUDM, and UDM, its ablation with a single discriminator."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

import udabench
from udabench import Batch, Model, blocks
from udabench_methods.adda import source_odds
from udabench_methods.common import class_weights
from udabench_methods.ruda import Ruda


@dataclass(frozen=True)
class Udm(Ruda):
    """RUDA with rows weighted by the entropy of one discriminator's verdict.

        w(x) = H(D(x)) / log 2

    weighs source and target rows in both adversarial losses, and carries no gradient.
    """

    name = "udm"
    paper = "Wang, Zhang and Henao, 2022: Wasserstein Uncertainty Estimation for Adversarial Domain Matching"

    def row_weights(self, odds: Tensor) -> Tensor:
        return blocks.entropy(torch.stack([odds, -odds], dim=-1).sigmoid()).mean(0) / math.log(2)

    def diagnose(self, source: Batch, target: Batch) -> dict[str, Tensor]:
        odds = torch.cat(
            [source_odds(source.model, rows) for rows in source.notes["encoded"].split(2048)], dim=1
        )
        return class_weights(source, self.row_weights(odds))


@dataclass(frozen=True)
class Wudm(Udm):
    """RUDA with rows weighted by the uncertainty of a Bayesian discriminator.

        w(x) = mix · mean_i H(D_i(x)) / log 2 + (1 - mix) · var_i D_i(x) / its maximum in the batch

    The discriminators D_i are `particles` that follow the Wasserstein gradient flow (see `flowing`)
    towards the posterior exp(-N · L_D - prior · |θ|² / 2), where N is the mean size of the domains.
    `flow_step=inf` drops the transport term; `reweight=false` sets every weight to 1.
    The equations and these defaults are reconstructed from the paper's prose.
    """

    name = "wudm"

    particles: int = 10
    mix: float = 0.5
    prior: float = 0.1
    flow_step: float = 1.0
    reweight: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(1 <= self.particles <= 100, "particles must be from 1 to 100.")
        self.require(0 <= self.mix <= 1, "mix must be from 0 to 1.")
        self.require(
            self.flow_step > 0 and self.prior >= 0, "flow_step must be positive, and prior not negative."
        )

    def build(self, model: Model, task: udabench.Task) -> None:
        super().build(model, task)
        model.register_buffer("previous", model.discriminator.weights.detach().clone())
        model.register_buffer(
            "evidence", torch.tensor((len(task.source_features) + len(task.target_features)) / 2)
        )

    def discriminator(self, inputs: int, count: int = 1) -> blocks.Perceptrons:
        return super().discriminator(inputs, self.particles)

    def particles_of(self, source: Batch) -> Tensor:
        model = source.model
        return flowing(
            model.discriminator.weights, model.previous, model.evidence, self.prior, self.flow_step
        )

    def row_weights(self, odds: Tensor) -> Tensor:
        if not self.reweight:
            return torch.ones_like(odds[0])
        variance = odds.sigmoid().var(0, correction=0)
        return self.mix * super().row_weights(odds) + (1 - self.mix) * variance / variance.max().clamp(
            min=1e-12
        )


def flowing(particles: Tensor, previous: Tensor, evidence: Tensor, prior: float, step: float) -> Tensor:
    """The particles unchanged, but the gradient of a loss L becomes that of the discrete flow, over N.

        (1/M) sum_j k_ij [N ∇L(θ_j) + prior · θ_j - (2/b)(θ_i - θ_j)]
          + (1/step) sum_j plan_ij (θ_i - previous_j)

    The first part is SVGD's, with k = exp(-d²/b) and the median rule for b. The plan is IPOT's, from
    these particles to those of one step ago. `previous` is then moved on.
    """
    now, count = particles.detach(), len(particles)
    products = now @ now.T
    lengths = products.diagonal()
    squares = (lengths[:, None] + lengths - 2 * products).clamp(min=0)
    bandwidth = (squares.flatten().sort().values[count**2 // 2] / math.log(count + 1)).clamp(min=1e-12)
    kernel = (-squares / bandwidth).exp() / count
    on_now = prior * kernel - 2 / bandwidth * (kernel.sum(1).diag_embed() - kernel)
    if math.isinf(step):
        force = on_now / evidence @ now
    else:
        # The squared lengths add a constant to each row and column of the cost, which moves no plan.
        affinity = now @ previous.T
        plan = blocks.ipot_plan(affinity.max() - affinity) / step
        force = torch.addmm((on_now + plan.sum(1).diag_embed()) / evidence @ now, -plan / evidence, previous)
        previous.copy_(now)
    return _Redirect.apply(particles, kernel, force)


class _Redirect(torch.autograd.Function):
    """The identity, whose gradient g becomes kernel @ g + force."""

    generate_vmap_rule = True

    @staticmethod
    def forward(particles: Tensor, kernel: Tensor, force: Tensor) -> Tensor:
        return particles.view_as(particles)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[1:])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        kernel, force = ctx.saved_tensors
        return torch.addmm(force, kernel, gradient), None, None
