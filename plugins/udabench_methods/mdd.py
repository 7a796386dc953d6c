"""MDD, the margin disparity discrepancy."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

import udabench
from udabench import Batch, Model, Terms, blocks
from udabench_methods.baselines import SourceOnly
from udabench_methods.common import paper_preset
from udabench_methods.dann import Dann


@dataclass(frozen=True)
class Mdd(Dann):
    """A rival classifier learns to agree on the source and not on the target; the encoder opposes it.

        L = CE - margin · mean_s log p'_c - mean_t log(1 - p'_c)

    p' is the rival's softmax and c the main classifier's choice. The gradient into z is times -weight · ramp.
    Both classifiers have one layer of `hidden` units. As in the authors' code, a bottleneck starts from small
    weights, which under batch norm learn faster.
    """

    name = "mdd"
    paper = "Zhang, Liu, Long and Jordan, ICML 2019: Bridging Theory and Algorithm for Domain Adaptation"
    presets = paper_preset(20_000, 32, lr=4e-3, lr_decay=4.0, weight=0.1, hidden=1024, head_dropout=0.5)
    main_weights = {"weight": 0.1}
    needs_hidden_layer = True

    weight: float = 0.1
    margin: float = 4.0

    def build(self, model: Model, task: udabench.Task) -> None:
        model.discriminator = blocks.Perceptron(model.width, self.hidden, model.num_classes)
        model.classifier = blocks.Perceptron(model.width, self.hidden, model.num_classes)
        if self.head == "bottleneck":
            weight = next(model.encoder.parameters()).data
            weight.copy_(torch.empty(weight.shape).normal_(std=0.005))  # drawn on the CPU, for any device

    def restore(self, state: Mapping[str, Tensor]) -> Model:
        is_linear = "classifier.weight" in state  # in a model that 0.1.0 saved
        return SourceOnly(head=self.head).restore(state) if is_linear else super().restore(state)

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        on_source, on_target = self.odds(source, target, progress).chunk(2)
        agreed = on_target.softmax(1).gather(1, target.logits.argmax(1, keepdim=True))
        disparity = self.margin * cross_entropy(on_source, source.logits.argmax(1))
        return {"disparity": disparity - (1 - agreed + 1e-6).log().mean()}
