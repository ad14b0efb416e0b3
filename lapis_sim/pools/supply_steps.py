"""A pool's `supply`, from a file or the scenario, as steps on the run's clock."""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import tzinfo
from itertools import pairwise
from math import isnan
from pathlib import Path
from typing import NamedTuple

from lapis_sim.formats.dates import Dates, zone_if_named
from lapis_sim.formats.supply_tables import UNIX_TIMES, Size, SupplyTable, read_supply, spelled_time
from lapis_sim.pools.settings import SupplyRow
from lapis_sim.running.context import Context
from lapis_sim.settings.typed import Seconds, convert
from lapis_sim.support.errors import InputError, excerpt
from lapis_sim.support.units import duration

#: Dates that miss the trace by more are taken to be of another calendar
_FAR = 366 * 86400.0


class Steps(NamedTuple):
    #: `drones` or `cores`
    unit: str
    #: Rising, from 0
    times: list[float]
    amounts: list[float]


def steps_of(pool: str, supply: str | Sequence[SupplyRow], context: Context) -> Steps:
    key, trace = f"pools.{pool}.supply", context.trace
    zone = zone_if_named(trace.timezone)
    if isinstance(supply, str):
        table, source, place = read_supply(Path(supply), pool, zone), supply, "line"
    else:
        table, source, place = _inline(supply, key, zone), key, "row"
    sizes = [size for size in table.sizes if not isnan(size.amount)]
    if not sizes:
        raise InputError(f"{source}: no row has a number of {table.unit}")
    warnings = context.recorder.warnings
    if gaps := len(table.sizes) - len(sizes):
        warnings.append(f"{key}: {gaps:,} rows have no {table.unit}, so the size before them holds")
    is_dated = any(size.time > UNIX_TIMES for size in sizes)
    sizes = sorted(
        size._replace(time=size.time - trace.epoch) if size.time > UNIX_TIMES else size
        for size in sizes
    )
    for one, other in pairwise(sizes):
        if one.time == other.time and one.amount != other.amount:
            first, second = sorted((one.line, other.line))
            hint = "; if the clocks went back then, give workload.timezone" * (
                is_dated and not zone
            )
            raise InputError(f"{source}: {place}s {first} and {second} differ at one time{hint}")
    late, early = sizes[0].time, context.last_submit - sizes[-1].time
    if is_dated and max(late - context.last_submit, -sizes[-1].time) > _FAR:
        raise InputError(
            f"{source}: its dates are over a year from the trace's; give seconds of the run, "
            "or move the trace with workload.start_date"
        )
    if late > 0:
        warnings.append(f"{key} begins {duration(late)} into the run; its first size holds before")
    if is_dated and early > 0:
        warnings.append(f"{key} ends {duration(early)} before the last submit; its last size holds")
    sizes = sizes[max(bisect_right(sizes, 0.0, key=lambda size: size.time) - 1, 0) :]
    times = [0.0, *(size.time for size in sizes[1:])]
    return Steps(table.unit, times, [size.amount for size in sizes])


def _inline(rows: Sequence[SupplyRow], key: str, zone: tzinfo | None) -> SupplyTable:
    if len({row.cores is None for row in rows}) > 1:
        raise InputError(f"{key} has `drones` in some rows and `cores` in others")
    texts = [str(row.time).strip() for row in rows]
    dates, sizes = Dates(zone, lambda: texts), []
    for number, (row, text) in enumerate(zip(rows, texts, strict=True), 1):
        try:
            time = spelled_time(text, dates)
        except ValueError as error:
            raise InputError(f"{key}: the time {excerpt(text)} {error}") from None
        seconds: float = convert(text if time is None else time, Seconds, f"{key}.time")
        sizes.append(Size(seconds, row.cores or row.drones or 0.0, number))
    return SupplyTable("drones" if rows[0].cores is None else "cores", sizes)
