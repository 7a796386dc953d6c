"""Domain discriminators and their losses. A discriminator gives the log-odds that a row is the source's."""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, softplus

from udabench.blocks.layers import Layers, Perceptron, Perceptrons, linear


def ramp(progress: Tensor) -> Tensor:
    """Compute DANN's schedule for a weight, 2 / (1 + exp(-10 p)) - 1 (Ganin et al., 2016).

    Parameters
    ----------
    progress : Tensor
        The share p of the stage that is done.

    Returns
    -------
    Tensor
        It starts at 0, and is nearly 1 half way.
    """
    return torch.tanh(5 * progress)


def reverse_gradient(rows: Tensor, strength: Tensor | float = 1.0) -> Tensor:
    """Pass rows on unchanged, and multiply their gradient by -strength (Ganin et al., 2016).

    Parameters
    ----------
    rows : Tensor of any shape
    strength : float or scalar Tensor

    Returns
    -------
    Tensor of the same shape

    Examples
    --------
    >>> rows = torch.ones(2, requires_grad=True)
    >>> torch.autograd.grad(blocks.reverse_gradient(rows, 0.5).sum(), rows)
    (tensor([-0.5000, -0.5000]),)
    """
    return rows.detach() - strength * (rows - rows.detach())


def domain_loss(odds: Tensor, n: int, weights: Tensor | float = 1.0) -> Tensor:
    """Compute a discriminator's mean binary cross-entropy on the rows of both domains.

    Parameters
    ----------
    odds : Tensor of shape (n + m,) or (discriminators, n + m)
        The log-odds that each row is the source's.
    n : int
        The number of source rows, which come first.
    weights : float or Tensor that broadcasts to `odds`
        Factors on the rows' errors.

    Returns
    -------
    Tensor of shape ()

    Examples
    --------
    >>> blocks.domain_loss(torch.zeros(4), n=2)  # an undecided discriminator loses log 2
    tensor(0.6931)
    """
    return (weights * softplus(torch.cat([-odds[..., :n], odds[..., n:]], dim=-1))).mean()


class Discriminator(Perceptron):
    """A discriminator with two hidden layers, from rows (n, inputs) to the log-odds of the source (n,).

    Parameters
    ----------
    inputs, hidden : int
        The width of a row, and of each hidden layer. With 0, it is a logistic regression.
    batch_norm : bool
        Whether each hidden layer is normalised. Then give it the rows of both domains in one call.
    dropout : float
        The share of each hidden layer that is dropped while training.
    """

    def __init__(self, inputs: int, hidden: int, batch_norm: bool = False, dropout: float = 0.0) -> None:
        widths = (inputs, hidden, hidden, 1) if hidden else (inputs, 1)
        super().__init__(*widths, batch_norm=batch_norm, dropout=dropout)

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs)[..., 0]


class AddaDiscriminators(Perceptrons):
    """ADDA's discriminator, with two hidden layers of 500 units, or several that are independent.

    A call takes what `Perceptrons` takes, and gives the log-odds of the source, of shape (count, n).

    Parameters
    ----------
    inputs, count : int
        The width of a row, and the number of discriminators.
    """

    def __init__(self, inputs: int, count: int = 1) -> None:
        super().__init__(count, inputs, 500, 500, 2)

    def forward(self, inputs: Tensor, weights: Tensor | None = None) -> Tensor:
        logits = super().forward(inputs, weights)
        return logits[..., 0] - logits[..., 1]


def adda_losses(odds: Tensor, fooled: Tensor, weights: Tensor | None = None) -> dict[str, Tensor]:
    """Compute ADDA's losses (Tzeng et al., 2017), one for the discriminators D and one for the encoder.

        L_D = -mean w log D(z_s) - mean w log(1 - D(z_t)),   L_E = -mean w log D(z_t)

    Parameters
    ----------
    odds : Tensor of shape (count, 2 n)
        Each discriminator's log-odds for n source rows and then n target rows, from detached rows.
    fooled : Tensor of shape (count, n)
        The log-odds for the target rows again, from detached discriminators.
    weights : Tensor of shape (2 n,), optional
        Each row's w.

    Returns
    -------
    dict
        "discriminator" is the sum of L_D over the discriminators, and "encoder" is the mean of L_E.
    """
    n = fooled.shape[1]
    weights = torch.ones_like(odds[0]) if weights is None else weights
    errors = torch.cat([softplus(-odds[:, :n]), softplus(odds[:, n:])], dim=1)
    return {
        "discriminator": (weights * errors).sum() / n,
        "encoder": (weights[n:] * softplus(-fooled)).mean(),
    }


class ClassDiscriminators(nn.Module):
    """MADA's discriminators, one for each class, each with one hidden layer (Pei et al., 2018).

    A call takes rows (n, inputs) and their probabilities (n, classes), and gives log-odds (classes, n).
    Discriminator c sees each row times its probability of class c.

    Parameters
    ----------
    inputs, hidden, num_classes : int
        The width of a row and of a hidden layer, and the number of classes.
    dropout : float
        The share of the hidden layer that is dropped while training.
    """

    def __init__(self, inputs: int, hidden: int, num_classes: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.first = Layers(nn.Linear(inputs, num_classes * hidden, bias=False))
        self.first_bias = nn.Parameter(torch.zeros(num_classes, hidden))
        self.last = nn.Parameter(torch.cat([linear(hidden, 1).weight.detach() for _ in range(num_classes)]))
        self.last_bias = nn.Parameter(torch.zeros(num_classes))

    def forward(self, rows: Tensor, probs: Tensor) -> Tensor:
        # The factor commutes with the first layer, so all classes share one product and no row is copied.
        hidden = self.first(rows).unflatten(1, self.last.shape) * probs[..., None] + self.first_bias
        return ((self.dropout(leaky_relu(hidden, 0.2)) * self.last).sum(2) + self.last_bias).T
