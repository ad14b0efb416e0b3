"""The scenario as a form: a text for each dotted key, laid out by the scenario's own types."""

import json
import types
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import msgspec

from lapis_sim.pools.settings import PoolSettings
from lapis_sim.scenario import Scenario, parse_setting
from lapis_sim.scheduling import registry
from lapis_sim.settings import plugins
from lapis_sim.settings.functions import Function
from lapis_sim.settings.typed import Settings, hints_of
from lapis_sim.support.errors import InputError

Texts = dict[str, str]
#: They run code, or write to files and sockets
_FORBIDDEN = ("monitors", "processes", "monitoring")
#: An optional table is there only if one of its keys is, so these are kept even at their defaults
_ANCHORS = ("grid.model", "workload.access.pattern")
_OWN_SECTION = ("format", "filled_in", "pools", "scheduler", *_FORBIDDEN)


class Field(NamedTuple):
    key: str
    default: str = ""
    unit: str = ""
    choices: tuple[str, ...] = ()
    #: Whether what is typed is the value itself, and not TOML
    is_text: bool = False


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("Infinity", "inf")


def _text(value: Any) -> str:
    if isinstance(value, list | tuple) and len(value) == 1 and isinstance(value[0], str):
        value = value[0]
    if value is None or value is msgspec.NODEFAULT or value in ((), [], {}):
        return ""
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    return value if isinstance(value, str) else _toml(msgspec.to_builtins(value))


def _fields(key: str, kind: Any, default: Any) -> Iterator[Field]:
    if get_origin(kind) in (Union, types.UnionType):
        kinds = [each for each in get_args(kind) if each is not types.NoneType]
        kinds = [each for each in kinds if each != Function]  # a form can only name one
        kind = kinds[0] if len(kinds) == 1 else Any
    if isinstance(kind, type) and issubclass(kind, Settings):
        for field in msgspec.structs.fields(kind):
            if key or field.name not in _OWN_SECTION:
                child = f"{key}.{field.name}".removeprefix(".")
                yield from _fields(child, hints_of(kind)[field.name], field.default)
        return
    unit = ""
    if get_origin(kind) is Annotated:
        kind, *notes = get_args(kind)
        unit = "".join((getattr(note, "extra", None) or {}).get("unit", "") for note in notes)
    choices = get_args(kind) if get_origin(kind) is Literal else ("true", "false") * (kind is bool)
    yield Field(key, _text(default), unit, choices, kind is str)


def sections(texts: Texts) -> dict[str, list[Field]]:
    """The scheduler's fields follow its name, and each pool that is mentioned has its own."""
    fields = [Field("scheduler.name", "by the trace", "", (*registry.BUILT_IN, *registry.GRID))]
    with suppress(InputError):
        factory = registry.find_scheduler(texts.get("scheduler.name", ""))
        for name, taken in plugins.parameters(factory, supplied=1).items():
            fields += _fields(f"scheduler.{name}", taken.kind, taken.default)
    fields = [*_fields("", Scenario, None), *fields]
    pools = dict.fromkeys(key.split(".")[1] for key in texts if key.startswith("pools."))
    for name in [*pools, "new" + "_" * sum(name.startswith("new") for name in pools)]:
        fields += _fields(f"pools.{name}", PoolSettings, None)
    known = {field.key for field in fields}
    found: dict[str, list[Field]] = {"run": [], "workload": [], "scheduler": []}
    for field in [*fields, *(Field(key) for key in texts if key not in known)]:
        parts = field.key.split(".")
        name = ".".join(parts[: 2 if parts[0] == "pools" else 1]) if parts[1:] else "run"
        found.setdefault(name, []).append(field)
    return found


def to_scenario(texts: Texts, folder: Path) -> Scenario:
    fields = {field.key: field for section in sections(texts).values() for field in section}
    values = {
        key: text if fields[key].is_text else parse_setting(f"value={text}")[1]
        for key, text in texts.items()
    }
    return _harmless(Scenario.from_dict(values, folder))


def _harmless(scenario: Scenario) -> Scenario:
    if scenario.differing(*_FORBIDDEN):
        raise InputError(f"{', '.join(_FORBIDDEN)}: use the command line for these")
    return scenario


def to_texts(scenario: Scenario, folder: Path) -> Texts:
    """What differs from the defaults."""
    tables = _harmless(scenario).to_dict()
    if any("." in name for name in scenario.pools):
        raise InputError("in the form, a pool's name cannot have a dot")
    seeds = {f"pools.{name}.file": "" for name in scenario.pools}
    seeds["scheduler.name"] = tables["scheduler"].get("name", "")
    texts = {}
    for section in sections(
        seeds | {f"scheduler.{k}": "" for k in tables["scheduler"] if k != "name"}
    ).values():
        for field in section:
            value: Any = tables
            for part in field.key.split("."):
                value = value.get(part) if isinstance(value, Mapping) else None
            if (text := _text(value)) and (text != field.default or field.key in _ANCHORS):
                texts[field.key] = text.removeprefix(f"{folder}/")
    return texts
