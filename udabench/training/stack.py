"""Evaluating a loss for one run, or for many at once with their weights stacked."""

from collections.abc import Sequence
from itertools import chain

import torch
from torch import Tensor, nn

from udabench.training.batch import Batch
from udabench.training.dual import embed_rows
from udabench.training.feed import Rows
from udabench.training.model import Model
from udabench.training.stages import Terms, Update


class Stack:
    """Each model's tensors become views into the stacked ones, so the models stay usable one by one."""

    def __init__(self, models: Sequence[Model]) -> None:
        self._objectives = [_Objective(model) for model in models]
        self._state = _tensors(self._objectives[0])
        if len(models) > 1:
            parameters, buffers = torch.func.stack_module_state(self._objectives)
            self._state = parameters | buffers
            self.adopt()

    def adopt(self) -> None:
        """Take in what was done to the models one by one."""
        if len(self._objectives) == 1:
            return
        attributes = [_plain_attributes(objective) for objective in self._objectives]
        if any(other != attributes[0] for other in attributes):
            raise ValueError("The models differ in plain attributes. Keep such state in buffers.")
        for run, objective in enumerate(self._objectives):
            for name, tensor in _tensors(objective).items():
                tensor.data = self._state[name].detach()[run].copy_(tensor.detach())

    def parameters(self, part: str) -> list[Tensor]:
        prefix = f"model.{part}." if part else ""
        found = [t for name, t in self._state.items() if f"{name}.".startswith(prefix) and t.requires_grad]
        if not found:
            raise ValueError(f"The model has no trainable part '{part}'.")
        return found

    def losses(self, update: Update, source: Rows, target: Rows, progress: Tensor) -> Terms:
        """Each term with one value a run."""
        objective = self._objectives[0]
        if len(self._objectives) == 1:
            terms = objective(update, _only_run(source), _only_run(target), progress)
            return {name: term[None] for name, term in terms.items()}

        def one_run(state: dict[str, Tensor], source: Rows, target: Rows) -> Terms:
            after = dict(state)
            terms = torch.func.functional_call(objective, after, (update, source, target, progress))
            for name, tensor in after.items():
                if tensor is not state[name]:  # the loss assigned a buffer instead of changing it in place
                    state[name].copy_(tensor)
            return terms

        return torch.vmap(one_run)(self._state, source, target)


class _Objective(nn.Module):
    """A loss as a module's forward pass, which is what `functional_call` can give other weights."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model
        self._embeds_both: set[Update] = set()

    def forward(self, update: Update, source_rows: Rows, target_rows: Rows, progress: Tensor) -> Terms:
        source, target = Batch(self.model, *source_rows), Batch(self.model, *target_rows)
        both = embed_rows(self.model, source.notes["row"], target.notes["row"])
        if both is None and update in self._embeds_both:  # one pass is faster than two
            both = self.model.embed(torch.cat([source.features, target.features]))
        if both is not None:
            source.embedding, target.embedding = both.chunk(2)
        terms = update.loss(source, target, progress)
        if "embedding" in vars(source) and "embedding" in vars(target):
            self._embeds_both.add(update)
        for name, term in terms.items():
            if not isinstance(term, Tensor) or term.dim():
                raise ValueError(f"The loss term '{name}' must be a tensor of one number. Take its mean.")
        return terms


def _only_run(rows: Rows) -> Rows:
    features, notes = rows
    return features[0], {name: note[0] for name, note in notes.items()}


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    return dict(chain(module.named_parameters(), module.named_buffers()))


def _plain_attributes(root: nn.Module) -> list[tuple[str, object]]:
    """State that stacking cannot see. A tensor stands as its identity, since each run has its own."""
    return [
        (name, id(value) if isinstance(value, Tensor) else value)
        for module in root.modules()
        for name, value in vars(module).items()
        if not name.startswith("_")
    ]
