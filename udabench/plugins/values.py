"""The values that a plugin's code names, which its source does not show if they are set as it runs.

They are its classes' attributes, and the globals, defaults and closures of the functions that it can reach.
Only plain data counts: numbers, text, paths, small arrays, and containers and namespaces of those.
"""

import dis
import inspect
import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import is_dataclass
from enum import Enum
from functools import cache, cached_property, reduce
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any
from weakref import WeakSet

import numpy as np
from torch import Tensor

from udabench.home import digest
from udabench.plugins.code import folder_of, is_given, sources_of

type Name = tuple[str, str]  # of a module, and of a value in it
type Values = dict[Name, object]

_LARGEST_ARRAY = 10_000
_LOADS_OF_GLOBALS = ("LOAD_GLOBAL", "LOAD_NAME")
_LOADS_OF_ATTRIBUTES = ("LOAD_ATTR", "LOAD_SUPER_ATTR")

_known_here: WeakSet[type] = WeakSet()  # the classes whose values in this process are the user's
_own_changes: dict[
    Name, tuple[str | None, str | None]
] = {}  # the hash that runs left, and the one they found


def values_of(cls: type) -> Values:
    """For another process to `adopt`."""
    _known_here.add(cls)
    return {name: value for name, value in _named_values(cls).items() if _hash(value, folder_of(cls))}


def adopt(cls: type, values: Values) -> None:
    """A worker imports a plugin afresh, and so lacks what the user's script has assigned to it."""
    if cls in _known_here:
        return
    _known_here.add(cls)
    for (module, dotted), value in values.items():
        *path, name = dotted.split(".")
        owner = reduce(lambda outer, inner: getattr(outer, inner, None), path, sys.modules.get(module))
        is_imported = module != "__main__" and isinstance(owner, type | ModuleType)  # or it came whole
        if is_imported and _hash(getattr(owner, name, ...), folder_of(cls)) != _hash(value, folder_of(cls)):
            setattr(owner, name, value)


def values_digest(cls: type) -> str:
    """Modules' names are left out, since a plugin file's depends on where it lies."""
    hashes = [(name[1], _before_runs(name, found)) for name, found in _hashes(cls).items()]
    return digest(sorted((name, found) for name, found in hashes if found))


@contextmanager
def own_changes_ignored(cls: type) -> Iterator[None]:
    """What a run itself changes, such as a log or a cache, makes no new version of the plugin."""
    before = _hashes(cls)
    try:
        yield
    finally:
        for name, found in _hashes(cls).items():
            if found != before.get(name):
                _own_changes[name] = found, _before_runs(name, before.get(name))


def attributes_named(function: FunctionType) -> set[str]:
    return _names(inspect.unwrap(function).__code__, _LOADS_OF_ATTRIBUTES)


def _before_runs(name: Name, present: str | None) -> str | None:
    left, found = _own_changes.get(name, (present, present))
    return found if left == present else present


def _hashes(cls: type) -> dict[Name, str | None]:
    return {name: _hash(value, folder_of(cls)) for name, value in _named_values(cls).items()}


def _named_values(cls: type) -> Values:
    """It follows functions and classes as far as the plugin's own modules go."""
    own = {module for base in cls.__mro__ if not is_given(base.__module__) for module in sources_of(base)}
    values: Values = {}
    pending: list[Any] = [cls]
    seen = set()
    while pending:
        code = pending.pop()
        if isinstance(code, property | cached_property):
            code = code.fget if isinstance(code, property) else code.func
        if inspect.isroutine(code):
            code = inspect.unwrap(code)
        if not isinstance(code, type | FunctionType) or code in seen or code.__module__ not in own:
            continue
        seen.add(code)
        held = _attributes(code) if isinstance(code, type) else _defaults_and_closure(code)
        found = {(code.__module__, f"{code.__qualname__}.{name}"): value for name, value in held}
        if isinstance(code, FunctionType):
            found |= _globals(code, own)
        values |= found
        pending += [*getattr(code, "__bases__", ()), *found.values()]
    return values


def _attributes(cls: type) -> Iterator[tuple[str, object]]:
    """Without what Python and `dataclass` add, which differs between their versions."""
    for name, value in vars(cls).items():
        is_written = inspect.isfunction(value) and inspect.unwrap(value).__code__.co_filename[0] != "<"
        if is_written or not name.startswith("__"):
            yield name, value


def _defaults_and_closure(function: FunctionType) -> Iterator[tuple[str, object]]:
    for number, value in enumerate(function.__defaults__ or ()):
        yield str(number), value
    yield from (function.__kwdefaults__ or {}).items()
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # an empty cell
            yield name, cell.cell_contents


def _globals(function: FunctionType, own: set[str]) -> Values:
    """Also those that it names in the plugin's other modules, as in `helper.VALUE`."""
    values: Values = {}
    pending = [(function.__module__, function.__globals__, _names(function.__code__, _LOADS_OF_GLOBALS))]
    for module, namespace, names in pending:  # the list grows
        for name in names & namespace.keys():
            if not name.startswith("__") and (module, name) not in values:
                values[module, name] = value = namespace[name]
                if isinstance(value, ModuleType) and value.__name__ in own:
                    pending.append((value.__name__, vars(value), attributes_named(function)))
    return values


@cache
def _names(code: CodeType, operations: tuple[str, ...]) -> set[str]:
    inner = (_names(constant, operations) for constant in code.co_consts if isinstance(constant, CodeType))
    return {each.argval for each in dis.get_instructions(code) if each.opname in operations}.union(*inner)


def _hash(value: object, folder: Path) -> str | None:
    """None unless it is plain data."""
    with suppress(TypeError, RuntimeError):
        return digest(_text(value, folder))
    return None


def _text(value: Any, folder: Path) -> str:
    if isinstance(value, np.generic | np.ndarray | Tensor) and np.prod(value.shape) <= _LARGEST_ARRAY:
        value = value.tolist()
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, str | PurePath):
        return ascii(_portable(str(value), folder))
    if value is None or isinstance(value, int | float | complex | bytes | range):
        return ascii(value)
    if isinstance(value, Namespace | SimpleNamespace) or is_dataclass(type(value)):
        value = vars(value)
    if isinstance(value, Mapping):
        value = list(value.items())
    if not isinstance(value, list | tuple | set | frozenset):
        raise TypeError
    texts = [_text(item, folder) for item in value]
    return f"[{','.join(sorted(texts) if isinstance(value, set | frozenset) else texts)}]"


def _portable(text: str, folder: Path) -> str:
    """A path that was made from `__file__` must not tie the results to where the plugin lies."""
    if not os.path.isabs(text) or text == os.sep:
        return text
    is_near = Path(text).is_relative_to(folder) or folder.is_relative_to(text)
    return f"<plugin>/{os.path.relpath(text, folder)}" if is_near else text
