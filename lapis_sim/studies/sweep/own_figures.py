"""Figures of the user's own: functions of a result, which sweeps and plans call for each run."""

import re
import shlex
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import partial
from math import isinf, isnan
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal

import msgspec

from lapis_sim.results.figures import Look
from lapis_sim.results.result import Result
from lapis_sim.settings import plugins
from lapis_sim.settings.typed import CodeName, convert
from lapis_sim.studies.sweep.comparison import METRICS
from lapis_sim.support.errors import InputError, LapisError, excerpt

#: The columns that `runs.csv` and `plan.csv` have beside a run's summary
_TAKEN = (
    "case seed procs until status error point jobs_digest jobs_not_run meets stage answer "
    "yearly_cost yearly_cloud_cost purchase_price"
).split()


class OwnFigure(msgspec.Struct, frozen=True):
    """A figure for `sweep` and `plan`: `function(result)` gives a number, or None.

    :param function: a callable, `file.py:name` or `module:name`
    :param unit: any text. Tables and goals convert "s", "B" (bytes) and "share" (of 1, as %)
    :param better: "lower" or "higher"; without it, no case is marked as the best
    :param title: for tables and charts; by default it is made from the name
    """

    function: Any
    unit: str = ""
    better: Literal["lower", "higher"] | None = None
    title: str = ""


def read_figures(given: Any, folder: Path = Path()) -> dict[str, OwnFigure]:
    """From a table by name, or from a list whose items are named after their functions."""
    if isinstance(given, Mapping) and "function" not in given:
        items = list(given.items())
    else:
        items = [(None, each) for each in (given if isinstance(given, list | tuple) else [given])]
    found: dict[str, OwnFigure] = {}
    for name, item in items:
        keys = _keys(item, folder)
        name = str(keys.pop("name", None) or name or _name_of(keys.get("function")))
        if not re.fullmatch(r"[a-z]\w*", name, re.ASCII | re.IGNORECASE):
            raise InputError(
                f"a figure cannot be called {excerpt(name)}; name it with letters, digits and _, "
                'as in figures={"my_figure": ...}'
            )
        if name.lower() in (*METRICS, *_TAKEN, *map(str.lower, found)):
            raise InputError(f"there is a figure or column {name} already; name yours otherwise")
        figure: OwnFigure = convert(keys, OwnFigure, f"figures.{name}")
        if isinstance(function := figure.function, str):
            code: str = convert(function, CodeName, f"figures.{name}", folder)
            figure = msgspec.structs.replace(figure, function=code)
            function = plugins.load(code, "figure")
        if not callable(function):
            raise InputError(f"figures.{name}: {excerpt(figure.function)} is not a function")
        found[name] = figure
    return found


def _keys(item: Any, folder: Path) -> dict[str, Any]:
    if isinstance(item, OwnFigure):
        return msgspec.structs.asdict(item)
    if not isinstance(item, str):
        return dict(item) if isinstance(item, Mapping) else {"function": item}
    # The path may have spaces, and so the keys begin only after the function's name.
    parts = re.fullmatch(r"\s*(.*?\w)((?:\s+\w+=.*)?)\s*", item, re.DOTALL)
    try:
        if parts:
            pairs = [word.split("=", 1) for word in shlex.split(parts[2])]
            return {"function": parts[1]} | dict(pairs)
    except ValueError:
        pass
    example = "'figures.py:night_wait unit=s better=lower'"
    raise InputError(f"a figure reads like {example}, not {excerpt(item)}")


def _name_of(function: Any) -> str:
    if isinstance(function, partial):
        return _name_of(function.func)
    return str(getattr(function, "__name__", function)).rpartition(":")[2]


def looks_of(figures: Mapping[str, OwnFigure]) -> dict[str, Look]:
    return {
        name: Look(each.title or name.replace("_", " ").capitalize(), each.unit, each.better)
        for name, each in figures.items()
    }


def value_of(name: str, function: Callable[[Result], Any], result: Result) -> float | None:
    if name in result.summary:
        raise InputError(f"runs have a figure {name} already; name yours otherwise")
    try:
        value = function(result)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise LapisError(f"the figure {name} failed with {cause}") from error
    if getattr(value, "shape", None) in ((), (1,), (1, 1)):  # of NumPy or Polars
        value = value.item()
    if value is not None and (not isinstance(value, Real | Decimal) or isinf(value)):
        raise InputError(f"the figure {name} must be a finite number, and is {excerpt(value)}")
    if value is None or isnan(value):
        return None
    return int(value) if isinstance(value, Integral) else float(value)
