"""RSDA."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, linear, normalize

import udabench
from udabench import Batch, Model, Stage, Terms, blocks
from udabench_methods.common import paper_preset
from udabench_methods.dann import AS_PUBLISHED, Dann

_RADIUS = 10.0
_EM_STEPS = 20


@dataclass(frozen=True)
class Rsda(Dann):
    """Adapt on a sphere, with pseudo-labels weighted by how likely they are to be right (RSDA-MSTN).

        L = CE + DANN + sum gamma · (1 - p_label) / sum gamma
               + ramp · [centroid_weight · mean_c (1 - cos(mu_sc, mu_tc)) + entropy_weight · mean_t H(p)]

    Training has `rounds` parts. Each but the first starts by labelling the target and fitting gamma (see
    `trust`). Unlike the paper's, the discriminator has plain layers, the entropy also trains the
    classifier, and the centroid term is a mean over classes.
    """

    name = "rsda"
    paper = "Gu, Sun and Xu, CVPR 2020: Spherical Space Domain Adaptation with Robust Pseudo-Label Loss"
    presets = paper_preset(
        6000, 36, lr=1e-2, lr_decay=6.0, centroid_weight=31.0, entropy_weight=1.0, **AS_PUBLISHED
    )
    main_weights = {"weight": 1.0, "centroid_weight": 10.0, "entropy_weight": 0.1}

    lr: float = 0.03
    weight: float = 1.0
    rounds: int = 6
    centroid_weight: float = 10.0
    entropy_weight: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.rounds > 0, "rounds must be positive.")

    def build(self, model: Model, task: udabench.Task) -> None:
        super().build(model, task)
        model.encoder = nn.Sequential(model.encoder, OnSphere())
        model.classifier = SphericalClassifier(model.width, model.num_classes)
        model.source_means = blocks.RunningMeans(model.num_classes, model.width)
        model.target_means = blocks.RunningMeans(model.num_classes, model.width)

    def stages(self) -> list[Stage]:
        every = math.ceil(self.steps / self.rounds)
        return [replace(stage, refresh=self.relabel, refresh_every=every) for stage in super().stages()]

    def relabel(self, source: Batch, target: Batch) -> None:
        if "trust" not in target.notes:  # the first round trusts no pseudo-label
            zeros = torch.zeros_like(target.indices).to(target.model.rescale.factor)
            target.notes |= {"guess": zeros.long(), "trust": zeros}
            return
        guess = target.logits.argmax(1)
        members = blocks.one_hot(guess, target.model.num_classes)
        means, _ = blocks.class_means(target.embedding, members)
        cosines = cosine_similarity(target.embedding, means[guess])
        target.notes |= {"guess": guess, "trust": trust(cosines.clamp(-1, 1).acos(), members)}

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        model, ramp = source.model, blocks.ramp(progress)
        source_means = model.source_means(source.embedding, source.labels)
        target_means = model.target_means(target.embedding, target.probs.argmax(1))
        seen_in_both = source_means.any(1) & target_means.any(1)
        apart = blocks.masked_mean(1 - cosine_similarity(source_means, target_means), seen_in_both)
        errors = 1 - target.probs.gather(1, target.notes["guess"][:, None])[:, 0]
        return super().loss(source, target, progress) | {
            "pseudo_labels": blocks.masked_mean(errors, target.notes["trust"]),
            "centroids": self.centroid_weight * ramp * apart,
            "entropy": self.entropy_weight * ramp * blocks.entropy(target.probs).mean(),
        }


def trust(angles: Tensor, members: Tensor) -> Tensor:
    """Each row's posterior of being rightly labelled, from its angle to its class's mean; 0 below a half.

    Within a class, EM fits the angles beyond the smallest as a half-Gaussian (right) plus a uniform (wrong).
    """
    smallest = angles[:, None].masked_fill(~members, torch.inf).amin(0)
    gaps = (angles[:, None] - smallest).where(members, 0)
    gaps = gaps / gaps.amax(0).clamp(min=1e-6)  # so that the uniform has density 1
    prior, posterior = gaps.new_tensor(0.1), members.to(gaps.dtype)
    for _ in range(_EM_STEPS):
        variance = ((posterior * gaps.square()).sum(0) / posterior.sum(0).clamp(min=1e-12)).clamp(min=1e-3)
        right = prior * (2 / (math.pi * variance)).sqrt() * (-gaps.square() / (2 * variance)).exp()
        posterior = members * right / (right + 1 - prior)
        prior = (posterior.sum(0) / members.sum(0).clamp(min=1)).clamp(max=0.5)
    return posterior.where(posterior >= 0.5, 0).sum(1)


class OnSphere(nn.Module):
    def forward(self, rows: Tensor) -> Tensor:
        return _RADIUS * normalize(rows, eps=1e-6)


class SphericalClassifier(nn.Linear):
    """A linear classifier whose hyperplanes have unit normals and always cut the sphere."""

    def forward(self, rows: Tensor) -> Tensor:
        return linear(rows, normalize(self.weight), _RADIUS * self.bias.tanh())
