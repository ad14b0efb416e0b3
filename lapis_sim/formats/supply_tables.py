"""Tables of how many drones or cores a pool has over time."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import tzinfo
from math import isnan
from pathlib import Path
from typing import NamedTuple

from lapis_sim.formats.cells import to_seconds
from lapis_sim.formats.dates import DATE_LIKE, Dates
from lapis_sim.formats.detect import find_reader, start_of
from lapis_sim.formats.records import Batch
from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError, excerpt, suggest
from lapis_sim.support.units import to_unit

#: What each column may be called
_NAMES = {
    "time": ("time", "timestamp", "datetime", "date", "seconds"),
    "drones": ("drones", "nodes", "machines", "slots", "count", "supply"),
    "cores": ("cores", "cpus", "totalcpus", "procs"),
}
_KNOWN = ("pool", *(name for names in _NAMES.values() for name in names))
#: A number above this, in 1985, is a Unix time
UNIX_TIMES = 5e8
_EXPECTED = "expected a table with the columns time, and drones or cores"


class Size(NamedTuple):
    """One row."""

    #: In seconds of the run, or a Unix time
    time: float
    #: NaN where the measurement has a gap
    amount: float
    line: int


class SupplyTable(NamedTuple):
    #: `drones` or `cores`
    unit: str
    sizes: list[Size]


def spelled_time(text: str, dates: Dates) -> float | None:
    """A duration or a date; None for what can only be a number.

    :raises ValueError: with the cause
    """
    if re.fullmatch(r"\d+:\d\d", text):
        raise ValueError("could be hours or minutes; write it as hh:mm:ss")
    for duration in to_seconds, lambda text: to_unit(text, "s"):
        with suppress(ValueError):
            return duration(text)
    if not DATE_LIKE.search(text):
        return None
    if (time := dates.read(text)) <= UNIX_TIMES:
        raise ValueError("is before 1986; give seconds of the run instead")
    return time


def read_supply(path: Path, pool: str, zone: tzinfo | None) -> SupplyTable:
    """Where a column `pool` names several, only the rows of this one."""
    reader = find_reader(path, start_of(path), _KNOWN)
    if reader is None:
        raise InputError.at(path, 1, _EXPECTED)
    batches: list[Batch] = []
    for batch in reader():
        batches.append(batch)
        if batch.lines[-1] > bounds.SERIES_ROWS:
            raise InputError.at(path, None, f"has more than {bounds.SERIES_ROWS:,} lines")
    if not batches:
        raise InputError.at(path, None, "the table has no rows")
    time, drones, cores = (_column(batches[0], names) for names in _NAMES.values())
    if not (time and (drones or cores)):
        raise InputError.at(path, None, _EXPECTED)
    texts = [_time_texts(batch, time) for batch in batches]
    dates = Dates(zone, lambda: (text for each in texts for text in each))
    by_pool: dict[str, list[Size]] = {}
    for batch, own in zip(batches, texts, strict=True):
        sizes = _sizes(batch, time, own, cores or drones, dates)
        for name, size in zip(batch.texts("pool"), sizes, strict=True):
            by_pool.setdefault(name.lower(), []).append(size)
    if len(by_pool) > 1 and pool.lower() not in by_pool:
        raise InputError.at(path, None, f"no row is of the pool {pool}; {suggest(pool, by_pool)}")
    rows = by_pool.get(pool.lower()) or next(iter(by_pool.values()))
    times = [size.time for size in rows]
    if min(times) > 0 and max(times) - min(times) < 3660:
        batches[0].refuse_day_counts(time, batches[0].numbers_if_all_are(time) or ())
    return SupplyTable("cores" if cores else "drones", list(_past_repeated_hours(rows, dates)))


def _column(batch: Batch, names: Iterable[str]) -> str:
    return next(filter(batch.__contains__, names), "")


def _time_texts(batch: Batch, name: str) -> Sequence[str]:
    """The day and the time of day may have a column each."""
    if name != "time" or "date" not in batch:
        return batch.texts(name)
    pairs = zip(batch.texts("date"), batch.texts(name), strict=True)
    return [f"{day} {time}" if len(time) < 12 else time for day, time in pairs]


def _sizes(batch: Batch, time: str, texts: Sequence[str], amount: str, dates: Dates) -> list[Size]:
    if texts == batch.texts(time):
        times = batch.numbers(time, lambda text: spelled_time(text, dates))
    else:
        times = [_joined(batch, index, text, dates) for index, text in enumerate(texts)]
    sizes = list(map(Size, times, batch.numbers(amount), batch.lines))
    for index, size in enumerate(sizes):
        if isnan(size.time):
            batch.faults.setdefault(index, f"{time} is missing")
        elif abs(size.time) > bounds.TIME:
            batch.fault(index, time, texts[index], "is too large; give seconds, not milliseconds")
        if size.amount < 0 or size.amount > bounds.CORES:
            batch.faults.setdefault(index, f"{amount} cannot be {excerpt(f'{size.amount:g}')}")
    batch.refuse_faults()
    return sizes


def _joined(batch: Batch, index: int, text: str, dates: Dates) -> float:
    try:
        return dates.read(text.strip())
    except ValueError as error:
        return batch.fault(index, "date and time", text, str(error))


def _past_repeated_hours(sizes: list[Size], dates: Dates) -> Iterator[Size]:
    """When the clocks go back, the order of the rows tells which of the two hours is meant."""
    last = -bounds.TIME
    for size in sizes if sizes[0].time <= sizes[-1].time else reversed(sizes):
        if size.time <= last and size.time in dates.repeated:
            size = size._replace(time=dates.repeated[size.time])
        last = size.time
        yield size
