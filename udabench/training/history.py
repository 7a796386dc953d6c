"""What a training leaves besides weights: its curves, its length, and the terms that did nothing."""

from collections.abc import Callable, Collection, Sequence
from copy import copy, deepcopy
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from udabench.finetuning.backbone import BACKBONE
from udabench.training.model import PARTS
from udabench.training.stages import Terms


class _Curve:
    """One term's values in one tensor, since keeping a small one from each step fragments the heap."""

    def __init__(self, like: Tensor) -> None:
        self.steps: list[int] = []
        self.values = like.new_zeros(0, len(like))  # by step and run; 0 at a step that lacks the term

    def put(self, step: int, term: Tensor) -> None:
        if step >= len(self.values):
            self.values = torch.cat([self.values, self.values.new_zeros(step + 512, len(term))])
        self.values[step] = term.detach()
        if self.steps[-1:] != [step]:
            self.steps.append(step)


class History:
    """Of one run or a stack. Each term has one value a run."""

    def __init__(self, runs: int, only_logged: Collection[str]) -> None:
        self.steps = 0
        self.updates = 0
        self._runs, self._only_logged = runs, only_logged
        self._values: dict[str, _Curve] = {}
        self._had_gradient: dict[tuple[Callable, str], np.ndarray] = {}  # by loss and own term, for each run
        self._reached_predictor = np.zeros(runs, bool)  # by any own term but a plain cross-entropy
        self._was_plain = np.zeros(runs, bool)  # an own "cross_entropy" that equalled the harness's
        self._steps_checked = 0

    def add_update(self, terms: Terms) -> Terms:
        """Take note of an update's terms, and return those to descend."""
        self.updates += 1
        for name, term in terms.items():
            if name not in self._values:
                self._values[name] = _Curve(term)
            self._values[name].put(self.steps, term)
        return {
            name: term for name, term in terms.items() if name not in self._only_logged and term.requires_grad
        }

    @property
    def reached_all_predictors(self) -> bool:
        return bool(self._reached_predictor.all())

    def watch(
        self,
        loss: Callable,
        own_terms: Terms,
        is_plain: Tensor | None,
        parameters: dict[str, Tensor],
        step_in_stage: int,
    ) -> None:
        """Look for the gradients of the method's own terms, until each has been seen to have one.

        `is_plain` gives the runs whose own "cross_entropy" is source-only's, and so vouches for nothing.
        """
        for name, term in own_terms.items():
            if name in self._only_logged:
                continue
            found = self._had_gradient.setdefault((loss, name), np.zeros(self._runs, bool))
            vouches = np.ones(self._runs, bool)
            if name == "cross_entropy" and is_plain is not None:
                vouches = ~is_plain.cpu().numpy()
                self._was_plain |= ~vouches
            doubtful = ~found | (vouches & ~self._reached_predictor)
            if not (doubtful.any() and term.requires_grad and parameters):
                continue
            # That costs a backward pass. A term that is 0 rarely has a gradient, so it is tried less often.
            is_power_of_two = step_in_stage.bit_count() <= 1
            if is_power_of_two or term.detach().cpu().numpy()[doubtful].any():
                moved = self._moved_by(term, list(parameters.values()))
                found |= moved.any(0)
                predicts = [key.partition(".")[0] in PARTS or key.startswith(BACKBONE) for key in parameters]
                self._reached_predictor |= vouches & moved[predicts].any(0)

    def idle_terms(self, run: int) -> list[str]:
        """Those that never had a gradient; or "loss", if all had one but none in the part that predicts."""
        idle = dict.fromkeys(name for (_, name), found in self._had_gradient.items() if not found[run])
        only_plain = self._was_plain[run] and {name for _, name in self._had_gradient} == {"cross_entropy"}
        return list(idle) or ([] if self._reached_predictor[run] or only_plain else ["loss"])

    def curves(self, run: int) -> dict[str, Tensor]:
        """Every term's value at every step; NaN at the steps that lack the term."""
        curves = {}
        for name, curve in self._values.items():
            curves[name] = torch.full((self.steps,), torch.nan, device="cpu")
            curves[name][curve.steps] = curve.values[curve.steps, run].float().cpu()
        return curves

    def check_finite(self) -> None:
        """Of the steps since the last check. It waits for the device."""
        recent, self._steps_checked = slice(self._steps_checked, self.steps), self.steps
        for name, curve in self._values.items():
            if name not in self._only_logged and not curve.values[recent].isfinite().all():
                raise FloatingPointError(f"Training diverged: '{name}' is not finite by step {self.steps}.")

    def continued(self, only_logged: Collection[str]) -> Self:
        """A copy of a source stage's, which has no own terms, for another training to go on with."""
        twin = copy(self)
        twin._only_logged = only_logged
        twin._values = deepcopy(self._values)
        twin._had_gradient, twin._reached_predictor = {}, self._reached_predictor.copy()
        twin._was_plain = self._was_plain.copy()
        return twin

    def state(self, losses: Sequence[Callable]) -> dict[str, Any]:
        """As tensors and plain data. A loss stands as its place among `losses`."""
        return {
            "counts": (self.steps, self.updates, self._steps_checked),
            "curves": {name: (curve.steps, curve.values) for name, curve in self._values.items()},
            "found": {
                (losses.index(loss), name): v.tolist() for (loss, name), v in self._had_gradient.items()
            },
            "flags": (self._reached_predictor.tolist(), self._was_plain.tolist()),
        }

    def restore(self, state: dict[str, Any], losses: Sequence[Callable]) -> None:
        self.steps, self.updates, self._steps_checked = state["counts"]
        for name, (steps, values) in state["curves"].items():
            self._values[name] = curve = _Curve(values[0])
            curve.steps, curve.values = steps, values
        self._had_gradient = {(losses[n], name): np.array(v) for (n, name), v in state["found"].items()}
        self._reached_predictor, self._was_plain = map(np.array, state["flags"])

    def _moved_by(self, term: Tensor, parameters: list[Tensor]) -> np.ndarray:
        """By parameter and run. What rounding alone leaves, as of `probs.sum()`, does not count."""
        gradients = torch.autograd.grad(term.sum(), parameters, retain_graph=True, materialize_grads=True)
        rounding = torch.finfo(term.dtype).eps
        above = [(gradient.abs() > rounding).reshape(self._runs, -1).any(1) for gradient in gradients]
        return torch.stack(above).cpu().numpy()
