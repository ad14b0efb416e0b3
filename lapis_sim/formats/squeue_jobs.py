"""The jobs of `squeue` as the rows of sacct's table, with a submit line for what it lacks."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, tzinfo
from math import ceil, inf, isnan, nan
from pathlib import Path

from lapis_sim.formats.cells import to_amount, to_seconds
from lapis_sim.formats.dates import Dates
from lapis_sim.formats.detect import start_of
from lapis_sim.formats.job_records import Converter, JobRecords, TraceFile
from lapis_sim.formats.records import Batch
from lapis_sim.formats.sacct_cells import to_bytes
from lapis_sim.formats.slurm import sacct_file
from lapis_sim.formats.squeue import DATE_LINE, Fields, Listed, read_squeue
from lapis_sim.formats.table import Table, TableBatch
from lapis_sim.support.errors import InputError, excerpt

_ON_NODES = frozenset(
    "RUNNING R CONFIGURING CF SUSPENDED S STOPPED ST SIGNALING SI RESIZING RS".split()
)
_HELD = frozenset("REQUEUE_HOLD RH RESV_DEL_HOLD RD SPECIAL_EXIT SE".split())
_WAITING = _HELD | frozenset("PENDING PD REQUEUED RQ REQUEUE_FED RF".split())
#: Such as JobHeldUser and `launch failed requeued held`, and what only a person can mend
_HOLDS = re.compile(r"held|DependencyNeverSatisfied", re.IGNORECASE)
_PLAIN = {
    "JobName": "jobname",
    "User": "user",
    "Account": "group_account",
    "Partition": "partition",
    "QOS": "qos_name",
    "Constraints": "constraints",
    "Reservation": "reservation",
    "Licenses": "licenses",
    "NNodes": "nodes",
    "ReqTRES": "tres_alloc",
}
_DERIVED = """
    JobID State Submit Eligible Start ElapsedRaw TimelimitRaw NCPUS ReqMem ReqGRES NodeList
    Dependency SubmitLine
""".split()
_OPTIONS = {
    "ntasks": "tasks",
    "cpus-per-task": "min_cpus",
    "ntasks-per-node": "ntasks_per_node",
    "nodelist": "req_nodes",
    "exclude": "exc_nodes",
    "nice": "nice",
}
_SWITCHES = {
    ("over_subscribe", "NO"): "--exclusive",
    ("over_subscribe", "USER"): "--exclusive=user",
    ("contiguous", "1"): "--contiguous",
    ("requeue", "0"): "--no-requeue",
}
_BATCH = 1024
#: squeue may take so many seconds to print its rows
_LISTING = 10.0


def dated_above(start: str, zone: tzinfo | None) -> float:
    """The date that `squeue -l` prints, or a comment such as `# 2026-01-06T12:00:00`; or NaN."""
    with suppress(ValueError):
        if found := DATE_LINE.search(start, 0, 1000):
            text = found[1] or datetime.strptime(found[2], "%b %d %H:%M:%S %Y").isoformat()
            return float(text) if text.isdecimal() else Dates(zone).read(text)
    return nan


class Squeue:
    def __init__(self, path: Path, zone: tzinfo | None) -> None:
        start = start_of(path)
        self.path, self._date, self.jobs = path, dated_above(start, zone), read_squeue(path, start)
        self._dates = Dates(zone, lambda: (job.fields.get("submit", "") for job in self.jobs))
        #: By column and text
        self._numbers: dict[tuple[str, str], float] = {}
        for job in self.jobs:
            self._complete(job)

    def has(self, name: str) -> bool:
        return all(name in job.fields for job in self.jobs[:1])

    def _complete(self, job: Listed) -> None:
        fields = job.fields
        fields["state"] = fields["state"].upper()
        if (either := fields.get("hosts_or_reason", "")).startswith("("):
            fields.setdefault("reason", either[1:].removesuffix(")"))
        else:
            fields.setdefault("hosts", either)
        array, task = fields.get("array_job_id"), fields.get("array_task_id")
        if array and task:
            fields["jobid"] = f"{array}_{task}" if task.isdigit() else f"{array}_[{task}]"
        if not re.match(r"\d", fields["jobid"]):
            raise InputError.at(self.path, job.line, f"{excerpt(fields['jobid'])} is no job id")

    def _read(self, job: Listed, name: str, parse: Callable[[str], float]) -> float:
        try:
            if (key := (name, text := job.fields.get(name, ""))) not in self._numbers:
                self._numbers[key] = parse(text) if text else nan
            return self._numbers[key]
        except ValueError as error:
            raise InputError.at(self.path, job.line, f"{excerpt(text)} {error}") from None

    def _time(self, job: Listed, name: str) -> float:
        return self._read(job, name, lambda t: float(t) if t.isdecimal() else self._dates.read(t))

    def used(self) -> dict[str, float]:
        """For how long each running job had run, by its id."""
        times = {job.fields["jobid"]: self._read(job, "time", to_seconds) for job in self._running}
        return {name: time for name, time in times.items() if time >= 0}

    @property
    def _running(self) -> list[Listed]:
        return [job for job in self.jobs if job.fields["state"] in ("RUNNING", "R")]

    def instant(self) -> float:
        """When squeue ran; NaN if the file does not show that."""
        times = [
            self._time(job, "start_time") + self._read(job, "time", to_seconds)
            for job in self._running
        ]
        times += [
            self._time(job, "submit") + self._read(job, "pending_time", to_amount)
            for job in self.jobs
            if job.fields["state"] in ("PENDING", "PD")
        ]
        return max((time for time in times if time > 0), default=self._date)

    def last_time(self) -> float:
        """The latest of the times that had come; NaN without any."""
        times = [self._time(job, name) for job in self.jobs for name in ("submit", "last_seen")]
        times += [self._time(job, "start_time") for job in self._running]
        return max((time for time in times if time > 0), default=nan)

    def as_trace(self, instant: float) -> TraceFile:
        table = Table(self.path, [*_PLAIN, *_DERIVED, "Doubt"], separator="|")
        rows = [self._row(job, instant) for job in self.jobs]

        def batches() -> Iterator[Batch]:
            for first in range(0, len(self.jobs), _BATCH):
                part = slice(first, first + _BATCH)
                yield TableBatch(table, [job.line for job in self.jobs[part]], rows[part])

        file = sacct_file(self.path, batches)
        of_sacct = file.as_submitted or file.converter
        return replace(file, as_submitted=lambda: _with_remarks(of_sacct(), instant))

    def _row(self, job: Listed, instant: float) -> list[str]:
        fields = job.fields
        runs, waits = fields["state"] in _ON_NODES, fields["state"] in _WAITING
        start = self._start(job, instant) if runs else nan
        submit = _first(self._time(job, "submit"), start, instant)
        eligible = self._eligible(job, submit) if waits else self._time(job, "eligible_time")
        nodes = _first(self._read(job, "nodes", lambda text: to_amount(text.partition("-")[0])), 1)
        cpus = _first(self._read(job, "ncpus", to_amount), _in_tres(fields, "cpu"), nodes)
        memory, is_in_doubt = _memory(fields, self._read(job, "min_memory", to_bytes), cpus, nodes)
        derived = (
            fields["jobid"],
            "RUNNING" if runs else "PENDING" if waits else "ENDED",
            *map(_stamp, (submit, eligible if waits else _first(eligible, submit), start)),
            _stamp(instant - start) if runs else "0",
            _stamp(self._read(job, "time_limit", _minutes)),
            f"{cpus:.0f}",
            memory,
            _gres(fields),
            fields.get("hosts", "") if runs else "None assigned",
            fields.get("dependency", ""),
            _submit_line(fields, memory, eligible - submit if waits else nan),
            "1" * is_in_doubt,
        )
        return [*(fields.get(name, "") for name in _PLAIN.values()), *derived]

    def _start(self, job: Listed, instant: float) -> float:
        """That of a job that was suspended is put later by that time."""
        stated, shifted = (
            self._time(job, "start_time"),
            instant - self._read(job, "time", to_seconds),
        )
        return (
            shifted
            if shifted > stated + _LISTING
            else min(_first(stated, shifted, instant), instant)
        )

    def _eligible(self, job: Listed, submit: float) -> float:
        """NaN if it was not, and infinite if it was held."""
        fields, reason = job.fields, job.fields.get("reason", "")
        if fields["state"] in _HELD or _HOLDS.search(reason):
            return inf
        stated = self._time(job, "eligible_time")
        if reason == "BeginTime":
            return _first(stated, self._time(job, "start_time"), inf)
        return (
            stated if fields.get("dependency") or reason == "Dependency" else _first(stated, submit)
        )


def _with_remarks(of_sacct: Converter, instant: float) -> Converter:
    def convert(batch: Batch, before: int) -> JobRecords:
        jobs = of_sacct(batch, before)
        ended = [index for index, state in enumerate(batch.texts("State")) if state == "ENDED"]
        jobs.skips |= dict.fromkeys(ended, "it had ended when squeue ran")
        jobs.assumed["jobs_with_uncertain_request"] = batch.marked("Doubt")
        jobs.numbers["seen"] = [instant] * len(batch)
        return jobs

    return convert


def _first(*values: float) -> float:
    return next((value for value in values if not isnan(value)), nan)


def _minutes(limit: str) -> float:
    return nan if limit.isalpha() or "_" in limit else ceil(to_seconds(limit) / 60)


def _stamp(time: float) -> str:
    return f"{time:.0f}" if time < inf else ""


def _in_tres(fields: Fields, name: str) -> float:
    found = re.search(rf"(?:^|,){name}=(\d+(?:\.\d+)?[KMGTP]?)(,|$)", fields.get("tres_alloc", ""))
    return nan if not found else to_bytes(found[1]) if name == "mem" else to_amount(found[1])


def _memory(fields: Fields, amount: float, cpus: float, nodes: float) -> tuple[str, bool]:
    """As ReqMem, and whether it is in doubt: MIN_MEMORY may be for each CPU or for each node."""
    if not amount > 0:
        return "", False
    total = _in_tres(fields, "mem")
    is_per_cpu = abs(amount * cpus - total) < abs(amount * nodes - total)
    return fields["min_memory"] + "nc"[is_per_cpu], isnan(total) and cpus > nodes


def _items(fields: Fields, name: str) -> Sequence[str]:
    return [item for item in fields.get(name, "").split(",") if item and item[:3] != "cpu"]


def _gres(fields: Fields) -> str:
    """A site's TRES have only the resources that it accounts for."""
    tasks = int(text) if (text := fields.get("tasks", "")).isdecimal() else 1
    items = [f"per_node:{item}" for item in _items(fields, "tres_per_node")]
    items += _items(fields, "tres_per_job")
    for item in _items(fields, "tres_per_task") if not items else ():
        found = re.fullmatch(r"(.*?)(?:[:=](\d{1,9}))?", item)
        items += [f"{found[1]}:{int(found[2] or 1) * tasks}"] if found else []
    return ",".join(items)


def _submit_line(fields: Fields, memory: str, delay: float) -> str:
    options = {name: fields.get(column, "") for name, column in _OPTIONS.items()}
    least, most = fields.get("nodes", ""), fields.get("max_nodes", "")
    # squeue gives the least as the most too where none was stated.
    options["nodes"] = f"{least}-{most}" * (most not in ("", "0", least))
    options["mem-per-cpu" if memory.endswith("c") else "mem"] = memory[:-1]
    options["gres"] = ",".join(_items(fields, "tres_per_node"))
    if fields.get("reason") == "BeginTime" and 0 < delay < inf:
        options["begin"] = f"now+{delay:.0f}"
    words = [f"--{name}={text}" for name, text in options.items() if text not in ("", "0")]
    words += [word for (name, text), word in _SWITCHES.items() if fields.get(name) == text]
    words += ["--hold"] * (delay == inf)
    part = re.search(r"\+(\d{1,4})$", fields["jobid"])
    return " ".join(["sbatch", *words, *[":", *words] * int(part[1] if part else 0)])
