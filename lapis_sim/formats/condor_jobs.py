"""Jobs with HTCondor's attribute names: histories, LAPIS's tables and JSON, and mapped tables."""

from collections.abc import Sequence, Set
from math import inf, isnan, nan

from lapis_sim.formats.cells import to_amount, whole_ids
from lapis_sim.formats.file_lists import read_file_lists
from lapis_sim.formats.job_records import JobRecords, first_positive
from lapis_sim.formats.job_times import table_times
from lapis_sim.formats.lookalikes import unknown_columns
from lapis_sim.formats.records import Batch
from lapis_sim.model.resources import KIB, MIB
from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError

COLUMNS = frozenset(
    "name owner qdate requestcpus requestmemory requestdisk requestwalltime remotewallclocktime "
    "memoryusage diskusage_raw remotesyscpu remoteusercpu clusterid procid "
    "deadline relativedeadline jobstatus jobuniverse committedtime completiondate "
    "requestgpus lastremotewallclocktime acctgroupuser jobstartdate jobcurrentstartdate".split()
)
#: A job cannot start before any of these
_RELEASES = ("JobMaterializeDate", "StageInFinish", "DeferralTime")
DATES = (
    "QDate",
    "JobCurrentStartDate",
    "JobStartDate",
    "CompletionDate",
    "EnteredCurrentStatus",
    "LastVacateTime",
    "Deadline",
    "BeginTime",
    *_RELEASES,
)
#: What orders a submitter's jobs under the `htcondor` scheduler
ORDERING = "prejobprio1 prejobprio2 jobprio postjobprio1 postjobprio2 clusterid procid".split()
_NOT_NAMED = frozenset({"cpus", "memory", "disk", "walltime", "runtime", "time"})
_WITHOUT_SLOT = {
    7: "a scheduler universe job, such as DAGMan, holds no slot",
    9: "a grid universe job holds no slot of this pool",
    12: "a local universe job holds no slot",
}
PARALLEL = (8, 11)
REMOVED, COMPLETED = 3, 4
#: MiB; a dynamic slot has the request rounded up to a multiple of this
_MEMORY_STEP = 128
_LABELS = {
    "partition": "Partition",
    "group": "AcctGroup",
    "accounting": "AccountingGroup",
    "nice": "NiceUser",
    "features": "Constraints",
    "reservation": "Reservation",
    "after": "Dependency",
}
#: Attributes that would change the schedule, where a job has one of them
_UNUSED = {
    "jobs_with_dependencies_not_followed": ["DAGParentNodeNames", "Dependency"],
    "jobs_with_holds_not_simulated": ["NumHolds", "HoldReason", "LastHoldReason", "ReleaseReason"],
    "jobs_with_materialise_limit_not_applied": ["JobMaterializeLimit", "JobMaterializeMaxIdle"],
    "jobs_with_concurrency_limits_not_applied": ["ConcurrencyLimits"],
    "jobs_with_speed_not_applied": ["MinSpeed", "MaxSpeed"],
    "jobs_with_group_not_applied": ["AcctGroup"],
    "jobs_with_priority_not_applied": ORDERING[:5],
    "jobs_with_nice_user_not_applied": ["NiceUser"],
    "jobs_with_idle_claim_not_applied": ["KeepClaimIdle"],
    "jobs_with_next_start_delay_not_applied": ["NextJobStartDelay"],
    "jobs_with_suspended_time_as_run_time": ["CumulativeSuspensionTime"],
    "jobs_that_ran_in_another_pool": ["LastRemotePool", "RemotePool"],
}


def condor_jobs(batch: Batch, before: int, may_not_have_run: Set[int] = frozenset()) -> JobRecords:
    # A few ads may lack what others have, but a first batch without these is no trace.
    if not before:
        _refuse_other_table(batch)
    jobs = _identified(batch, before)
    jobs.may_not_have_run = may_not_have_run
    _skip_what_held_no_slot(batch, jobs)
    submit = _read_times(batch, jobs)
    # Seconds may as well count from any moment, but then seldom have long fractions.
    if not before and any(round(time, 3) != time for time in submit if time > 0):
        batch.refuse_day_counts("QDate", submit)
    _read_requests(batch, jobs)
    _read_usage(batch, jobs.numbers)
    numbers = jobs.numbers
    if "Inputfiles" in batch:
        jobs.inputs = read_file_lists(batch, "Inputfiles")
    if "Deadline" in batch or "RelativeDeadline" in batch:
        numbers["deadline"] = _deadlines(batch, submit)
    if "Outputfiles" in batch:
        outputs = read_file_lists(batch, "Outputfiles")
        numbers["output"] = [
            sum(file.used for file in files) if files else nan for files in outputs
        ]
    for name in ORDERING:
        if name in batch and (values := batch.numbers_if_all_are(name)):
            numbers[name] = values
    jobs.labels = {ours: batch.texts(name) for ours, name in _LABELS.items() if name in batch}
    if jobs.sources and any(jobs.sources):
        jobs.labels["schedd"] = jobs.sources
    if "KeepClaimIdle" in batch and (seconds := batch.numbers_if_all_are("KeepClaimIdle")):
        numbers["keep_claim"] = [min(each, bounds.TIME) for each in seconds]
    if "BeginTime" in batch:
        jobs.begin_at(batch.times("BeginTime"))
    for assumption, names in _UNUSED.items():
        jobs.assumed[assumption] = [index for name in names for index in batch.marked(name)]
    return jobs


def _refuse_other_table(batch: Batch) -> None:
    timed = "RemoteWallClockTime" in batch or "LastRemoteWallClockTime" in batch
    timed |= "JobCurrentStartDate" in batch and "CompletionDate" in batch
    if "QDate" not in batch or not (timed or (batch.keeps_open and unended(batch))):
        lacking = "RemoteWallClockTime" if "QDate" in batch else "QDate"
        cause = unknown_columns(list(batch.names), lacking)
        if "TotalSlotCpus" in batch or "cpus_per_node" in batch or "SlotType" in batch:
            cause = "this looks like a pool; give it with --pool"
        raise InputError.at(batch.path, batch.lines[0], cause)


def _identified(batch: Batch, before: int) -> JobRecords:
    ids = batch.texts("name")
    owners = _first_text(batch, "AcctGroupUser", "AccountingGroup", "Owner")
    jobs = JobRecords(ids, owners, has_ids=all(ids))
    if "ClusterId" in batch:
        clusters, procs = (whole_ids(batch.texts(name)) for name in ("ClusterId", "ProcId"))
        numbered = zip(ids, clusters, procs, strict=True)
        ids = [name or (f"{cluster}.{n}" if n else cluster) for name, cluster, n in numbered]
        jobs.has_ids = all(ids)
        if "ProcId" in batch or "GlobalJobId" in batch:
            jobs.sources = [text.partition("#")[0] for text in batch.texts("GlobalJobId")]
    elif batch.is_renamed("name"):  # else 11.0 may be a job of cluster 11
        ids = whole_ids(ids)
    jobs.ids = ids if all(ids) else [name or str(n) for n, name in enumerate(ids, before + 1)]
    return jobs


def _skip_what_held_no_slot(batch: Batch, jobs: JobRecords) -> None:
    if "JobUniverse" in batch and (universes := batch.numbers_if_all_are("JobUniverse")):
        for universe in _WITHOUT_SLOT.keys() & set(universes):
            found = [index for index, each in enumerate(universes) if each == universe]
            jobs.skip(found, _WITHOUT_SLOT[universe])
    jobs.skip(batch.marked("RoutedToJobId"), "it was routed, and its copy is the job that ran")
    if not batch.keeps_open:
        jobs.skip(unended(batch), "it had not ended when the file was written")


def unended(batch: Batch) -> list[int]:
    states = batch.numbers_if_all_are("JobStatus") if "JobStatus" in batch else None
    ended = (REMOVED, COMPLETED)
    return [index for index, state in enumerate(states or ()) if state > 0 and state not in ended]


def _read_times(batch: Batch, jobs: JobRecords) -> Sequence[float]:
    """Returns the submits."""
    submit = batch.times("QDate")
    started = [name for name in ("JobCurrentStartDate", "JobStartDate") if name in batch]
    starts = batch.times(started[0]) if started else ()
    submit, starts, ends, total = table_times(batch, jobs, submit, starts)
    arrivals, lost = submit, _read_run_time(batch, jobs, starts, ends, total)
    if isnan(sum(submit)):
        jobs.skip([index for index, time in enumerate(submit) if isnan(time)], "no QDate")
    for index in [index for index, time in enumerate(submit) if time > bounds.TIME]:
        batch.fault(index, "QDate", f"{submit[index]:.0f}", "is too large; give it in seconds")
    for name in filter(batch.__contains__, _RELEASES):
        # A deferred job takes its slot early, and that time is part of its run time.
        releases = map(min, batch.times(name), starts) if starts else batch.times(name)
        arrivals, jobs.submits = list(map(max, arrivals, releases)), submit
    jobs.numbers["submit"] = jobs.within(arrivals, "QDate", bounds.TIME)
    if starts:
        waits = [start - time for start, time in zip(starts, arrivals, strict=True)]
        for index, seconds in lost.items() if started[0] == "JobCurrentStartDate" else ():
            waits[index] = max(waits[index] - seconds, min(waits[index], 0.0))
        jobs.numbers["recorded_wait"] = [wait if wait >= 0 else nan for wait in waits]
        if lost and batch.keeps_open and len(started) > 1:
            firsts = jobs.numbers["first_start"] = batch.times("JobStartDate")
            jobs.numbers["first_end"] = [
                time + lost.get(index, nan) if time > 0 else nan
                for index, time in enumerate(firsts)
            ]
    elif "WaitTime" in batch:
        jobs.numbers["recorded_wait"] = [w if w >= 0 else nan for w in batch.durations("WaitTime")]
    return arrivals


def _read_run_time(
    batch: Batch,
    jobs: JobRecords,
    starts: Sequence[float],
    ends: Sequence[float],
    total: Sequence[float],
) -> dict[int, float]:
    """The last attempt, and earlier ones whose work was kept. Returns all earlier ones' time."""
    last = total
    if "JobCurrentStartDate" in batch and (ends := _last_ends(batch, starts, ends)):
        spans = [end - start for start, end in zip(starts, ends, strict=True)]
        if "RemoteWallClockTime" not in batch:
            total = last = spans
        elif "NumJobStarts" in batch or "JobStartDate" in batch:
            counts, firsts = batch.numbers("NumJobStarts"), batch.times("JobStartDate")
            last = [
                span if (count > 1 or first < start) and 0 < span < whole else whole
                for span, whole, count, first, start in zip(spans, total, counts, firsts, starts)  # noqa: B905
            ]
    if "LastRemoteWallClockTime" in batch:
        last = first_positive(batch.durations("LastRemoteWallClockTime"), last)
    runtime, earlier = last, {}
    if "CommittedTime" in batch:
        is_known = "LastRemoteWallClockTime" in batch or last is not total
        times = zip(batch.durations("CommittedTime"), last, total, strict=True)
        runtime = [
            kept if own < kept <= whole or (not is_known and 0 < kept < whole) else own
            for kept, own, whole in times
        ]
        last = list(map(min, last, runtime))
    if last is not total:
        earlier = {i: whole - last[i] for i, whole in enumerate(total) if whole > last[i]}
        cut = [index for index in earlier if total[index] > runtime[index]]
        jobs.assumed["jobs_run_for_last_attempt_only"] = cut
        if cut:
            jobs.numbers["lost_time"] = [a - b for a, b in zip(total, runtime, strict=True)]
    jobs.positive(runtime, "wall-clock time", bounds.TIME, but=jobs.may_not_have_run)
    jobs.numbers["runtime"] = jobs.within(runtime, "RemoteWallClockTime", bounds.TIME)
    return earlier


def _last_ends(batch: Batch, starts: Sequence[float], ends: Sequence[float]) -> Sequence[float]:
    """When each last attempt ended, if the file says. A removed job has no CompletionDate."""
    # A removal may come long after the attempt, so only the wall-clock time makes it safe to use.
    if "EnteredCurrentStatus" not in batch or "RemoteWallClockTime" not in batch:
        return ends if "CompletionDate" in batch else ()
    ends = ends or batch.times("CompletionDate")
    if all(end > 0 for end in ends):
        return ends
    times = zip(starts, *map(batch.times, ("LastVacateTime", "EnteredCurrentStatus")), strict=True)
    return first_positive(ends, [left if start < left < end else end for start, left, end in times])


def _deadlines(batch: Batch, submits: Sequence[float]) -> list[float]:
    """In seconds after the submit."""
    times = zip(batch.times("Deadline"), batch.durations("RelativeDeadline"), submits, strict=True)
    deadlines = [relative if isnan(date) else date - submit for date, relative, submit in times]
    for index in [index for index, span in enumerate(deadlines) if span < 0 or span > bounds.TIME]:
        cause = "s after the submit; for a duration, use the column RelativeDeadline"
        deadlines[index] = batch.fault(index, "the deadline lies", f"{deadlines[index]:g}", cause)
    return deadlines


def _requested(batch: Batch, jobs: JobRecords, resource: str, unit: float = 1.0) -> Sequence[float]:
    """In `unit`s. Where the request followed the slot or the usage, what the job was given."""

    def with_letter(text: str) -> float | None:
        return (
            to_amount(text) / unit
            if unit > 1 and text[0].isdigit() and text[-1].isalpha()
            else None
        )

    amounts = batch.numbers(f"Request{resource}", with_letter)
    if varying := batch.reads_slot_or_outcome(f"Request{resource}"):
        names = f"{resource}Provisioned", f"MachineAttr{resource}0"
        given, amounts = first_positive(*map(batch.numbers, names)), list(amounts)
        step = _MEMORY_STEP if resource == "Memory" else 1
        for index, at_first in varying.items():
            most = max(at_first, amounts[index])
            if resource == "Disk" and amounts[index] < given[index]:
                # A slot's disk is whatever was free, which no later snapshot need offer again.
                amounts[index] = min(most, given[index]) if most < inf else amounts[index]
            elif 0 < given[index] < most + step:
                amounts[index] = given[index]
            else:
                jobs.assumed.setdefault("jobs_with_uncertain_request", []).append(index)
                # A static slot, or a claim that was used again, is larger than the request.
                if given[index] > 0:
                    amounts[index] = most
    return amounts


def _read_requests(batch: Batch, jobs: JobRecords) -> None:
    numbers = jobs.numbers
    cores = jobs.within(_requested(batch, jobs, "Cpus"), "RequestCpus", bounds.CORES)
    cores = jobs.request(cores, "RequestCpus")
    if not all(cores):
        jobs.assumed["jobs_given_one_core"] = [i for i, count in enumerate(cores) if not count]
        cores = [count or 1.0 for count in cores]
    memory = _requested(batch, jobs, "Memory", MIB)
    if isnan(sum(memory)):
        jobs.assumed["jobs_without_memory_request"] = [i for i, m in enumerate(memory) if isnan(m)]
    amounts = {
        "cores": cores,
        "memory": jobs.request(memory, "RequestMemory", MIB),
        "disk": jobs.request(_requested(batch, jobs, "Disk", KIB), "RequestDisk", KIB),
    }
    for name in batch.names:
        resource = name.removeprefix("request")
        if resource == name or not resource.isalnum() or resource in _NOT_NAMED:
            continue
        # Some, such as RequestedChroot, are text and no resource.
        if resource == "gpus" or batch.numbers_if_all_are(name):
            amounts[f"request:{resource}"] = jobs.request(_requested(batch, jobs, resource), name)
            if f"{resource}usage" in batch:
                numbers[f"used:{resource}"] = batch.numbers(f"{resource}usage")
    numbers |= amounts
    numbers["limit"] = batch.durations("RequestWalltime")
    _read_pieces(batch, jobs, list(amounts))


def _read_pieces(batch: Batch, jobs: JobRecords, requests: list[str]) -> None:
    numbers = jobs.numbers
    numbers["pieces"] = [1.0] * len(batch)
    if "Nodes" in batch and (nodes := batch.numbers_if_all_are("Nodes")):
        whole = {name: list(numbers[name]) for name in requests if name not in ("memory", "disk")}
        jobs.split_over_nodes(whole, [count if count > 1 else 1.0 for count in nodes])
    if "Pieces" in batch and (pieces := batch.numbers_if_all_are("Pieces")):
        numbers["pieces"] = [
            n if n > 1 and n.is_integer() and not count % n else 1.0
            for n, count in zip(pieces, numbers["cores"], strict=True)
        ]
    hosts = _hosts(batch)
    if hosts and max(hosts) > 1:
        numbers["pieces"] = list(map(max, numbers["pieces"], hosts))
        numbers["hosts"] = hosts
        for name in requests:
            numbers[name] = [each * n for each, n in zip(numbers[name], hosts, strict=True)]


def _hosts(batch: Batch) -> list[float]:
    """A parallel job holds its request on each of so many slots."""
    stated = next(filter(batch.__contains__, ("MaxHosts", "MinHosts", "OrigMaxHosts")), None)
    counts = batch.numbers_if_all_are(stated) if stated else None
    if not counts or counts.count(1.0) == len(counts):
        return []
    parallel = set(batch.marked("WantParallelScheduling"))
    universes = batch.numbers_if_all_are("JobUniverse") or [nan] * len(batch)
    return [
        float(int(count))
        if 1 < count <= bounds.DRONES and (each in PARALLEL or isnan(each) or index in parallel)
        else 1.0
        for index, (count, each) in enumerate(zip(counts, universes, strict=True))
    ]


def _read_usage(batch: Batch, numbers: dict[str, Sequence[float]]) -> None:
    if "MemoryUsage" in batch:
        numbers["used:memory"] = [used * MIB for used in batch.numbers("MemoryUsage")]
    if disk := [name for name in ("DiskUsage_RAW", "DiskUsage") if name in batch]:
        numbers["used:disk"] = [used * KIB for used in batch.numbers(disk[0])]
    if "RemoteUserCpu" in batch:
        times = zip(batch.durations("RemoteUserCpu"), batch.durations("RemoteSysCpu"), strict=True)
        numbers["cpu_time"] = [user + system if system > 0 else user for user, system in times]


def _first_text(batch: Batch, *names: str) -> Sequence[str]:
    texts: Sequence[str] = [""] * len(batch)
    for name in names:
        if name in batch and not all(texts):
            texts = [
                first or second for first, second in zip(texts, batch.texts(name), strict=True)
            ]
    return texts
