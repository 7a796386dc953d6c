"""Methods for a target that has only some of the source's classes. None is told which."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, softplus

import udabench
from udabench import Batch, Head, Model, Stage, Terms, blocks
from udabench_methods.common import capped, class_weights, paper_preset
from udabench_methods.dann import ADVERSARY_DROPOUT, AS_PUBLISHED, Dann, Mada, PlainAdversary


@dataclass(frozen=True)
class Pada(Dann):
    """DANN, with each source class weighted by how much of the target is predicted to be in it.

        gamma = mean over the target of softmax(logits / temperature), over its maximum

    Gamma weighs a source row's cross-entropy and domain loss; a target row takes the batch's mean weight.
    Training has `rounds` parts: gamma is 1 in the first, and is renewed before each of the others.
    """

    name = "pada"
    family = "partial"
    paper = "Cao, Ma, Long and Wang, ECCV 2018: Partial Adversarial Domain Adaptation"
    presets = paper_preset(20_000, 36, lr=2e-3, lr_decay=20.0, weight_decay=1e-3, rounds=40, **AS_PUBLISHED)
    tuning_panel = "partial"

    rounds: int = 5
    temperature: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.rounds > 0, "rounds must be positive.")
        self.require(self.temperature > 0, "temperature must be positive.")

    def stages(self) -> list[Stage]:
        every = math.ceil(self.steps / self.rounds)
        return [replace(stage, refresh=self.reweigh, refresh_every=every) for stage in super().stages()]

    def reweigh(self, source: Batch, target: Batch) -> None:
        if "weight" in source.notes:
            gamma = _class_shares((target.logits / self.temperature).softmax(1))
            source.notes["weight"] = gamma[source.labels]
        else:  # the first round
            source.notes["weight"] = torch.ones_like(source.indices).to(source.model.rescale.factor)

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        weights = source.notes["weight"]
        errors = cross_entropy(source.logits, source.labels, reduction="none")
        pooled = torch.cat([weights, weights.mean().expand_as(weights)])
        return {
            "cross_entropy": blocks.masked_mean(errors, weights),
            "domain": self.domain_loss(source, target, progress, pooled),
        }

    def diagnose(self, source: Batch, target: Batch) -> dict[str, Tensor]:
        return class_weights(source, source.notes["weight"])


@dataclass(frozen=True)
class San(Mada):
    """MADA, with each class's discriminator weighted by the class's share of the target's predictions.

        L = CE + sum over classes of share_c · BCE(D_c(p_c · z), domain) + entropy_weight · ramp · mean_t H(p)

    Shares are the target batch's mean probabilities over their maximum, without a gradient. The ramp on
    the entropy is not the paper's: it keeps a fresh head from settling on its first guesses.
    """

    name = "san"
    family = "partial"
    paper = "Cao et al., CVPR 2018: Partial Transfer Learning with Selective Adversarial Networks"
    presets = paper_preset(20_000, 36, lr=3e-3, lr_decay=20.0, head="linear", weight=1.0, entropy_weight=0.2)
    main_weights = {"weight": 1.0, "entropy_weight": 0.2}
    tuning_panel = "partial"

    weight: float = 1.0
    entropy_weight: float = 0.2

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        weights = source.model.num_classes * _class_shares(target.probs.detach())[:, None]
        return {
            "domain": self.domain_loss(source, target, progress, weights),
            "entropy": self.entropy_weight * blocks.ramp(progress) * blocks.entropy(target.probs).mean(),
        }

    def diagnose(self, source: Batch, target: Batch) -> dict[str, Tensor]:
        return {"class_weight": _class_shares(target.probs)}


@dataclass(frozen=True)
class Judged(PlainAdversary):
    """A method with a second adversary, the judge, which only weighs the source's rows."""

    longest: float = 5.0  # since the judge's loss is heavy

    def build(self, model: Model, task: udabench.Task) -> None:
        model.discriminator = blocks.Discriminator(model.width, self.hidden, dropout=ADVERSARY_DROPOUT)

    def judged(self, source: Batch, target: Batch) -> Tensor:
        return source.model.judge(self.seen_embeddings(source, target).detach())


@dataclass(frozen=True)
class Iwan(Judged):
    """DANN, with source rows weighted by how much a second discriminator takes them for the target's.

        w = 1 - D'(z_s), scaled to a mean of 1
        L = CE + 4.5 · BCE(D'(z), domain) + 3 · DANN with w + entropy_weight · mean_t H(p)

    D' sends no gradient to the encoder. One encoder serves both domains, where the paper has two.
    """

    name = "iwan"
    family = "partial"
    paper = "Zhang, Ding, Li and Ogunbona, CVPR 2018: Importance Weighted Adversarial Nets"
    presets = paper_preset(
        10_000, 36, lr=1e-3, lr_decay=10.0, weight_decay=1e-3, entropy_weight=0.1, **AS_PUBLISHED
    )
    main_weights = {"weight": 1.0, "entropy_weight": 0.1}
    tuning_panel = "partial"

    head: Head = "mlp"
    lr: float = 0.003
    weight: float = 1.0
    entropy_weight: float = 0.1

    def build(self, model: Model, task: udabench.Task) -> None:
        super().build(model, task)
        model.judge = blocks.Discriminator(model.width, self.hidden, dropout=ADVERSARY_DROPOUT)

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        n, odds = len(source.labels), self.judged(source, target)
        weights = _with_target_weights(_importance(odds[:n]))
        return {
            "judge": 4.5 * blocks.domain_loss(odds, n),
            "domain": 3 * self.domain_loss(source, target, progress, weights),
            "entropy": self.entropy_weight * blocks.entropy(target.probs).mean(),
        }

    def diagnose(self, source: Batch, target: Batch) -> dict[str, Tensor]:
        return class_weights(source, _importance(self.judged(source, target)[: len(source.labels)]))


@dataclass(frozen=True)
class Etn(Judged):
    """Weigh source rows by a judge of domains that also knows the classes.

        r_c = exp(a_c) / (classes + sum exp(a)),   s = sum r,   w = 1 - s on the source, scaled to a mean of 1
        L = mean w · CE + 2 · DANN with w + entropy_weight · ramp · mean_t H(p)
               + judge_weight · BCE(s, domain) + mean_s BCE(r, y)

    The judge's logits a send no gradient to the encoder. Source batches are class-balanced. The ramp on
    the entropy is not the paper's, and is there for the reason that `san` gives. The preset has none.
    """

    name = "etn"
    family = "partial"
    paper = "Cao et al., CVPR 2019: Learning to Transfer Examples for Partial Domain Adaptation"
    presets = paper_preset(
        20_000,
        36,
        lr=1e-3,
        lr_decay=20.0,
        head="linear",
        longest=60.0,
        entropy_weight=0.2,
        ramp=False,
        **AS_PUBLISHED,
    )
    main_weights = {"weight": 1.0, "entropy_weight": 0.2}
    needs_hidden_layer = True
    tuning_panel = "partial"

    head: Head = "mlp"
    lr: float = 0.003
    weight: float = 1.0
    entropy_weight: float = 0.2
    judge_weight: float = 20.0
    ramp: bool = True

    def build(self, model: Model, task: udabench.Task) -> None:
        super().build(model, task)
        widths = model.width, self.hidden, self.hidden, model.num_classes
        model.judge = blocks.Perceptron(*widths, dropout=ADVERSARY_DROPOUT)

    def stages(self) -> list[Stage]:
        return [replace(stage, balanced=True) for stage in super().stages()]

    def loss(self, source: Batch, target: Batch, progress: Tensor) -> Terms:
        n = len(source.labels)
        odds, leaky = _leaky_softmax(self.judged(source, target))
        weights, members = _importance(odds[:n]), blocks.one_hot(source.labels, leaky.shape[1])
        likelihoods = torch.where(members, leaky[:n], 1 - leaky[:n]).clamp(min=1e-6)
        ramp = blocks.ramp(progress) if self.ramp else 1.0
        judge = self.judge_weight * blocks.domain_loss(odds, n) - likelihoods.log().sum(1).mean()
        return {
            "cross_entropy": (weights * cross_entropy(source.logits, source.labels, reduction="none")).mean(),
            "domain": 2 * self.domain_loss(source, target, progress, _with_target_weights(weights)),
            "entropy": self.entropy_weight * ramp * blocks.entropy(target.probs).mean(),
            "judge": capped(judge, 1 + self.judge_weight),
        }

    def diagnose(self, source: Batch, target: Batch) -> dict[str, Tensor]:
        odds, _ = _leaky_softmax(self.judged(source, target)[: len(source.labels)])
        return class_weights(source, _importance(odds))


def _leaky_softmax(logits: Tensor) -> tuple[Tensor, Tensor]:
    """ETN's s as log-odds, and its r."""
    odds = logits.logsumexp(1) - math.log(logits.shape[1])
    return odds, odds.sigmoid()[:, None] * logits.softmax(1)


def _importance(odds: Tensor) -> Tensor:
    """1 - sigmoid(odds), scaled to a mean of 1, without a gradient."""
    return len(odds) * (-softplus(odds.detach())).softmax(0)


def _with_target_weights(weights: Tensor) -> Tensor:
    """The source rows' weights, followed by a 1 for each target row."""
    return torch.cat([weights, torch.ones_like(weights)])


def _class_shares(probs: Tensor) -> Tensor:
    """Each class's mean probability, over the largest of them."""
    return probs.mean(0) / probs.mean(0).max()
