"""A plugin's source code: loading it, and a digest that changes whenever it does."""

import ast
import hashlib
import sys
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from weakref import WeakKeyDictionary

from udabench.home import digest

Sources = dict[str, tuple[Path, bytes]]  # by module name

_CORE = Path(__file__).parent.parent
# The parts of the core that can change a run's predictions or its score.
_RESULT_CODE = (
    *("blocks/*.py", "training/*.py", "methods/method.py", "protocols/tasks.py", "results/scoring.py"),
    "results/ceiling.py",
    *("runs/loading.py", "runs/outcome.py", "runs/work.py", "features/views.py", "datasets/names.py"),
)
_FILE_PLUGIN = "udabench_plugin_"

_as_defined: WeakKeyDictionary[type, Sources] = WeakKeyDictionary()
_first_seen: dict[int, tuple[object, bytes]] = {}
_file_plugin_helpers: set[str] = set()


def execute_file(file: Path) -> ModuleType:
    """Run a plugin file afresh, with the modules beside it importable and afresh too."""
    for name in _file_plugin_helpers:
        sys.modules.pop(name, None)
    _file_plugin_helpers.clear()
    module, folder = ModuleType(_FILE_PLUGIN + digest(str(file))[:12]), str(file.parent)
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    before = set(sys.modules)
    sys.path.insert(0, folder)  # ahead of another plugin's, which may have helpers of the same names
    # Python's bytecode cache misses an edit that keeps a helper's size and second.
    writes, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        exec(compile(_source(file, module), file, "exec"), vars(module))
    finally:
        _file_plugin_helpers.update(_local_sources(module).keys() - before)
        sys.dont_write_bytecode = writes
        sys.path.remove(folder)
        sys.path += [folder] * (folder not in sys.path)  # for imports inside its functions
    return module


def sources_of(cls: type) -> Sources:
    """The code behind a class at the first call, since later edits are not running. Empty if unknown."""
    if cls not in _as_defined:
        module = sys.modules.get(cls.__module__)
        # A class made inside a function may depend on that function's arguments.
        known = module and _file_of(module) and "<locals>" not in cls.__qualname__
        _as_defined[cls] = _local_sources(module) if module and known else {}
    return _as_defined[cls]


def code_digest(cls: type) -> str | None:
    """Covers a class, its bases and the local modules that they import. None when there is no source."""
    parts = [sources_of(base) for base in cls.__mro__ if not _is_given(base.__module__)]
    hashes = {hashlib.sha256(source).hexdigest() for part in parts for _, source in part.values()}
    return digest(cls.__qualname__, sorted(hashes)) if all(parts) else None


@cache
def core_digest() -> str:
    files = sorted(file for pattern in _RESULT_CODE for file in _CORE.glob(pattern))
    return digest([file.read_text("utf-8") for file in files])


def unimportable_modules(cls: type) -> list[ModuleType]:
    """The loaded modules behind a class, if another process could not import them as they are here."""
    sources = sources_of(cls)
    edited = any(not file.exists() or source != _source(file, None) for file, source in sources.values())
    if edited or cls.__module__.startswith(_FILE_PLUGIN):
        return [sys.modules[name] for name in sources or [cls.__module__] if name in sys.modules]
    return []


def is_installed(file: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & set(file.parts))


def _is_given(module: str) -> bool:
    """Whether it is Python's or udabench's own."""
    top = module.partition(".")[0]
    return top == "udabench" or top in sys.stdlib_module_names


def _file_of(module: ModuleType) -> Path | None:
    file = Path(getattr(module, "__file__", None) or "")
    return file if file.is_file() else None


def _source(file: Path, module: ModuleType | None) -> bytes:
    """The source as it was when this load of the module was first seen."""
    source = file.read_bytes().replace(b"\r\n", b"\n")
    load = module and (module.__spec__ or module)
    return _first_seen.setdefault(id(load), (load, source))[1] if load else source


def _local_sources(root: ModuleType) -> Sources:
    """The root's, and those of all that it imports from its own package or from uninstalled code."""
    package, sources = root.__name__.partition(".")[0], {}
    pending = {root.__name__: Path(str(root.__file__))}
    while pending:
        name, file = pending.popitem()
        sources[name] = file, _source(file, sys.modules.get(name))
        for imported in _imports(
            sources[name][1], name if file.stem == "__init__" else name.rpartition(".")[0]
        ):
            found = imported not in sources and not _is_given(imported) and _locate(imported)
            if found and (imported.partition(".")[0] == package or not is_installed(found)):
                pending[imported] = found
    return sources


@cache
def _imports(source: bytes, package: str) -> list[str]:
    """Every dotted name that the source imports, inside functions too. Some are not modules."""
    names: list[str] = []
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names += (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                base = resolve_name("." * node.level + (node.module or ""), package)
                names += (base, *(f"{base}.{alias.name}" for alias in node.names))
    return names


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
