"""ADDA, and the two-phase adversarial scheme that RUDA and WUDM build on."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import softplus

import udabench
from udabench import Adam, Batch, Model, Stage, Terms, Update, blocks


@dataclass(frozen=True)
class Adda(udabench.LossMethod):
    """Train on the source, then move a copy of the encoder until it fools a discriminator.

        L_D = -mean log D(E_s(x_s)) - mean log(1 - D(E_t(x_t)))
        L_E = -mean log D(E_t(x_t))

    E_s and the classifier stay as the source phase left them. That phase takes `steps`, and
    adaptation `adapt_share` times as many. The head's encoder stands in for the paper's backbone.
    """

    name = "adda"
    family = "adversarial"
    paper = "Tzeng, Hoffman, Saenko and Darrell, CVPR 2017: Adversarial Discriminative Domain Adaptation"
    presets = {
        "paper": {"encoder_lr": 2e-4, "discriminator_lr": 2e-4},
        "digits": {"adapt_share": 1.4, "encoder_lr": 1e-4, "discriminator_lr": 1e-3},
    }
    adapted: ClassVar[tuple[str, ...]] = ("encoder",)  # the parts that make up E_t

    adapt_share: float = 0.5
    encoder_lr: float = 1e-5
    discriminator_lr: float = 2e-4

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0 < self.adapt_share <= 100, "adapt_share must be above 0 and at most 100.")
        self.require(min(self.encoder_lr, self.discriminator_lr) > 0, "Learning rates must be positive.")

    def build(self, model: Model, task: udabench.Task) -> None:
        model.discriminator = self.discriminator(model.width)

    def discriminator(self, inputs: int, count: int = 1) -> blocks.Perceptrons:
        return blocks.Perceptrons(count, inputs, 500, 500, 2)

    def stages(self) -> list[Stage]:
        steps = max(1, round(self.adapt_share * self.steps))
        return [self.source_stage(), Stage(steps, self.updates(), refresh=self.freeze_source)]

    def updates(self) -> list[Update]:
        trains = dict.fromkeys(self.adapted, Adam(self.encoder_lr, betas=(0.5, 0.999)))
        trains["discriminator"] = Adam(self.discriminator_lr, betas=(0.5, 0.999))
        return [Update(self.adversarial, trains, fresh=True)]

    def freeze_source(self, source: Batch, target: Batch) -> None:
        """E_s never changes again, so its outputs take the place of a second network."""
        source.notes["encoded"] = source.embedding

    def encode_target(self, source: Batch, target: Batch) -> Tensor:
        return target.embedding

    def adversarial(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        """Each loss reaches its own player only. Odds are (particles, rows), the source's rows first."""
        model, encoded, n = source.model, self.encode_target(source, target), len(source.labels)
        odds = source_odds(
            model, torch.cat([source.notes["encoded"], encoded.detach()]), self.particles_of(source)
        )
        fooled = source_odds(model, encoded, model.discriminator.weights.detach())
        weights = self.row_weights(odds.detach())
        errors = torch.cat([softplus(-odds[:, :n]), softplus(odds[:, n:])], dim=1)
        return {
            "discriminator": (weights * errors).sum() / n,
            "encoder": (weights[n:] * softplus(-fooled)).mean(),
        }

    def particles_of(self, source: Batch) -> Tensor:
        """The discriminator's weights, as its own loss should reach them."""
        return source.model.discriminator.weights

    def row_weights(self, odds: Tensor) -> Tensor:
        return torch.ones_like(odds[0])


def source_odds(model: Model, encoded: Tensor, weights: Tensor | None = None) -> Tensor:
    """Each discriminator's log-odds that a row comes from the source."""
    logits = model.discriminator(encoded, weights)
    return logits[..., 0] - logits[..., 1]
