"""Ready-made predictors for methods that need no training loop."""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn

from udabench.blocks.labels import one_hot
from udabench.blocks.lbfgs import minimise

_LOG_FLOOR = -50.0  # keeps clear of subnormal numbers, which are slow
_DISTANCES_AT_ONCE = 2**25
_ROWS_ON_A_CPU = 128  # enough for a fast product, and few enough for its distances to stay in the cache


class NearestNeighbour(nn.Module):
    """A predictor that gives a row the class of the closest labelled row, as one-hot probabilities.

    Its memory grows with the rows, not with their pairs. `restored(state)` rebuilds it from a `state_dict()`.

    Parameters
    ----------
    rows, labels : Tensor of shapes (n, d) and (n,)
    num_classes : int

    Examples
    --------
    >>> blocks.NearestNeighbour(torch.eye(2), torch.tensor([0, 1]), 2)(torch.tensor([[0.1, 0.8]]))
    tensor([[0., 1.]])
    """

    rows: Tensor
    labels: Tensor
    centre: Tensor
    classes: Tensor

    def __init__(self, rows: Tensor, labels: Tensor, num_classes: int) -> None:
        super().__init__()
        self.register_buffer("classes", torch.arange(num_classes, device=rows.device))
        self.register_buffer("centre", rows.mean(0))  # a far origin would cost the distances their digits
        self.register_buffer("rows", rows - self.centre)
        self.register_buffer("labels", labels)

    @classmethod
    def restored(cls, state: Mapping[str, Tensor]) -> Self:
        predictor = cls(state["rows"], state["labels"], len(state["classes"]))
        predictor.load_state_dict(state, assign=True)
        return predictor

    @torch.no_grad()
    def forward(self, features: Tensor) -> Tensor:
        lengths = self.rows.norm(dim=1).square()
        rows_at_once = max(1, _DISTANCES_AT_ONCE // len(self.rows))
        chunks = features.split(min(rows_at_once, _ROWS_ON_A_CPU) if features.is_cpu else rows_at_once)
        buffer = lengths.new_empty(len(chunks[0]), len(self.rows))  # reused, since fresh memory is slow
        nearest = []
        for chunk in chunks:
            gaps = torch.addmm(lengths, chunk - self.centre, self.rows.T, alpha=-2, out=buffer[: len(chunk)])
            # On a CPU, NumPy's argmin is several times as fast as torch's.
            nearest.append(torch.from_numpy(gaps.numpy().argmin(1)) if gaps.is_cpu else gaps.argmin(1))
        return one_hot(self.labels[torch.cat(nearest)], len(self.classes)).to(features.dtype)


class LinearClassifier(nn.Linear):
    """Multinomial logistic regression, from rows (n, in_features) to probabilities (n, out_features).

    `fit(rows, labels, c)` minimises c · (summed cross-entropy) + |W|² / 2 by L-BFGS, as scikit-learn does.
    With two classes it equals scikit-learn's at C = 2c, since that keeps only one row of W.
    `fit` also takes `weights` of shape (n,), which multiply the rows' cross-entropies.
    `logits(rows)` gives what comes before the softmax.
    `restored(state)` rebuilds it from a `state_dict()`.

    Parameters
    ----------
    in_features, out_features : int
        The width of a row, and the number of classes.

    Examples
    --------
    >>> blocks.LinearClassifier(2, 2).fit(torch.eye(2), torch.tensor([1, 0]), c=10)(torch.eye(2)).argmax(1)
    tensor([1, 0])
    """

    @classmethod
    def restored(cls, state: Mapping[str, Tensor]) -> Self:
        classifier = cls(state["weight"].shape[1], len(state["weight"]))
        classifier.load_state_dict(state, assign=True)
        return classifier

    @torch.no_grad()
    def fit(
        self, rows: Tensor, labels: Tensor, c: float, iterations: int = 200, weights: Tensor | None = None
    ) -> Self:
        self.to(rows)
        shares = (torch.ones_like(rows[:, 0]) if weights is None else weights.to(rows)) / len(rows)
        wanted = one_hot(labels, self.out_features).T * shares
        centre, ridge = rows.mean(0), 1 / (c * len(rows))

        def unpacked(point: Tensor) -> tuple[Tensor, Tensor]:
            """The search is for the bias of centred rows, which takes far fewer steps."""
            weight = point[self.out_features :].view_as(self.weight)
            return weight, point[: self.out_features] - weight @ centre

        def objective(point: Tensor) -> tuple[float, Tensor]:
            weight, bias = unpacked(point)
            logs = torch.addmm(bias[:, None], weight, rows.T).log_softmax(0)  # (classes, rows)
            errors = logs.clamp(min=_LOG_FLOOR).exp_().mul_(shares).sub_(wanted)
            totals = errors.sum(1)
            slopes = torch.addmm(weight, errors, rows, beta=ridge).addr_(totals, centre, alpha=-1)
            value = ridge / 2 * weight.square().sum() - (wanted * logs).sum()
            return float(value), torch.cat([totals, slopes.flatten()])

        start = rows.new_zeros(self.out_features * (1 + self.in_features))
        weight, bias = unpacked(minimise(objective, start, iterations))
        self.weight.copy_(weight)
        self.bias.copy_(bias)
        return self

    def logits(self, features: Tensor) -> Tensor:
        return super().forward(features)

    def forward(self, features: Tensor) -> Tensor:
        return self.logits(features).softmax(1)


class LinearSvm(nn.Module):
    """LIBSVM's linear machine, with a hyperplane for each pair of classes.

    After `fit(rows, labels, c)`, a call gives each class's share of the votes as its probability.

    Parameters
    ----------
    width, num_classes : int
        The width of a row, and the number of classes.
    """

    weight: Tensor  # (classes, classes, width); at [a, b], a positive side is a vote for a over b
    bias: Tensor

    def __init__(self, width: int, num_classes: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(num_classes, num_classes, width))
        self.register_buffer("bias", torch.zeros(num_classes, num_classes))

    def fit(self, rows: Tensor, labels: Tensor, c: float) -> Self:
        from sklearn.svm import SVC

        machine = SVC(C=c, kernel="linear").fit(rows.cpu().numpy(), labels.cpu().numpy())
        first, second = torch.combinations(labels.unique()).T
        sign = -1 if len(first) == 1 else 1  # scikit-learn flips the hyperplane if there are two classes
        self.to(rows)
        for tensor, values in ((self.weight, machine.coef_), (self.bias, machine.intercept_)):
            tensor[first, second] = sign * torch.tensor(values).to(rows)
            tensor[second, first] = -tensor[first, second]
        self.bias[labels, labels] = 1  # a vote for itself, so that an exact tie still has a winner
        return self

    def forward(self, features: Tensor) -> Tensor:
        votes = [(features @ self.weight[c].T + self.bias[c] > 0).sum(1) for c in range(len(self.bias))]
        return nn.functional.normalize(torch.stack(votes, dim=1).to(features.dtype), p=1)
