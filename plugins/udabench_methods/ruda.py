"""RUDA."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

import udabench
from udabench import Adam, Batch, Model, Stage, Terms, Update, blocks
from udabench_methods.adda import Adda


@dataclass(frozen=True)
class Ruda(Adda):
    """ADDA on the logits, while clustering the target around dissimilar centres.

        q_ic ∝ 1 / (1 + |E_t(x_i) - mu_c|²),   P_ic ∝ q_ic² / sum_i q_ic
        L_dec = KL(P | q),   L_dis = |A Aᵀ off its diagonal|, where A_c = softmax(mu_c)

    A step is `cluster_steps` updates on L_dec, one on L_dis and one adversarial. `source_share` of each
    batch that E_t sees comes from the source, which keeps the clusters of classes that the target lacks
    filled. L_dis always runs, where the authors' code waits for occupied clusters.

    The presets `paper` and `paper-partial` are the authors' recipes for digits and for partial Office-31,
    without their learning-rate decays. `warm_up`, which is not in the paper, is the share of the adaptation
    that is purely adversarial, so that clustering does not fix the source model's errors.
    """

    name = "ruda"
    paper = "Wang, Wang and Henao, 2019: Discriminative Clustering for Robust Unsupervised Domain Adaptation"
    presets = {
        "paper": {
            "adapt_share": 0.9,
            "encoder_lr": 2e-4,
            "discriminator_lr": 2e-4,
            "cluster_lr": 1e-3,
            "centre_lr": 2e-3,
            "source_share": 0.0,
        },
        "digits": Adda.presets["digits"] | {"warm_up": 0.6, "centre_lr": 2e-3, "source_share": 0.0},
        "paper-partial": {
            "batch_size": 64,
            "cluster_steps": 6,
            "cluster_lr": 1e-4,
            "centre_lr": 2e-4,
            "source_share": 0.5,
        },
    }
    adapted = ("encoder", "classifier")

    discriminator_lr: float = 1e-3
    cluster_steps: int = 1
    cluster_lr: float = 3e-4
    centre_lr: float = 3e-2
    source_share: float = 0.75
    warm_up: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0 <= self.source_share < 1, "source_share must be at least 0 and below 1.")
        self.require(0 <= self.warm_up < 1, "warm_up must be at least 0 and below 1.")
        self.require(0 <= self.cluster_steps <= 100, "cluster_steps must be from 0 to 100.")
        self.require(min(self.cluster_lr, self.centre_lr) > 0, "Learning rates must be positive.")

    def build(self, model: Model, task: udabench.Task) -> None:
        classes = model.num_classes
        model.discriminator = self.discriminator(classes)
        model.centres = nn.Parameter(torch.zeros(classes, classes))

    def stages(self) -> list[Stage]:
        source_phase, adaptation = super().stages()
        if not (warm := int(self.warm_up * adaptation.steps)):
            return [source_phase, adaptation]
        clustering = replace(adaptation, steps=adaptation.steps - warm, refresh=self.place_centres)
        return [source_phase, replace(adaptation, steps=warm, updates=super().updates()), clustering]

    def updates(self) -> list[Update]:
        cluster = Update(
            self.clustering, dict.fromkeys([*self.adapted, "centres"], Adam(self.cluster_lr)), fresh=True
        )
        separate = Update(self.similarity, {"centres": Adam(self.centre_lr)})
        return [*[cluster] * self.cluster_steps, separate, *super().updates()]

    def freeze_source(self, source: Batch, target: Batch) -> None:
        source.notes["encoded"] = source.logits
        self.place_centres(source, target)

    def place_centres(self, source: Batch, target: Batch) -> None:
        """Centres start at the mean logits of the rows predicted in each class, mixed as batches are."""
        model = source.model
        (ours, _), (theirs, present) = (
            blocks.class_means(domain.logits, blocks.one_hot(domain.logits.argmax(1), model.num_classes))
            for domain in (source, target)
        )
        model.centres.copy_(torch.where(present[:, None], theirs.lerp(ours, self.source_share), ours))

    def encode_target(self, source: Batch, target: Batch) -> Tensor:
        borrowed = int(self.source_share * len(source.labels))
        return source.model.logits(torch.cat([source.features[:borrowed], target.features[borrowed:]]))

    def clustering(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        closeness = 1 / (
            1 + blocks.squared_distances(self.encode_target(source, target), source.model.centres)
        )
        soft = closeness / closeness.sum(1, keepdim=True)
        sharp = (soft.square() / soft.sum(0)).detach()
        sharp = sharp / sharp.sum(1, keepdim=True)
        return {"clustering": (sharp * (sharp / soft).log()).sum(1).mean()}

    def similarity(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        profiles = source.model.centres.softmax(1)
        return {"similarity": blocks.root(2 * (profiles @ profiles.T).triu(1).square().sum())}
