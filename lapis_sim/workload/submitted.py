"""Slurm's jobs as they were submitted, from the columns that `formats.sacct_submissions` leaves."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress, count
from math import inf, isnan, nan
from operator import sub

from lapis_sim.model.trace import Trace
from lapis_sim.workload.arrays import (
    find_arrays,
    find_throttle,
    leave_out_throttled_time,
    split_pending_tasks,
)
from lapis_sim.workload.requeues import drop_outdated, follow_requeues

#: The seconds that may pass until a scheduling pass sees a new array, and makes it eligible
_UNTIL_SEEN = 4.0
_ID = re.compile(r"([0-9]{1,18})(?:[_+]([0-9]{1,18}))?")
_ONLY_FOR_THIS = ("queued_until", "never_ran", "never_eligible", "stated_begin")


def replay_as_submitted(trace: Trace, follows_dependencies: bool, now: float = inf) -> None:
    """:param now: a forecast's instant; later preemptions and starts tell nothing of a job"""
    numbers = trace.numbers
    held = [delay if delay > 0 else 0.0 for delay in numbers["held_as_recorded"]]
    numbers["submit"] = array("d", map(sub, numbers["submit"], held))
    for row in _marked(trace, "never_eligible"):
        numbers["held_as_recorded"][row] = inf
    _settle_threads(trace)
    split_pending_tasks(trace)
    drop_outdated(trace)
    _end_open_records(trace)
    arrays = find_arrays(trace)
    _settle_throttles(trace, arrays, now)
    _explain_holds(trace, arrays)
    follow_requeues(trace, follows_dependencies, now)
    for rows in find_arrays(trace) if "throttle" in trace.numbers else ():
        if trace.numbers["throttle"][rows[0]] > 0:
            leave_out_throttled_time(trace, rows)
    _remove_those_that_never_ran(trace)
    _put_in_order(trace)
    for name in _ONLY_FOR_THIS:
        del trace.numbers[name]
    for name in "state", "cluster":
        trace.labels.pop(name, None)


def _marked(trace: Trace, name: str) -> list[int]:
    return [row for row, value in enumerate(trace.numbers[name]) if value > 0]


def _settle_threads(trace: Trace) -> None:
    """A node of which a job held an odd number of CPUs does not round them to whole cores."""
    others, names = (trace.labels.pop(name, None) for name in ("without_threads", "nodelist"))
    if others and names:
        held = zip(names, trace.numbers["cores"], trace.numbers["nodes"], strict=True)
        unrounded = {name for name, cpus, nodes in held if name and cpus % 2 and nodes == 1}
        for row in compress(count(), others):
            if names[row] in unrounded:
                trace.labels["submission"][row] = others[row]


def _end_open_records(trace: Trace) -> None:
    """Jobs that were pending when sacct ran compete until the last time that their file shows."""
    until, never_ran = trace.numbers["queued_until"], trace.numbers["never_ran"]
    if "open" in trace.numbers or not (rows := [r for r, t in enumerate(until) if t == inf]):
        return
    names = "file", "submit", "held_as_recorded", "recorded_wait", "runtime"
    files, submits, held, waits, runs = map(trace.column, names)
    last: defaultdict[float, float] = defaultdict(float)
    for row, file in enumerate(files):
        spans = 0.0, until[row], held[row] + waits[row] + runs[row]
        last[file] = max(last[file], submits[row] + max(span for span in spans if span < inf))
    pending = [row for row in rows if never_ran[row] > 0]
    for row in pending:
        until[row] = last[files[row]] - submits[row]
    trace.enter("still_pending", dict.fromkeys(pending, 1.0))
    trace.assume("pending_jobs_removed_at_export", pending)
    trace.assume("running_jobs_ended_at_export", set(rows).difference(pending))


def _settle_throttles(trace: Trace, arrays: Sequence[list[int]], now: float) -> None:
    numbers: dict[int, float] = {}
    throttles: dict[int, float] = {}
    for number, rows in enumerate(arrays):
        numbers |= dict.fromkeys(rows, number)
        if throttle := find_throttle(trace, rows, now):
            throttles |= dict.fromkeys(rows, throttle)
    # Ids such as those of JobIDRaw do not show which jobs are one array.
    unplaced = [
        row
        for row, throttle in enumerate(trace.numbers.pop("throttle"))
        if throttle >= 0 and row not in throttles
    ]
    trace.assume("jobs_with_array_throttle_not_applied", unplaced)
    trace.enter("array", numbers)
    trace.enter("throttle", throttles)


def _explain_holds(trace: Trace, arrays: Iterable[list[int]]) -> None:
    """Gates stand for what made a job eligible late. Where none does, it is held as recorded."""
    held, stated = trace.numbers["held_as_recorded"], trace.numbers["stated_begin"]
    after, throttles = trace.labels.get("after"), trace.column("throttle")
    delays = {row: delay for row, delay in enumerate(held) if delay > 0}
    for rows in arrays:
        first = min(held[row] for row in rows)
        for row in rows:
            # What holds a throttled task longer than the first of its array is the throttle.
            delay = first if throttles[row] > 0 else held[row]
            if delay > _UNTIL_SEEN or stated[row] >= 0:
                delays[row] = delay
            else:
                delays.pop(row, None)
    begins = {}
    knows_eligible = "eligible" in trace.attribute_names
    for row in _marked(trace, "stated_begin"):
        recorded = delays.get(row, 0.0 if knows_eligible else nan)
        has_other_cause = isnan(recorded) or recorded == inf or (after and after[row])
        if stated[row] < inf and has_other_cause:
            begins[row] = stated[row] if isnan(recorded) else min(stated[row], recorded)
        elif recorded > 0:
            begins[row] = recorded
    unexplained = {
        row: delay
        for row, delay in delays.items()
        if delay > 0 and not (stated[row] > 0 or (after and after[row]))
    }
    trace.enter("begin", begins)
    trace.enter("recorded_hold", unexplained)
    trace.assume("jobs_held_as_recorded", unexplained)


def _remove_those_that_never_ran(trace: Trace) -> None:
    until = trace.numbers["queued_until"]
    # Without a date for the removal, such a job is skipped.
    gone = [row for row in _marked(trace, "never_ran") if not trace.number("open", row) > 0]
    times = {row: until[row] if until[row] >= 0 else inf for row in gone}
    trace.enter("removal", times)
    trace.enter("recorded_end", {row: time for row, time in times.items() if time < inf})


def _put_in_order(trace: Trace) -> None:
    """By submit, id and task. The attempts of one job stay in their order."""
    ranks: list[tuple[int, int]] = [(-1, -1)] * len(trace)
    ids = trace.ids
    for row in compress(count(), trace.labels["submission"]):
        if found := _ID.fullmatch(ids[row]):
            ranks[row] = int(found[1]), int(found[2] or 0)
    keys = list(zip(trace.numbers["submit"], ranks, strict=True))
    rows = sorted(range(len(trace)), key=keys.__getitem__)
    if rows != list(range(len(trace))):
        trace.take(rows)
