"""What was known of a record at an instant."""

from collections.abc import Container, Sequence
from math import inf, isnan, nan

from lapis_sim.model.trace import Trace
from lapis_sim.workload.span import HOLDS, recorded_times
from lapis_sim.workload.unended import move_submit

#: What only the end of a job tells
_OUTCOMES = "runtime removal recorded_end still_pending cpu_time lost_time suspended".split()
#: No machine has this name
_UNKNOWN_HOST = "?"


def last_instant(record: Trace) -> float:
    """That of the snapshot, or else the last that the record shows."""
    if not isnan(record.known_until):
        return record.known_until
    columns = record.column("submit"), *recorded_times(record)
    return max(time for column in columns for time in column if time < inf)


def known_at(record: Trace, instant: float, since: float = -inf) -> Trace:
    """The record as it would have been written then, less the jobs that had left before `since`."""
    starts, ends, left = recorded_times(record)
    # A snapshot of this very instant has said who runs and who waits.
    infers = record.known_until != instant
    if infers and "suspended" in record.numbers:  # the run time leaves that out
        ends, left = (_later(times, record.numbers["suspended"]) for times in (ends, left))
    submits = _submits(record) if infers else record.column("submit")
    pauses = record.column("requeue_delay")
    rows = [
        row
        for row, submit in enumerate(submits)
        # A further attempt has the submit of the first.
        if submit <= instant and left[row] >= since
        if not (row and pauses[row] >= 0 and left[row - 1] > instant)
    ]
    _put_in_order(record, rows)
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
        if known.numbers["submit"][row] > instant:
            move_submit(known, row, submits[old])
            known.enter("recorded_hold", {row: inf})
        if not (runs or (infers and _run_first_attempt(known, row, instant))):
            _forget_turn(known, row, instant)
    _forget_holds(known, instant, unended.keys())
    return known


def _later(times: Sequence[float], delays: Sequence[float]) -> list[float]:
    return [time + delay if delay > 0 else time for time, delay in zip(times, delays, strict=True)]


def _submits(record: Trace) -> Sequence[float]:
    """Read as recorded, a job of Slurm comes when it is eligible, but it was held until then."""
    submits = record.column("submit")
    if "eligible" not in record.attribute_names or "submission" in record.labels:
        return submits
    return list(map(min, submits, record.column("queued")))


def _put_in_order(record: Trace, rows: list[int]) -> None:
    """HTCondor's history is in the order of the ends, so the jobs' numbers must break ties."""
    if "clusterid" in record.numbers:
        columns = [record.column(name) for name in ("submit", "clusterid", "procid")]
        schedds = record.labels.get("schedd") or [""] * len(record)
        rows.sort(key=lambda row: (*(max(-inf, each[row]) for each in columns), schedds[row]))


def _run_first_attempt(known: Trace, row: int, instant: float) -> bool:
    """That it would be evicted was not known, and the record names only its last machine."""
    if not known.number("first_start", row) <= instant < known.number("first_end", row):
        return False
    start = known.numbers["recorded_start"][row] = known.numbers["first_start"][row]
    known.enter("recorded_wait", {row: start - known.numbers["recorded_arrival"][row]})
    known.labels.setdefault("hosts", [""] * len(known))[row] = _UNKNOWN_HOST
    return True


def _forget_turn(known: Trace, row: int, instant: float) -> None:
    known.enter("recorded_wait", {row: nan})
    if known.numbers["recorded_arrival"][row] > instant:
        known.numbers["recorded_arrival"][row] = inf
    for name in HOLDS:
        if known.numbers["submit"][row] + known.number(name, row) > instant:
            known.numbers[name][row] = inf


def _forget_holds(known: Trace, instant: float, unended: Container[int]) -> None:
    recorded, known.holds = known.holds, {}
    for row, place in enumerate(known.places() if recorded else ()):
        age = instant - known.numbers["submit"][row]
        begun = (hold for hold in recorded.get(place, ()) if hold.start <= age)
        if row in unended and known.number("last_hold", row) == 0:
            # Only its later removal tells of this hold, and not since when.
            begun = (hold for hold in begun if hold.start > -inf)
        if holds := [hold if hold.end <= age else hold._replace(end=inf) for hold in begun]:
            known.holds[place] = holds
