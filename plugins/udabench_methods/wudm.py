"""WUDM, and UDM, its ablation with a single discriminator."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

import udabench
from udabench import Adam, Batch, Model, Stage, Terms, Update, blocks
from udabench_methods.common import TwoPhases, class_weights, comparable

_ROWS_AT_ONCE = 2048
# What the presets share: the structure of RUDA's code, and its choices for digits.
_AUTHORS = {"lr": 0.01, "frozen_source": True, "balance": "batch"}
_AUTHORS_ON_DIGITS = _AUTHORS | {
    "beta2": 0.999,
    "cluster_lr": 1e-3,
    "centre_lr": 2e-3,
    "source_share": 0.0,
    "adversary_source_share": 0.0,
}


@dataclass(frozen=True)
class Wudm(TwoPhases):
    """RUDA with rows weighted by the uncertainty of a Bayesian discriminator.

    The head trains on the source for `steps`. For `adapt_share` times as many steps, it moves on as the
    encoder E, whose outputs are the logits. A step has three parts.

    1. `cluster_steps` updates draw the rows towards class centres mu, as in RUDA. `source_share` of these
       rows come from the source, which fills the clusters of classes that the target lacks.

        L_dec = KL(P | q),   q_ic ∝ 1 / (1 + |E(x_i) - mu_c|²),   P_ic ∝ q_ic² / sum_i q_ic

    2. One update makes the centres dissimilar, also as in RUDA.

        L_dis = |A Aᵀ off its diagonal|,   A_c = softmax(mu_c)

    3. In one update, the discriminators D_i learn to tell the domains apart, and E learns to fool them.
       A row counts by how uncertain they are of it. They are `particles` that sample a posterior.

        w(x) = mix · mean_i H(D_i(x)) / log 2 + (1 - mix) · var_i D_i(x) / its maximum in the batch
        L_D = -mean w log D_i(E(x_s)) - mean w log(1 - D_i(E(x_t)))
        L_E = -mean w log D_i(E(x_t))

    Three settings lead back to the code of RUDA's authors.

    - `frozen_source=true` takes E(x_s) in L_D from the head as the source stage left it. Clustering then
      moves the target alone, which gives it away to the discriminators, and every w falls towards 0.
    - `adversary_source_share=0.5` makes half of the x_t in part 3 source rows. The discriminators are then
      as unsure of the classes that the target lacks as of the others.
    - `balance=batch` sums q_ic in P over all rows, and not only over the source's, if there are any. That
      pushes a partial target's rows out of its own, fuller clusters.

    `warm_up`, which is not in the papers, is the share of the adaptation that has part 3 alone, so that
    clustering does not lock in the source model's errors. `flow_step=inf` drops the transport term of
    `with_flow_gradient`, and `reweight=false` sets every w to 1. `beta2` is Adam's, in part 3.

    The equations and defaults are reconstructed from the paper's prose. The presets `paper` and
    `paper-partial` are RUDA's recipes for digits and for partial Office-31, without their rate decays.
    """

    name = "wudm"
    family = "adversarial"
    paper = "Wang, Zhang and Henao, 2022: Wasserstein Uncertainty Estimation for Adversarial Domain Matching"
    presets = {
        "paper": {
            **_AUTHORS_ON_DIGITS,
            "head": "mlp",
            "adapt_share": 0.9,
            "encoder_lr": 2e-4,
            "discriminator_lr": 2e-4,
        },
        "digits": {**_AUTHORS_ON_DIGITS, "adapt_share": 1.0, "encoder_lr": 1e-4, "warm_up": 0.4},
        "paper-partial": {
            **_AUTHORS,
            "head": "bottleneck",
            "batch_size": 64,
            "encoder_lr": 1e-5,
            "cluster_steps": 6,
            "cluster_lr": 1e-4,
            "centre_lr": 2e-4,
            "source_share": 0.5,
            "adversary_source_share": 0.5,
        },
    }
    may_be_infinite = ("flow_step",)
    main_weights = {"encoder_lr": 3e-05}
    tuning_panel = "partial"

    lr: float = 0.003
    encoder_lr: float = 3e-5
    discriminator_lr: float = 1e-3
    beta2: float = 0.9
    cluster_steps: int = 1
    cluster_lr: float = 3e-4
    centre_lr: float = 3e-2
    source_share: float = 0.75
    adversary_source_share: float = 0.0
    balance: Literal["source", "batch"] = "source"
    frozen_source: bool = False
    warm_up: float = 0.0
    particles: int = 10
    mix: float = 0.5
    prior: float = 0.1
    flow_step: float = 1.0
    reweight: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        rates = self.encoder_lr, self.discriminator_lr, self.cluster_lr, self.centre_lr
        self.require(min(rates) > 0, "Learning rates must be positive.")
        self.require(self.beta2 < 1, "beta2 must be below 1.")
        self.require(self.cluster_steps <= 100, "cluster_steps must be at most 100.")
        self.require(self.source_share < 1, "source_share must be below 1.")
        self.require(self.adversary_source_share < 1, "adversary_source_share must be below 1.")
        self.require(self.warm_up < 1, "warm_up must be below 1.")
        self.require(1 <= self.particles <= 100, "particles must be from 1 to 100.")
        self.require(self.mix <= 1, "mix must be at most 1.")
        self.require(self.flow_step > 0, "flow_step must be positive.")

    def build(self, model: Model, task: udabench.Task) -> None:
        model.discriminator = blocks.AddaDiscriminators(model.num_classes, self.particles)
        model.centres = nn.Parameter(torch.zeros(model.num_classes, model.num_classes))
        model.register_buffer("previous", model.discriminator.weights.detach().clone())
        mean_size = (len(task.source_features) + len(task.target_features)) / 2
        model.register_buffer("evidence", torch.tensor(mean_size))

    def stages(self) -> list[Stage]:
        """The source stage, any warm-up, and the adaptation."""
        clustering = Adam(self.cluster_lr, schedule=self.schedule)
        separating = Adam(self.centre_lr, schedule=self.schedule)
        betas = 0.5, self.beta2
        fooling = Adam(self.encoder_lr, betas, schedule=self.schedule)
        judging = Adam(self.discriminator_lr, betas, schedule=self.schedule)
        head = ("encoder", "classifier")
        cluster = Update(self.clustering_loss, dict.fromkeys([*head, "centres"], clustering), fresh=True)
        separate = Update(self.similarity_loss, {"centres": separating})
        players = dict.fromkeys(head, fooling) | {"discriminator": judging}
        compete = Update(self.adversarial_losses, players, fresh=True)
        updates = [cluster] * self.cluster_steps + [separate, compete]

        steps = self.adapt_steps
        warm_steps = int(self.warm_up * steps)
        if not warm_steps:
            return [self.source_stage(), Stage(steps, updates, refresh=self.start_adapting)]
        return [
            self.source_stage(),
            Stage(warm_steps, [compete], refresh=self.start_adapting),
            Stage(steps - warm_steps, updates, refresh=self.place_centres),
        ]

    def start_adapting(self, source: Batch, target: Batch) -> None:
        """The stored logits take the place of a second, frozen network."""
        source.notes["frozen"] = comparable(source).logits
        self.place_centres(source, target)

    def place_centres(self, source: Batch, target: Batch) -> None:
        """A centre starts at the mean logits of the rows predicted in its class, mixed as batches are."""
        source_means, _ = _predicted_class_means(source)
        target_means, in_target = _predicted_class_means(target)
        mixed = target_means.lerp(source_means, self.source_share)
        source.model.centres.copy_(torch.where(in_target[:, None], mixed, source_means))

    def clustering_loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        """L_dec, in which `soft` is q and `sharp` is P."""
        borrowed = int(self.source_share * len(source.labels))
        squares = blocks.squared_distances(_encode_mixed(source, target, borrowed), source.model.centres)
        closeness = 1 / (1 + squares)
        soft = closeness / closeness.sum(1, keepdim=True)
        counted = soft[:borrowed] if borrowed and self.balance == "source" else soft
        sharp = (soft.square() / counted.sum(0)).detach()
        sharp = sharp / sharp.sum(1, keepdim=True)
        return {"clustering": (sharp * (sharp / soft).log()).sum(1).mean()}

    def similarity_loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        """L_dis."""
        profiles = source.model.centres.softmax(1)
        return {"similarity": blocks.root(2 * (profiles @ profiles.T).triu(1).square().sum())}

    def adversarial_losses(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        """L_D, which reaches only the discriminators, and L_E, which reaches only E."""
        model = source.model
        sides = (comparable(source), comparable(target)) if self.frozen_source else (source, target)
        encoded = _encode_mixed(*sides, int(self.adversary_source_share * len(source.labels)))
        both = torch.cat([self.encode_source(source), encoded.detach()])
        odds = model.discriminator(both, self.discriminator_weights(model))
        fooled = model.discriminator(encoded, model.discriminator.weights.detach())
        return blocks.adda_losses(odds, fooled, self.row_weights(odds.detach()))

    @torch.no_grad()
    def encode_source(self, source: Batch) -> Tensor:
        """The source as the discriminators see it."""
        return source.notes["frozen"] if self.frozen_source else _encode(source.model, source.features)

    def row_weights(self, odds: Tensor) -> Tensor:
        """w, from the (particles, rows) log-odds of the source (Eq. 13 to 15)."""
        if not self.reweight:
            return torch.ones_like(odds[0])
        entropy = blocks.entropy(torch.stack([odds, -odds], dim=-1).sigmoid()).mean(0) / math.log(2)
        variance = odds.sigmoid().var(0, correction=0)
        return self.mix * entropy + (1 - self.mix) * variance / variance.max().clamp(min=1e-12)

    def discriminator_weights(self, model: Model) -> Tensor:
        """The particles, such that a step on L_D moves them along the Wasserstein gradient flow."""
        particles = model.discriminator.weights
        return with_flow_gradient(particles, model.previous, model.evidence, self.prior, self.flow_step)

    def diagnose(self, source: Batch, target: Batch) -> dict[str, Tensor]:
        """Each source class's mean w, with both whole domains as the batch."""
        both = torch.cat([self.encode_source(source), target.logits])
        odds = torch.cat([source.model.discriminator(rows) for rows in both.split(_ROWS_AT_ONCE)], dim=1)
        return class_weights(source, self.row_weights(odds)[: len(source.labels)])


@dataclass(frozen=True)
class Udm(Wudm):
    """RUDA with rows weighted by the entropy of one discriminator's verdict.

        w(x) = H(D(x)) / log 2

    This is WUDM with a single discriminator, which follows the plain gradient of its loss.
    """

    name = "udm"

    # As class variables these are fixed, and no longer settings. Dataclasses allow that; mypy does not.
    particles: ClassVar[int] = 1  # type: ignore[misc]
    mix: ClassVar[float] = 1.0  # type: ignore[misc]
    prior: ClassVar[float] = 0.0  # type: ignore[misc]
    flow_step: ClassVar[float] = math.inf  # type: ignore[misc]
    reweight: ClassVar[bool] = True  # type: ignore[misc]

    def discriminator_weights(self, model: Model) -> Tensor:
        return model.discriminator.weights


def with_flow_gradient(
    particles: Tensor, previous: Tensor, evidence: Tensor, prior: float, step: float
) -> Tensor:
    """Return the M particles θ unchanged, but with the gradient of the discrete flow (Section 3.2).

    The flow leads to the posterior exp(-N · L - prior · |θ|² / 2), where N is the `evidence`, the mean size
    of the domains. In place of the gradient of the loss L, particle i gets 1/N times

        (1/M) sum_j k_ij [N ∇L(θ_j) + prior · θ_j - (2/b)(θ_i - θ_j)]
          + (1/step) sum_j plan_ij (θ_i - previous_j)

    The first line is SVGD's, with k = exp(-d²/b) and the median rule for b. The second has IPOT's plan from
    these particles to those of one step ago. `previous` is then overwritten with these.
    """
    now, count = particles.detach(), len(particles)
    squares = blocks.pooled_squares(now, centre=False)
    median = squares.flatten().sort().values[count**2 // 2]
    bandwidth = (median / math.log(count + 1)).clamp(min=1e-12)
    kernel = (-squares / bandwidth).exp() / count
    # The force is all that does not depend on L: `coefficients @ now`, less the pull of `previous`.
    coefficients = prior * kernel - 2 / bandwidth * (kernel.sum(1).diag_embed() - kernel)
    if math.isinf(step):
        force = coefficients / evidence @ now
    else:
        # The squared lengths add a constant to each row and column of the cost, which moves no plan.
        affinity = now @ previous.T
        plan = blocks.ipot_plan(affinity.max() - affinity) / step
        coefficients = coefficients + plan.sum(1).diag_embed()
        force = torch.addmm(coefficients / evidence @ now, -plan / evidence, previous)
        previous.copy_(now)
    return _FlowGradient.apply(particles, kernel, force)


class _FlowGradient(torch.autograd.Function):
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


def _encode(model: Model, features: Tensor) -> Tensor:
    """Batch norm keeps the source stage's statistics, since each update's rows hold other classes."""
    for layer in model.encoder.modules():
        if isinstance(layer, nn.BatchNorm1d):
            layer.eval()
    return model.logits(features)


def _encode_mixed(source: Batch, target: Batch, borrowed: int) -> Tensor:
    """The target's batch, with its first rows replaced by the source's."""
    return _encode(source.model, torch.cat([source.features[:borrowed], target.features[borrowed:]]))


def _predicted_class_means(domain: Batch) -> tuple[Tensor, Tensor]:
    members = blocks.one_hot(domain.logits.argmax(1), domain.model.num_classes)
    return blocks.class_means(domain.logits, members)
