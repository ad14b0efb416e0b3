"""Predictors by name, with their settings."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lapis_sim.parts.estimates.estimator import Estimator
from lapis_sim.settings import plugins
from lapis_sim.settings.typed import CodeName, convert, normal_key
from lapis_sim.support.errors import InputError

PREDICTOR = "scheduler.estimates"
BUILT_IN = {
    name: f"{__package__}.{place}"
    for name, place in {
        "requested": "estimator:Requested",
        "exact": "estimator:Exact",
        "last-two": "history:LastTwo",
        "last-two-stepped": "history:LastTwoStepped",
        "regression": "regression:Regression",
        "column": "column:FromColumn",
    }.items()
}


def read_choice(given: Any, folder: Path = Path()) -> str | dict[str, Any]:
    """A name, or a table of `name` and settings. The name of a file starts at `folder`."""
    if isinstance(given, Estimator | type):
        raise InputError(
            f"{PREDICTOR} takes a name, such as file.py:Class; give an object to the scheduler, "
            "as in scheduler=functools.partial(EasyScheduler, estimates=MyPredictor())"
        )
    if not isinstance(given, Mapping):
        name: str = convert(given, CodeName, PREDICTOR, folder)
        return name
    table = {normal_key(key): value for key, value in given.items()}
    if "name" in table:
        table["name"] = convert(table["name"], CodeName, f"{PREDICTOR}.name", folder)
    return table


def make_estimator(given: Any) -> tuple[Estimator, dict[str, Any]]:
    """The predictor, and its `name` and all its settings with the defaults filled in."""
    if isinstance(given, Estimator):
        return given, {}
    choice = read_choice(given)
    table = dict(choice) if isinstance(choice, dict) else {"name": choice}
    if "name" not in table and "column" not in table:
        raise InputError(
            f"{PREDICTOR}.name is missing; it is one of {', '.join(BUILT_IN)}, or your own"
        )
    name = table.pop("name", "column")
    kind = plugins.load_subclass(name, "estimator", Estimator, BUILT_IN, PREDICTOR)
    taken = plugins.parameters(kind, supplied=0)
    if table and not taken:
        raise InputError(f"{PREDICTOR}: {name} has no settings, but is given {', '.join(table)}")
    settings = plugins.settings_for(kind, table, PREDICTOR, supplied=0)
    # A user's code may pass other values to its base class, so only its own defaults are known.
    own = inspect.signature(kind).parameters
    defaults = {key: p.default for key, p in taken.items() if key in own}
    return kind(**settings), {"name": name} | defaults | settings
