"""The source files behind a plugin's class, and a digest that changes whenever their code does."""

import os
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from weakref import WeakKeyDictionary

from udabench.home import digest
from udabench.plugins.reads import is_installed, presume
from udabench.plugins.syntax import code_hash, file_names, imported_modules

type Sources = dict[str, tuple[Path, bytes]]  # by module name

_as_defined: WeakKeyDictionary[type, Sources] = WeakKeyDictionary()
_folders: WeakKeyDictionary[type, Path] = WeakKeyDictionary()
_first_seen: dict[int, tuple[object, bytes]] = {}


def sources_of(cls: type) -> Sources:
    """The code behind a class at the first call, since later edits are not running. Empty if unknown."""
    if cls not in _as_defined:
        module = sys.modules.get(cls.__module__)
        # A class made inside a function may depend on that function's arguments.
        known = module and file_of(module) and "<locals>" not in cls.__qualname__
        _as_defined[cls] = local_sources(module) if module and known else {}
        if not is_given(cls.__module__):
            presume(folder_of(cls), _named_files(_as_defined[cls]))
    return _as_defined[cls]


def code_digest(cls: type) -> str | None:
    """Covers a class, its bases and the local modules that they import. None when there is no source."""
    hashes = sorted(set(source_hashes(cls).values()))
    return digest(cls.__qualname__, hashes) if all(_inherited_sources(cls)) else None


def folder_of(cls: type) -> Path:
    """Where a class's plugin lies: the folder of its file, or of its outermost package."""
    if cls not in _folders:
        _folders[cls] = module_folder(cls.__module__)
    return _folders[cls]


def module_folder(name: str) -> Path:
    files = (file_of(sys.modules.get(module)) for module in (name.partition(".")[0], name))
    return next((file.resolve().parent for file in files if file), Path.cwd())


def source_hashes(cls: type) -> dict[str, str]:
    """By path, the files that `code_digest` covers, as they were when the class was defined."""
    return {str(file): code_hash(text) for part in _inherited_sources(cls) for file, text in part.values()}


def _inherited_sources(cls: type) -> list[Sources]:
    return [sources_of(base) for base in cls.__mro__ if not is_given(base.__module__)]


def is_given(module: str) -> bool:
    """Whether it is Python's or udabench's own."""
    top = module.partition(".")[0]
    return top == "udabench" or top in sys.stdlib_module_names


def file_of(module: ModuleType | None) -> Path | None:
    file = Path(getattr(module, "__dict__", {}).get("__file__") or "")
    return file if file.is_file() else None


def source_of(file: Path, module: ModuleType | None) -> bytes:
    """The source as it was when this load of the module was first seen."""
    source = file.read_bytes().replace(b"\r\n", b"\n")
    load = module and (module.__spec__ or module)
    return _first_seen.setdefault(id(load), (load, source))[1] if load else source


def local_sources(root: ModuleType) -> Sources:
    """The root's, and those of all that it imports from its own package or from uninstalled code."""
    package, sources = root.__name__.partition(".")[0], {}
    pending = {root.__name__: Path(str(root.__file__))}
    while pending:
        name, file = pending.popitem()
        sources[name] = file, source_of(file, sys.modules.get(name))
        parent = name if file.stem == "__init__" else name.rpartition(".")[0]
        for imported in imported_modules(sources[name][1], parent):
            found = imported not in sources and not is_given(imported) and _locate(imported)
            if found and (imported.partition(".")[0] == package or not is_installed(found)):
                pending[imported] = found
    return sources


def _named_files(sources: Sources) -> Iterator[Path]:
    """Files that these modules may have read as they loaded, beside them or in the working folder."""
    for file, source in sources.values():
        for name in file_names(source):
            yield from (path for path in (file.parent / name, Path(name)) if os.path.isfile(path))


def _locate(name: str) -> Path | None:
    spec = _find_spec(name)
    return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None


def _find_spec(name: str) -> ModuleSpec | None:
    """Like `importlib.util.find_spec`, but without importing the parent packages."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    if "." not in name:
        return PathFinder.find_spec(name)
    parent_name, _, child = name.rpartition(".")
    parent = _find_spec(parent_name)
    folders = parent and parent.submodule_search_locations
    return PathFinder.find_spec(child, list(folders)) if folders else None
