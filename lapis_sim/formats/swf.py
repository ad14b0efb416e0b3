"""The Standard Workload Format of the Parallel Workloads Archive."""

import re
from functools import partial
from math import nan
from pathlib import Path

from lapis_sim.core import limits
from lapis_sim.core.resources import KIB
from lapis_sim.formats.job_records import JobRecords, TraceFile, all_within
from lapis_sim.formats.records import Batch
from lapis_sim.formats.table import Table

#: The 18 fields, under the names by which expressions and filters know them
FIELDS = (
    "JobNumber SubmitTime WaitTime RunTime AllocatedProcessors AverageCpuTime UsedMemory "
    "RequestedProcessors RequestWalltime RequestedMemory Status Owner Group Executable Queue "
    "Partition PrecedingJob ThinkTime"
).split()
_RECORD = re.compile(r"^[ \t]*\d+(?:([ \t,;])[ \t]*-?[\d.]+){5}", re.MULTILINE)


def find_swf(path: Path, start: str) -> TraceFile | None:
    """The log, if the file starts like one."""
    record = _RECORD.search(start)
    header = start[: record.start()] if record else start
    has_header = re.search(r"^\s*;\s*(Version|MaxProcs|MaxNodes|Computer)\s*:", header, re.M | re.I)
    if record is None and not has_header:
        return None

    def stated(name: str) -> int | None:
        found = re.search(rf"^\s*;\s*{name}\s*:\s*(\d+)", header, re.MULTILINE | re.IGNORECASE)
        return int(found[1]) if found else None

    # The header ends with its last comment; a title before that is passed over with it.
    comments = list(re.finditer(r"^\s*;.*\n?", header, re.MULTILINE))
    skip = header.count("\n", 0, comments[-1].end()) if comments else 0
    separator = record[1].replace("\t", " ") if record else " "
    table = Table(path, FIELDS, skip, separator, comment=";", mark=".")
    to_jobs = partial(_swf_jobs, epoch=float(stated("UnixStartTime") or 0))
    return TraceFile(path, "swf", table.batches, to_jobs, stated("MaxProcs") or stated("MaxNodes"))


def _swf_jobs(batch: Batch, before: int, epoch: float) -> JobRecords:
    owners = batch.texts("Owner")
    if "-1" in owners:
        owners = ["" if owner == "-1" else owner for owner in owners]
    jobs = JobRecords(batch.texts("JobNumber"), owners)
    numbers = jobs.numbers
    numbers["runtime"] = jobs.positive(batch.numbers("RunTime"), "run time", limits.TIME)
    cores = batch.numbers("RequestedProcessors")
    if not min(cores) > 0:
        allocated = batch.numbers("AllocatedProcessors")
        cores = [asked if asked > 0 else got for asked, got in zip(cores, allocated, strict=True)]
    cores = jobs.positive(cores, "number of processors", limits.CORES)
    if not all(map(float.is_integer, cores)):
        cores = jobs.request(cores, "processors")
    numbers["cores"] = numbers["pieces"] = cores
    submit = batch.numbers("SubmitTime")
    if not all_within(submit, 0, limits.TIME):
        unusable = [i for i, time in enumerate(submit) if not 0 <= time <= limits.TIME]
        jobs.skip(unusable, "no valid submit time")
    numbers["submit"] = [time + epoch for time in submit]
    numbers["limit"] = batch.numbers("RequestWalltime")
    numbers["recorded_wait"] = [wait if wait >= 0 else nan for wait in batch.numbers("WaitTime")]
    for column, field, unit in (
        ("memory", "RequestedMemory", KIB),
        ("used:memory", "UsedMemory", KIB),
        ("cpu_time", "AverageCpuTime", 1.0),
    ):
        each = batch.numbers(field)
        if each.count(-1.0) < len(each):
            totals = [v * n * unit if v >= 0 else nan for v, n in zip(each, cores, strict=True)]
            numbers[column] = jobs.request(totals, "memory") if column == "memory" else totals
    return jobs
