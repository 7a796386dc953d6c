"""Source-free methods that adapt without a gradient step."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.nn.modules.batchnorm import _BatchNorm

import udabench
from udabench import Model, Task, blocks
from udabench.blocks import NeighbourBank
from udabench_methods.common import Deep


@dataclass(frozen=True, kw_only=True)
class TrainingFree(udabench.SourceFreeMethod, Deep):
    """Its head and its rate are those of the source phase."""


@dataclass(frozen=True)
class T3a(TrainingFree):
    """Replace each class's weights by the mean direction of the target rows that are surest to be in it.

        w_c = sum of z / |z| over the `supports` rows of least entropy that are predicted as c, at unit length

    The classifier's own weights count as rows, and the bias is dropped. The paper takes the target as a
    stream; here it comes all at once, which gives the classifier that the stream would end with.
    """

    name = "t3a"
    paper = "Iwasawa and Matsuo, NeurIPS 2021: Test-Time Classifier Adjustment Module"

    lr: float = 0.003
    supports: int = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.supports > 0, "supports must be positive.")

    @torch.no_grad()
    def adapt(self, model: Model, task: Task) -> udabench.Predictor:
        self.require(isinstance(model.classifier, nn.Linear), "It needs a head with a linear classifier.")
        classifier = cast(nn.Linear, model.classifier)
        rows = torch.cat([classifier.weight, model.embed(task.target_features)])
        probs = model.classifier(rows).softmax(1)
        order = blocks.entropy(probs).argsort(stable=True)
        members = blocks.one_hot(probs[order].argmax(1), model.num_classes)
        members &= blocks.place_in_class(members)[:, None] < self.supports
        classifier.weight.copy_(normalize(blocks.class_means(normalize(rows[order]), members)[0]))
        classifier.bias.zero_()
        return model


@dataclass(frozen=True)
class Lame(TrainingFree):
    """Leave the model alone, and make its answers agree among neighbouring rows.

        Z <- softmax(log P + W Z),   until it settles

    W marks each row's nearest `neighbours` by the cosine of their embeddings. The paper does this within a
    batch. Here the batch is the target, or 10,000 of its rows, and the model keeps their embeddings and Z
    so that it can take the last step for any row.
    """

    name = "lame"
    paper = "Boudiaf, Mueller, Ben Ayed and Bertinetto, CVPR 2022: Parameter-free Online Test-time Adaptation"

    neighbours: int = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0 < self.neighbours <= 100, "neighbours must be from 1 to 100.")

    @torch.no_grad()
    def adapt(self, model: Model, task: Task) -> udabench.Predictor:
        rows = model.embed(task.target_features[: NeighbourBank.MOST_ROWS])
        bank = NeighbourBank.settled(rows, model.classifier(rows), self.neighbours)
        model.classifier = _WithNeighbours(model.classifier, bank)
        return model

    def restore(self, state: Mapping[str, Tensor]) -> Model:
        own = {name.replace("classifier.own.", "classifier."): tensor for name, tensor in state.items()}
        model = super().restore({name: tensor for name, tensor in own.items() if ".bank." not in name})
        bank = NeighbourBank(**blocks.submodule_state(state, "classifier.bank"))
        model.classifier = _WithNeighbours(model.classifier, bank)
        return model


@dataclass(frozen=True)
class AdaBn(TrainingFree):
    """Give every batch norm the target's means and variances in place of the source's.

    On frozen features that is the one in the `bottleneck` head; any other head gets one at its end. With
    `finetune`, it is also those in the stages of the backbone that were trained. The statistics are means
    over batches of the whole target.
    """

    name = "adabn"
    paper = "Li, Wang, Shi, Liu and Hou, ICLR workshop 2017: Revisiting Batch Normalization"
    tuning_heads = ("bottleneck",)

    head: udabench.Head = "bottleneck"

    def build(self, model: Model, task: Task) -> None:
        if self.head != "bottleneck":
            model.encoder = nn.Sequential(model.encoder, nn.BatchNorm1d(model.width))

    @torch.no_grad()
    def adapt(self, model: Model, task: Task) -> udabench.Predictor:
        norms = [m for m in model.train().modules() if isinstance(m, _BatchNorm) and m.training]
        model.eval()
        parts = math.ceil(len(task.target_features) / max(self.batch_size, 3))
        for number, rows in enumerate(
            torch.arange(len(task.target_features), device="cpu").tensor_split(parts)
        ):
            for norm in norms:
                norm.training, norm.momentum = True, 1 / (number + 1)
            if task.target_images is None:
                model.embed(task.target_features[rows])
            else:
                model.embed(model.backbone(model.backbone.images(task.target_images[rows])))
        for norm in norms:
            norm.training, norm.momentum = False, 0.1
        return model


class _WithNeighbours(nn.Module):
    def __init__(self, own: nn.Module, bank: NeighbourBank) -> None:
        super().__init__()
        self.own, self.bank = own, bank

    def forward(self, rows: Tensor) -> Tensor:
        return self.own(rows) + self.bank(rows)
