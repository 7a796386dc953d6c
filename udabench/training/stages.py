"""How a deep method describes its training: stages, each a repeated sequence of updates."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from torch import Tensor

from udabench.training.batch import Batch
from udabench.training.optimizers import Optimizer

Terms = dict[str, Tensor]
"""Named scalar losses, already weighted. Their sum is minimised, and each is kept as a curve."""


class SourceTerms(dict[str, Tensor]):
    """Terms whose "cross_entropy" is the harness's, and not the method's own."""


@dataclass(frozen=True, eq=False)
class Update:
    """One gradient step on some parts of the model.

    Parameters
    ----------
    loss : callable
        From `(source, target, progress)` to `Terms`.
    trains : dict of str to Optimizer
        The parts that move, such as "encoder", each with its optimiser. The part "" is the whole model.
    fresh : bool
        Whether it gets new rows, and not those of the step's previous update.
    together : bool
        Whether both batches go through the `bottleneck` head as one, so that its batch norm sees both
        domains. Turn it off for a loss that must depend on one domain alone.
    """

    loss: Callable[[Batch, Batch, Tensor], Terms]
    trains: Mapping[str, Optimizer]
    fresh: bool = False
    together: bool = True

    def __post_init__(self) -> None:
        for optimizer in self.trains.values():
            if not isinstance(optimizer, Optimizer):
                raise TypeError(
                    f"An optimiser must be a udabench.SGD(lr) or a udabench.Adam(lr), not {optimizer!r}. "
                    "torch's own optimisers do not work here."
                )


@dataclass(frozen=True)
class Stage:
    """A phase of training, each of whose steps makes the same updates in turn.

    Parameters
    ----------
    steps : int
    updates : list of Update
    balanced : bool
        Whether source batches hold every class equally often.
    refresh : callable, optional
        It gets `(source, target)` as batches of the whole domains, without gradients, before the first step.
        It may set the model's buffers, and leave `notes` on the rows for later batches.
    refresh_every : int, optional
        The number of steps after which `refresh` is called again.

    Examples
    --------
    >>> class TwoStages(udabench.LossMethod):
    ...     def stages(self):
    ...         tune = udabench.Update(self.objective, {"classifier": udabench.Adam(1e-3)})
    ...         return [self.source_stage(), udabench.Stage(5, [tune])]
    >>> task = udabench.Task(torch.eye(2), torch.tensor([1, 0]), torch.eye(2) + 0.1, num_classes=2)
    >>> TwoStages(steps=10).fit(task).curves["cross_entropy"].shape
    torch.Size([15])
    """

    steps: int
    updates: Sequence[Update]
    balanced: bool = False
    refresh: Callable[[Batch, Batch], None] | None = None
    refresh_every: int | None = None
    # The settings that decide the outcome of a `LossMethod.source_stage`. `replace` clears it.
    shared_as: Hashable = field(default=None, init=False)

    def refreshes_at(self, step: int) -> bool:
        return step % (self.refresh_every or self.steps) == 0
