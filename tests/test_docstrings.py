"""Public names' docstrings describe every parameter, and their examples run as written."""

import doctest
import inspect
import re

import pytest
import torch

import udabench
from udabench import blocks

WITH_EXAMPLES = [udabench, blocks]
WITH_PARAMETERS = [udabench, blocks]
FLAGS = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS


def public(modules):
    """The modules' public functions and classes, by their full names."""
    items = {
        f"{module.__name__}.{name}": getattr(module, name) for module in modules for name in module.__all__
    }
    return {name: item for name, item in items.items() if inspect.isfunction(item) or inspect.isclass(item)}


def section(item, title):
    found = re.search(rf"(?ms)^{title}\n-+\n(.*?)(?=^\w[\w ]*\n-+$|\Z)", inspect.cleandoc(item.__doc__ or ""))
    return found[1] if found else ""


EXAMPLES = [
    example
    for name, item in public(WITH_EXAMPLES).items()
    for example in doctest.DocTestFinder().find(item, name, globs={})
    if example.examples
]
DESCRIBED = public(WITH_PARAMETERS)
FUNCTIONS = [name for name, item in DESCRIBED.items() if inspect.isfunction(item)]
LAYERS = [
    name for name, item in public([blocks]).items() if inspect.isclass(item) and "__init__" in vars(item)
]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_the_example_runs_as_written(example):
    example.globs = {"torch": torch, "udabench": udabench, "blocks": blocks}
    runner, report = doctest.DocTestRunner(verbose=False, optionflags=FLAGS), []
    assert not runner.run(example, out=report.append).failed, "".join(report)


@pytest.mark.parametrize("name", DESCRIBED)
def test_a_docstring_starts_with_a_sentence(name):
    assert re.match(r"[A-Z`].*\.$", (DESCRIBED[name].__doc__ or "").partition("\n")[0])


@pytest.mark.parametrize("name", FUNCTIONS + LAYERS)
def test_every_parameter_is_described(name):
    entries = re.findall(r"(?m)^(\S.*?) : \S", section(DESCRIBED[name], "Parameters"))
    described = {each.lstrip("*") for entry in entries for each in entry.split(", ")}
    parameters = inspect.signature(DESCRIBED[name]).parameters
    assert set(parameters) - described == set()
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        assert described - set(parameters) == set()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_says_what_it_returns(name):
    function = DESCRIBED[name]
    assert section(function, "Returns") or inspect.signature(function).return_annotation is None


@pytest.mark.parametrize("name", DESCRIBED)
def test_no_signature_names_a_type_that_only_a_type_checker_imports(name):
    item = DESCRIBED[name]
    own = inspect.getmembers(item, inspect.isfunction) if inspect.isclass(item) else [(name, item)]
    for function in (each for key, each in own if each.__module__.startswith("udabench") and key[0] != "_"):
        assert "->" in str(inspect.signature(function))
