"""`udabench run experiment.toml`: a whole study from one file. `docs/selection.md` describes it."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any, Unpack, cast

from udabench.arguments import group_by, listed
from udabench.errors import UsageError, refuse_unknown
from udabench.methods.settings import defaults_of
from udabench.records import SIDE_FILES
from udabench.reports.layout import Layout
from udabench.reports.results import Results
from udabench.runs.setup import Options, Setup, check_baseline
from udabench.selection import DEFAULT_VALIDATOR
from udabench.selection.sweeping import Sweep

type Block = dict[str, Any]  # the keys of one `[[run]]` or `[[sweep]]`, with its "kind"

_RUN_KEYS: dict[str, type] = dict.fromkeys(("suites", "backbones", "methods", "tasks", "plugins"), list)
_RUN_KEYS |= {"seeds": int, "shots": int, "settings": dict, "preset": str, "scale": str}
_KEYS = {"run": _RUN_KEYS, "sweep": _RUN_KEYS | {"grid": dict, "budget": int, "select": list}}
_EXPECTED = {list: "a name or a list of names", int: "a whole number", dict: "a table", str: "text"}


def run_experiment(file: str | Path, *, keep: Iterable[str] = (), **options: Unpack[Options]) -> Results:
    """Check every `[[run]]` and `[[sweep]]` of a study, and then do the runs that are missing.

    Parameters
    ----------
    file : path
        A TOML file, as `docs/selection.md` describes it.
    keep, **options : as for `run`
        They replace the file's values, except that settings and plugins are added to the file's.

    Returns
    -------
    Results
    """
    file, keep = Path(file), listed(keep)
    refuse_unknown("side file", keep, SIDE_FILES)
    try:
        study = tomllib.loads(file.read_text("utf-8-sig"))
        layout = Layout().changed(**_checked_table(study.pop("table", {})))
        blocks = [_merged(block, options) for block in _read_blocks(study, file.parent)]
        _drop_foreign_settings(blocks)
        steps = [step for block in blocks for step in _steps(block, options)]
        for table in group_by(steps, lambda step: step.setup.suite.name):
            variants = [variant for step in table for variant in step.unswept]
            distinct = [v for n, v in enumerate(variants) if v not in variants[:n]]
            check_baseline(options.get("baseline"), distinct, [name for step in table for name in step.swept])
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from error
    except (ValueError, UsageError) as error:
        raise UsageError(f"{file}: {error}") from error
    outcomes = [step.run(keep=[*keep, *layout.side_files]) for step in steps]
    records = {record.key: record for records, _ in outcomes for record in records}
    failed_trials = [trial for _, trials in outcomes for trial in trials]
    inputs = [file, *(path for step in steps for path in step.setup.inputs)]
    return Results(list(records.values()), failed_trials, None, inputs, options.get("metric"), layout)


def _checked_table(table: Any) -> Block:
    if not isinstance(table, dict):
        raise UsageError("The layout of the tables starts with the line [table].")
    return table


def _read_blocks(study: dict[str, Any], folder: Path) -> Iterator[Block]:
    """Each block, with the top level's values as defaults. A file without blocks is one run."""
    groups = {kind: study.pop(kind, []) for kind in _KEYS}
    defaults = _checked(study, _KEYS["sweep" if groups["sweep"] else "run"])
    if not any(groups.values()):
        groups = {"run": [{}]}
    for kind, group in groups.items():
        if not isinstance(group, list) or not all(isinstance(own, dict) for own in group):
            raise UsageError(f"A {kind} starts with the line [[{kind}]].")
        for own in group:
            block = _merged(defaults, _checked(own, _KEYS[kind]))
            if missing := [key for key in ("suites", "methods") if not block.get(key)]:
                raise UsageError(f"A {kind} needs `{missing[0]}`.")
            yield block | {"kind": kind, "plugins": [folder / name for name in block["plugins"]]}


def _checked(block: Block, types: Mapping[str, type]) -> Block:
    refuse_unknown("key", block, types)
    checked: Block = {}
    for key, value in block.items():
        value = [value] if types[key] is list and isinstance(value, str) else value
        names = value if isinstance(value, list) else ()
        if type(value) is not types[key] or not all(isinstance(name, str) for name in names):
            raise UsageError(f"{key} must be {_EXPECTED[types[key]]}, not {value!r}.")
        checked[key] = _dotted(value) if isinstance(value, dict) else value
    return checked


def _dotted(table: dict[str, Any]) -> dict[str, Any]:
    """TOML reads `bjda.weight = 1` as a table in a table."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= {f"{key}.{k}": v for k, v in value.items()} if isinstance(value, dict) else {key: value}
    return flat


def _merged(block: Block, changes: Mapping[str, Any]) -> Block:
    """The changes replace the block's values, but add to its settings and plugins."""
    settings = block.get("settings", {}) | dict(changes.get("settings") or {})
    plugins = [*block.get("plugins", ()), *listed(changes.get("plugins", ()))]
    return {**block, **changes, "settings": settings, "plugins": plugins}


def _drop_foreign_settings(blocks: list[Block]) -> None:
    """Take from each block the settings and the preset that suit only other blocks' methods."""
    suited = [_what_suits(block) for block in blocks]
    for block, own in zip(blocks, suited, strict=True):
        foreign = set().union(*suited) - own
        block["settings"] = {key: value for key, value in block["settings"].items() if key not in foreign}
        if f"preset={block.get('preset')}" in foreign:
            block["preset"] = None


def _what_suits(block: Block) -> set[str]:
    """Each `KEY`, `METHOD.KEY` and `preset=NAME` that one of the block's methods has."""
    variants = Setup(block["suites"][0], {"plugins": block["plugins"]}).variants(block["methods"])
    classes = {type(variant.method) for variant in variants}
    keys = {name for cls in classes for key in defaults_of(cls) for name in (key, f"{cls.name}.{key}")}
    return keys | {f"preset={name}" for cls in classes for name in cls.presets}


def _steps(block: Block, options: Options) -> Iterator[Sweep]:
    """One step for each suite and backbone. `Setup` refuses any option that it does not know."""
    chosen = {key: value for key, value in block.items() if key in options or key in Options.__annotations__}
    backbones = [block["backbone"]] if block.get("backbone") else block.get("backbones")
    for suite, backbone in product(block["suites"], backbones or [None]):
        setup = Setup(suite, cast(Options, chosen | {"backbone": backbone}))
        if block["kind"] == "run":
            yield Sweep(setup, unswept=setup.variants(block["methods"]))
        else:
            select = block.get("select", DEFAULT_VALIDATOR)
            yield Sweep.plan(setup, block["methods"], block.get("grid", {}), block.get("budget"), select)
