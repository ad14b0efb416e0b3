"""Entering copies of jobs into a trace, tied to each other as their originals are."""

from array import array
from collections.abc import Collection, Sequence
from functools import partial
from itertools import count
from math import nan
from typing import NamedTuple

from lapis_sim.model.trace import Trace
from lapis_sim.support.values import Value
from lapis_sim.workload.growth.bundles import Bundle
from lapis_sim.workload.growth.names import Names, with_names

#: What happened to the original says nothing of a copy
_RECORDED = ("recorded_wait", "recorded_arrival", "recorded_start")
#: The attributes that hold the id or the number of a job
_IDS = ("name", "jobid", "jobidraw", "jobnumber", "precedingjob", "clusterid", "dagmanjobid")


class Copy(NamedTuple):
    bundle: Bundle
    #: Which of the bundle's copies it is, from 1
    number: int
    #: In seconds
    shift: float


def enter(trace: Trace, copies: Sequence[Copy], dropped: Collection[int]) -> None:
    """Add the copies and remove the dropped rows, in order of submit."""
    submits, names = trace.numbers["submit"], Names(trace)
    rows = [(submits[row], 0, row) for row in range(len(trace)) if row not in dropped]
    rows += [(submits[row] + shift, n, row) for bundle, n, shift in copies for row in bundle.rows]
    rows.sort()
    # A copy's record lies so many times this past its original's.
    records = 1 + int(max(trace.numbers["record"]))
    _copy_ties(trace, copies, records, names.stride)
    strides = {"record": records, "clusterid": names.stride}
    strides |= dict.fromkeys(("array", "heterogeneous"), _past_numbers(trace))
    trace.take([row for _, _, row in rows])
    if not copies:
        return
    numbers, labels = trace.numbers, trace.labels
    numbers["submit"] = array("d", [time for time, _, _ in rows])
    numbers["copy"] = array("d", [number for _, number, _ in rows])
    copied = [(row, number) for row, (_, number, _) in enumerate(rows) if number]
    for name in numbers.keys() & {*strides, *_RECORDED}:
        column, stride = numbers[name], strides.get(name, nan)
        for row, number in copied:
            column[row] += number * stride
    originals = labels["copy_of"] = [""] * len(trace)
    raw, after = labels.get("raw_id"), labels.get("after")
    for row, number in copied:
        originals[row], trace.ids[row] = trace.ids[row], names.of(trace.ids[row], number)
        if raw:
            raw[row] = names.of(raw[row], number)
        if after and after[row]:
            after[row] = with_names(after[row], partial(names.of, copy=number))
    _read_as_originals(trace, records, names)


def _past_numbers(trace: Trace) -> int:
    columns = (trace.numbers.get(name, ()) for name in ("array", "heterogeneous"))
    return 1 + int(max((n for column in columns for n in column if n >= 0), default=0))


def _copy_ties(trace: Trace, copies: Sequence[Copy], records: int, stride: int) -> None:
    """Holds, and the records of DAGs and job factories, which the trace keeps by their places."""
    if not (trace.holds or trace.members):
        return
    places, nowhere = trace.places(), count(-1, -1)
    # Skipped records may lie where the copies are to go.
    trace.holds = {place: holds for place, holds in trace.holds.items() if place[1] < records}
    trace.members = {
        place if place[1] < records else (0, next(nowhere)): member
        for place, member in trace.members.items()
    }
    for bundle, number, shift in copies:
        own = {row: (places[row][0], places[row][1] + number * records) for row in bundle.rows}
        for row, place in own.items():
            if holds := trace.holds.get(places[row]):
                trace.holds[place] = list(holds)
        for member, of in bundle.members:
            trace.members[(0, next(nowhere)) if of is None else own[of]] = member._replace(
                cluster=member.cluster + number * stride,
                dag=member.dag and member.dag + number * stride,
                submit=member.submit + shift,
                start=member.start + shift,
                end=member.end + shift,
            )


def _read_as_originals(trace: Trace, records: int, names: Names) -> None:
    """A copy's attributes are read from its original's record."""
    if (read := trace.read_attributes) is None:
        return

    def renamed(value: Value, record: float) -> Value:
        if record < records or not value:
            return value
        if isinstance(value, str):
            return names.of(value, int(record // records))
        return value + int(record // records) * names.stride if type(value) is int else value

    def read_with_copies(trace: Trace, wanted: list[str]) -> dict[str, list[Value]]:
        own, originals = trace.numbers["record"], Trace()
        originals.ids = trace.ids
        originals.numbers["file"] = trace.numbers["file"]
        originals.numbers["record"] = array("d", [record % records for record in own])
        columns = read(originals, wanted)
        for name in columns.keys() & _IDS:
            columns[name] = list(map(renamed, columns[name], own))
        return columns

    trace.read_attributes = read_with_copies
