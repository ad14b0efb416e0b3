"""Slurm's records that share an id: the attempts of a job, or views of it from several exports."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import pairwise
from math import inf, nan

from lapis_sim.formats.slurm import CUT_SHORT, PREEMPTED
from lapis_sim.model.trace import Trace

#: An id that is submitted again after so many seconds has come round
_LONGEST_PAUSE = 86400.0
#: These count from the submit
_SINCE_SUBMIT = ("queued_until", "held_as_recorded")
#: What holds a job before its first attempt
_GATES = ("begin", "recorded_hold", "requeue_delay", "held_as_recorded")
_HELD = "jobs_held_as_recorded"


def spells(trace: Trace, rows: Iterable[int]) -> list[list[int]]:
    """Rows with one id, by their submits, in a list for each time that the id came round."""
    found: list[list[int]] = []
    left = -inf
    for row in sorted(rows, key=trace.numbers["submit"].__getitem__):
        if trace.numbers["submit"][row] > left + _LONGEST_PAUSE:
            found.append([])
        found[-1].append(row)
        left = max(left, _end(trace, row))
    return found


def _namesakes(trace: Trace) -> Iterator[list[int]]:
    """The rows of each id that has several, by their submits."""
    if len(set(trace.ids)) == len(trace):
        return
    counts, clusters = Counter(trace.ids), trace.labels.get("cluster")
    rows: defaultdict[tuple[str, str, str], list[int]] = defaultdict(list)
    for row, name in enumerate(trace.ids):
        if counts[name] > 1 and trace.labels["submission"][row]:
            rows[clusters[row] if clusters else "", name, trace.owners[row]].append(row)
    for each in rows.values():
        yield from spells(trace, each)


def drop_outdated(trace: Trace) -> None:
    """An earlier export shows a job as pending or running, of which a later one knows more."""
    submits, until, runs = map(trace.column, ("submit", "queued_until", "runtime"))
    outdated: dict[int, str] = {}
    for rows in _namesakes(trace):
        for row in rows:
            same = (other for other in rows if submits[other] == submits[row])
            if until[row] == inf and row != max(same, key=lambda r: (until[r] != inf, runs[r], r)):
                outdated[row] = "another record shows the job at a later time"
    trace.leave_out(outdated)


def follow_requeues(trace: Trace, follows_dependencies: bool, now: float) -> None:
    """A scheduler preempts by itself, so those preempted by `now` go. Others follow in turn."""
    if not (states := trace.labels.get("state")):
        return
    joined = {}
    for rows in _namesakes(trace):
        for before, row in pairwise(rows):
            if states[before] in PREEMPTED and _end(trace, before) <= now:
                _join(trace, before, row)
                joined[before] = "an attempt that was preempted, joined to the job's last"
            elif states[before] in CUT_SHORT and follows_dependencies:
                _follow(trace, before, row)
    trace.leave_out(joined)


def _end(trace: Trace, row: int) -> float:
    number = partial(trace.number, row=row)
    if not 0 <= (until := number("queued_until")) < inf:
        until = max(0.0, number("recorded_wait")) + number("runtime")
    return number("submit") + until


def _move_submit(trace: Trace, before: int, row: int) -> None:
    submits = trace.numbers["submit"]
    for name in _SINCE_SUBMIT:
        trace.numbers[name][row] += submits[row] - submits[before]
    submits[row] = submits[before]


def _enter(trace: Trace, row: int, values: Mapping[str, float]) -> None:
    for name, value in values.items():
        trace.enter(name, {row: value})
    (trace.assume if values["recorded_hold"] > 0 else trace.retract)(_HELD, [row])


def _join(trace: Trace, before: int, row: int) -> None:
    number = trace.number
    _move_submit(trace, before, row)
    sums = {
        "lost_time": max(0.0, number("lost_time", before)) + number("runtime", before),
        "recorded_wait": number("recorded_wait", before) + number("recorded_wait", row),
    }
    _enter(trace, row, sums | {name: number(name, before) for name in _GATES})
    trace.assume("jobs_run_for_last_attempt_only", [row])


def _follow(trace: Trace, before: int, row: int) -> None:
    end = _end(trace, before)
    eligible = trace.number("submit", row) + trace.number("held_as_recorded", row)
    _move_submit(trace, before, row)
    _enter(
        trace, row, {"begin": nan, "recorded_hold": nan, "requeue_delay": max(eligible - end, 0)}
    )
