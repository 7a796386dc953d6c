"""`linear`, corrected by weights: on the source's rows for covariate shift, or on classes for label shift."""

from abc import abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear, normalize

import udabench
from udabench import blocks
from udabench.blocks import LinearClassifier, UnitLength, place_in_class
from udabench_methods.baselines import Linear
from udabench_methods.common import Shallow

_KERNEL_VALUES_AT_ONCE = 2**22
_TOLERANCE = 1e-6  # on KMM's gradient and on the change of EM's shares, which are both at most about 1
_BISECTIONS = 50


@dataclass(frozen=True, kw_only=True)
class CorrectedLinear(Shallow, Linear):
    """A method with the classifier of `linear`, so that any difference is due to its correction."""

    def __post_init__(self) -> None:
        Shallow.__post_init__(self)
        Linear.__post_init__(self)


@dataclass(frozen=True, kw_only=True)
class WeightedLinear(CorrectedLinear):
    """`linear`, with a weight for each source row."""

    @abstractmethod
    def weights(self, task: udabench.Task) -> Tensor: ...

    def fit(self, task: udabench.Task) -> udabench.Predictor:
        return nn.Sequential(UnitLength(), self.fit_classifier(task, self.weights(task)))


@dataclass(frozen=True, kw_only=True)
class Iw(WeightedLinear):
    """Fit `linear` with each source row weighted by a domain classifier's odds that it is the target's.

        w(x) = P(target | x) / P(source | x),   which is proportional to p_target(x) / p_source(x)

    The domain classifier is a logistic regression on rows of unit length, with the inverse penalty
    `domain_c`. This is the paper's two-stage form. It helps where the target lies in a part of the source.
    """

    name = "iw"
    paper = "Bickel, Brückner and Scheffer, JMLR 2009: Discriminative Learning Under Covariate Shift"

    domain_c: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.domain_c > 0, "domain_c must be positive.")

    def weights(self, task: udabench.Task) -> Tensor:
        rows, n = normalize(torch.cat([task.source_features, task.target_features])), len(task.source_labels)
        in_target = (torch.arange(len(rows), device=rows.device) >= n).long()
        probs = LinearClassifier(rows.shape[1], 2).fit(rows, in_target, self.domain_c)(rows[:n]).detach()
        return probs[:, 1] / probs[:, 0].clamp(min=1e-6)


@dataclass(frozen=True, kw_only=True)
class Kmm(WeightedLinear):
    """Fit `linear` with the source rows weighted so that their mean in a kernel's space is the target's.

        min |mean of w_i φ(source_i) - mean of φ(target_j)|²
        subject to   0 <= w_i <= bound   and   |mean of w_i - 1| <= 1 - 1 / sqrt(n)

    The kernel is Gaussian, on rows of unit length, and its bandwidth is `scale` times their mean squared
    distance. Accelerated projected gradient descent finds w in at most `iterations` steps.
    The kernel takes memory for every pair of the n source rows.
    """

    name = "kmm"
    paper = "Huang et al., NIPS 2006: Correcting Sample Selection Bias by Unlabeled Data"

    scale: float = 0.5
    bound: float = 1000.0
    iterations: int = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.scale > 0, "scale must be positive.")
        self.require(self.bound >= 1, "bound must be at least 1.")

    def weights(self, task: udabench.Task) -> Tensor:
        within, across = self.kernels(task)
        n, step = len(within), 1 / within.mean(1).max()  # no eigenvalue exceeds the largest sum of a row
        weights = ahead = torch.ones_like(across)
        streak = 0
        for _ in range(self.iterations):
            before, weights = weights, self.feasible(ahead - step * (within @ ahead / n - across))
            descent = weights - ahead
            if descent.abs().max() < _TOLERANCE * step:
                break
            streak = streak + 1 if descent @ (weights - before) > 0 else 0  # momentum restarts if it misleads
            ahead = weights + streak / (streak + 3) * (weights - before)
        return weights

    def kernels(self, task: udabench.Task) -> tuple[Tensor, Tensor]:
        """The source's kernel matrix, and each source row's mean kernel with the target."""
        rows, n = normalize(torch.cat([task.source_features, task.target_features])), len(task.source_labels)
        blocks.require_memory(n * n, rows, f"A kernel of {n:,} by {n:,} rows")
        rows = rows - rows.mean(0)
        bandwidth = self.scale * max(2 * rows.square().sum(1).mean().item(), 1e-12)
        within, across = rows.new_empty(n, n), rows.new_empty(n)
        for chunk in torch.arange(n, device=rows.device).split(max(1, _KERNEL_VALUES_AT_ONCE // len(rows))):
            kernel = blocks.gaussian_kernel(blocks.squared_distances(rows[chunk], rows), bandwidth)
            within[chunk], across[chunk] = kernel[:, :n], kernel[:, n:].mean(1)
        return within, across

    def feasible(self, weights: Tensor) -> Tensor:
        """The nearest weights that meet the constraints. If clipping is not enough, all are shifted first."""
        clipped, slack = weights.clamp(0, self.bound), 1 - len(weights) ** -0.5
        wanted = clipped.mean().clamp(1 - slack, 1 + slack)
        if wanted == clipped.mean():
            return clipped
        low, high = wanted - weights.max(), wanted - weights.min()
        for _ in range(_BISECTIONS):
            shift = (low + high) / 2
            clipped = (weights + shift).clamp(0, self.bound)
            low, high = (shift, high) if clipped.mean() < wanted else (low, shift)
        return clipped


@dataclass(frozen=True, kw_only=True)
class EmShift(CorrectedLinear):
    """Estimate the classes' shares of the target by EM, and correct `linear`'s probabilities for them.

        q(y | x) ∝ p(y | x) · q(y) / p(y),   q(y) <- the target's mean of q(y | x)

    p is the source's and q the target's. The method assumes that each class looks the same in both, and that
    p(y | x) is calibrated, which a penalised classifier's is not. So `calibrate` first fits a temperature on
    held-out source rows, and p(y) is the source's mean of p(y | x), after Alexandari, Kundaje and Shrikumar
    (ICML 2020).
    """

    name = "em-shift"
    paper = (
        "Saerens, Latinne and Decaestecker, Neural Computation 2002: "
        "Adjusting the Outputs of a Classifier to New a Priori Probabilities"
    )

    calibrate: bool = True
    iterations: int = 1000

    def fit(self, task: udabench.Task) -> udabench.Predictor:
        members = blocks.one_hot(task.source_labels, task.num_classes)
        classifier = self.fit_classifier(task).requires_grad_(False)
        if self.calibrate:
            # The temperature divides the evidence of a row, and leaves the source's shares as they are.
            log_counts = members.sum(0).clamp(min=1).to(classifier.bias).log()
            temperature = self.temperature(task, members, log_counts)
            classifier.weight /= temperature
            classifier.bias.copy_((classifier.bias - log_counts) / temperature + log_counts)
        predictor = nn.Sequential(UnitLength(), classifier)
        source_shares = predictor(task.source_features).mean(0).clamp(min=1e-12)
        ratios = self.share_ratios(predictor(task.target_features), source_shares, members.any(0))
        classifier.bias.add_(ratios.clamp(min=1e-12).log())
        return predictor

    def temperature(self, task: udabench.Task, members: Tensor, log_counts: Tensor) -> Tensor | float:
        """The best from 1/16 to 16 for every third row of each class, under a fit to the other rows."""
        held_out = place_in_class(members) % 3 == 2
        if not held_out.any():
            return 1.0
        trial = self.fit_classifier(task, (~held_out).to(log_counts)).requires_grad_(False)
        rows, labels = normalize(task.source_features[held_out]), task.source_labels[held_out]
        evidence = linear(rows, trial.weight, trial.bias - log_counts)
        candidates = torch.logspace(-4, 4, 65, base=2, dtype=rows.dtype, device=rows.device)
        losses = torch.stack([cross_entropy(evidence / each + log_counts, labels) for each in candidates])
        return candidates[losses.argmin()]

    def share_ratios(self, probs: Tensor, source_shares: Tensor, present: Tensor) -> Tensor:
        """q(y) / p(y), from the target rows' p(y | x). It stays 0 for a class that the source lacks."""
        shares = source_shares * present
        for _ in range(self.iterations):
            before, shares = shares, normalize(probs * (shares / source_shares), p=1).mean(0)
            if (shares - before).abs().max() < _TOLERANCE:
                break
        return shares / source_shares
