"""DRMEA, the conference version of DMP."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize

import udabench
from udabench import Batch, Head, Model, Terms, blocks
from udabench_methods.common import DeepWithSolver


@dataclass(frozen=True)
class Drmea(DeepWithSolver):
    """Align the batches' subspaces, spread the source's classes apart and draw target rows to them.

        L = CE + weight · |P_s - P_t|² / rows
               + inter_weight · mean over pairs of classes of ((1 + cos(mu_c, mu_c')) / 2)²
               - intra_weight · mean over the target of (p_top · cos(z, mu_top))²

    P projects onto a batch's span, and the last term starts after a fifth of training. The paper has these
    on two layers, with last epoch's class means; here they act on the centred embedding, with running
    means, and are averaged so that the weights hold for any batch size.
    """

    name = "drmea"
    family = "discrepancy"
    paper = "Luo, Ren, Ge, Huang and Yu, AAAI 2020: Discriminative Manifold Embedding and Alignment"
    main_weights = {"weight": 1.0, "inter_weight": 4.0, "intra_weight": 0.3}
    presets = {"paper": {"head": "mlp", "solver": "adam", "lr": 3e-4, "weight_decay": 1e-2, "batch_size": 32}}
    presets["paper"] |= {"epochs": 50, **main_weights}

    head: Head = "bottleneck"
    lr: float = 0.03
    weight: float = 1.0
    inter_weight: float = 4.0
    intra_weight: float = 0.3

    def build(self, model: Model, task: udabench.Task) -> None:
        model.anchors = blocks.RunningMeans(model.num_classes, model.width)

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        model, centre = source.model, source.embedding.mean(0)
        z_s, z_t = source.embedding - centre, target.embedding - centre
        means, present = blocks.class_means(z_s, blocks.one_hot(source.labels, model.num_classes))
        directions = normalize(means, eps=1e-6)
        likeness = ((1 + directions @ directions.T) / 2).square()
        confidence, guesses = target.probs.max(1)
        anchors = model.anchors(z_s.detach(), source.labels)
        closeness = confidence * cosine_similarity(z_t, anchors[guesses])
        class_pairs = (present[:, None] & present).triu(1)
        started = progress >= 0.2  # a factor of 0 or 1, so that a GPU need not wait for an `if`
        return {
            "subspaces": self.weight * blocks.subspace_distance(z_s, z_t),
            "inter": self.inter_weight * blocks.masked_mean(likeness, class_pairs),
            "intra": -self.intra_weight * started * closeness.square().mean(),
        }
