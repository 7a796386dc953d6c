"""DANN, and the methods that tell its discriminator about the classes."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

import udabench
from udabench import Batch, Head, Model, Terms, blocks
from udabench_methods.common import MNIST_M_RECIPE, REVIEWS_RECIPE, Deep, paper_preset

AS_PUBLISHED = {"weight": 1.0, "hidden": 1024}  # DANN's own settings, for the presets
ADVERSARY_DROPOUT = 0.5


@dataclass(frozen=True)
class Dann(Deep):
    """Train a domain discriminator, and the encoder against it through a reversed gradient.

        L = CE + BCE(D(z), domain),   with the gradient into z times -weight · ramp

    The discriminator D has two layers of `hidden` units with batch norm, and shares the head's optimiser.
    With `hidden=0` it is a logistic regression, as in the paper's experiments on reviews. With the head
    `dann-cnn` it has one layer and no batch norm, as in those on MNIST-M.
    """

    name = "dann"
    family = "adversarial"
    paper = "Ganin et al., JMLR 2016: Domain-Adversarial Training of Neural Networks"
    presets = paper_preset(20_000, 32, lr=1e-2, lr_decay=20.0, weight_decay=1e-3, **AS_PUBLISHED)
    presets["reviews"] = REVIEWS_RECIPE | {"weight": 0.1, "hidden": 0}
    presets["mnist-m"] = MNIST_M_RECIPE | {"weight": 1.0, "hidden": 100}
    main_weights = {"weight": 1.0}
    needs_hidden_layer: ClassVar[bool] = False

    head: Head = "bottleneck"
    nesterov: bool = True
    weight: float = 0.3
    hidden: int = 256

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.hidden > 0 or not self.needs_hidden_layer, "hidden must be positive.")

    def build(self, model: Model, task: udabench.Task) -> None:
        if self.head == "dann-cnn" and self.hidden:
            layers = nn.Linear(model.width, self.hidden), nn.ReLU(), nn.Linear(self.hidden, 1), nn.Flatten(0)
            model.discriminator = blocks.Layers(*layers)
        else:
            model.discriminator = blocks.Discriminator(model.width, self.hidden, batch_norm=True)

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        return {"domain": self.domain_loss(source, target, progress)}

    def domain_loss(
        self, source: Batch, target: Batch, progress: Tensor, weights: Tensor | float = 1.0
    ) -> Tensor:
        return blocks.domain_loss(self.odds(source, target, progress), len(source.labels), weights)

    def odds(self, source: Batch, target: Batch, progress: Tensor) -> Tensor:
        return source.model.discriminator(self.opposed_embeddings(source, target, progress))

    def opposed_embeddings(self, source: Batch, target: Batch, progress: Tensor) -> Tensor:
        return self.opposed(pooled_embeddings(source, target), progress)

    def opposed(self, values: Tensor, progress: Tensor) -> Tensor:
        """What an adversary sees. The gradient through it is reversed, so the head opposes its loss."""
        return blocks.reverse_gradient(values, self.weight * blocks.ramp(progress))


@dataclass(frozen=True)
class PlainAdversary(Dann):
    """For adversaries with dropout in place of batch norm, as the code of CDAN, IWAN and ETN has them."""

    longest: float = 60.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.longest > 0, "longest must be positive.")

    def seen_embeddings(self, *batches: Batch) -> Tensor:
        """At most `longest`, or after batch norm its usual length if that is more, lest training diverge."""
        rows = torch.cat([batch.embedding for batch in batches])
        usual = rows.shape[1] ** 0.5 if self.head == "bottleneck" else 0
        return blocks.shortened(rows, max(self.longest, usual))

    def opposed_embeddings(self, source: Batch, target: Batch, progress: Tensor) -> Tensor:
        return self.opposed(self.seen_embeddings(source, target), progress)


@dataclass(frozen=True)
class Cdan(PlainAdversary):
    """DANN on the product of embedding and prediction, with certain rows weighing more (CDAN+E).

        D sees (z R1) * (p R2) / sqrt(sketch),   and a row weighs 1 + exp(-H(p))

    R1 and R2 are fixed and Gaussian: the paper's sketch of the outer product, here used at any size. As in
    the authors' code, the reversed gradient also flows through the weights, which makes the head more
    certain of the rows that D misjudges. `reweight=false` gives plain CDAN. D has their dropout too, since
    with batch norm in its place the method gains much less.
    """

    name = "cdan"
    paper = "Long, Cao, Wang and Jordan, NeurIPS 2018: Conditional Adversarial Domain Adaptation"
    presets = {"paper": Dann.presets["paper"]}

    head: Head = "mlp"
    weight: float = 1.0
    sketch: int = 1024
    reweight: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.sketch > 0, "sketch must be positive.")

    def build(self, model: Model, task: udabench.Task) -> None:
        model.discriminator = blocks.Discriminator(self.sketch, self.hidden, dropout=ADVERSARY_DROPOUT)
        layer = nn.Linear(model.width, self.sketch, bias=False).requires_grad_(False)
        nn.init.normal_(layer.weight, std=self.sketch**-0.5)
        model.row_sketch = blocks.Layers(layer)
        model.register_buffer("class_sketch", torch.randn(model.num_classes, self.sketch))

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        weights = self.row_weights(source, target, progress) if self.reweight else 1.0
        return {"domain": self.domain_loss(source, target, progress, weights)}

    def row_weights(self, source: Batch, target: Batch, progress: Tensor) -> Tensor:
        """Scaled to a mean of 1 in each domain."""
        entropies = blocks.entropy(torch.stack([source.probs, target.probs]))
        weights = 1 + (-self.opposed(entropies, progress)).exp()
        return (weights / weights.mean(1, keepdim=True).detach()).flatten()

    def odds(self, source: Batch, target: Batch, progress: Tensor) -> Tensor:
        model, rows = source.model, self.opposed_embeddings(source, target, progress)
        classes = pooled_probs(source, target) @ model.class_sketch
        return model.discriminator(model.row_sketch(rows) * classes)


@dataclass(frozen=True)
class Atm(Cdan):
    """CDAN+E, while drawing the domains together and each class tight.

        L = CDAN + density_weight · [mean d²(z_s, z_t) + mean d² within source and within target classes]
                 - entropy_weight · mean H(softmax z)

    Distances are between embeddings of unit length, and one weight serves all tasks, where the authors'
    code takes a softmax of the embedding and a weight for each task. Their command for Office-31 sets
    `entropy_weight` to 0.
    """

    name = "atm"
    paper = "Li et al., TPAMI 2021: Maximum Density Divergence for Domain Adaptation"
    presets = paper_preset(9000, 36, lr=1e-2, lr_decay=9.0, density_weight=0.05, **AS_PUBLISHED)
    main_weights = {"weight": 1.0, "density_weight": 0.05}

    density_weight: float = 0.05
    entropy_weight: float = 0.0

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        z_s, z_t = normalize(source.embedding), normalize(target.embedding)
        density = blocks.density_divergence(z_s, z_t, source.labels, target.probs.argmax(1))
        terms = super().loss(source, target, progress) | {"density": self.density_weight * density}
        if self.entropy_weight:
            spread = blocks.entropy(pooled_embeddings(source, target).softmax(1))
            terms["entropy"] = -self.entropy_weight * spread.mean()
        return terms


@dataclass(frozen=True)
class Mada(Dann):
    """DANN with one discriminator a class.

        L = CE + sum over classes of BCE(D_c(p_c · z), domain)

    p carries no gradient. Each D_c has one layer of `hidden` units, so that hundreds of classes fit.
    """

    name = "mada"
    paper = "Pei, Cao, Long and Wang, AAAI 2018: Multi-Adversarial Domain Adaptation"
    presets = paper_preset(10_000, 32, lr=1e-2, lr_decay=3.0, head="linear", weight=0.3)
    main_weights = {"weight": 0.3}
    needs_hidden_layer = True

    lr: float = 0.03
    hidden: int = 32

    def build(self, model: Model, task: udabench.Task) -> None:
        sizes = model.width, self.hidden, model.num_classes
        model.discriminator = blocks.ClassDiscriminators(*sizes, dropout=ADVERSARY_DROPOUT)

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        return {"domain": self.domain_loss(source, target, progress, source.model.num_classes)}

    def odds(self, source: Batch, target: Batch, progress: Tensor) -> Tensor:
        rows = self.opposed_embeddings(source, target, progress)
        return source.model.discriminator(rows, pooled_probs(source, target))


def pooled_embeddings(source: Batch, target: Batch) -> Tensor:
    """The source's embeddings and then the target's."""
    return torch.cat([source.embedding, target.embedding])


def pooled_probs(source: Batch, target: Batch) -> Tensor:
    """The source's probabilities and then the target's, without a gradient."""
    return torch.cat([source.probs, target.probs]).detach()
