"""SymNets."""

from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear

import udabench
from udabench import Batch, Head, Model, Terms, blocks
from udabench_methods.common import Deep


@dataclass(frozen=True)
class SymNets(Deep):
    """A source and a target classifier, whose joint softmax also tells the domains apart.

        classifiers: CE(F_s) + CE(F_t) on the source - domain_weight · [mean_s log S + mean_t log(1 - S)]
        encoder: -mean_s log(P_y · P_y+K) / 2
                 + weight · ramp · mean_t [entropy_weight · H(P_:K + P_K:) - log(S · (1 - S)) / 2]

    P is the softmax over both classifiers' logits, and S its mass on F_s. F_t predicts. The head's encoder
    stands in for the paper's backbone, and moves as fast as the classifiers. At the paper's weights of 1,
    training oscillates and the entropy empties whole classes.
    """

    name = "symnets"
    family = "adversarial"
    paper = "Zhang, Tang, Jia and Tan, CVPR 2019: Domain-Symmetric Networks for Adversarial Domain Adaptation"
    presets = {
        "paper": {
            "head": "bottleneck",
            "lr": 1e-2,
            "nesterov": True,
            "weight": 1.0,
            "epochs": 200,
            "lr_decay": 10.0,
            "weight_decay": 1e-4,
            "domain_weight": 1.0,
            "entropy_weight": 1.0,
        }
    }
    main_weights = {"weight": 1.0}

    head: Head = "bottleneck"
    lr: float = 0.03
    weight: float = 1.0
    domain_weight: float = 0.1
    entropy_weight: float = 0.1

    def build(self, model: Model, task: udabench.Task) -> None:
        model.source_classifier = blocks.linear(model.width, model.num_classes)

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        model, labels, n = source.model, source.labels, len(source.labels)
        rows = torch.cat([source.embedding, target.embedding])
        layers: list[nn.Linear] = [model.source_classifier, cast(nn.Linear, model.classifier)]
        weight, bias = torch.cat([x.weight for x in layers]), torch.cat([x.bias for x in layers])
        # Both are (rows, 2, classes). `logits` trains only the classifiers, and `fixed` only the encoder.
        logits = linear(rows.detach(), weight, bias).unflatten(1, (2, -1))
        fixed = linear(rows, weight.detach(), bias.detach()).unflatten(1, (2, -1))
        joint = fixed - fixed.logsumexp((1, 2), keepdim=True)
        masses = logits.logsumexp(2)
        entropy = blocks.entropy(joint[n:].exp().sum(1)).mean()
        confusion = self.entropy_weight * entropy - joint[n:].logsumexp(2).mean()
        return {
            "cross_entropy": cross_entropy(logits[:n, 0], labels) + cross_entropy(logits[:n, 1], labels),
            "domain": 2 * self.domain_weight * blocks.domain_loss(masses[:, 0] - masses[:, 1], n),
            "class_confusion": -joint[:n].mean(1).gather(1, labels[:, None]).mean(),
            "domain_confusion": self.weight * blocks.ramp(progress) * confusion,
        }
