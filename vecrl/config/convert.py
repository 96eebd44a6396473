"""Converts between plain data and dataclasses, by the declared types."""

import contextlib
import dataclasses
import enum
import functools
import math
import numbers
import os
import types
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from vecrl.config.text import Text, located
from vecrl.errors import VecrlError, suggest

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_WANTED = {bool: "true or false", int: "a whole number", float: "a number", str: "text", Path: "a path"}


@dataclasses.dataclass(frozen=True)
class Range:
    """Bounds a number, as in `Annotated[float, Range(above=0)]`. Such a number is also finite."""

    above: float = -math.inf
    at_least: float = -math.inf
    at_most: float = math.inf

    def holds(self, value: float) -> bool:
        return self.above < value < math.inf and self.at_least <= value <= self.at_most

    def __str__(self) -> str:
        bounds = [f"{name.replace('_', ' ')} {bound:g}" for name, bound in vars(self).items() if math.isfinite(bound)]
        return " and ".join(bounds) or "finite"


@functools.lru_cache(maxsize=256)
def field_types(kind: Any) -> Mapping[str, Any]:
    try:
        hints = typing.get_type_hints(kind, include_extras=True)
    except NameError as error:
        raise VecrlError(f"In the types of {kind.__qualname__}, {error}. Import it at the top of the file.") from None
    return {field.name: hints[field.name] for field in dataclasses.fields(kind) if field.init}


def convert(kind: Any, value: Any, path: str) -> Any:
    """Returns `value` as a `kind`. `path` is its dotted name, for messages."""
    origin, arguments = get_origin(kind) or kind, get_args(kind)
    if hasattr(value, "tolist"):  # NumPy's or torch's
        value = value.tolist()
    if origin is Annotated:
        result = convert(arguments[0], value, path)
        for bound in arguments[1:]:
            if isinstance(bound, Range) and not bound.holds(result):
                raise _mismatch(path, str(bound), value)
        return result
    if origin in (typing.Union, types.UnionType):
        return _convert_union(arguments, value, path)
    if origin is Literal or isinstance(kind, enum.EnumType):
        choices = {str(plain(choice)): choice for choice in arguments or kind}
        if str(plain(value)) not in choices:
            raise located(value, f"{path} cannot be {plain(value)!r}. {suggest(value, choices)}")
        return choices[str(plain(value))]
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return _convert_dataclass(kind, value, path)
    if origin in (dict, Mapping):
        if not isinstance(value, Mapping):
            raise _mismatch(path, "a mapping, such as {name: value}", value)
        key_kind, item_kind = arguments or (str, Any)
        return {
            convert(key_kind, key, path): _entry(item_kind, key, item, f"{path}.{key}") for key, item in value.items()
        }
    if origin in (list, tuple, Sequence):
        return _convert_sequence(origin, arguments, value, path)
    if kind is Any:
        return _guess(value, path)
    if kind not in _WANTED:
        raise VecrlError(f"{path} is declared as {kind}. Use numbers, text, lists, dicts or dataclasses in a Config.")
    with contextlib.suppress(ValueError, KeyError, OverflowError):
        return _convert_scalar(kind, value)
    raise _mismatch(path, _WANTED[kind], value)


def plain(value: Any) -> Any:
    """Returns what JSON and YAML can hold."""
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value) if field.init}
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Text | Path):
        return str(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _entry(kind: Any, key: Any, item: Any, path: str) -> Any:
    try:
        return convert(kind, item, path)
    except VecrlError as error:
        raise located(key, str(error)) if item is None else error from None  # an empty value has no place of its own


def _mismatch(path: str, wanted: str, value: Any) -> VecrlError:
    return located(value, f"{path} must be {wanted}, not {'empty' if value is None else repr(plain(value))}.")


def _convert_scalar(kind: type, value: Any) -> Any:
    if kind in (str, Path) and isinstance(value, str | os.PathLike):
        return kind(str(value))
    if kind is bool and isinstance(value, bool | str):
        return _BOOLEANS[str(value).lower()]
    if kind in (int, float) and isinstance(value, str | numbers.Real) and not isinstance(value, bool):
        if kind is int:
            with contextlib.suppress(ValueError):
                return int(str(value))
        number = float(str(value).replace(".inf", "inf") if isinstance(value, str) else value)
        if not math.isnan(number) and (kind is float or number.is_integer()):
            return kind(number)
    raise ValueError(value)


def _convert_union(options: tuple[Any, ...], value: Any, path: str) -> Any:
    if value is None and types.NoneType in options:
        return None
    if isinstance(value, Text) and not value.quoted and value == "None" and types.NoneType in options:
        raise located(value, f"{path} cannot be Python's None. If you mean that text, put it in quotes.")
    # Text is tried last, since it would take anything; but what is already text stays so.
    is_text = isinstance(value, str) and getattr(value, "quoted", True)
    errors = []
    for option in sorted(options, key=lambda option: (option is str) != is_text):
        if option is not types.NoneType:
            try:
                return convert(option, value, path)
            except VecrlError as error:
                errors.append(error)
    raise errors[-1 if isinstance(value, Mapping | list) else 0]


def _convert_sequence(origin: Any, arguments: tuple[Any, ...], value: Any, path: str) -> Any:
    if not isinstance(value, list | tuple):
        raise _mismatch(path, "a list, such as [a, b]", value)
    kinds = (
        arguments if origin is tuple and arguments and ... not in arguments else (arguments or [Any])[:1] * len(value)
    )
    if len(kinds) != len(value):
        raise located(value[0] if value else None, f"{path} must have {len(kinds)} items, not {len(value)}.")
    items = [
        # A height field has millions of numbers, which need no converting.
        item if kind is type(item) is float and not math.isnan(item) else convert(kind, item, f"{path}[{index}]")
        for index, (kind, item) in enumerate(zip(kinds, value, strict=True))
    ]
    return tuple(items) if origin is tuple else items


def _convert_dataclass(kind: type, value: Any, path: str) -> Any:
    if not isinstance(value, Mapping):
        raise _mismatch(path, "a mapping of settings", value)
    kinds = field_types(kind)
    prefix = f"{path}." if path else ""
    for key in value:
        if key not in kinds:
            raise located(key, f"There is no setting '{prefix}{key}'. {_suggest_setting(key, kinds, prefix)}")
    for field in dataclasses.fields(kind):
        if field.init and field.name not in value and field.default is field.default_factory is dataclasses.MISSING:
            raise VecrlError(f"{prefix}{field.name} has no default. Set it in the YAML, or as {prefix}{field.name}=...")
    return kind(**{str(key): _entry(kinds[key], key, item, prefix + key) for key, item in value.items()})


def _suggest_setting(key: Any, kinds: Mapping[str, Any], prefix: str) -> str:
    for section, kind in kinds.items():
        if isinstance(kind, type) and dataclasses.is_dataclass(kind) and key in field_types(kind):
            return f"Did you mean '{prefix}{section}.{key}'?"
    return suggest(key, kinds)


def _guess(value: Any, path: str) -> Any:
    if isinstance(value, Mapping | list | tuple):
        return convert(dict if isinstance(value, Mapping) else list, value, path)
    if isinstance(value, Text) and not value.quoted:
        for kind in (bool, float if "." in value else int, float):
            with contextlib.suppress(VecrlError):
                return convert(kind, value, path)
    return plain(value)
