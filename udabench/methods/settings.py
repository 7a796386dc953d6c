"""From `bjda:lr=0.001`, `--set` and `--preset` to configured methods.

Later layers win: the class's defaults, the suite's recipe, the preset, `--set KEY`, `--set METHOD.KEY`,
and the settings after the method's own name.
"""

import ast
import inspect
import math
import re
from annotationlib import Format, get_annotations
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import MISSING, dataclass, fields, replace
from types import NoneType
from typing import Any, Literal, TypeAliasType, Union, get_args, get_origin, get_type_hints

import click

from udabench.console import warn
from udabench.errors import UsageError, refuse_unknown, unknown
from udabench.methods.method import Method
from udabench.plugins.code import folder_of
from udabench.plugins.reads import noted_for
from udabench.records.row_names import SOURCE_ONLY
from udabench.training.heads import PIXEL_HEADS
from udabench.training.loss_method import FINE_TUNINGS, LossMethod
from udabench.training.source_free import is_trained_by_udabench

type MethodSpec = str | Method | type[Method]

_FINE_TUNING_BATCH = 32


@dataclass(frozen=True)
class Variant:
    """A configured method: one row of a table."""

    method: Method
    changes: dict[str, Any]  # what the user changed, for the row's label
    of_group: bool = False  # whether the user named only its group


def configure(
    specs: Sequence[MethodSpec],
    known: Mapping[str, type[Method]],
    recipe: Mapping[str, Any],
    settings: Mapping[str, Any],
    preset: str | None,
) -> list[Variant]:
    one_head = "head" in recipe or bool({"head", f"{SOURCE_ONLY}.head"} & settings.keys())
    members = [member for spec in specs for member in _members(spec, known, one_head)]
    requests = [_request(member, known) for member in members]
    classes = [cls for cls, _ in requests]
    for cls in classes:
        _check_fields(cls)
    shared = distribute(settings, classes)
    if preset:
        refuse_unknown("preset", [preset], {name for cls in classes for name in cls.presets})
        if lacking := {cls.name for cls in classes if preset not in cls.presets}:
            warn(f"No preset '{preset}', so the defaults apply: {', '.join(sorted(lacking))}.")
    variants: list[Variant] = []
    for member, (cls, own) in zip(members, requests, strict=True):
        changes = ({"preset": preset} if preset in cls.presets else {}) | shared[cls] | own
        variant = replace(_variant(cls, recipe, changes), of_group=member not in specs)
        if any(type(other.method) is not cls and other.method.name == cls.name for other in variants):
            raise UsageError(f"Two different methods are named '{cls.name}'.")
        if all(variant.method != other.method for other in variants):
            variants.append(variant)
    return variants


def configure_one(
    spec: MethodSpec, known: Mapping[str, type[Method]], settings: Mapping[str, Any], preset: str | None
) -> Method:
    """A single method, outside any suite."""
    variant, *others = configure([spec], known, {}, settings, preset)
    if others:
        raise UsageError(f"Name one method, not the group '{spec}'.")
    return variant.method


def types_of(cls: type[Method]) -> dict[str, Any]:
    """Each setting's. One that is named only for a type checker stays a forward reference."""
    return {name: _unaliased(hint) for name, hint in get_type_hints(cls, format=Format.FORWARDREF).items()}


def _unaliased(hint: Any) -> Any:
    return _unaliased(hint.__value__) if isinstance(hint, TypeAliasType) else hint


def as_saved(cls: type[Method], settings: Mapping[str, str]) -> Method:
    """A method with the settings of a saved model, whether or not its class still has or allows them."""
    method, hints = cls.__new__(cls), types_of(cls)
    for field in fields(cls):
        if field.default_factory is not MISSING:
            object.__setattr__(method, field.name, field.default_factory())
    for key, text in settings.items():
        if not key.startswith("_") and not callable(getattr(cls, key, None)):
            object.__setattr__(method, key, _saved_value(key, text, hints.get(key)))
    object.__setattr__(method, "require", lambda holds, rule: None)
    with suppress(Exception):  # it may derive attributes, but today's rules are for new fits
        getattr(method, "__post_init__", lambda: None)()
    object.__delattr__(method, "require")
    return method


def groups(known: Mapping[str, type[Method]]) -> dict[str, list[str]]:
    """The methods of each family, baselines first; and `all`, which leaves out any ceiling."""
    families: dict[str, list[str]] = {}
    for name in sorted(known, key=lambda name: (known[name].family != "baseline", known[name].family, name)):
        families.setdefault(known[name].family, []).append(name)
    competitors = [name for family, names in families.items() if family != "ceiling" for name in names]
    return families | {"all": competitors}


def settings_of(method: Method) -> dict[str, Any]:
    return {field.name: getattr(method, field.name) for field in fields(method)}


def defaults_of(cls: type[Method]) -> dict[str, Any]:
    return {field.name: field.default for field in fields(cls)}


def parse_assignments(texts: Sequence[str]) -> dict[str, str]:
    if malformed := [text for text in texts if "=" not in text]:
        raise UsageError(f"A setting is written KEY=VALUE, not '{malformed[0]}'.")
    return {key.strip(): value.strip() for key, value in (text.split("=", 1) for text in texts)}


def _members(spec: MethodSpec, known: Mapping[str, type[Method]], one_head: bool) -> Sequence[MethodSpec]:
    """A group's methods, each with the group's settings. A method's name wins over a group's."""
    if not isinstance(spec, str):
        return [spec]
    name, colon, text = spec.partition(":")
    if name in known or name.lower() in known or name.lower() not in groups(known):
        return [spec]
    members = []
    for member in groups(known)[name.lower()]:
        members.append(member + colon + text)
        if (name.lower(), member) == ("all", SOURCE_ONLY) and not one_head:  # `configure` drops repeats
            members += [f"{member}:head={head},{text}".rstrip(",") for head in LossMethod.tuning_heads]
    return members


def _request(spec: MethodSpec, known: Mapping[str, type[Method]]) -> tuple[type[Method], dict[str, Any]]:
    if isinstance(spec, str):
        name, _, text = spec.partition(":")
        if (cls := known.get(name) or known.get(name.lower())) is None:
            raise unknown("method", name, [*known, *groups(known)])
        return cls, parse_assignments(re.split(r"[,:](?=\s*\w+=)", text) if text else [])
    cls = spec if isinstance(spec, type) else type(spec)
    if not issubclass(cls, Method) or not hasattr(cls, "name"):
        raise UsageError(f"{spec!r} is not a udabench.Method with a `name`.")
    if isinstance(spec, type):
        return cls, {}
    defaults = defaults_of(cls)
    changes = {k: v for k, v in settings_of(spec).items() if k in spec._given or v != defaults[k]}
    if lost := _beyond_settings(spec, changes):
        raise UsageError(
            f"{cls.name}: '{min(lost)}' would be lost, as only a dataclass's fields are settings. Put "
            f"@dataclass(frozen=True) above the class {cls.__name__}, declare `{min(lost)}` there with "
            "a type and a default, and write no `__init__`."
        )
    return cls, changes


def _beyond_settings(method: Method, changes: Mapping[str, Any]) -> set[str]:
    """What an instance was told that a new one, made from its settings, would not know."""
    cls = type(method)
    _, *parameters = inspect.signature(cls.__init__).parameters.values()
    named = {each.name for each in parameters if each.kind is not each.VAR_KEYWORD}
    lost = (named | method._given) - defaults_of(cls).keys()
    if lost or "__dataclass_fields__" in vars(cls):  # that is frozen, so nothing was assigned later
        return lost
    anew = cls(**changes)
    scalars = {name: value for name, value in vars(method).items() if isinstance(value, int | float | str)}
    return {name for name, value in scalars.items() if repr(getattr(anew, name, value)) != repr(value)}


def distribute(
    settings: Mapping[str, Any], classes: Sequence[type[Method]]
) -> dict[type[Method], dict[str, Any]]:
    """A bare key goes to every method that has it, `METHOD.KEY` to that method alone."""
    shared: dict[type[Method], dict[str, Any]] = {cls: {} for cls in classes}
    for qualified in sorted(settings, key=lambda key: "." in key):
        name, _, key = qualified.rpartition(".")
        if not (meant := [cls for cls in classes if name in ("", cls.name)]):
            raise unknown("method in this run", name, {cls.name for cls in classes})
        if not (having := [cls for cls in meant if key in defaults_of(cls)]):
            raise unknown("setting", key, sorted({key for cls in meant for key in defaults_of(cls)}))
        for cls in having:
            shared[cls][key] = settings[qualified]
    return shared


def _variant(cls: type[Method], recipe: Mapping[str, Any], changes: dict[str, Any]) -> Variant:
    base = {key: value for key, value in recipe.items() if key in _open_to_suites(cls)}
    head = {"head": base["head"]} if "head" in base else {}  # it suits the suite's kind of features
    preset = changes.pop("preset", None)
    if preset:
        refuse_unknown(f"{cls.name} preset", [preset], cls.presets)
        own = cls.presets[preset]
        base |= own if own.get("head") in PIXEL_HEADS else {**own, **head}
    if issubclass(cls, LossMethod) and (defaults_of(cls) | base | changes)["finetune"] in FINE_TUNINGS:
        base |= _for_fine_tuning(cls, base, chosen={*changes, *cls.presets.get(preset, ())})
    lengths = [key for key in changes if key in ("steps", "epochs")]
    if issubclass(cls, LossMethod) and lengths[-1:] == ["steps"]:
        changes["epochs"] = 0  # of the two, the later layer's counts
    elif issubclass(cls, LossMethod) and lengths and str(changes["epochs"]) != "0":
        changes.pop("steps", None)
    defaults = defaults_of(cls)
    refuse_unknown(f"{cls.name} setting", changes, defaults)
    try:
        hints = types_of(cls) if changes else {}
        values = {key: _convert(key, value, hints[key]) for key, value in changes.items()}
        with noted_for(folder_of(cls)):  # `__post_init__` may load a file
            method = cls(**base | values)
    except (ValueError, TypeError, NameError) as error:
        raise UsageError(f"{cls.name}: {error}") from error
    changed = {key: value for key, value in values.items() if value != (defaults | base)[key]}
    return Variant(method, ({"preset": preset} if preset else {}) | dict(sorted(changed.items())))


def _for_fine_tuning(cls: type[LossMethod], base: dict[str, Any], chosen: set[str]) -> dict[str, int]:
    """The same number of rows in smaller batches, since a backbone's activations must fit in memory."""
    if not is_trained_by_udabench(cls):
        raise UsageError(f"{cls.name} cannot fine-tune, since a `fit` of its own works on the features.")
    if "batch_size" in chosen or "batch_size" not in _open_to_suites(cls):
        return {}
    steps, size = map((defaults_of(cls) | base).__getitem__, ("steps", "batch_size"))
    smaller = min(size, _FINE_TUNING_BATCH)
    return {"batch_size": smaller} | ({} if "steps" in chosen else {"steps": steps * size // smaller})


def _open_to_suites(cls: type[Method]) -> set[str]:
    """The shared settings, less those that a method declares itself. Head and rate are always among them."""
    if not issubclass(cls, LossMethod):
        return set()
    return {field.name for field in fields(cls) if field in fields(LossMethod)} | {"head", "lr"}


def _check_fields(cls: type[Method]) -> None:
    """Python would ignore these slips in silence, and run other settings than the author wrote."""
    settings = defaults_of(cls)
    for base in cls.__mro__:
        hints = get_annotations(base, format=Format.FORWARDREF)
        typed = {name for name, hint in hints.items() if "ClassVar" not in str(hint)}
        if untyped := sorted(settings.keys() & vars(base).keys() - typed):
            example = f"{untyped[0]}: {type(vars(base)[untyped[0]]).__name__} = ..."
            raise UsageError(f"{cls.name}: a setting needs a type, as in `{example}`.")
        if typed and issubclass(base, Method) and "__dataclass_fields__" not in vars(base):
            raise UsageError(f"{cls.name}: put @dataclass(frozen=True) above the class {base.__name__}.")


def _saved_value(key: str, text: str, hint: Any) -> Any:
    """Of the setting's type if the text still fits it, and otherwise of the type that it looks like."""
    for kind in filter(None, (hint, object, float)):
        with suppress(ValueError, TypeError, AttributeError):
            return _convert(key, text, kind)
    return text


def _convert(key: str, value: Any, hint: Any) -> Any:
    """A value of the field's type, from text or from a Python value."""
    options = get_args(hint)
    if get_origin(hint) is Union:
        if NoneType in options and str(value).lower() == "none":
            return None
        return _convert(key, value, next(_unaliased(option) for option in options if option is not NoneType))
    is_choice = get_origin(hint) is Literal
    try:
        if is_choice:
            return options[[str(option) for option in options].index(str(value))]
        if hint not in (int, float, bool, str):
            return ast.literal_eval(value) if isinstance(value, str) else value
        converted = click.types.convert_type(hint)(str(value))
        if hint is float and math.isnan(converted):
            raise ValueError
    except click.BadParameter, ValueError, SyntaxError:
        expected = " or ".join(map(str, options)) if is_choice else f"of type {hint.__name__}"
        raise ValueError(f"{key} must be {expected}, not '{value}'.") from None
    return converted
