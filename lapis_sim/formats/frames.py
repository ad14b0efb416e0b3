"""From a Polars or pandas frame, or from dictionaries, to a copy that `column_files` reads.

Neither library is imported here: whoever has a frame has imported its library.
"""

import os
import sys
from collections.abc import Iterable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import chain
from math import isfinite, isnan
from typing import Any
from uuid import UUID

import msgspec

from lapis_sim.formats.column_files import OPENING
from lapis_sim.formats.columns import letters
from lapis_sim.support.copies import Copy, hold
from lapis_sim.support.errors import InputError, excerpt

Cells = dict[str, list[Any]]

#: sacct's readers take these as sacct spells them, and not as seconds
_CLOCKED = frozenset("elapsed timelimit totalcpu cputime suspended".split())
#: The keys of a scenario's pool, and the columns of a pool table that say the same
_POOL_COLUMNS = {
    "count": "Count",
    "nodes": "Count",
    "cores": "TotalSlotCpus",
    "site": "sitename",
}
#: These would change the schedule or the cost, and no machine has them for itself
_OF_WHOLE_POOLS = frozenset(
    "speed price dynamic lifetime boot_delay boot_failure idle_timeout mtbf repair_time downtimes "
    "idle_watts busy_watts supply controller init partitionable ignore_resources".split()
)


def copy_of(table: Any, what: str) -> Copy:
    """`what` is "jobs" or "pool"."""
    try:
        columns = _without_repeats(_columns(table))
        if not any(columns.values()):
            raise InputError("there are no rows")
        if what == "pool":
            columns = _as_pool_table(columns)
        lines = map(_encoded, columns.keys(), columns.values())
        return hold(what, b"%s{\n%s\n}}\n" % (OPENING.encode(), b",\n".join(lines)))
    except InputError as error:
        joint = ", " if str(error).startswith("row ") else ": "
        raise InputError(f"the {what} in memory{joint}{error}") from None


def _encoded(name: str, cells: list[Any]) -> bytes:
    try:
        return msgspec.json.encode({name: cells})[1:-1]
    except UnicodeEncodeError:
        raise InputError(f"{excerpt(name)} has text that is not valid Unicode") from None


def _is(value: Any, library: str, *kinds: str) -> bool:
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, k) for k in kinds))


def is_frame(value: Any) -> bool:
    return _is(value, "polars", "DataFrame", "LazyFrame") or _is(value, "pandas", "DataFrame")


def _columns(table: Any) -> Iterable[tuple[str, list[Any]]]:
    if _is(table, "pandas", "DataFrame"):
        levels = [name for name in table.index.names if name is not None and name not in table]
        series = [(name, table.index.get_level_values(name).to_series()) for name in levels]
        return [(str(n), _of_pandas(str(n), each)) for n, each in [*series, *table.items()]]
    if is_frame(table):
        return [(each.name, _of_polars(each)) for each in table.lazy().collect()]
    if isinstance(table, Mapping):
        if not all(map(_is_list, table.values())):
            return _columns([table])
        if len(set(map(len, table.values()))) > 1:
            raise InputError("its columns differ in length")
        return [(str(name), _plain(str(name), list(cells))) for name, cells in table.items()]
    if not all(issubclass(kind, Mapping) for kind in set(map(type, table))):
        row = next(n for n, each in enumerate(table, 1) if not isinstance(each, Mapping))
        raise _at(row, f"expected a dictionary, not {excerpt(table[row - 1])}")
    table = [row if type(row) is dict else dict(row) for row in table]  # a ClassAd ignores case
    names = dict.fromkeys(chain.from_iterable(table))
    return [(str(name), _plain(str(name), [row.get(name) for row in table])) for name in names]


def _at(row: int, cause: str) -> InputError:
    return InputError(f"row {row} (counted from 1): {cause}")


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or len(getattr(value, "shape", ())) == 1


def _of_polars(series: Any) -> list[Any]:
    """Times are converted by the library, which is many times faster than cell by cell."""
    kind = type(series.dtype).__name__
    if kind == "Datetime" and series.dtype.time_zone:
        series = series.dt.epoch("us") / 1e6
    elif kind == "Datetime":
        series = series.dt.to_string("%Y-%m-%dT%H:%M:%S%.6f").str.strip_suffix(".000000")
    elif kind == "Duration" and _takes_seconds(series.name):
        series = series.dt.total_microseconds() / 1e6
    return _plain(series.name, series.to_list())


def _of_pandas(name: str, series: Any) -> list[Any]:
    pandas, numpy = sys.modules["pandas"], sys.modules["numpy"]
    if isinstance(series.dtype, pandas.DatetimeTZDtype):
        series = (series - pandas.Timestamp(0, tz="UTC")).dt.total_seconds()
    elif isinstance(series.dtype, numpy.dtype) and series.dtype.kind == "M":
        texts = numpy.datetime_as_string(series.to_numpy(), unit="us").tolist()
        return [None if text == "NaT" else text.removesuffix(".000000") for text in texts]
    elif series.dtype.kind == "m" and _takes_seconds(name):
        series = series.dt.total_seconds()
    return _plain(name, series.tolist())


def _takes_seconds(name: str) -> bool:
    return letters(name) not in _CLOCKED and letters(name) != "timelimitraw"


def _plain(name: str, cells: list[Any]) -> list[Any]:
    """The column in JSON's types. Whole numbers are floats in pandas once one is missing."""
    kinds = set(map(type, cells)) - {type(None), int, bool}
    if kinds == {str}:
        return [None if cell == "" else cell for cell in cells] if "" in cells else cells
    if not kinds or (kinds == {float} and isfinite(sum(filter(None, cells)))):
        plain = cells
    else:
        plain = []
        for cell in cells:
            try:
                plain.append(_cell(cell, name))
            except (TypeError, RecursionError):
                cause = f"{name} {excerpt(cell)} is no number, text, time or list of them"
                raise _at(len(plain) + 1, cause) from None
    if kinds and all(cell.is_integer() for cell in plain if type(cell) is float):
        return [int(cell) if type(cell) is float else cell for cell in plain]
    return plain


def _cell(value: Any, name: str) -> Any:
    if value is None or type(value) in (int, bool):
        return value
    if _is(value, "classad2", "ExprTree", "Value"):  # its `Undefined` is a number otherwise
        text = value.name.lower() if isinstance(value, Enum) else str(value)
        return None if text == "undefined" else f"/Expr({text})/"
    if isinstance(value, Enum):
        return _cell(value.value, name)
    if isinstance(value, float | Decimal):
        number = float(value)
        return number if isfinite(number) else None if isnan(number) else str(number)
    if isinstance(value, str | os.PathLike | UUID):
        return str(value) or None
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, datetime):
        return value.isoformat() if value.utcoffset() is None else value.timestamp()
    if isinstance(value, date):
        return f"{value.isoformat()}T00:00:00"
    if isinstance(value, time):  # a duration such as 01:00:00, which a CSV reader took for this
        return value.isoformat()
    if isinstance(value, timedelta):
        return _duration(value.total_seconds(), name)
    if _is(value, "numpy", "generic"):
        is_time = value.dtype.kind in "mM"  # in nanoseconds, its `item` is a bare number
        return _cell((value.astype(f"{value.dtype.kind}8[us]") if is_time else value).item(), name)
    if isinstance(value, Mapping):  # a Polars struct has the fields of all rows
        items = ((str(key), _cell(item, "")) for key, item in value.items())
        return {key: item for key, item in items if item is not None}
    if isinstance(value, set | frozenset):
        return sorted((_cell(item, "") for item in value), key=str)
    if _is_list(value):
        return _by_name([_cell(item, "") for item in value], name)
    raise TypeError


def _duration(seconds: float, name: str) -> float | str:
    if _takes_seconds(name) or seconds < 0:
        return seconds
    if letters(name) not in _CLOCKED:
        return seconds / 60
    minutes, rest = divmod(seconds, 60)
    clock = f"{minutes // 1440:.0f}-{minutes // 60 % 24:02.0f}:{minutes % 60:02.0f}:{rest:09.6f}"
    return clock.removesuffix(".000000")


def _by_name(items: list[Any], name: str) -> Any:
    """A list of files with their sizes, as the table by name that LAPIS has."""
    are_named = items and all(isinstance(item, dict) and "name" in item for item in items)
    if are_named and letters(name) in ("inputfiles", "outputfiles", "inputs"):
        return {item.pop("name"): item for item in items}
    return items


def _without_repeats(columns: Iterable[tuple[str, list[Any]]]) -> Cells:
    """Dictionaries may spell one name in several ways, as ClassAds do."""
    spellings: dict[str, str] = {}
    found: Cells = {}
    for name, cells in columns:
        name = spellings.setdefault(name.strip().lower(), name.strip())
        if name in found:
            pairs = list(zip(found[name], cells, strict=True))
            if any(None not in pair for pair in pairs):
                raise InputError(f"the column {excerpt(name)} appears twice")
            cells = [second if first is None else first for first, second in pairs]
        found[name] = cells
    return found


def _as_pool_table(columns: Cells) -> Cells:
    """A frame with `cores` has the names and units of a scenario's pool."""
    named = {name.lower(): cells for name, cells in columns.items()}
    if "cores" not in named or "totalslotcpus" in named:
        return columns
    if whole := sorted(_OF_WHOLE_POOLS & named.keys()):
        raise InputError(
            f"{whole[0]} holds for a whole pool; give a frame for each value, and set it as in "
            f'settings={{"pools.pool.{whole[0]}": ...}}'
        )
    rows = len(named["cores"])
    table = [(_POOL_COLUMNS.get(name, name), cells) for name, cells in named.items()]
    for nested, prefix in ("resources", "TotalSlot"), ("attributes", ""):
        if nested in named:
            inner = _columns([each or {} for each in named[nested]])
            table = [column for column in table if column[0] != nested]
            table += [(prefix + name, cells) for name, cells in inner]
    return {"Count": [1] * rows} | _without_repeats(table)
