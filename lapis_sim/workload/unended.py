"""Jobs that had not ended when their record was written.

The readers leave these columns, besides `open`:

- `queued`: the Unix time of the submit itself, where the job may have become eligible later
- `seen`: the last Unix time that the records around it show
- `next_proc`, `total_procs`: how far its job factory has got, and how many jobs it will make
"""

from collections import defaultdict
from collections.abc import Iterable
from math import inf, nan

from lapis_sim.model.trace import Trace
from lapis_sim.support.errors import InputError

#: These count from the submit
_DELAYS = ("begin", "recorded_hold", "held_as_recorded", "removal", "recorded_end")
#: A job that came in the last second of the record is put so much before its end
JUST_BEFORE = 0.5
_MOST_UNMADE = 4_000_000


def open_rows(trace: Trace) -> list[int]:
    return [row for row, flag in enumerate(trace.numbers.get("open", ())) if flag > 0]


def settle_unended(trace: Trace) -> None:
    """Gives the trace its `known_until`, and takes the run times from its open rows."""
    if "seen" not in trace.numbers:
        return
    if "submission" not in trace.labels:
        _split_arrays(trace)
    if open_rows(trace):
        _drop_outdated(trace)
    if open_rows(trace):
        trace.known_until = max(time for time in trace.numbers["seen"] if time >= 0)
        _materialise(trace)
        for row in open_rows(trace):
            trace.numbers["runtime"][row] = nan
            _settle_gates(trace, row)
    count_nodes_to_come(trace)
    for name in "seen", "next_proc", "total_procs":
        trace.numbers.pop(name, None)


def count_nodes_to_come(trace: Trace) -> None:
    """Only a DAG's own file says what they are."""
    counts = (member.nodes_to_come for member in trace.members.values())
    trace.assumptions["dag_nodes_not_yet_submitted"] = sum(counts)


def move_submit(trace: Trace, row: int, time: float) -> None:
    """What the record dates stays at its date."""
    for name in filter(trace.numbers.__contains__, _DELAYS):
        trace.numbers[name][row] += trace.numbers["submit"][row] - time
    trace.numbers["submit"][row] = time


def new_number(trace: Trace, name: str) -> float:
    """One that no row has in a column such as `array`."""
    return 1 + max((each for each in trace.numbers.get(name, ()) if each >= 0), default=-1)


def _split_arrays(trace: Trace) -> None:
    """Read as recorded, the tasks that had not ended still keep to their throttle."""
    from lapis_sim.workload.arrays import split_pending_tasks

    split_pending_tasks(trace)
    arrays: defaultdict[str, list[int]] = defaultdict(list)
    for row in open_rows(trace) if "throttle" in trace.numbers else ():
        if "_" in trace.ids[row]:
            arrays[trace.ids[row].partition("_")[0]].append(row)
    throttles = trace.column("throttle")
    trace.numbers.pop("throttle", None)
    for number, rows in enumerate(arrays.values()):
        if stated := [throttles[row] for row in rows if throttles[row] > 0]:
            _throttle(trace, rows, number, max(stated))
            trace.retract("jobs_with_array_throttle_not_applied", rows)
            # No task is eligible while the throttle is full.
            if any(trace.number("recorded_start", row) > 0 for row in rows):
                trace.enter("recorded_hold", dict.fromkeys(rows, nan))


def _throttle(trace: Trace, rows: Iterable[int], number: float, most: float) -> None:
    trace.enter("array", dict.fromkeys(rows, number))
    trace.enter("throttle", dict.fromkeys(rows, most))


def _drop_outdated(trace: Trace) -> None:
    """Exports of several moments may show one job."""
    names = {trace.ids[row] for row in open_rows(trace)}
    schedds, views = trace.labels.get("schedd"), defaultdict(list)
    is_open, queued, seen = map(trace.column, ("open", "queued", "seen"))
    for row in [row for row, name in enumerate(trace.ids) if name in names]:
        views[schedds[row] if schedds else "", trace.ids[row], queued[row]].append(row)
    outdated: dict[int, str] = {}
    for rows in views.values():
        last = max(rows, key=lambda row: (not is_open[row] > 0, seen[row]))
        outdated |= {
            row: "another record shows the job at a later time"
            for row in rows
            if row != last and is_open[row] > 0
        }
    places = trace.places() if outdated else []
    for row in outdated:
        trace.members.pop(places[row], None)
    trace.leave_out(outdated)


def _settle_gates(trace: Trace, row: int) -> None:
    now, submits = trace.known_until, trace.numbers["submit"]
    if trace.number("begin", row) == inf:
        trace.enter("recorded_hold", {row: inf})
        trace.enter("begin", {row: nan})
    # A date that the record has before it has come is a begin time.
    if now < submits[row] + (delay := trace.number("recorded_hold", row)) < inf:
        trace.enter("begin", {row: delay})
        trace.enter("recorded_hold", {row: nan})
        trace.retract("jobs_held_as_recorded", [row])
    if (arrival := submits[row]) >= now:
        move_submit(trace, row, min(trace.numbers["queued"][row], now - JUST_BEFORE))
        if arrival > now:
            trace.enter("begin", {row: arrival - submits[row]})


def _materialise(trace: Trace) -> None:
    """A factory's further jobs are like its last. They are marked `unmade`, and wait their turn."""
    if "next_proc" not in trace.numbers:
        return
    places, factories = trace.places(), defaultdict(list)
    for row in open_rows(trace):
        if (member := trace.members.get(places[row])) and member.is_factory:
            factories[member.schedd, member.cluster].append(row)
    copies: list[tuple[int, int]] = []
    known = {member[:3] for member in trace.members.values()}
    for number, rows in enumerate(factories.values(), int(new_number(trace, "array"))):
        last = max(rows, key=lambda row: trace.members[places[row]].proc)
        member = trace.members[places[last]]
        first, end = (trace.numbers[name][last] for name in ("next_proc", "total_procs"))
        if len(copies) + end - first > _MOST_UNMADE:
            cause = f"its factory would bring the queue above {_MOST_UNMADE:,} jobs"
            raise InputError(f"job {trace.ids[last]}: {cause}")
        if 0 <= first < end < inf:
            procs = range(int(first), int(end))
            copies += [(last, n) for n in procs if (*member[:2], n) not in known]
        if member.most_queued < inf:
            _throttle(trace, rows, number, member.most_queued)
        if member.most_idle == inf:
            trace.retract("jobs_with_materialise_limit_not_applied", rows)
        for row in rows:
            del trace.members[places[row]]
    made = range(len(trace), len(trace) + len(copies))
    trace.take([*range(len(trace)), *(row for row, _ in copies)])
    for row, (_, proc) in zip(made, copies, strict=True):
        trace.ids[row] = f"{trace.ids[row].partition('.')[0]}.{proc}"
        trace.enter("procid", {row: proc})
        trace.numbers["recorded_arrival"][row] = trace.known_until
        move_submit(trace, row, trace.known_until - JUST_BEFORE)
        if "hosts" in trace.labels:
            trace.labels["hosts"][row] = ""
    for name in "recorded_start", "recorded_wait":
        trace.enter(name, dict.fromkeys(made, nan))
    trace.enter("unmade", dict.fromkeys(made, 1.0))
    trace.assume("jobs_taken_to_be_like_their_factory", made)
    order_factories(trace)


def order_factories(trace: Trace) -> None:
    """A throttle takes its jobs by their rows, and a factory makes them by ProcId."""
    if "array" not in trace.numbers or "procid" not in trace.numbers:
        return
    order, factories = list(range(len(trace))), defaultdict(list)
    for row, number in enumerate(trace.numbers["array"]):
        if number >= 0:
            factories[number].append(row)
    for rows in factories.values():
        for place, row in zip(
            rows, sorted(rows, key=trace.numbers["procid"].__getitem__), strict=True
        ):
            order[place] = row
    trace.take(order)
