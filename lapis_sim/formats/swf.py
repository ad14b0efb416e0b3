"""The Standard Workload Format of the Parallel Workloads Archive."""

import re
from bisect import bisect
from collections.abc import Sequence, Set
from functools import cached_property, partial
from math import nan
from pathlib import Path

from lapis_sim.formats.cells import whole_ids
from lapis_sim.formats.columns import letters
from lapis_sim.formats.job_records import JobRecords, TraceFile, all_within
from lapis_sim.formats.records import Batch
from lapis_sim.formats.swf_parts import NO_SUBMIT, PARTS
from lapis_sim.formats.table import Row, Table, split_line
from lapis_sim.model.resources import KIB
from lapis_sim.support import bounds

#: The 18 fields, under the names by which expressions and filters know them
FIELDS = (
    "JobNumber SubmitTime WaitTime RunTime AllocatedProcessors AverageCpuTime UsedMemory "
    "RequestedProcessors RequestWalltime RequestedMemory Status Owner Group Executable Queue "
    "Partition PrecedingJob ThinkTime"
).split()
#: Some logs have fields of their own after the standard's, but two records in a line are a fault
_MOST_FIELDS = 32
_CANCELLED = 5
_RECORD = re.compile(r"^[ \t]*\d+(?:\.0*)?(?:([ \t,;])[ \t]*-?[\d.]+){5}.*", re.MULTILINE)
_HEADER = re.compile(r"^\s*;\s*(Version|MaxProcs|MaxNodes|Computer)\s*:", re.M | re.I)


def _stated(header: str, name: str) -> int | None:
    found = re.search(rf"^\s*;\s*{name}\s*:\s*(\d+)", header, re.MULTILINE | re.IGNORECASE)
    return int(found[1]) if found else None


class _SwfTable(Table):
    @cached_property
    def headers(self) -> dict[int, int | None]:
        """The header lines of logs joined to the first, as far as read, with any start time."""
        return {}

    def _tidy(
        self, lines: Sequence[int], rows: list[Row], faults: dict[int, str]
    ) -> tuple[list[int], list[Row]]:
        for line, row in zip(lines, rows, strict=True):
            if row and self._is_comment(row):
                epoch = _stated(text := " ".join(row), "UnixStartTime")
                if epoch is not None or _HEADER.match(text):
                    self.headers[line] = epoch
        return super()._tidy(lines, rows, faults)


def find_swf(path: Path, start: str) -> TraceFile | None:
    """The log, if the file starts like one."""
    record = _RECORD.search(start)
    header = start[: record.start()] if record else start
    has_header = _HEADER.search(header)
    separator = record[1].replace("\t", " ") if record else " "
    width = len(list(filter(None, split_line(record[0], separator)))) if record else 0
    above = split_line(header.rstrip().rpartition("\n")[2], separator)
    is_named = len(above) >= width and not "".join(above).lstrip().startswith((";", "#"))
    if not has_header and (width < len(FIELDS) or (is_named and not _are_fields(above))):
        return None
    # The header ends with its last comment; a title before that is passed over with it.
    comments = list(re.finditer(r"^\s*;.*\n?", header, re.MULTILINE))
    skip = header.count("\n", 0, comments[-1].end()) if comments else 0
    if is_named and _are_fields(above):
        skip = header.count("\n")
    extra = [f"Field{n}" for n in range(len(FIELDS) + 1, min(width, _MOST_FIELDS) + 1)]
    spare = _MOST_FIELDS - len(FIELDS) - len(extra)
    table = _SwfTable(path, FIELDS + extra, skip, separator, ";", ".", len(FIELDS), spare)
    epoch = _stated(header, "UnixStartTime") or 0
    converter = partial(_SwfJobs, epoch, table.headers)
    procs = _stated(header, "MaxProcs") or _stated(header, "MaxNodes")
    return TraceFile(path, "swf", table.batches, converter, procs=procs, epoch=epoch)


def _are_fields(names: list[str]) -> bool:
    """Whether a line of column names has those of the standard, in its order."""
    starts = "job", "submit", "wait", "run"
    return len(names) >= len(FIELDS) and all(map(str.startswith, map(letters, names), starts))


class _SwfJobs:
    def __init__(self, epoch: int, headers: dict[int, int | None]) -> None:
        self._epoch, self._headers = epoch, headers
        #: The number and the submit in the line before
        self._last = "", nan

    def __call__(self, batch: Batch, before: int) -> JobRecords:
        ids = whole_ids(batch.texts("JobNumber"))
        jobs = JobRecords(ids, _names(batch, "Owner"), sources=[""] * len(batch))
        submit = batch.numbers("SubmitTime")
        if not all_within(submit, 0, bounds.TIME):
            submit = self._with_parts(jobs.ids, submit)
            # A part may get its submit from another, which is further away.
            status = batch.values("Status")
            unusable = [i for i, time in enumerate(submit) if not 0 <= time <= bounds.TIME]
            jobs.skip([index for index in unusable if status[index] not in PARTS], NO_SUBMIT)
            submit = [time if 0 <= time <= bounds.TIME else nan for time in submit]
        self._last = jobs.ids[-1], submit[-1]
        self._place_in_time(batch, jobs, submit)
        _read_requests(batch, jobs)
        if "Field19" in batch:
            jobs.assumed["jobs_with_extra_fields_not_used"] = list(range(len(batch)))
        if any(preceding := _names(batch, "PrecedingJob")):
            followers = [index for index, name in enumerate(preceding) if name not in ("", "0")]
            jobs.assumed["jobs_with_dependencies_not_followed"] = followers
        jobs.labels = {"partition": _names(batch, "Partition")}
        return jobs

    def _place_in_time(self, batch: Batch, jobs: JobRecords, submits: Sequence[float]) -> None:
        """Each of several joined logs counts from its own start, and numbers its own jobs."""
        epochs = [float(self._epoch)]
        for stated in self._headers.values():
            epochs.append(epochs[-1] if stated is None else stated)
        if not self._headers:
            epoch = epochs[0]
            jobs.numbers["submit"] = [time + epoch for time in submits]
            return
        logs = list(map(partial(bisect, list(self._headers)), batch.lines))
        jobs.numbers["log"] = logs
        jobs.numbers["submit"] = [t + epochs[log] for t, log in zip(submits, logs, strict=True)]

    def _with_parts(self, ids: Sequence[str], submits: Sequence[float]) -> list[float]:
        """Only the first part of a preempted job has a submit."""
        times = []
        for name, time in zip(ids, submits, strict=True):
            self._last = name, self._last[1] if time < 0 and name == self._last[0] else time
            times.append(self._last[1])
        return times


def _names(batch: Batch, field: str) -> Sequence[str]:
    """The numbers that stand for users and the like; empty where the log has -1."""
    texts = batch.texts(field)
    if texts.count("-1") == len(texts):
        return [""] * len(texts)
    texts = whole_ids(texts)
    return ["" if text[:1] == "-" else text for text in texts] if "-" in "".join(texts) else texts


def _read_requests(batch: Batch, jobs: JobRecords) -> None:
    numbers = jobs.numbers
    runs = batch.numbers("RunTime")
    unrun = {i for i, time in enumerate(runs) if not time > 0} if batch.keeps_open else set()
    numbers["runtime"] = jobs.positive(runs, "run time", bounds.TIME, but=unrun)
    cores = batch.numbers("RequestedProcessors")
    if not min(cores) > 0:
        allocated = batch.numbers("AllocatedProcessors")
        cores = [asked if asked > 0 else got for asked, got in zip(cores, allocated, strict=True)]
    cores = jobs.positive(cores, "number of processors", bounds.CORES)
    if not all(map(float.is_integer, cores)):
        cores = jobs.request(cores, "processors")
    numbers["cores"] = numbers["pieces"] = cores
    numbers["limit"] = batch.numbers("RequestWalltime")
    numbers["recorded_wait"] = [wait if wait >= 0 else nan for wait in batch.numbers("WaitTime")]
    if unrun:
        _keep_without_run(batch, jobs, unrun)
    for column, field, unit in (
        ("memory", "RequestedMemory", KIB),
        ("used:memory", "UsedMemory", KIB),
        ("cpu_time", "AverageCpuTime", 1.0),
    ):
        each = batch.numbers(field)
        if each.count(-1.0) < len(each):
            totals = [v * n * unit if v >= 0 else nan for v, n in zip(each, cores, strict=True)]
            numbers[column] = jobs.request(totals, "memory") if column == "memory" else totals


def _keep_without_run(batch: Batch, jobs: JobRecords, indices: Set[int]) -> None:
    """A job left the queue when its wait ended, or it had not ended when the log was written."""
    runs, waits = (list(jobs.numbers[name]) for name in ("runtime", "recorded_wait"))
    removals, is_open, states = [nan] * len(batch), [nan] * len(batch), batch.numbers("Status")
    for index in indices:
        if runs[index] == 0 or states[index] == _CANCELLED:
            runs[index], removals[index], waits[index] = 0.0, max(0.0, waits[index]), nan
        else:
            runs[index], is_open[index] = nan, 1.0
    jobs.numbers |= {"runtime": runs, "recorded_wait": waits, "removal": removals, "open": is_open}
