"""Source-free methods that make a row's prediction agree with those of its nearest neighbours."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

import udabench
from udabench import Batch, Model, Stage, Terms, Update, blocks
from udabench_methods.common import AfterSource

# The source phase is SHOT's, of 100 epochs. The papers adapt for 50.
_PAPER = {"head": "bottleneck", "lr": 1e-3, "epochs": 100, "batch_size": 64, "nesterov": True}
_PAPER |= {"weight_decay": 1e-3, "adapt_share": 0.5}


@dataclass(frozen=True, kw_only=True)
class Banked(AfterSource):
    """Keeps each target row's latest unit embedding and prediction. The whole head adapts."""

    neighbours: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0 < self.neighbours <= 100, "neighbours must be from 1 to 100.")

    def build(self, model: Model, task: udabench.Task) -> None:
        model.register_buffer("places", torch.zeros(len(task.target_features), model.width))
        model.register_buffer("answers", torch.zeros(len(task.target_features), model.num_classes))

    def stages(self) -> list[Stage]:
        update = Update(self.loss, {"": self.optimizer()}, together=False)
        return [self.source_stage(), Stage(self.adapt_steps, [update], refresh=self.fill_banks)]

    def fill_banks(self, source: Batch, target: Batch) -> None:
        target.model.places.copy_(normalize(target.embedding))
        target.model.answers.copy_(target.probs)

    def banked_neighbours(self, target: Batch) -> Tensor:
        """Bank the batch, and find its rows' neighbours."""
        target.model.places[target.indices] = normalize(target.embedding.detach())
        target.model.answers[target.indices] = target.probs.detach()
        return _nearest(target.model, target.indices, self.neighbours)


@dataclass(frozen=True)
class Nrc(Banked):
    """Agree with one's neighbours, most with those that are mutual, and with their neighbours.

        L = -weight · mean p · [sum_j a_j s_j + 0.1 sum_j sum_m s_m] - H(mean p)

    s are banked predictions: j runs over a row's `neighbours`, and m over `second_neighbours` of each. a_j is
    1 if the row is among those of j, and otherwise 0.1. As in the authors' code, the row itself may be an m.
    """

    name = "nrc"
    paper = "Yang et al., NeurIPS 2021: Exploiting the Intrinsic Neighborhood Structure for Source-free DA"
    presets = {"paper": _PAPER | {"weight": 1.0}}
    main_weights = {"weight": 1.0}

    weight: float = 3.0
    neighbours: int = 2
    second_neighbours: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0 < self.second_neighbours <= 100, "second_neighbours must be from 1 to 100.")

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        first, answers = self.banked_neighbours(target), target.model.answers
        second = _nearest(target.model, first, self.second_neighbours)
        affinity = 0.1 + 0.9 * (second == target.indices[:, None, None]).any(2).to(answers)
        wanted = (affinity[..., None] * answers[first]).sum(1) + 0.1 * answers[second].sum((1, 2))
        return {
            "agreement": -self.weight * (target.probs * wanted).sum(1).mean(),
            "diversity": -blocks.entropy(target.probs.mean(0)),
        }


@dataclass(frozen=True)
class Aad(Banked):
    """Agree with one's neighbours, and at first disagree with the rest of the batch.

        L = -mean p · sum_j s_j + weight · (1 + 10 · progress)^-decay · mean p · sum p'

    s are the banked predictions of a row's `neighbours`, and p' those of the batch's other rows. Their sum
    is scaled to the paper's batch of 64, so that one weight suits any batch.

    With few classes that term is large, and a few steps on it can throw every row into one class. So above
    `limit` the whole loss is scaled down by the excess. Scaling that term alone would let the attraction
    merge the classes. The limit is not in the paper, and the preset leaves it out.
    """

    name = "aad"
    paper = "Yang et al., NeurIPS 2022: Attracting and Dispersing: A Simple Approach for Source-free DA"
    presets = {"paper": _PAPER | {"weight": 1.0, "limit": None}}
    main_weights = {"weight": 1.0}

    weight: float = 0.3
    decay: float = 1.0
    limit: float | None = 3.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.limit is None or self.limit > 0, "limit must be positive.")

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        probs, nearest = target.probs, self.banked_neighbours(target)
        others = (probs.sum(0) - probs) * 63 / max(1, len(probs) - 1)
        overlap = (probs * others).sum(1).mean()
        scale = self.limit / overlap.detach().clamp(min=self.limit) if self.limit else 1.0
        return {
            "attraction": -scale * (probs * target.model.answers[nearest].sum(1)).sum(1).mean(),
            "dispersion": scale * self.weight * (1 + 10 * progress) ** -self.decay * overlap,
        }


def _nearest(model: Model, rows: Tensor, count: int) -> Tensor:
    """For banked rows in a tensor of any shape, the numbers of their nearest other rows."""
    cosines = (model.places[rows] @ model.places.T).scatter(-1, rows[..., None], -2.0)
    return cosines.topk(min(count, len(model.places))).indices
