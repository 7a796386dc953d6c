"""Cutting any network in front of its last stage."""

import torch
from torch import Tensor, nn

from udabench.errors import UsageError

_WRAPPER = 0.8  # a module with more than this share of the weights only holds the stages
_SMALLEST = 0.01  # one with less than this is no stage, but such as a final norm
_NO_LAST_STAGE = "This backbone has no last stage that can train alone. Use finetune=all."


class _Reached(BaseException):
    """Ends a forward pass at the cut."""


class LastStage:
    """It needs no tracing: a hook takes the stage's input out of a forward pass, or puts another in."""

    def __init__(self, network: nn.Module, images: Tensor) -> None:
        """Freeze what lies before the cut. The network must be in evaluation mode."""
        self._network, self._stage, self._blank = network, _last_stage(network), images[:1]
        self._frozen_modules: list[nn.Module] = []
        inputs = self.inputs(images)
        features = self.finish(inputs)
        if self._stage is network or len(inputs) != len(images) or not _same(features, network(images)):
            raise UsageError(_NO_LAST_STAGE)
        parameters = list(network.parameters())
        gradients = torch.autograd.grad(features.sum(), parameters, allow_unused=True)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.requires_grad_(gradient is not None)
        self.frozen = {
            name: weight for name, weight in network.named_parameters() if not weight.requires_grad
        }
        for module in network.modules():
            if _size(module) and not any(weight.requires_grad for weight in module.parameters()):
                self._frozen_modules += module.modules()

    def hold(self) -> None:
        """The frozen stages stay in evaluation mode whatever a method does, since runs share their output."""
        for module in self._frozen_modules:
            module.training = False

    @torch.no_grad()
    def inputs(self, images: Tensor) -> Tensor:
        """What the frozen stages make of the images."""

        def stop(_: nn.Module, arguments: tuple) -> None:
            raise _Reached(arguments[0])

        self.hold()
        try:
            with self._stage.register_forward_pre_hook(stop):
                self._network(images)
        except _Reached as reached:
            return reached.args[0]
        raise UsageError(_NO_LAST_STAGE)

    def finish(self, inputs: Tensor) -> Tensor:
        """The features, from `inputs`. One image runs through the frozen stages, only to reach the cut."""
        self.hold()
        self._blank = self._blank.to(inputs)
        with self._stage.register_forward_pre_hook(lambda _, arguments: (inputs.clone(), *arguments[1:])):
            return self._network(self._blank)


def _last_stage(network: nn.Module) -> nn.Module:
    """A ResNet's `layer4`, a transformer's last block, and the like."""
    total, holder = _size(network), network
    while wrappers := [child for child in holder.children() if _size(child) > _WRAPPER * total]:
        holder = wrappers[0]
    return next((c for c in reversed(list(holder.children())) if _size(c) >= _SMALLEST * total), holder)


def _size(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def _same(features: Tensor, others: Tensor) -> bool:
    return features.shape == others.shape and bool((features - others).norm() <= 1e-3 * others.norm())
