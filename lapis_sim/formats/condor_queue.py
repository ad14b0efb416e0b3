"""The ads of jobs that had not ended, as `condor_q` lists them."""

from collections.abc import Sequence
from math import inf, isnan, nan

from lapis_sim.formats.job_records import JobRecords, first_positive
from lapis_sim.formats.records import Batch
from lapis_sim.support import bounds

_HELD = 5
#: Running, transferring output and suspended
_ON_A_SLOT = (2, 6, 7)
_STARTS = "JobCurrentStartDate", "ShadowBday", "EnteredCurrentStatus", "JobStartDate"
_STAMPS = "QDate", "JobCurrentStartDate", "EnteredCurrentStatus", "CompletionDate", "ServerTime"
#: A node is in the queue only when its parents have ended
_NOT_OF_THE_QUEUE = """
    jobs_run_for_last_attempt_only jobs_with_holds_not_simulated jobs_with_dependencies_not_followed
""".split()


def read_open(batch: Batch, jobs: JobRecords, unended: Sequence[int]) -> None:
    """Adds the columns that `workload.unended` settles. Earlier attempts are forgotten."""
    numbers, submits = jobs.numbers, jobs.numbers["submit"]
    stamps = (time for name in _STAMPS for time in batch.times(name) if 0 < time <= bounds.TIME)
    seen = max(stamps, default=0.0)
    numbers |= {"queued": jobs.submits or submits, "seen": [seen] * len(batch)}
    if not unended:
        return
    names = "open runtime recorded_wait lost_time cpu_time recorded_hold held_as_recorded".split()
    own = {name: list(numbers.get(name) or [nan] * len(batch)) for name in names}
    states, hosts = batch.numbers("JobStatus"), [""] * len(batch)
    starts, slots = first_positive(*map(batch.times, _STARTS)), batch.texts("RemoteHost")
    for index in unended:
        own["open"][index], own["runtime"][index] = 1.0, 0.0
        for name in "recorded_wait", "lost_time", "cpu_time":
            own[name][index] = nan
        if states[index] in _ON_A_SLOT:
            start = starts[index] if starts[index] > 0 else seen
            own["recorded_wait"][index] = max(start - submits[index], 0.0)
            hosts[index] = slots[index]
        elif states[index] == _HELD:
            own["recorded_hold"][index] = own["held_as_recorded"][index] = inf
    numbers |= {name: column for name, column in own.items() if not all(map(isnan, column))}
    jobs.labels["hosts"] = hosts
    for name in _NOT_OF_THE_QUEUE:
        jobs.assumed[name] = sorted(set(jobs.assumed.get(name, ())).difference(unended))
    if "JobMaterializeNextProcId" in batch:
        numbers["next_proc"] = batch.numbers("JobMaterializeNextProcId")
        numbers["total_procs"] = batch.numbers("TotalSubmitProcs")


def nodes_to_come(batch: Batch) -> Sequence[float]:
    """For each DAGMan, the nodes that it has yet to submit."""
    counts = map(batch.numbers, ("DAG_NodesUnready", "DAG_NodesReady", "DAG_NodesPrerun"))
    return [sum(count for count in each if count > 0) for each in zip(*counts, strict=True)]
