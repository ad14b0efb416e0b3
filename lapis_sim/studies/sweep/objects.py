"""A scheduler or figure that is given as an object: what travels to workers, and its identity.

The identity is a digest of what travels, with each function's source in place of its code. So it
has the values that a factory, a `partial` or a notebook supplied, and lacks the rest of a script.
"""

import ast
import hashlib
import inspect
import io
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import CodeType, ModuleType
from typing import Any, TypeVar

import cloudpickle

from lapis_sim.scheduling.registry import name_of
from lapis_sim.studies.sweep.definitions import definition_of
from lapis_sim.studies.sweep.imports import Environment, Reach
from lapis_sim.studies.sweep.libraries import is_standard
from lapis_sim.studies.sweep.mentions import mentions_in
from lapis_sim.studies.sweep.sources import Source, digest_of
from lapis_sim.studies.sweep.task import Factory
from lapis_sim.support.errors import InputError

#: What Python notes in a class, and which says nothing of what it does
_BOOKKEEPING = frozenset({"_abc_impl", "__firstlineno__", "__slotnames__"})


def pack(factory: Any, what: str, number: int, environment: Environment) -> tuple[Factory, Source]:
    """The number tells it from the sweep's other objects, should its source not do so."""
    is_named = isinstance(factory, partial) or hasattr(factory, "__qualname__")
    name = name_of(factory if is_named else type(factory))
    reach, module = Reach(environment), _module_of(factory)
    if module and _is_library(module, environment):
        reach.add_named_module(module.__name__)
        module = None
    with _by_value(module):
        try:
            pickled = cloudpickle.dumps(factory)
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(f"{what} {name} cannot be sent to a worker: {error}") from None
        description = _Description(reach)
        description.dump(factory)  # type: ignore[no-untyped-call]
    source = reach.source(name, hashlib.sha256(description.buffer.getvalue()).digest())
    assert source is not None
    if description.doubt:
        source = source._replace(digest=digest_of(source.digest, number), doubt=description.doubt)
    return Factory(name, pickled), source


def _module_of(factory: Any) -> ModuleType | None:
    while isinstance(factory, partial):
        factory = factory.func
    return sys.modules.get(getattr(factory, "__module__", ""))


def _is_library(module: ModuleType, environment: Environment) -> bool:
    """Whether workers can be expected to have it."""
    name, path = module.__name__, getattr(module, "__file__", None)
    if name.partition(".")[0] == "lapis_sim":
        return True
    return path is not None and (is_standard(name, path) or environment.installed.holds(path))


def _package_of(code: CodeType) -> str:
    """Where its relative imports start. `inspect.getmodule` fails beside namespace packages."""
    modules = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
    home = next((each for each in modules if each.get("__file__") == code.co_filename), {})
    return home.get("__package__") or ""


@contextmanager
def _by_value(module: ModuleType | None) -> Iterator[None]:
    if module is None or module.__name__ in cloudpickle.list_registry_pickle_by_value():
        yield
        return
    cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        cloudpickle.unregister_pickle_by_value(module)


class _Description(cloudpickle.Pickler):
    """A pickle that is the same in each process, and is never loaded.

    What a worker would import to load the real one, or to run it, is added to `reach`.
    """

    def __init__(self, reach: Reach) -> None:
        self.buffer = io.BytesIO()
        super().__init__(self.buffer)  # type: ignore[no-untyped-call]
        self.doubt: str | None = None
        self._reach = reach

    def persistent_id(self, value: Any) -> Any:
        if type(value) is str:
            self._reach.add_text(value)
            return sys.intern(value)  # a pickle shows which equal texts are one object
        if type(value) in (set, frozenset) and all(type(each) is str for each in value):
            return type(value).__name__, sorted(value)  # their order differs between processes
        return repr(value) if isinstance(value, TypeVar) else None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            return str, (value.co_qualname, self._source_of(value))
        if inspect.isfunction(value) and (value.__module__ or "").startswith("namedtuple_"):
            return str, (value.__qualname__, value.__defaults__)  # made from the class's fields
        reduced = super().reducer_override(value)  # type: ignore[no-untyped-call]
        if reduced is NotImplemented:
            self._add_home(value)
        elif isinstance(value, type) and len(reduced) > 2:
            # In place of cloudpickle's form, which has a random number for each class.
            members = [item for item in vars(value).items() if item[0] not in _BOOKKEEPING]
            return type, (value.__qualname__, type(value), value.__bases__), members
        return reduced

    def _add_home(self, value: Any) -> None:
        if inspect.ismodule(value):
            self._reach.add_module(value.__name__)
        elif callable(value) and hasattr(value, "__name__"):
            self._reach.add_module(getattr(value, "__module__", None) or type(value).__module__)

    def _source_of(self, code: CodeType) -> str | None:
        if code.co_qualname.startswith("__create_fn__."):  # made from a dataclass's fields
            return None
        if (definition := definition_of(code)) is None:
            self.doubt = f"the source of {code.co_qualname} is missing, or edited since its import"
            return None
        self._reach.add_mentions(mentions_in(definition), _package_of(code), code.co_qualname)
        return ast.unparse(definition)
