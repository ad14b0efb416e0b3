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
    if as_submitted:
        submits = first_positive(submits, arrivals)
        never = jobs.may_not_have_run = _never_started(batch, states, arrivals, starts, runtime)
        starts = [nan if index in never else start for index, start in enumerate(starts)]
        for index in never:
            runtime[index] = 0.0
        instant = {index for index, time in enumerate(runtime) if time == 0}
        jobs.numbers["limit"] = [limit if limit > 0 else nan for limit in limits]
        _add_queue_times(batch, jobs, Times(submits, eligible, starts, ends), arrivals, open_ended)
        open_ended = [
            i for i in open_ended if not runtime[i] >= 0 or runtime[i] > limits[i] + _RUNAWAY
        ]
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
        if "Eligible" in batch and not times.eligible[index] >= submits[index]:
            never_eligible[index] = 1.0
    jobs.numbers |= {
        "queued_until": until,
        "never_ran": never_ran,
        "never_eligible": never_eligible,
    }
