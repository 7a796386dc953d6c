"""The built-in methods and validators: an ordinary plugin, written against udabench's public names alone."""

import pkgutil
from importlib import import_module

import udabench


@udabench.hookimpl
def udabench_methods() -> list[type]:
    return _named(udabench.Method)


@udabench.hookimpl
def udabench_validators() -> list[type]:
    return _named(udabench.Validator)


def _named(base: type) -> list[type]:
    """Every named subclass in this package. The modules load only now, since they import torch."""
    modules = [import_module(module.name) for module in pkgutil.iter_modules(__path__, f"{__name__}.")]
    return [
        item
        for module in modules
        for item in vars(module).values()
        if isinstance(item, type) and issubclass(item, base)
        if item.__module__ == module.__name__ and "name" in vars(item)
    ]
