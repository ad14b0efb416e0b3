"""Finding users' classes by name, and building them from scenario settings."""

import importlib
import importlib.machinery
import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, get_type_hints
from zlib import crc32

import msgspec

from lapis_sim.settings.typed import convert_table, hints_of
from lapis_sim.support.errors import InputError, suggest

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_T = TypeVar("_T")
_GROUP_PREFIX = "lapis_sim."
#: How the name of a module begins that was loaded as `file.py:name`
FILE_MODULE_PREFIX = "lapis_sim_user_"
_BUILT_IN_ONLY = ContextVar("built_in_only", default=False)


@contextmanager
def built_in_only() -> Iterator[None]:
    """Within this, in this thread, a scenario cannot load code."""
    before = _BUILT_IN_ONLY.set(True)
    try:
        yield
    finally:
        _BUILT_IN_ONLY.reset(before)


def load(name: str, what: str, built_in: Mapping[str, str] | None = None) -> Any:
    """The object called `name`: built in, an entry point, `module:name` or `file.py:name`.

    Entry points are in the group `lapis_sim.{what}s`.
    """
    built_in = built_in or {}
    target = built_in.get(name.lower(), name)
    if _BUILT_IN_ONLY.get() and name.lower() not in built_in:
        hint = suggest(name, built_in)
        raise InputError(f"{name!r} is no built-in {what}, and no code is loaded here; {hint}")
    if ":" not in target:
        from importlib.metadata import entry_points

        installed = entry_points(group=f"{_GROUP_PREFIX}{what}s")
        if name in installed.names:
            return installed[name].load()
        hint = suggest(name, [*built_in, *sorted(installed.names)])
        raise InputError(f"unknown {what} {name!r}; {hint} (or give MODULE:NAME or FILE.py:NAME)")
    place, _, attribute = target.rpartition(":")
    module = _import_file(Path(place)) if place.endswith(".py") else _import_module(place)
    if not hasattr(module, attribute):
        public = [known for known in vars(module) if not known.startswith("_")]
        raise InputError(f"{place} has no {attribute!r}; {suggest(attribute, public)}")
    return getattr(module, attribute)


def entry_points_by_name() -> dict[str, list["EntryPoint"]]:
    """Those that `load` could mean by a name, whatever it is asked for."""
    from importlib.metadata import entry_points

    installed = entry_points()
    found: dict[str, list[EntryPoint]] = {}
    for group in sorted(each for each in installed.groups if each.startswith(_GROUP_PREFIX)):
        for entry_point in installed.select(group=group):
            found.setdefault(entry_point.name, []).append(entry_point)
    return found


def load_subclass(
    name: str, what: str, base: type[_T], built_in: Mapping[str, str], key: str = ""
) -> type[_T]:
    """As `load`. A refusal names the scenario's `key`, if one is given."""
    found = load(name, what, built_in)
    if not (isinstance(found, type) and issubclass(found, base)):
        subject = f"{key}:" if key else f"the {what}"
        raise InputError(f"{subject} {name} is not a subclass of lapis_sim.{base.__name__}")
    return found


def name_of(code: Any) -> str:
    """The name under which `load` finds a class or function again."""
    if isinstance(code, partial):  # not its function's name, which would load without the values
        return f"{name_of(code.func)}.<partial>"
    file = getattr(sys.modules.get(code.__module__), "__file__", None)
    from_file = code.__module__ == "__main__" or code.__module__.startswith(FILE_MODULE_PREFIX)
    place = Path(file).resolve() if file and from_file else code.__module__
    return f"{place}:{code.__qualname__}"


@contextmanager
def _searching(folder: Path) -> Iterator[None]:
    # Removing a second entry would take out the first, and so change what later imports find.
    is_added = str(folder) not in sys.path
    if is_added:
        sys.path.append(str(folder))
    try:
        yield
    except SyntaxError as error:
        raise InputError.at(error.filename or "", error.lineno, error.msg) from None
    finally:
        if is_added:
            sys.path.remove(str(folder))


def _import_module(name: str) -> Any:
    if not all(part.isidentifier() for part in name.split(".")):
        raise InputError(f"{name!r} is neither a module nor a .py file")
    with _searching(Path.cwd()):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            raise InputError(f"cannot import {name!r}: {error}") from None


def _import_file(path: Path) -> Any:
    if not path.is_file():
        raise InputError.at(path, None, "no such file")
    # Run afresh each time, so that no run sees what an earlier one left in the module.
    name = f"{FILE_MODULE_PREFIX}{crc32(bytes(path.resolve())):08x}"
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, None))
    module.__file__ = str(path)
    sys.modules[name] = module
    with _searching(path.parent):
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


class Parameter(NamedTuple):
    kind: Any
    default: Any


@lru_cache(64)
def _declared_by(function: Callable[..., Any]) -> tuple[dict[str, Any], list[inspect.Parameter]]:
    hints = get_type_hints(function, include_extras=True)
    return hints, list(inspect.signature(function).parameters.values())


def parameters(factory: Callable[..., Any], supplied: int) -> dict[str, Parameter]:
    """The settings that a class takes: its keyword arguments after the first `supplied` ones.

    Through `**settings` it takes those of its base classes too, and those of a `Settings` table
    with which that is annotated.
    """
    functions = [factory]
    if isinstance(factory, type):
        bases = factory.__mro__[:-1]
        functions = [vars(base)["__init__"] for base in bases if "__init__" in vars(base)]
        supplied += 1
    found: dict[str, Parameter] = {}
    for function in functions:
        if not inspect.isfunction(function):
            break
        hints, listed = _declared_by(function)
        positional = [p for p in listed if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        for parameter in positional[supplied:] + [p for p in listed if p.kind is p.KEYWORD_ONLY]:
            default = parameter.default
            implied: Any = type(default) if isinstance(default, bool | str) else None
            if type(default) in (int, float):
                implied = int | float
            kind = hints.get(parameter.name, implied or Any)
            found.setdefault(parameter.name, Parameter(kind, default))
        further = [p.name for p in listed if p.kind is p.VAR_KEYWORD]
        if not further:
            break
        for table in getattr(hints.get(further[0]), "__metadata__", ()):
            for name, default in msgspec.structs.asdict(table()).items():
                found.setdefault(name, Parameter(hints_of(table)[name], default))
    return found


def settings_for(
    factory: Callable[..., Any], given: Mapping[str, Any], key: str, supplied: int = 1
) -> dict[str, Any]:
    """Check settings against what the class takes, and return them as keyword arguments."""
    taken = parameters(factory, supplied)
    settings = convert_table(given, {name: p.kind for name, p in taken.items()}, key)
    for name, parameter in taken.items():
        if parameter.default is inspect.Parameter.empty and name not in settings:
            raise InputError(f"{key}.{name} is missing")
    return settings
