"""Typed settings, and turning what users type into them."""

import re
import types
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from math import isnan
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import msgspec
from msgspec import Meta

from lapis_sim.support import bounds
from lapis_sim.support.copies import MEMORY, held
from lapis_sim.support.errors import InputError, excerpt, suggest
from lapis_sim.support.units import to_unit

Seconds = Annotated[float, Meta(ge=0, le=bounds.TIME, extra={"unit": "s"})]
Period = Annotated[float, Meta(ge=1e-3, le=bounds.TIME, extra={"unit": "s"})]
Mebibytes = Annotated[float, Meta(ge=0, le=bounds.AMOUNT, extra={"unit": "MiB"})]
Gigabytes = Annotated[float, Meta(ge=0, le=bounds.AMOUNT, extra={"unit": "GB"})]
Throughput = Annotated[float, Meta(ge=1e-9, le=bounds.AMOUNT, extra={"unit": "GB/s"})]
Count = Annotated[int, Meta(ge=0, le=bounds.CORES)]
PositiveCount = Annotated[int, Meta(ge=1, le=bounds.CORES)]
Factor = Annotated[float, Meta(gt=0, le=bounds.AMOUNT)]
Number = Annotated[float, Meta(ge=-bounds.AMOUNT, le=bounds.AMOUNT)]
Quantity = Annotated[float, Meta(ge=0, le=bounds.AMOUNT)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
#: Made absolute when read: from the scenario's folder, or else from the working directory
FilePath = Annotated[str, Meta(min_length=1, extra={"path": "file"})]
#: The name of something built in, `module:name` or `file.py:name`
CodeName = Annotated[str, Meta(min_length=1, extra={"path": "code"})]
#: Text of another kind, unless it has one of the last two forms
CodeOrText = Annotated[str, Meta(extra={"path": "code"})]
Scalar = str | int | float | bool

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_T = TypeVar("_T")


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One table of a scenario."""

    def differing(self, *keys: str) -> list[str]:
        """Of these keys, or of all, those that do not have their defaults."""
        usual = type(self)()
        return [k for k in keys or self.__struct_fields__ if getattr(self, k) != getattr(usual, k)]


@cache
def hints_of(kind: type) -> dict[str, Any]:
    return get_type_hints(kind, include_extras=True)


def convert(value: Any, kind: type[_T] | Any, key: str = "", folder: Path = Path()) -> _T:
    """Check a value against a type. Text may stand for a number, and one value for a list of one.

    `key` names the value in errors, and paths start at `folder`.
    """
    converted: _T = _convert(value, kind, key, folder)
    return converted


def _convert(value: Any, kind: Any, key: str, folder: Path) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any:
        return value
    if origin in (Union, types.UnionType):
        choices = [choice for choice in arguments if choice is not types.NoneType]
        optional = len(choices) < len(arguments)
        if optional and (value is None or (isinstance(value, str) and value.lower() == "none")):
            return None
        return _convert_union(value, choices, key, folder)
    if _is_settings(kind):
        hints = hints_of(kind)
        if isinstance(value, kind):
            value = msgspec.structs.asdict(value)
        fields = convert_table(value, hints, key, folder)
        try:
            return kind(**fields)
        except (InputError, TypeError) as error:  # the second names a key that is missing
            raise InputError(f"{key}: {error}" if key else str(error)) from None
    if origin in (list, tuple):
        items = value if isinstance(value, list | tuple) else [value]
        return origin(_convert(item, arguments[0], key, folder) for item in items)
    if origin in (dict, Mapping):
        return {
            str(name): _convert(item, arguments[1], _child(key, name), folder)
            for name, item in _table(value, key).items()
        }
    return _convert_scalar(value, kind, key, folder)


def convert_table(
    value: Any, hints: Mapping[str, Any], key: str, folder: Path = Path()
) -> dict[str, Any]:
    """Convert each entry of a table by the type that `hints` gives for its name."""
    fields = {}
    for written, item in _table(value, key).items():
        name = written if written in hints else normal_key(written)
        if name not in hints:
            raise InputError(f"unknown key {_child(key, written)!r}; {suggest(name, hints)}")
        if name in fields:
            raise InputError(f"{_child(key, name)} is given twice")
        fields[name] = _convert(item, hints[name], _child(key, name), folder)
    return fields


def normal_key(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _child(key: str, name: str) -> str:
    return f"{key}.{name}" if key else name


def _table(value: Any, key: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{key} is a table of keys, not {excerpt(value)}")
    return value


def _convert_union(value: Any, choices: list[Any], key: str, folder: Path) -> Any:
    if type(value) in choices:
        choices = [type(value)]
    elif isinstance(value, Mapping | msgspec.Struct):
        # Only a choice that is a table can be meant, so its error is the one to show.
        choices = [choice for choice in choices if _is_settings(choice)] or choices
    first_error = None
    for choice in choices:
        try:
            return _convert(value, choice, key, folder)
        except InputError as error:
            first_error = first_error or error
    raise first_error or InputError(f"{key} takes no value")


def _is_settings(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, msgspec.Struct)


def _convert_scalar(value: Any, kind: Any, key: str, folder: Path) -> Any:
    plain = kind
    extra: dict[str, str] = {}
    if get_origin(kind) is Annotated:
        plain, *notes = get_args(kind)
        extra = next((note.extra for note in notes if getattr(note, "extra", None)), {})
    if extra.get("path") == "file" and isinstance(value, str) and value.startswith(MEMORY):
        if copy := held(value):
            return copy
        raise InputError(
            f"{key} was in the memory of another process; use a saved result's scenario.toml"
        )
    given = value
    try:
        if get_origin(plain) is Literal:
            value = value.strip().lower() if isinstance(value, str) else value
            if value not in get_args(plain):
                raise ValueError(suggest(str(value), map(str, get_args(plain))))
        elif plain is str and isinstance(value, Path | int | float):
            value = str(value).lower() if isinstance(value, bool) else str(value)
        elif plain is bool and isinstance(value, str):
            value = _TRUTH.get(value.strip().lower(), value)
        elif plain in (int, float) and isinstance(value, str):
            value = _number(value, extra.get("unit"))
        if isinstance(value, float) and isnan(value):
            raise ValueError("expected a number")
        value = msgspec.convert(value, kind, strict=False)
    except (ValueError, msgspec.ValidationError) as error:
        cause = str(error).replace("`", "")
        raise InputError(
            f"{key} cannot be {excerpt(given)}: {cause[0].lower()}{cause[1:]}"
        ) from None
    if extra.get("path") == "file":
        return _absolute(value, folder)
    if extra.get("path") == "code":
        file, _, name = value.rpartition(":")
        return f"{_absolute(file, folder)}:{name}" if file.endswith(".py") else value
    return value


def _number(text: str, unit: str | None) -> float:
    if re.search(r"\d,\d{3}(?!\d)", text):
        raise ValueError("the comma could mark a fraction or thousands; write a point, or nothing")
    text = re.sub(r"(?<=\d),(?=\d)", ".", text)
    for parse in (int, float):
        with suppress(ValueError):
            return parse(text)
    if unit is None:
        raise ValueError("expected a number")
    return to_unit(text, unit)


def _absolute(path: str, folder: Path) -> str:
    return str((folder / Path(path).expanduser()).resolve())
