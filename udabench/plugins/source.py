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

from udabench.home import digest

_CORE = Path(__file__).parent.parent
# The parts of the core that can change a run's predictions or its score.
_RESULT_CODE = (
    *("blocks/*.py", "training/*.py", "methods/method.py", "protocols/tasks.py"),
    *("runs/loading.py", "runs/outcome.py", "results/scoring.py"),
)
_FILE_PLUGIN = "udabench_plugin_"

_first_seen: dict[int, tuple[object, bytes]] = {}
_file_plugin_helpers: set[str] = set()


def execute_file(file: Path) -> ModuleType:
    """Run a plugin file afresh, with the modules beside it importable and afresh too."""
    for name in _file_plugin_helpers:
        sys.modules.pop(name, None)
    _file_plugin_helpers.clear()
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    module = ModuleType(_FILE_PLUGIN + digest(str(file))[:12])
    module.__file__ = str(file)
    before = set(sys.modules)
    sys.modules[module.__name__] = module
    # Python's bytecode cache misses an edit that keeps a helper's size and second.
    writes, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        exec(compile(_source(file, module), file, "exec"), vars(module))
    finally:
        sys.dont_write_bytecode = writes
        _file_plugin_helpers.update(set(_local_files(module)) - before - {module.__name__})
    return module


def code_digest(cls: type) -> str | None:
    """Covers a class, its bases and the local modules that they import. None when there is no source."""
    files: dict[str, Path] = {}
    for base in cls.__mro__:
        module = sys.modules.get(base.__module__)
        if base.__module__.partition(".")[0] in {"udabench", *sys.stdlib_module_names}:
            continue
        # A class made inside a function may depend on that function's arguments.
        if not module or "<locals>" in base.__qualname__ or not _file_of(module):
            return None
        files |= _local_files(module)
    sources = (_source(file, sys.modules.get(name)) for name, file in files.items())
    return digest(cls.__qualname__, sorted(hashlib.sha256(source).hexdigest() for source in sources))


@cache
def core_digest() -> str:
    files = sorted(file for pattern in _RESULT_CODE for file in _CORE.glob(pattern))
    return digest([file.read_text("utf-8") for file in files])


def unimportable_modules(cls: type) -> list[ModuleType]:
    """The loaded modules behind a class, if another process could not import them as they are here."""
    root = sys.modules.get(cls.__module__)
    if not root or not _file_of(root):
        return []
    loaded = {sys.modules[name]: file for name, file in _local_files(root).items() if name in sys.modules}
    edited = any(_source(file, module) != _source(file, None) for module, file in loaded.items())
    return list(loaded) if edited or root.__name__.startswith(_FILE_PLUGIN) else []


def is_installed(file: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & set(file.parts))


def _file_of(module: ModuleType) -> Path | None:
    file = Path(getattr(module, "__file__", None) or "")
    return file if file.is_file() else None


def _source(file: Path, module: ModuleType | None) -> bytes:
    """The source as it was when this load of the module was first seen: later edits are not running."""
    source = file.read_bytes().replace(b"\r\n", b"\n")
    load = module and (module.__spec__ or module)
    return _first_seen.setdefault(id(load), (load, source))[1] if load else source


def _local_files(root: ModuleType) -> dict[str, Path]:
    """By module name, the root's file and all that it imports from its own package or uninstalled code."""
    package = root.__name__.partition(".")[0]
    files = {root.__name__: Path(str(root.__file__))}
    pending = list(files)
    while pending:
        name = pending.pop()
        parent = name if files[name].stem == "__init__" else name.rpartition(".")[0]
        for imported in _imports(_source(files[name], sys.modules.get(name)), parent):
            top = imported.partition(".")[0]
            if imported in files or top == "udabench" or top in sys.stdlib_module_names:
                continue
            file = _locate(imported)
            if file and (top == package or not is_installed(file)):
                files[imported] = file
                pending.append(imported)
    return files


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
