"""Settings whose value is a user's function, given by its name or as itself."""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from lapis_sim.settings import plugins
from lapis_sim.support.errors import InputError

Function = Callable[..., Any]


def function_for(key: str, given: str | Function, what: str, *arguments: str) -> Function:
    """Load the function, and check that it takes these arguments, if any are named."""
    if isinstance(given, str) and "<" in given.rpartition(":")[2]:
        raise InputError(f"{key} was a function made in Python, which no name can load: {given}")
    function: Function = plugins.load(given, what) if isinstance(given, str) else given
    name = given if isinstance(given, str) else label_of(given)
    if not callable(function) or isinstance(function, type):
        raise InputError(f"{key}: {name} is not a function")
    if inspect.iscoroutinefunction(function):
        raise InputError(f"{key}: {name} must answer at once, so it cannot be `async`")
    try:
        with suppress(ValueError):  # a built-in function may have no signature
            if arguments:
                inspect.signature(function).bind(*arguments)
    except TypeError:
        raise InputError(f"{key}: {name} must take ({', '.join(arguments)})") from None
    return function


def label_of(function: Any) -> str:
    """The name that loads it again, or else one with `<`, which loads nothing."""
    if inspect.isfunction(function):
        return plugins.name_of(function)
    return f"{type(function).__module__}:<{type(function).__name__} object>"


def stored_name(key: str, function: Any) -> str:
    """A script's own functions have none, since loading one would run the script again."""
    home = getattr(function, "__module__", None) or "__main__"
    found = getattr(sys.modules.get(home), getattr(function, "__qualname__", ""), None)
    if home == "__main__" or found is not function or not inspect.isfunction(function):
        raise InputError(
            f"{key}: a scenario holds a function by its name, as FILE.py:NAME or MODULE:NAME. Give "
            "this one in the settings of run or Simulator, or as a scheduler's keyword: "
            f"functools.partial(EasyScheduler, {key.rpartition('.')[2]}=function)"
        )
    return plugins.name_of(function)
