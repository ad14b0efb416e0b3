"""A span of a trace, which begins with the jobs that were waiting or running then."""

from array import array
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from math import inf, isnan, nan
from operator import add
from typing import NamedTuple

from lapis_sim.formats.dates import read_date, zone_if_named
from lapis_sim.model.past import Past
from lapis_sim.model.trace import Trace, missing
from lapis_sim.settings.typed import Seconds, convert
from lapis_sim.support.errors import InputError

#: A job that runs has passed whatever these hold it for
_GATES = ("begin", "recorded_hold", "held_as_recorded", "requeue_delay")
#: Holds whose ends only the record tells
HOLDS = ("recorded_hold", "held_as_recorded")
#: Where the records say on which machines a job ran
_HOSTS = ("nodelist", "remotehost", "lastremotehost")
#: In the year 9999
_LAST_DATE = 2.534e11


class RecordedTimes(NamedTuple):
    """For each row, in Unix time. NaN stands for a start that the record does not have."""

    starts: Sequence[float]
    #: The end of its run, and when it left the queue; infinite if the record ends before
    ends: Sequence[float]
    left: Sequence[float]


def note_recorded_starts(trace: Trace) -> None:
    """Straight after the reading, while each recorded wait still counts from its job's arrival."""
    arrivals = trace.numbers["recorded_arrival"] = trace.column("submit")[:]
    starts = map(add, arrivals, trace.column("recorded_wait"))
    lost = trace.column("lost_time")
    trace.numbers["recorded_start"] = array(
        "d", [start + time if time > 0 else start for start, time in zip(starts, lost, strict=True)]
    )


def recorded_times(trace: Trace) -> RecordedTimes:
    """A job that ran, but whose record has no start, is taken to have started when it came."""
    submits, runs, removals, is_open = map(trace.column, ("submit", "runtime", "removal", "open"))
    starts, ends, left = trace.column("recorded_start")[:], missing(len(trace)), missing(len(trace))
    for row, start in enumerate(starts):
        if is_open[row] > 0:
            ends[row] = left[row] = inf
            continue
        if isnan(start) and (runs[row] > 0 or isnan(removals[row])):
            start = starts[row] = trace.numbers["recorded_arrival"][row]
        ends[row] = start + runs[row]
        left[row] = ends[row] if isnan(removals[row]) else submits[row] + removals[row]
    return RecordedTimes(starts, ends, left)


def instant_of(trace: Trace, given: float | str, key: str) -> float:
    """The Unix time of a date, or of a number of the trace's own seconds."""
    with suppress(InputError):
        seconds: float = convert(given, Seconds, key)
        return trace.own_zero + seconds
    return read_date(str(given), key, zone_if_named(trace.timezone))


def date_of(trace: Trace, time: float) -> str:
    zone = zone_if_named(trace.timezone) or UTC
    return f"{datetime.fromtimestamp(min(time, _LAST_DATE), zone):%Y-%m-%d %H:%M:%S}"


def dated(trace: Trace, time: float) -> str:
    """An instant in both ways in which it may be given."""
    return f"{date_of(trace, time)} ({time - trace.own_zero:.0f} s)"


def extent(trace: Trace) -> str:
    first, last = (dated(trace, pick(trace.column("submit"))) for pick in (min, max))
    return f"the trace's jobs came from {first} to {last}"


def cut_span(trace: Trace, since: float | str | None, before: float | str | None) -> None:
    """Leaves out the other jobs, and gives a trace with `since` its `origin` and its `past`."""
    if not len(trace):
        return
    submits, reasons = trace.column("submit"), {}
    first = min(submits) if since is None else instant_of(trace, since, "workload.since")
    last = inf if before is None else instant_of(trace, before, "workload.before")
    if since is not None and last <= first:
        raise InputError("workload.before must be later than workload.since")
    if since is not None:
        ended = carry_in(trace, first, [row for row, time in enumerate(submits) if time < first])
        reasons = dict.fromkeys(ended, "it had ended by workload.since")
    reasons |= {row: "not before workload.before" for row, t in enumerate(submits) if t >= last}
    if len(reasons) == len(trace):
        raise InputError(f"no job is in the span of workload.since and .before; {extent(trace)}")
    if min(submits) - first > max(submits) - min(submits) + 366 * 86400:
        raise InputError(f"workload.since is {dated(trace, first)}, but {extent(trace)}")
    trace.span = last - first
    trace.leave_out(reasons)


def carry_in(trace: Trace, instant: float, earlier: Sequence[int]) -> list[int]:
    """Marks those of the earlier rows that wait or run at the instant, and returns the others."""
    starts, ends, left = recorded_times(trace)
    carried = [row for row in earlier if left[row] > instant]
    running = [row for row in carried if starts[row] <= instant < ends[row]]
    has_start = trace.numbers["recorded_start"]
    trace.assume("jobs_taken_to_start_at_their_submit", (r for r in running if isnan(has_start[r])))
    ran = [row for row in earlier if starts[row] <= instant]
    jobs = trace.subset(ran)
    for name, times in ("start", starts), ("end", ends):
        jobs.numbers[name] = array("d", [times[row] - instant for row in ran])
    trace.past = Past(jobs, max(instant - min(trace.column("submit")), 0.0))
    trace.origin = instant
    waited = trace.numbers["waited_before"] = missing(len(trace))
    for row in carried:
        seconds = min(instant, starts[row]) - trace.numbers["recorded_arrival"][row]
        was_eligible = seconds > 0 and all(trace.number(name, row) != inf for name in HOLDS)
        waited[row] = seconds if was_eligible else 0.0
    done = trace.numbers["ran_before"] = missing(len(trace))
    for row in running:
        done[row] = instant - starts[row]
    _open_gates(trace, running)
    _note_hosts(trace, running)
    return [row for row in earlier if left[row] <= instant]


def _open_gates(trace: Trace, running: Sequence[int]) -> None:
    for name in trace.numbers.keys() & _GATES:
        trace.enter(name, dict.fromkeys(running, nan))
    for row in running if "after" in trace.labels else ():
        trace.labels["after"][row] = ""


def _note_hosts(trace: Trace, running: Sequence[int]) -> None:
    names = [name for name in _HOSTS if name in trace.attribute_names]
    if names and running:
        trace.load_attributes(names)
        columns = [trace.attribute(name) or () for name in names]
        hosts = trace.labels.setdefault("hosts", [""] * len(trace))
        for row in running:
            hosts[row] = hosts[row] or next((str(each[row]) for each in columns if each[row]), "")


def count_from_start(trace: Trace) -> None:
    """For the result, whose times all lie within the span."""
    submits, earlier = trace.numbers["submit"], trace.numbers["waited_before"]
    for row in [row for row, seconds in enumerate(earlier) if seconds >= 0]:
        submits[row] = max(submits[row], 0.0)
        if (wait := trace.number("recorded_wait", row)) >= 0:
            trace.numbers["recorded_wait"][row] = max(wait - earlier[row], 0.0)
