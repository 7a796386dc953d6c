"""The linear support vector machine of the older papers."""

from typing import Self

import torch
from torch import Tensor, nn


class LinearSvm(nn.Module):
    """LIBSVM's machine: a hyperplane for each pair of classes, and shares of votes as probabilities."""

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
        sign = -1 if len(first) == 1 else 1  # scikit-learn turns a lone hyperplane round
        self.to(rows)
        for tensor, values in ((self.weight, machine.coef_), (self.bias, machine.intercept_)):
            tensor[first, second] = sign * torch.tensor(values).to(rows)
            tensor[second, first] = -tensor[first, second]
        self.bias[labels, labels] = 1  # a vote for itself, so that an exact tie still has a winner
        return self

    def forward(self, features: Tensor) -> Tensor:
        votes = [
            (features @ weight.T + bias > 0).sum(1)
            for weight, bias in zip(self.weight, self.bias, strict=True)
        ]
        return nn.functional.normalize(torch.stack(votes, dim=1).to(features.dtype), p=1)
