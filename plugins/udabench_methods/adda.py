"""ADDA."""

from dataclasses import dataclass

import torch
from torch import Tensor

import udabench
from udabench import Adam, Batch, Head, Model, Stage, Terms, Update, blocks
from udabench_methods.common import GAN_BETAS, TwoPhases, comparable


@dataclass(frozen=True)
class Adda(TwoPhases):
    """Train on the source, then move a copy of the encoder until it fools a discriminator.

        L_D = -mean log D(E_s(x_s)) - mean log(1 - D(E_t(x_t)))
        L_E = -mean log D(E_t(x_t))

    The source stage takes `steps`, and leaves the encoder E_s frozen. For `adapt_share` times as many steps,
    the discriminator D then minimises L_D and the copy E_t minimises L_E. As in the authors' code, an
    encoder is the whole network up to the logits. A head with batch norm takes on the target's statistics.
    """

    name = "adda"
    family = "adversarial"
    paper = "Tzeng, Hoffman, Saenko and Darrell, CVPR 2017: Adversarial Discriminative Domain Adaptation"
    presets = {
        "paper": {"head": "mlp", "lr": 0.01, "encoder_lr": 2e-4, "discriminator_lr": 2e-4},
        "digits": {"lr": 0.01, "adapt_share": 1.0, "encoder_lr": 1e-4, "discriminator_lr": 1e-3},
    }
    main_weights = {"encoder_lr": 3e-05}

    head: Head = "bottleneck"
    encoder_lr: float = 9e-05
    discriminator_lr: float = 1e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(min(self.encoder_lr, self.discriminator_lr) > 0, "Learning rates must be positive.")

    def build(self, model: Model, task: udabench.Task) -> None:
        model.discriminator = blocks.AddaDiscriminators(model.num_classes)

    def stages(self) -> list[Stage]:
        fooling = Adam(self.encoder_lr, GAN_BETAS, schedule=self.schedule)
        judging = Adam(self.discriminator_lr, GAN_BETAS, schedule=self.schedule)
        players = {"encoder": fooling, "classifier": fooling, "discriminator": judging}
        compete = Update(self.adversarial_losses, players, together=False)
        return [self.source_stage(), Stage(self.adapt_steps, [compete], refresh=self.freeze_source)]

    def freeze_source(self, source: Batch, target: Batch) -> None:
        """E_s never changes again, so its stored outputs take the place of a second network."""
        source.notes["encoded"] = comparable(source).logits

    def adversarial_losses(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        """L_D, which reaches only the discriminator, and L_E, which reaches only E_t."""
        discriminator, encoded = source.model.discriminator, comparable(target).logits
        odds = discriminator(torch.cat([source.notes["encoded"], encoded.detach()]))
        return blocks.adda_losses(odds, discriminator(encoded, discriminator.weights.detach()))
