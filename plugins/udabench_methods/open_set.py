"""Methods for a target with classes that the source lacks. None is told whether there are any."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, normalize, softplus

import udabench
from udabench import Batch, Head, Model, Stage, Terms, Update, blocks
from udabench_methods.common import Deep, paper_preset
from udabench_methods.dann import ADVERSARY_DROPOUT, PlainAdversary


@dataclass(frozen=True, kw_only=True)
class OpenSet(Deep):
    """As in most of these papers, source batches are class-balanced."""

    family = "open-set"
    tuning_panel = "unknown"

    def stages(self) -> list[Stage]:
        return [replace(stage, balanced=True) for stage in super().stages()]


class CosineClassifier(nn.Linear):
    """Its logits are the cosines between a row and each class's weights, over a temperature."""

    def __init__(self, width: int, num_classes: int, temperature: float) -> None:
        super().__init__(width, num_classes, bias=False)
        self.temperature = temperature

    def forward(self, rows: Tensor) -> Tensor:
        return normalize(rows) @ normalize(self.weight).T / self.temperature


@dataclass(frozen=True)
class Osbp(OpenSet):
    """The classifier holds the chance of "unknown" at a half, and the encoder drives it to 0 or 1.

        L = CE over classes + 1 outputs - mean_t [log p + log(1 - p)] / 2

    p is the probability of the last output, and the target's gradient into z is times -weight. A row is
    unknown if that output is its largest. The method assumes that the target has every source class. As
    in the authors' code, the head has dropout and normalises each domain apart. It needs both.
    """

    name = "osbp"
    paper = "Saito, Yamamoto, Ushiku and Harada, ECCV 2018: Open Set Domain Adaptation by Backpropagation"
    presets = paper_preset(10_000, 32, lr=1e-3, lr_decay=3.0, head_dropout=0.5, weight=1.0)
    main_weights = {"weight": 1.0}

    head: Head = "bottleneck"
    head_dropout: float = 0.5
    weight: float = 1.0

    def build(self, model: Model, task: udabench.Task) -> None:
        model.last_output = blocks.linear(model.width, 1)

    def stages(self) -> list[Stage]:
        return [
            Stage(self.steps, [Update(self.objective, {"": self.optimizer()}, together=False)], balanced=True)
        ]

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        model, opposed = source.model, blocks.reverse_gradient(target.embedding, self.weight)
        odds = model.last_output(opposed)[:, 0] - model.classifier(opposed).logsumexp(1)
        logits = torch.cat([source.logits, model.last_output(source.embedding)], dim=1)
        return {
            "cross_entropy": cross_entropy(logits, source.labels),
            "boundary": -(torch.stack([odds, -odds]).sigmoid() + 1e-6).log().mean(),
        }

    def unknown_score(self, rows: Batch) -> Tensor:
        return (rows.model.last_output(rows.embedding)[:, 0] - rows.logits.amax(1)).sigmoid()


@dataclass(frozen=True)
class Uan(PlainAdversary, OpenSet):
    """DANN, with rows weighted by how likely they are to be of a class that both domains have.

        w_s = H(softmax(logits / 10)) / log K - d,   w_t = d - H(p) / log K
        L = CE + 2 · BCE(d, domain) + 2 · DANN with w

    d is a second discriminator's chance that a row is the source's, and sends no gradient to the encoder.
    In a batch, each domain's w is scaled to run from 0 to 1, and then to a mean of 1. A row is unknown if
    its unscaled w_t is below -0.5.
    """

    name = "uan"
    family = "open-set"
    paper = "You, Long, Cao, Wang and Jordan, CVPR 2019: Universal Domain Adaptation"
    presets = paper_preset(20_000, 36, lr=1e-3, lr_decay=20.0, head="linear", weight=1.0, hidden=1024)

    weight: float = 1.0

    def build(self, model: Model, task: udabench.Task) -> None:
        model.discriminator, model.judge = (
            blocks.Discriminator(model.width, self.hidden, dropout=ADVERSARY_DROPOUT) for _ in range(2)
        )

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        n, odds = len(source.labels), source.model.judge(self.seen_embeddings(source, target).detach())
        of_source = blocks.uncertainty((source.logits / 10).softmax(1)) - odds[:n].sigmoid()
        of_target = odds[n:].sigmoid() - blocks.uncertainty(target.probs)
        weights = torch.cat([_rescaled(of_source), _rescaled(of_target)]).detach()
        return {
            "judge": 2 * blocks.domain_loss(odds, n),
            "domain": 2 * self.domain_loss(source, target, progress, weights),
        }

    def unknown_score(self, rows: Batch) -> Tensor:
        return blocks.uncertainty(rows.probs) - rows.model.judge(self.seen_embeddings(rows)).sigmoid()


@dataclass(frozen=True)
class Dance(OpenSet):
    """Draw each target row to a neighbour or a class, and push its entropy away from the threshold.

        L = CE + weight · [mean H(softmax of cosines / 0.05) - mean max(|H(p) - log K / 2|, 0.5)]

    The cosines are to the classes' weights and to a bank of all other target rows. The classifier is a cosine
    one, and the rule for unknown rows is the default. The encoder stands in for the paper's backbone, and so
    has a tenth of the rate: a faster one, or a longer training, makes unknown rows as confident as known
    ones. With `encoder=false` the classifier reads the backbone's features directly, as in the paper.
    """

    name = "dance"
    paper = (
        "Saito, Kim, Sclaroff and Saenko, NeurIPS 2020: Universal Domain Adaptation through Self Supervision"
    )
    presets = paper_preset(10_000, 36, lr=1e-2, lr_decay=10.0, encoder=False, weight=0.05)
    main_weights = {"weight": 0.05}

    lr: float = 0.003
    weight: float = 0.05
    encoder: bool = True

    def build(self, model: Model, task: udabench.Task) -> None:
        if not self.encoder:
            model.encoder, model.width = nn.Identity(), task.target_features.shape[1]
        model.classifier = CosineClassifier(model.width, model.num_classes, temperature=0.05)
        model.register_buffer("bank", torch.zeros(len(task.target_features), model.width))

    def stages(self) -> list[Stage]:
        rates = {"encoder": replace(self, lr=self.lr / 10).optimizer(), "classifier": self.optimizer()}
        update = Update(self.objective, rates if self.encoder else {"": self.optimizer()})
        return [Stage(self.steps, [update], balanced=True)]

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        model, rows = target.model, normalize(target.embedding)
        among_batch = (rows @ rows.T).masked_fill(target.indices[:, None] == target.indices, -1.0)
        banked = (rows @ model.bank.T).index_fill(
            1, target.indices, -1.0
        )  # the batch's rows are there afresh
        logits = torch.cat([target.logits, torch.cat([banked, among_batch], dim=1) / 0.05], dim=1)
        model.bank = model.bank.index_put((target.indices,), rows.detach())
        threshold = torch.full_like(progress, model.num_classes).log() / 2
        return {
            "neighbours": -self.weight * (logits.softmax(1) * logits.log_softmax(1)).sum(1).mean(),
            "separation": -self.weight
            * (blocks.entropy(target.probs) - threshold).abs().clamp(min=0.5).mean(),
        }


@dataclass(frozen=True)
class OvaNet(OpenSet):
    """Learn for each class whether a row is in it or not, against the hardest other class.

        L = CE + mean_s [-log q_y - max over k ≠ y of log(1 - q_k)] / 2 + weight · mean_t,k H(q_k, 1 - q_k)

    q_k is a second head's chance that a row is in class k. A row is unknown if that is below 0.5 for the
    class that the classifier picks.
    """

    name = "ovanet"
    paper = "Saito and Saenko, ICCV 2021: OVANet: One-vs-All Network for Universal Domain Adaptation"
    presets = paper_preset(10_000, 36, lr=1e-2, lr_decay=10.0, head="linear", weight=0.1)
    main_weights = {"weight": 0.1}

    weight: float = 0.3

    def build(self, model: Model, task: udabench.Task) -> None:
        model.one_against_all = nn.Linear(model.width, 2 * model.num_classes, bias=False)

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        odds, members = _odds_of_belonging(source), blocks.one_hot(source.labels, source.model.num_classes)
        own, hardest = (softplus(-odds) * members).sum(1), (softplus(odds) * ~members).amax(1)
        odds = _odds_of_belonging(target)
        return {
            "one_against_all": (own + hardest).mean() / 2,
            "entropy": self.weight * binary_cross_entropy_with_logits(odds, odds.sigmoid()),
        }

    def unknown_score(self, rows: Batch) -> Tensor:
        return 1 - _odds_of_belonging(rows).gather(1, rows.logits.argmax(1, keepdim=True))[:, 0].sigmoid()


def _odds_of_belonging(rows: Batch) -> Tensor:
    outside, inside = rows.model.one_against_all(rows.embedding).chunk(2, dim=1)
    return inside - outside


def _rescaled(weights: Tensor) -> Tensor:
    """From 0 upwards, with a mean of 1."""
    above_least = weights - weights.min() + 1e-6
    return above_least / above_least.mean()
