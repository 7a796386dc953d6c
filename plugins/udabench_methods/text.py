"""Methods that use the classes' names, through a backbone's text side."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

import udabench
from udabench import ClassNames, Task, blocks
from udabench.blocks import LinearClassifier, NeighbourBank, submodule_state
from udabench_methods.baselines import Linear
from udabench_methods.common import Shallow


class NameClassifier(nn.Module):
    """CLIP's classifier. Columns in which all names are 0 are another backbone's, and do not count."""

    names: Tensor

    def __init__(self, names: Tensor) -> None:
        super().__init__()
        self.register_buffer("names", names)

    @classmethod
    def of(cls, task: Task) -> NameClassifier:
        return cls(normalize(cast(ClassNames, task.class_names).features))

    def logits(self, rows: Tensor) -> Tensor:
        return 100 * normalize(rows * self.names.any(0)) @ self.names.T

    def forward(self, rows: Tensor) -> Tensor:
        return self.logits(rows).softmax(1)


class Blend(nn.Module):
    """Adds a linear classifier's logits, on rows of unit length, to a share of the names' logits."""

    share: Tensor

    def __init__(self, by_name: NameClassifier, linear: LinearClassifier, share: Tensor) -> None:
        super().__init__()
        self.by_name, self.linear = by_name, linear
        self.register_buffer("share", share)

    @classmethod
    def restored(cls, state: Mapping[str, Tensor]) -> Blend:
        linear = LinearClassifier.restored(submodule_state(state, "linear"))
        return cls(NameClassifier(state["by_name.names"]), linear, state["share"])

    def logits(self, rows: Tensor) -> Tensor:
        return self.linear.logits(normalize(rows)) + self.share * self.by_name.logits(rows)

    def forward(self, rows: Tensor) -> Tensor:
        return self.logits(rows).softmax(1)


@dataclass(frozen=True, kw_only=True)
class WithNames(Shallow):
    family = "text"
    needs_class_names = True


@dataclass(frozen=True)
class ZeroShot(WithNames):
    """The class whose name lies nearest to the image. It uses neither domain's rows.

    p = softmax(100 · cos(x, t_c)),   where t_c is the feature of "a photo of a <name of c>."
    """

    name = "zero-shot"
    paper = "Radford et al., ICML 2021: Learning Transferable Visual Models From Natural Language Supervision"

    def fit(self, task: Task) -> udabench.Predictor:
        return NameClassifier.of(task)

    def restore(self, state: Mapping[str, Tensor]) -> udabench.Predictor:
        return NameClassifier(state["names"])


@dataclass(frozen=True)
class TextLinear(WithNames):
    """Average the weights of `linear`, which learns the source's rows, and of `zero-shot` (WiSE-FT).

        logits = (1 - mix) · those of `linear` + mix · those of `zero-shot`

    The paper starts the linear classifier from the names; here it is fitted on its own.
    """

    name = "text-linear"
    paper = "Wortsman et al., CVPR 2022: Robust Fine-tuning of Zero-shot Models"

    c: float = 100.0
    mix: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.c > 0, "c must be positive.")
        self.require(self.mix <= 1, "mix must be at most 1.")

    def fit(self, task: Task) -> udabench.Predictor:
        linear = Linear(c=self.c).fit_classifier(task).requires_grad_(False)
        for parameter in linear.parameters():
            parameter.mul_(1 - self.mix)
        return Blend(NameClassifier.of(task), linear, linear.bias.new_tensor(self.mix))

    def restore(self, state: Mapping[str, Tensor]) -> udabench.Predictor:
        return Blend.restored(state)


@dataclass(frozen=True)
class TransClip(WithNames):
    """Refine `zero-shot` by a Gaussian mixture of the target and by its neighbours. It uses no source.

        z ∝ p · exp(log N(x; mu_c, diagonal variance) / 50 + sum of z over the `neighbours` / neighbours)

    p is the probability of `zero-shot`. Each of ten rounds makes five updates of z, and then of the unit
    means and their shared variance. The paper's links go both ways; here they go one way at twice the weight,
    so that the model can take the last step for any row. It learns from at most 10,000 rows.
    """

    name = "transclip"
    paper = "Zanella, Gérin and Ben Ayed, NeurIPS 2024: Boosting Vision-Language Models with Transduction"

    neighbours: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0 < self.neighbours <= 100, "neighbours must be from 1 to 100.")

    @torch.no_grad()
    def fit(self, task: Task) -> nn.Module:
        by_name, rows = NameClassifier.of(task), normalize(task.target_features[: NeighbourBank.MOST_ROWS])
        shares, variance = by_name(rows), torch.full_like(rows[0], 1 / rows.shape[1])
        bank = NeighbourBank.of(rows, shares, self.neighbours)
        mixture = LinearClassifier(rows.shape[1], task.num_classes).to(rows).requires_grad_(False)
        blend, nearest = Blend(by_name, mixture, rows.new_ones(())), bank.nearest(rows)
        for done in range(10):
            means = normalize(blocks.class_means(rows, shares)[0] + 1e-6 * rows.mean(0))
            if done:
                squares = rows.square() - 2 * rows * (shares @ means) + shares @ means.square()
                variance = squares.mean(0).clamp(min=1e-3 / rows.shape[1])
            mixture.weight.copy_(means / variance / 50)
            mixture.bias.copy_(-(mixture.weight * means).sum(1) / 2)
            logits = blend.logits(rows)
            for _ in range(5):
                shares = (logits + shares[nearest].sum(1) / self.neighbours).softmax(1)
        bank.values = shares / self.neighbours
        return _Refined(blend, bank)

    def restore(self, state: Mapping[str, Tensor]) -> nn.Module:
        bank = NeighbourBank(**submodule_state(state, "bank"))
        return _Refined(Blend.restored(submodule_state(state, "blend")), bank)


class _Refined(nn.Module):
    def __init__(self, blend: Blend, bank: NeighbourBank) -> None:
        super().__init__()
        self.blend, self.bank = blend, bank

    def forward(self, rows: Tensor) -> Tensor:
        return (self.blend.logits(rows) + self.bank(rows)).softmax(1)
