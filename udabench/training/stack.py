"""Evaluating a loss for one run, or for many at once with their weights stacked."""

from collections.abc import Sequence
from contextlib import nullcontext
from itertools import chain

import torch
from torch import Tensor, nn

from udabench.finetuning.backbone import BACKBONE, backbone_of
from udabench.training.dual import DualForm
from udabench.training.feed import Rows
from udabench.training.model import Model, teacher_of
from udabench.training.objective import Objective
from udabench.training.randomness import StackedDraws, Streams, other_generators
from udabench.training.stages import Terms, Update

TORCHS_OWN_ATTRIBUTES = vars(nn.Module()).keys() - {"training"}


class Single:
    """One run, whose model holds its own tensors."""

    def __init__(self, model: Model, dual: DualForm | None = None) -> None:
        self.objective = Objective(model, dual)
        self._dual = dual
        self._seen: set[Update] = set()

    def tensors(self) -> dict[str, Tensor]:
        return _tensors(self.objective.model)

    def parameters(self, part: str) -> dict[str, Tensor]:
        """A backbone that is being fine-tuned counts as part of the encoder."""
        prefixes = [f"{part}." if part else ""]
        if part == "encoder" and backbone_of(self.objective.model):
            prefixes.append(BACKBONE)
        found = {name: t for name, t in self.tensors().items() if f"{name}.".startswith(tuple(prefixes))}
        if not found:
            raise ValueError(f"The model has no part '{part}'.")
        found = {name: tensor for name, tensor in found.items() if tensor.requires_grad and tensor.is_leaf}
        return self._dual.trained(found) if self._dual else found

    def losses(self, update: Update, source: Rows, target: Rows, progress: Tensor, streams: Streams) -> Terms:
        """Each term with one value a run."""
        encoder = self.objective.model.encoder
        before = [] if update in self._seen else [(p, p.detach().clone()) for p in encoder.parameters()]
        with streams.of(0):
            terms = self.objective(update, _only_run(source), _only_run(target), progress)
        # A write through `.data` leaves no other trace than the values.
        if not all(parameter.equal(value) for parameter, value in before):
            self.objective.changes_weights.add(update)
        self._seen.add(update)
        return {name: term[None] for name, term in terms.items()}

    @torch.no_grad()
    def move_teacher(self) -> None:
        if not (teacher := teacher_of(self.objective.model)):
            return
        tensors = self.tensors()
        for name in _tensors(teacher):
            if name not in tensors:
                raise ValueError(f"The model has lost its {name}. Add the teacher after changing its layers.")
            average, now = tensors[f"teacher.{name}"], tensors[name]
            if average.is_floating_point():
                average.lerp_(now, 1 - teacher.decay)
            else:
                average.copy_(now)

    def scatter(self) -> None:
        """Make the models usable one by one."""

    def gather(self) -> None:
        """Take in what was done to the models one by one."""

    def check_alike(self) -> None:
        """Raise if the runs would not train together as they do alone."""


class Stack(Single):
    """Several runs. The first one's model lends its layers to the stacked tensors of all."""

    def __init__(self, models: Sequence[Model], watch_for_draws: bool) -> None:
        super().__init__(models[0])
        self._models = models
        self._state: dict[str, Tensor] = {}
        self._watch_for_draws = watch_for_draws  # which slows every operation
        self._other_generators = other_generators()
        self.gather()

    def tensors(self) -> dict[str, Tensor]:
        return self._state

    def losses(self, update: Update, source: Rows, target: Rows, progress: Tensor, streams: Streams) -> Terms:
        def one_run(state: dict[str, Tensor], source: Rows, target: Rows) -> tuple[Terms, dict[str, Tensor]]:
            after = {f"model.{name}": tensor for name, tensor in state.items()}
            with StackedDraws(streams, source.features) if self._watch_for_draws else nullcontext():
                terms = torch.func.functional_call(self.objective, after, (update, source, target, progress))
            now = {name: after[f"model.{name}"] for name in state}
            return terms, {name: tensor for name, tensor in now.items() if tensor is not state[name]}

        terms, assigned = torch.vmap(one_run)(self._state, source, target)
        self._state |= {name: tensor.detach().contiguous() for name, tensor in assigned.items()}
        return terms

    def scatter(self) -> None:
        self.check_alike()
        for run, model in enumerate(self._models):
            for name, tensor in _tensors(model).items():
                tensor.data = self._state[name].detach()[run]

    def gather(self) -> None:
        self.check_alike()
        runs = [_tensors(model) for model in self._models]
        self._state = {
            name: torch.stack([run[name].detach() for run in runs]).requires_grad_(tensor.requires_grad)
            for name, tensor in runs[0].items()
        }
        self.scatter()  # so that no tensor is held twice

    def check_alike(self) -> None:
        first, *others = map(_plain_attributes, self._models)
        if any(other != first for other in others):
            raise ValueError("The models differ in plain attributes. Keep such state in buffers.")
        if other_generators() != self._other_generators:
            raise ValueError("It draws from NumPy's or Python's generator. Draw from torch's.")


def _only_run(rows: Rows) -> Rows:
    notes, views = ({name: tensor[0] for name, tensor in each.items()} for each in (rows.notes, rows.views))
    return Rows(rows.features[0], notes, views, rows.images)


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    return dict(chain(module.named_parameters(), module.named_buffers()))


def _plain_attributes(model: Model) -> list[object]:
    """State that stacking cannot see. A tensor stands as its identity, since each run has its own."""
    attributes = [
        (name, id(value) if isinstance(value, Tensor) else value)
        for module in model.modules()
        for name, value in vars(module).items()
        if name not in TORCHS_OWN_ATTRIBUTES
    ]
    return [*_tensors(model), *attributes]
