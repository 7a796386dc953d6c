"""SHOT."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from udabench import Batch, Stage, Terms, Update, blocks
from udabench_methods.common import AfterSource


@dataclass(frozen=True)
class Shot(AfterSource):
    """Train on the source, then fit the encoder to the frozen classifier with the target alone.

        L = mean H(p) - H(mean p) + weight · CE(pseudo-labels)

    Pseudo-labels are those of the nearest target centroid, renewed `rounds` times. The source stage is the
    shared one, without `lr_decay` or the paper's label smoothing, batch norm and weight norm. Adaptation
    takes `adapt_share` times its steps. `partial=true` drops H(mean p), and centroids of ten rows or fewer.
    """

    name = "shot"
    paper = "Liang, Hu and Feng, ICML 2020: Do We Really Need to Access the Source Data?"
    presets = {
        "paper": {
            "head": "bottleneck",
            "lr": 1e-2,
            "nesterov": True,
            "weight": 0.3,
            "epochs": 100,
            "batch_size": 64,
            "weight_decay": 1e-3,
            "lr_decay": 10.0,
            "adapt_share": 0.15,
            "rounds": 15,
        }
    }
    presets["paper-partial"] = presets["paper"] | {"partial": True}
    main_weights = {"weight": 0.3}

    weight: float = 0.09
    rounds: int = 5
    partial: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.rounds > 0, "rounds must be positive.")

    def stages(self) -> list[Stage]:
        steps = self.adapt_steps
        update = Update(self.loss, {"encoder": self.optimizer()}, together=False)
        adapt = Stage(steps, [update], refresh=self.relabel, refresh_every=math.ceil(steps / self.rounds))
        return [self.source_stage(), adapt]

    def relabel(self, source: Batch, target: Batch) -> None:
        rows = normalize(nn.functional.pad(target.embedding, (0, 1), value=1.0))
        members, guess = target.probs, target.probs.argmax(1)
        too_few = 10 if self.partial else 0
        for _ in range(2):  # centroids from the probabilities, and then from the labels that those give
            sizes = guess.bincount(minlength=target.model.num_classes)
            kept = (sizes > too_few) | (sizes == sizes.max())
            centroids, _ = blocks.class_means(rows, members)
            cosines = rows @ normalize(centroids).T
            guess = cosines.masked_fill(~kept, -torch.inf).argmax(1)
            members = blocks.one_hot(guess, len(sizes))
        target.notes["guess"] = guess

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        probs = target.probs
        return {
            "information": blocks.entropy(probs).mean() if self.partial else -blocks.information(probs),
            "pseudo_labels": self.weight * cross_entropy(target.logits, target.notes["guess"]),
        }
