"""MCD."""

from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

import udabench
from udabench import Batch, Head, Model, Stage, Terms, Update, blocks
from udabench_methods.common import Deep, paper_preset


@dataclass(frozen=True)
class Mcd(Deep):
    """Two classifiers learn to disagree on the target, and the encoder to make them agree.

        A: all weights on CE_1 + CE_2 - 0.01 · mean log of each classifier's mean target probabilities
        B: the classifiers on the same, minus weight · mean |p_1 - p_2|
        C: the encoder on weight · mean |p_1 - p_2|, `encoder_steps` times

    A step makes these three updates in turn.
    The head's encoder stands in for the paper's backbone. Predictions average the classifiers' logits.
    The distance is summed over classes and not averaged, so that one weight suits any number of them;
    the preset's weight equals one of 10 on the mean over 31 classes.
    """

    name = "mcd"
    family = "adversarial"
    paper = "Saito, Watanabe, Ushiku and Harada, CVPR 2018: Maximum Classifier Discrepancy"
    presets = paper_preset(
        10_000, 32, lr=1e-3, lr_decay=0.0, nesterov=False, weight=0.32, encoder_steps=4, hidden=1024
    )
    main_weights = {"weight": 0.3}

    head: Head = "bottleneck"
    weight: float = 0.9
    encoder_steps: int = 1
    hidden: int = 128

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.encoder_steps > 0, "encoder_steps must be positive.")
        self.require(self.hidden > 0, "hidden must be positive.")

    def build(self, model: Model, task: udabench.Task) -> None:
        model.classifier = ClassifierPair(model.width, self.hidden, model.num_classes)

    def stages(self) -> list[Stage]:
        encoder, classifier = ({part: self.optimizer()} for part in ("encoder", "classifier"))
        updates = [Update(self.classify, encoder | classifier), Update(self.disagree, classifier)]
        return [Stage(self.steps, updates + [Update(self.agree, encoder)] * self.encoder_steps)]

    def classify(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        classifiers = _both_classifiers(source)
        shares = classifiers(target.embedding).softmax(2).mean(1)
        logits = classifiers(source.embedding).flatten(0, 1)
        return {
            "cross_entropy": 2 * cross_entropy(logits, source.labels.repeat(2)),
            "balance": -0.01 * (shares + 1e-6).log().mean(1).sum(),
        }

    def disagree(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        return self.classify(source, target, progress) | {"agreement": -self.discrepancy(target)}

    def agree(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        return {"discrepancy": self.discrepancy(target)}

    def discrepancy(self, target: Batch) -> Tensor:
        first, second = _both_classifiers(target)(target.embedding).softmax(2)
        return self.weight * (first - second).abs().sum(1).mean()


def _both_classifiers(batch: Batch) -> nn.Module:
    return batch.model.get_submodule("classifier.members")


class ClassifierPair(nn.Module):
    """Two classifiers, whose logits are averaged."""

    def __init__(self, *widths: int) -> None:
        super().__init__()
        self.members = blocks.Perceptrons(2, *widths)

    def forward(self, rows: Tensor) -> Tensor:
        return self.members(rows).mean(0)
