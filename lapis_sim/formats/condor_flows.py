"""What a history says of removals, DAGs and late materialisation."""

from collections.abc import Sequence
from math import inf, isnan, nan

from lapis_sim.formats.condor_jobs import COMPLETED, PARALLEL, REMOVED, condor_jobs, unended
from lapis_sim.formats.condor_queue import nodes_to_come, read_open
from lapis_sim.formats.job_records import JobRecords, first_positive
from lapis_sim.formats.records import Batch
from lapis_sim.model.flows import Member
from lapis_sim.support import bounds

_HELD, _SCHEDULER_UNIVERSE = 5, 7
_FACTORY_LIMITS = "JobMaterializeLimit", "JobMaterializeMaxIdle"
_DAGMAN_LIMITS = "DAGMan_MaxJobs", "DAGMan_MaxIdle"


def history_jobs(batch: Batch, before: int) -> JobRecords:
    removed, in_queue = _removed(batch), unended(batch) if batch.keeps_open else []
    jobs = condor_jobs(batch, before, may_not_have_run={*removed, *in_queue})
    if batch.keeps_open:
        read_open(batch, jobs, in_queue)
    members = _members(batch)
    is_dated = "CompletionDate" in batch or "EnteredCurrentStatus" in batch
    if removed or members or (is_dated and "ClusterId" in batch):
        starts, ends = _last_attempts(batch, jobs)
        if removed:
            _read_removals(batch, jobs, removed, ends)
        submits = jobs.numbers["submit"]
        for index in in_queue:
            ends[index] = nan
        jobs.numbers["recorded_end"] = [end - time for end, time in zip(ends, submits, strict=True)]
        if members:
            _read_members(batch, jobs, members, starts, ends, before)
    if "NumHolds" in batch:
        jobs.numbers["holds"] = _codes(batch, "NumHolds")
    if "ClusterId" in batch and jobs.submits:
        times = zip(jobs.numbers["submit"], jobs.submits, strict=True)
        jobs.numbers["queued_before"] = [arrival - queued for arrival, queued in times]
    return jobs


def _codes(batch: Batch, name: str) -> Sequence[float]:
    return batch.numbers_if_all_are(name) or [nan] * len(batch)


def _removed(batch: Batch) -> list[int]:
    """Less those that had completed, and the node types that a parallel job's first stands for."""
    if "JobStatus" not in batch or REMOVED not in (states := _codes(batch, "JobStatus")):
        return []
    earlier, universes, procs = (
        _codes(batch, name) for name in ("LastJobStatus", "JobUniverse", "ProcId")
    )
    completions = batch.times("CompletionDate")
    return [
        index
        for index, state in enumerate(states)
        if state == REMOVED
        and not (earlier[index] == COMPLETED or (isnan(earlier[index]) and completions[index] > 0))
        and not (universes[index] in PARALLEL and procs[index] > 0)
    ]


def _last_attempts(batch: Batch, jobs: JobRecords) -> tuple[Sequence[float], list[float]]:
    """Their starts and ends; NaN where the record does not show them."""
    starts = batch.times(
        "JobCurrentStartDate" if "JobCurrentStartDate" in batch else "JobStartDate"
    )
    ends = list(batch.times("CompletionDate"))
    if not all(0 < end <= bounds.TIME for end in ends):
        left, runs = batch.times("EnteredCurrentStatus"), jobs.numbers["runtime"]
        for index, state in enumerate(_codes(batch, "JobStatus")):
            ran_until = starts[index] + runs[index] if starts[index] > 0 else nan
            # A job may be removed long after it ran.
            guesses = (left[index], ran_until) if state == COMPLETED else (ran_until, left[index])
            known = (time for time in (ends[index], *guesses) if 0 < time <= bounds.TIME)
            ends[index] = next(known, nan)
    return starts, ends


def _read_removals(batch: Batch, jobs: JobRecords, removed: list[int], ends: list[float]) -> None:
    """The end of each of these jobs becomes its removal."""
    numbers, dates = jobs.numbers, batch.times("EnteredCurrentStatus")
    earlier, submits = _codes(batch, "LastJobStatus"), numbers["submit"]
    removals, holds, runs = [nan] * len(batch), [nan] * len(batch), list(numbers["runtime"])
    for index in removed:
        runs[index] = runs[index] if runs[index] > 0 else 0.0
        if earlier[index] == _HELD:
            ran_for = ends[index] - submits[index] if ends[index] > 0 else 0.0
            # Without a start date, the end of its run is not known from its removal.
            is_known = ends[index] < dates[index]
            holds[index] = (ran_for if is_known else runs[index]) if runs[index] else 0.0
        if 0 < dates[index] <= bounds.TIME:
            ends[index], removals[index] = dates[index], dates[index] - submits[index]
        else:
            ends[index], removals[index] = nan, inf
    numbers |= {"removal": removals, "last_hold": holds, "runtime": runs}


def _members(batch: Batch) -> list[int]:
    found = {index for name in ("DAGManJobId", *_FACTORY_LIMITS) for index in batch.marked(name)}
    if "JobUniverse" in batch and _SCHEDULER_UNIVERSE in (kinds := _codes(batch, "JobUniverse")):
        found.update(index for index, kind in enumerate(kinds) if kind == _SCHEDULER_UNIVERSE)
    return sorted(found)


def _read_members(
    batch: Batch,
    jobs: JobRecords,
    members: list[int],
    last_starts: Sequence[float],
    ends: Sequence[float],
    before: int,
) -> None:
    clusters, procs, dags = map(batch.numbers, ("ClusterId", "ProcId", "DAGManJobId"))
    names, parents = batch.texts("DAGNodeName"), batch.texts("DAGParentNodeNames")
    starts = first_positive(batch.times("JobStartDate"), last_starts)
    factory, dagman = (list(map(batch.numbers, each)) for each in (_FACTORY_LIMITS, _DAGMAN_LIMITS))
    to_come = nodes_to_come(batch)
    for index in members:
        submit, run = jobs.numbers["submit"][index], jobs.numbers["runtime"][index]
        if isnan(submit) or index in batch.faults:
            continue
        is_factory = factory[0][index] > 0 or factory[1][index] > 0
        queued, idle = (each[index] for each in (factory if is_factory else dagman))
        end = ends[index] if ends[index] > 0 else submit + max(0.0, run)
        jobs.members[index] = Member(
            jobs.sources[index] if jobs.sources else "",
            clusters[index] if clusters[index] >= 0 else -1.0 - before - index,
            procs[index] if procs[index] >= 0 else 0.0,
            submit,
            starts[index] if starts[index] > 0 else end - max(0.0, run),
            end,
            dags[index] if dags[index] > 0 else 0.0,
            names[index],
            parents[index],
            queued if 1 <= queued <= bounds.CORES else inf,
            idle if 1 <= idle <= bounds.CORES else inf,
            is_factory,
            0.0 if ends[index] > 0 else to_come[index],
        )
