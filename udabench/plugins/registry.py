"""Everything that built-in, installed and `--plugin` plugins offer, by name."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cached_property
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pluggy

import udabench
from udabench.arguments import listed
from udabench.console import warn
from udabench.errors import UsageError, unknown
from udabench.plugins import hooks, reads
from udabench.plugins.code import module_folder
from udabench.plugins.frames import explain
from udabench.plugins.loading import execute_file

if TYPE_CHECKING:
    from udabench import Backbone, Dataset, Method, Suite, Validator

PluginFiles = Iterable[str | Path]

_CORE_PLUGINS = ("udabench.datasets.catalog", "udabench.suites.catalog")
_HOOKS = [name for name in vars(hooks) if name.startswith("udabench_")]


class Registry:
    """Loads plugins one by one, so that a broken one is reported and the rest work."""

    def __init__(self, files: PluginFiles = ()) -> None:
        self.problems: dict[str, list[str]] = {}  # by plugin; empty for a sound one
        self.providers: dict[tuple[str, str], str] = {}  # the plugin behind each (kind, name)
        self._manager = pluggy.PluginManager("udabench")
        self._manager.add_hookspecs(hooks)
        for module in _CORE_PLUGINS:
            self._register(module, import_module, module)
        # Of two with one name the first wins: a built-in, then a file that the user names, then a package.
        entries = entry_points(group="udabench")
        for entry in entries.select(module="udabench_methods"):
            self._register(entry.value, entry.load)
        self.files = list(dict.fromkeys(Path(file).resolve() for file in listed(files)))
        for file in self.files:
            if not file.is_file():
                raise UsageError(f"There is no plugin file {file}.")
            self._register(str(file), execute_file, file)
        for entry in entries:
            if entry.value not in self.problems:
                self._register(entry.value, entry.load)

    @cached_property
    def methods(self) -> dict[str, type[Method]]:
        return self._collect("method", lambda x: isinstance(x, type) and issubclass(x, udabench.Method))

    @cached_property
    def datasets(self) -> dict[str, Dataset]:
        return self._collect("dataset", lambda x: isinstance(x, udabench.Dataset))

    @cached_property
    def suites(self) -> dict[str, Suite]:
        return self._collect("suite", lambda x: isinstance(x, udabench.Suite))

    @cached_property
    def backbones(self) -> dict[str, Backbone]:
        return self._collect("backbone", lambda x: isinstance(x, udabench.Backbone))

    @cached_property
    def validators(self) -> dict[str, type[Validator]]:
        return self._collect("validator", lambda x: isinstance(x, type) and issubclass(x, udabench.Validator))

    def _register(self, plugin: str, load: Callable[..., object], *arguments: object) -> None:
        self.problems.setdefault(plugin, [])
        with self._reporting(plugin):
            with reads.watching() as opened:
                module = load(*arguments)
            if isinstance(module, ModuleType):
                reads.remember(module_folder(module.__name__), opened)
            self._manager.register(module, plugin)
            callers = self._manager.get_hookcallers(module)
            if not callers:
                raise UsageError("It implements no hook. Mark one with @udabench.hookimpl.")
            for caller in callers:
                if not caller.has_spec():
                    raise unknown("hook", caller.name, _HOOKS)

    def _collect(self, kind: str, is_valid: Callable[[Any], bool]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for hook in getattr(self._manager.hook, f"udabench_{kind}s").get_hookimpls():
            plugin, items = hook.plugin_name, []
            with self._reporting(plugin):
                items = list(hook.function())
            for item in items:
                with self._reporting(plugin):
                    if not is_valid(item):
                        raise UsageError(f"{item!r} is not a udabench.{kind.title()}.")
                    if not getattr(item, "name", None):
                        raise UsageError(f"{item!r} has no `name`.")
                    if item.name in found:
                        owner = self.providers[kind, item.name]
                        raise UsageError(f"Duplicate {kind} name '{item.name}': the one in {owner} is used.")
                    found[item.name] = item
                    self.providers[kind, item.name] = plugin
        return dict(sorted(found.items()))

    @contextmanager
    def _reporting(self, plugin: str) -> Iterator[None]:
        try:
            with redirect_stdout(sys.stderr):
                yield
        except (Exception, SystemExit) as error:
            problem = explain(error, plugin)
            self.problems[plugin].append(problem)
            warn(f"plugin {plugin}: {problem}")
