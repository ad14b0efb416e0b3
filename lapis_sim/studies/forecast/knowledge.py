"""What was known of a record at an instant."""

from math import inf, isnan, nan

from lapis_sim.model.trace import Trace
from lapis_sim.workload.span import recorded_times

#: What only the end of a job tells
_OUTCOMES = ("runtime", "removal", "recorded_end", "still_pending", "cpu_time", "lost_time")
#: Holds whose ends only the record tells
_HOLDS = ("recorded_hold", "held_as_recorded")


def last_instant(record: Trace) -> float:
    """That of the snapshot, or else the last that the record shows."""
    if not isnan(record.known_until):
        return record.known_until
    columns = record.column("submit"), *recorded_times(record)
    return max(time for column in columns for time in column if time < inf)


def known_at(record: Trace, instant: float, since: float = -inf) -> Trace:
    """The record as it would have been written then, less the jobs that had left before `since`."""
    starts, ends, left = recorded_times(record)
    submits, pauses = record.column("submit"), record.column("requeue_delay")
    rows = [
        row
        for row, submit in enumerate(submits)
        # A further attempt has the submit of the first.
        if submit <= instant and left[row] >= since
        if not (row and pauses[row] >= 0 and left[row - 1] > instant)
    ]
    known = record.subset(rows)
    known.members, known.known_until = {}, instant
    unended = {new: old for new, old in enumerate(rows) if left[old] > instant}
    for name in known.numbers:
        if name in _OUTCOMES or name.startswith("used:") or name == "failed":
            known.enter(name, dict.fromkeys(unended, nan))
    known.enter("open", dict.fromkeys(unended, 1.0))
    known.retract("removed_jobs_run_until_removal", unended)
    for row, old in unended.items():
        runs = starts[old] <= instant < ends[old]
        known.numbers["recorded_start"][row] = starts[old] if runs else nan
        if not runs:
            _forget_turn(known, row, instant)
    _forget_holds(known, instant)
    return known


def _forget_turn(known: Trace, row: int, instant: float) -> None:
    known.enter("recorded_wait", {row: nan})
    if known.numbers["recorded_arrival"][row] > instant:
        known.numbers["recorded_arrival"][row] = inf
    for name in _HOLDS:
        if known.numbers["submit"][row] + known.number(name, row) > instant:
            known.numbers[name][row] = inf


def _forget_holds(known: Trace, instant: float) -> None:
    recorded, known.holds = known.holds, {}
    for place, submit in (
        zip(known.places(), known.column("submit"), strict=True) if recorded else ()
    ):
        age = instant - submit
        begun = (hold for hold in recorded.get(place, ()) if hold.start <= age)
        if holds := [hold if hold.end <= age else hold._replace(end=inf) for hold in begun]:
            known.holds[place] = holds
