"""When sacct's jobs arrived, how long they ran, and which of them never did."""

from collections.abc import Sequence
from functools import partial
from math import inf, isnan, nan

from lapis_sim.formats.job_records import JobRecords, first_positive
from lapis_sim.formats.job_times import (
    Times,
    across_clock_changes,
    run_times,
    skip_unset,
    unset_starts,
)
from lapis_sim.formats.records import Batch
from lapis_sim.formats.sacct_cells import counts, durations
from lapis_sim.formats.sacct_steps import Steps
from lapis_sim.support import bounds

_NOT_ENDED = frozenset("PENDING RUNNING SUSPENDED PD R S".split())
_STILL_OPEN = "it had not ended when sacct ran"
#: A job that seems to run so long past its limit has ended without the database's knowledge
_RUNAWAY = 86400.0


def read_times(
    batch: Batch, jobs: JobRecords, states: list[str], steps: Steps, as_submitted: bool
) -> Sequence[float]:
    """Returns the submits. The column `submit` has the times at which the jobs became eligible."""
    times = Times(*map(batch.times, ("Submit", "Eligible", "Start", "End")))
    first = ("Submit", times.submits) if "Submit" in batch else ("Eligible", times.eligible)
    batch.refuse_day_counts(*first)
    elapsed = took = run_times(batch, partial(_elapsed, batch), times)
    if "Suspended" in batch:
        paused = durations(batch, "Suspended")
        took = [a + b if b > 0 else a for a, b in zip(elapsed, paused, strict=True)]
        if batch.keeps_open:
            jobs.numbers["suspended"] = paused
    submits, eligible, starts, ends = across_clock_changes(batch, jobs, times, took)
    open_ended = [i for i, end in enumerate(ends) if isnan(end)] if "End" in batch else []
    open_ended += [index for index, state in enumerate(states) if state in _NOT_ENDED]
    arrivals = [
        submit if isnan(time) or time < submit or time > start > submit else time
        for submit, time, start in zip(submits, eligible, starts, strict=True)
    ]
    jobs.submits = submits if "Eligible" in batch else None
    runtime = [
        took if took >= 0 else end - start
        for took, start, end in zip(elapsed, starts, ends, strict=True)
    ]
    limits = jobs.numbers["limit"] = _limits(batch)
    instant: set[int] = set()
    if as_submitted or batch.keeps_open:
        submits = first_positive(submits, arrivals)
        never = jobs.may_not_have_run = _never_started(batch, states, arrivals, starts, runtime)
        starts = [nan if index in never else start for index, start in enumerate(starts)]
        for index in never:
            runtime[index] = 0.0
        instant = {index for index, time in enumerate(runtime) if time == 0}
        jobs.numbers["limit"] = [limit if limit > 0 else nan for limit in limits]
        for index in never if not as_submitted else ():
            if ends[index] < arrivals[index]:  # it was cancelled before its begin time
                arrivals[index] = submits[index]
        times = Times(submits, eligible, starts, ends)
        (_add_queue_times if as_submitted else _add_removals)(
            batch, jobs, times, arrivals, open_ended
        )
        kept = {i for i in open_ended if runtime[i] >= 0 and not runtime[i] > limits[i] + _RUNAWAY}
        open_ended = [index for index in open_ended if index not in kept]
        if batch.keeps_open:
            _add_open(batch, jobs, times, took, kept)
    jobs.skip(open_ended, _STILL_OPEN)
    skip_unset(jobs, arrivals, starts)
    steps.skip_by_time(jobs, starts if "Start" in batch else arrivals, runtime)
    jobs.numbers["runtime"] = jobs.positive(runtime, "run time", bounds.TIME, instant)
    jobs.numbers["submit"] = jobs.positive(arrivals, "submit time", bounds.TIME)
    jobs.numbers["recorded_wait"] = [
        start - time if start >= time else nan for start, time in zip(starts, arrivals, strict=True)
    ]
    return submits


def _elapsed(batch: Batch) -> Sequence[float]:
    written = durations(batch, "Elapsed")
    if "ElapsedRaw" not in batch or batch.is_renamed("elapsed"):
        return written
    return first_positive(batch.numbers("ElapsedRaw"), written)


def _limits(batch: Batch) -> Sequence[float]:
    limits = durations(batch, "Timelimit")
    if "TimelimitRaw" in batch and not batch.is_renamed("timelimit"):
        return first_positive([60 * n for n in counts(batch, "TimelimitRaw")], limits)
    return limits


def _never_started(
    batch: Batch,
    states: Sequence[str],
    arrivals: Sequence[float],
    starts: Sequence[float],
    runtime: Sequence[float],
) -> set[int]:
    """Older releases give a job that was cancelled while pending its End as its Start."""
    never = set(unset_starts(arrivals, starts))
    if not (without_time := [index for index, time in enumerate(runtime) if not time > 0]):
        return never
    nodes, held = batch.texts("NodeList"), batch.texts("AllocTRES")
    for index in without_time:
        has_nodes = held[index] or nodes[index] not in ("", "None assigned")
        is_pending = states[index] in ("PENDING", "PD") or nodes[index] == "None assigned"
        is_cancelled = states[index] in ("CANCELLED", "CA", "DEADLINE", "DL") and not has_nodes
        if is_pending or is_cancelled or ("Start" in batch and isnan(starts[index])):
            never.add(index)
    return never


def _add_open(
    batch: Batch, jobs: JobRecords, times: Times, took: Sequence[float], unended: set[int]
) -> None:
    """The columns that `workload.unended` settles."""
    ends = [end for index, end in enumerate(times.ends) if index not in unended]
    reached = [times.starts[index] + took[index] for index in unended]
    stamps = (t for t in (*times.submits, *ends, *reached) if 0 < t <= bounds.TIME)
    jobs.numbers |= {"queued": times.submits, "seen": [max(stamps, default=0.0)] * len(batch)}
    if unended:
        jobs.numbers["open"] = [1.0 if index in unended else nan for index in range(len(batch))]
    running = unended - jobs.may_not_have_run
    jobs.labels["hosts"] = [text * (i in running) for i, text in enumerate(batch.texts("NodeList"))]


def _is_ineligible(batch: Batch, times: Times, index: int) -> bool:
    return "Eligible" in batch and not times.eligible[index] >= times.submits[index]


def _add_removals(
    batch: Batch, jobs: JobRecords, times: Times, arrivals: Sequence[float], open_ended: list[int]
) -> None:
    """Read as recorded, a job that never started was in the queue too."""
    removals, holds = [nan] * len(batch), [nan] * len(batch)
    for index in jobs.may_not_have_run - set(open_ended):
        removals[index] = times.ends[index] - arrivals[index] if times.ends[index] > 0 else inf
    for index in jobs.may_not_have_run:
        if _is_ineligible(batch, times, index):
            holds[index] = inf
        elif times.eligible[index] > arrivals[index]:
            holds[index] = times.eligible[index] - arrivals[index]
    for name, column in ("removal", removals), ("recorded_hold", holds):
        if not all(map(isnan, column)):
            jobs.numbers[name] = column


def _add_queue_times(
    batch: Batch, jobs: JobRecords, times: Times, arrivals: Sequence[float], open_ended: list[int]
) -> None:
    submits = times.submits
    jobs.numbers["held_as_recorded"] = [a - b for a, b in zip(arrivals, submits, strict=True)]
    until = [end - submit for end, submit in zip(times.ends, submits, strict=True)]
    for index in open_ended:
        until[index] = inf
    never_ran, never_eligible = [nan] * len(batch), [nan] * len(batch)
    for index in jobs.may_not_have_run:
        never_ran[index] = 1.0
        if _is_ineligible(batch, times, index):
            never_eligible[index] = 1.0
    jobs.numbers |= {
        "queued_until": until,
        "never_ran": never_ran,
        "never_eligible": never_eligible,
    }
