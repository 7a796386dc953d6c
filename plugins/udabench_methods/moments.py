"""Methods that match the domains' moments, or their means in a kernel's space."""

from dataclasses import dataclass

import torch
from torch import Tensor

from udabench import Batch, Head, Terms, blocks
from udabench_methods.common import Deep, capped, paper_preset


@dataclass(frozen=True)
class Ddc(Deep):
    """Match the embeddings' means.

        L = CE + weight · |mean z_s - mean z_t|² / s²

    s² is the mean squared distance of a row from the batches' mean. The paper has no such divisor; it
    lets one weight suit an embedding of any scale.
    """

    name = "ddc"
    family = "discrepancy"
    paper = "Tzeng, Hoffman, Zhang, Saenko and Darrell, 2014: Deep Domain Confusion"
    main_weights = {"weight": 1.0}

    weight: float = 1.0

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        gap = source.embedding.mean(0) - target.embedding.mean(0)
        return {"mmd": self.weight * gap.square().sum() / _variances(source, target).sum()}


@dataclass(frozen=True)
class DeepCoral(Deep):
    """Match the embeddings' covariances.

        L = CE + weight · |C_s - C_t|² / (4 width²)

    The loss is the paper's, on the head's embedding. It ignores the means. It grows with the fourth power of
    a row's length, so it is capped at 1.
    """

    name = "deep-coral"
    family = "discrepancy"
    paper = "Sun and Saenko, ECCV Workshops 2016: Deep CORAL"
    presets = paper_preset(10_000, 32, lr=3e-3, lr_decay=3.0, nesterov=False, weight=10.0)
    main_weights = {"weight": 100.0}

    weight: float = 300.0

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        return {"coral": capped(self.weight * blocks.coral(source.embedding, target.embedding), 1.0)}


@dataclass(frozen=True)
class Dan(Deep):
    """Match the embeddings' distributions by a multi-kernel MMD.

        L = CE + weight · MMD²(z_s, z_t)

    The kernel is an equal sum of five Gaussians around the mean squared distance, on one layer. The paper
    learns the mixture, adapts three layers and uses a linear-time estimate; this takes all pairs.
    """

    name = "dan"
    family = "discrepancy"
    paper = (
        "Long, Cao, Wang and Jordan, ICML 2015: Learning Transferable Features with Deep Adaptation Networks"
    )
    presets = paper_preset(10_000, 32, lr=3e-3, lr_decay=3.0, head_dropout=0.5, weight=1.0)
    main_weights = {"weight": 1.0}

    weight: float = 3.0

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        squares = blocks.pooled_squares(source.embedding, target.embedding)
        kernel = blocks.gaussian_kernel(squares, scales=blocks.DAN_SCALES)
        return {"mmd": self.weight * blocks.mmd(kernel, len(source.labels))}


@dataclass(frozen=True)
class Jan(Dan):
    """Match the joint distributions of embeddings and predictions.

        L = CE + weight · MMD² under the kernel k(z, z') · k(p, p')

    The head's embedding and softmax are the two adapted layers.
    """

    name = "jan"
    paper = "Long, Zhu, Wang and Jordan, ICML 2017: Deep Transfer Learning with Joint Adaptation Networks"

    head: Head = "bottleneck"
    lr: float = 0.03
    weight: float = 1.0

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        jmmd = blocks.joint_mmd(source.embedding, target.embedding, source.probs, target.probs)
        return {"jmmd": self.weight * jmmd}


@dataclass(frozen=True)
class Dsan(Deep):
    """Match the embeddings' distributions class by class.

        L = CE + weight · ramp · mean over classes of MMD²(z_s of the class, z_t weighted by its probability)

    Only classes that both batches have count. The loss is the paper's, on the head's embedding.
    """

    name = "dsan"
    family = "discrepancy"
    paper = "Zhu et al., TNNLS 2021: Deep Subdomain Adaptation Network for Image Classification"
    presets = paper_preset(10_000, 32, lr=1e-2, lr_decay=3.0, nesterov=False, weight=0.5)
    main_weights = {"weight": 0.5}

    head: Head = "bottleneck"
    weight: float = 1.5

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        lmmd = blocks.local_mmd(source.embedding, target.embedding, source.labels, target.probs)
        return {"lmmd": self.weight * blocks.ramp(progress) * lmmd}


def _variances(source: Batch, target: Batch) -> Tensor:
    return torch.cat([source.embedding, target.embedding]).detach().var(0).clamp(min=1e-12)
