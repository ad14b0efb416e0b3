"""Jobs with HTCondor's attribute names: histories, and LAPIS's tables and JSON."""

from collections.abc import Sequence
from math import isnan, nan

from lapis_sim.core import limits
from lapis_sim.core.errors import InputError
from lapis_sim.core.resources import KIB, MIB
from lapis_sim.formats.file_lists import read_file_lists
from lapis_sim.formats.job_records import JobRecords
from lapis_sim.formats.records import Batch

COLUMNS = frozenset(
    "name owner qdate requestcpus requestmemory requestdisk requestwalltime remotewallclocktime "
    "memoryusage diskusage_raw remotesyscpu remoteusercpu clusterid procid "
    "deadline relativedeadline "
    "requestgpus lastremotewallclocktime acctgroupuser jobstartdate jobcurrentstartdate".split()
)
#: What orders a submitter's jobs under the `htcondor` scheduler
_ORDERING = "prejobprio1 prejobprio2 jobprio postjobprio1 postjobprio2 clusterid procid".split()
_NOT_NAMED = frozenset({"cpus", "memory", "disk", "walltime", "runtime", "time"})


def condor_jobs(batch: Batch, before: int) -> JobRecords:
    # A few ads may lack what others have, but a first batch without these is no trace.
    wall_names = [n for n in ("RemoteWallClockTime", "LastRemoteWallClockTime") if n in batch]
    if not before and not ("QDate" in batch and wall_names):
        lacking = "RemoteWallClockTime" if "QDate" in batch else "QDate"
        raise InputError.at(batch.path, batch.lines[0], f"the jobs have no {lacking}")
    jobs = JobRecords(
        _ids(batch, before), _first_text(batch, "AcctGroupUser", "AccountingGroup", "Owner")
    )
    numbers = jobs.numbers
    wall = batch.numbers(wall_names[0] if wall_names else "RemoteWallClockTime")
    jobs.positive(wall, "wall-clock time", limits.TIME)
    if len(wall_names) == 2:
        last = batch.numbers("LastRemoteWallClockTime")
        jobs.assumed["jobs_run_for_last_attempt_only"] = [
            index for index, time in enumerate(last) if 0 < time < wall[index]
        ]
        wall = [time if time > 0 else total for time, total in zip(last, wall, strict=True)]
    numbers["runtime"] = jobs.within(wall, "RemoteWallClockTime", limits.TIME)
    submit = batch.times("QDate")
    if isnan(sum(submit)):
        jobs.skip([index for index, time in enumerate(submit) if isnan(time)], "no QDate")
    for index in [index for index, time in enumerate(submit) if time > limits.TIME]:
        batch.fault(index, "QDate", f"{submit[index]:.0f}", "is too large; give it in seconds")
    numbers["submit"] = jobs.within(submit, "QDate", limits.TIME)
    _read_requests(batch, jobs)
    _read_usage(batch, numbers)
    if "Inputfiles" in batch:
        jobs.inputs = read_file_lists(batch, "Inputfiles")
    if "Deadline" in batch or "RelativeDeadline" in batch:
        numbers["deadline"] = _deadlines(batch, submit)
    if "Outputfiles" in batch:
        outputs = read_file_lists(batch, "Outputfiles")
        numbers["output"] = [
            sum(file.used for file in files) if files else nan for files in outputs
        ]
    for name in _ORDERING:
        if name in batch and (values := batch.numbers_if_all_are(name)):
            numbers[name] = values
    if started := [n for n in ("JobCurrentStartDate", "JobStartDate") if n in batch]:
        numbers["recorded_wait"] = [
            start - time if start >= time else nan
            for start, time in zip(batch.times(started[0]), submit, strict=True)
        ]
    return jobs


def _deadlines(batch: Batch, submits: Sequence[float]) -> list[float]:
    """In seconds after the submit."""
    times = zip(batch.times("Deadline"), batch.numbers("RelativeDeadline"), submits, strict=True)
    deadlines = [relative if isnan(date) else date - submit for date, relative, submit in times]
    for index in [index for index, span in enumerate(deadlines) if span < 0 or span > limits.TIME]:
        cause = "s after the submit; for a duration, use the column RelativeDeadline"
        deadlines[index] = batch.fault(index, "the deadline lies", f"{deadlines[index]:g}", cause)
    return deadlines


def _read_requests(batch: Batch, jobs: JobRecords) -> None:
    numbers = jobs.numbers
    cores = jobs.within(batch.numbers("RequestCpus"), "RequestCpus", limits.CORES)
    cores = jobs.request(cores, "RequestCpus")
    if not all(cores):
        jobs.assumed["jobs_given_one_core"] = [i for i, count in enumerate(cores) if not count]
        cores = [count or 1.0 for count in cores]
    numbers["cores"] = cores
    numbers["pieces"] = [1.0] * len(batch)
    if "Pieces" in batch and (pieces := batch.numbers_if_all_are("Pieces")):
        numbers["pieces"] = [
            n if n > 1 and n.is_integer() and not count % n else 1.0
            for n, count in zip(pieces, cores, strict=True)
        ]
    memory = batch.numbers("RequestMemory")
    if isnan(sum(memory)):
        jobs.assumed["jobs_without_memory_request"] = [i for i, m in enumerate(memory) if isnan(m)]
    numbers["memory"] = jobs.request(memory, "RequestMemory", MIB)
    numbers["disk"] = jobs.request(batch.numbers("RequestDisk"), "RequestDisk", KIB)
    numbers["limit"] = batch.numbers("RequestWalltime")
    for name in batch.names:
        resource = name.removeprefix("request")
        if resource == name or not resource.isalnum() or resource in _NOT_NAMED:
            continue
        # Some, such as RequestedChroot, are text and no resource.
        if amounts := batch.numbers(name) if resource == "gpus" else batch.numbers_if_all_are(name):
            numbers[f"request:{resource}"] = jobs.request(amounts, name)
            if f"{resource}usage" in batch:
                numbers[f"used:{resource}"] = batch.numbers(f"{resource}usage")


def _read_usage(batch: Batch, numbers: dict[str, Sequence[float]]) -> None:
    if "MemoryUsage" in batch:
        numbers["used:memory"] = [used * MIB for used in batch.numbers("MemoryUsage")]
    if disk := [name for name in ("DiskUsage_RAW", "DiskUsage") if name in batch]:
        numbers["used:disk"] = [used * KIB for used in batch.numbers(disk[0])]
    if "RemoteUserCpu" in batch:
        times = zip(batch.numbers("RemoteUserCpu"), batch.numbers("RemoteSysCpu"), strict=True)
        numbers["cpu_time"] = [user + system if system > 0 else user for user, system in times]


def _ids(batch: Batch, before: int) -> Sequence[str]:
    ids = batch.texts("name")
    if "ClusterId" in batch and not all(ids):
        numbered = zip(ids, batch.texts("ClusterId"), batch.texts("ProcId"), strict=True)
        ids = [
            name or (f"{cluster}.{proc}" if proc else cluster) for name, cluster, proc in numbered
        ]
    return ids if all(ids) else [name or str(n) for n, name in enumerate(ids, before + 1)]


def _first_text(batch: Batch, *names: str) -> Sequence[str]:
    texts: Sequence[str] = [""] * len(batch)
    for name in names:
        if name in batch and not all(texts):
            texts = [
                first or second for first, second in zip(texts, batch.texts(name), strict=True)
            ]
    return texts
