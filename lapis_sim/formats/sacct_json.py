"""The jobs of `sacct --json`, from Slurm 21.08 on, as the rows of sacct's table."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from lapis_sim.formats.job_records import TraceFile
from lapis_sim.formats.json_stream import JsonStream
from lapis_sim.formats.slurm import sacct_file
from lapis_sim.formats.table import Table, TableBatch
from lapis_sim.formats.text import open_text
from lapis_sim.support.errors import InputError

_BATCH = 512
#: Slurm's marks for "not set" and "infinite" in 32 bits
_UNSET = (2**32 - 2, 2**32 - 1)
#: The columns that the JSON has as they are
_PLAIN = {
    "JobIDRaw": ("job_id",),
    "JobName": ("name",),
    "User": ("user",),
    "Group": ("group",),
    "Account": ("account",),
    "Cluster": ("cluster",),
    "Partition": ("partition",),
    "QOS": ("qos",),
    "Priority": ("priority",),
    "NodeList": ("nodes",),
    "Constraints": ("constraints",),
    "Licenses": ("licenses",),
    "SubmitLine": ("submit_line",),
    "WorkDir": ("working_directory",),
    "ReqCPUS": ("required", "CPUs"),
    "ElapsedRaw": ("time", "elapsed"),
    "TimelimitRaw": ("time", "limit"),
    "ArrayTaskThrottle": ("array", "limits", "max", "running", "tasks"),
}
_DERIVED = """
    JobID State Reason Reservation NNodes ReqMem ReqTRES AllocTRES Submit Eligible Start End
    Suspended TotalCPU
""".split()
#: These are flags beside a state, and the table shows them in its place
_OVERRIDING = ("REQUEUED", "RESIZING", "REVOKED")


def find_sacct_json(path: Path, start: str) -> TraceFile | None:
    has_jobs = re.search(r'"jobs"\s*:\s*\[\s*\{(?s:.)*"(submission|allocation_nodes)"\s*:', start)
    is_empty = re.search(r'"jobs"\s*:\s*\[\s*\]', start) and re.search(r'(?i)"slurm"\s*:', start)
    return sacct_file(path, partial(_batches, path)) if has_jobs or is_empty else None


def _batches(path: Path) -> Iterator[TableBatch]:
    table, rows = Table(path, [*_PLAIN, *_DERIVED], separator="|"), _rows(path)
    while read := list(islice(rows, _BATCH)):
        yield TableBatch(table, [line for line, _ in read], [row for _, row in read])


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    with open_text(path, errors="replace") as file:
        stream = JsonStream(path, file)
        while stream.peek():  # exports may have been joined
            for name in stream.members():
                if name != "jobs":
                    stream.value()
                    continue
                for _ in stream.items():
                    line, job = stream.line, stream.object_without("steps")
                    if value_at(job, "job_id") is None:
                        raise InputError.at(path, line, "a job of sacct has no job_id")
                    yield line, _row(job)


def value_at(value: Any, *path: str) -> Any:
    """None for what is missing, not set or infinite, however the release writes that."""
    for name in path:
        value = value.get(name) if type(value) is dict else None
    if type(value) is dict and "number" in value:
        value = value["number"] if value.get("set", True) and not value.get("infinite") else None
    return None if value in _UNSET else value


def _text(value: Any) -> str:
    return "" if value is None else str(value)


def _number(value: Any, *path: str) -> int:
    found = value_at(value, *path)
    return int(found) if type(found) in (int, float) and 0 < found < 2**64 else 0


def _row(job: dict[str, Any]) -> list[str]:
    asked, held = (_tres(value_at(job, "tres", name)) for name in ("requested", "allocated"))
    state = value_at(job, "state", "current")
    if isinstance(state, list):
        state = next((flag for flag in _OVERRIDING if flag in state), state[0] if state else "")
    # Before 23.02 the reservation's name is a number that means nothing.
    reservation = value_at(job, "reservation", "name")
    if not isinstance(reservation, str):
        reservation = _number(job, "reservation", "id") or ""
    cpu_time = _number(job, "time", "total", "seconds")
    derived = (
        _id(job),
        state,
        value_at(job, "state", "reason") or value_at(job, "state", "previous"),
        reservation,
        held.get("node") or _number(job, "allocation_nodes") or asked.get("node"),
        _memory(job, asked),
        _listed(asked),
        _listed(held),
        *(time or None for time in _times(job)),
        _duration(_number(job, "time", "suspended")),
        _duration(cpu_time) + f".{_number(job, 'time', 'total', 'microseconds') % 10**6:06}",
    )
    return [*(_text(value_at(job, *path)) for path in _PLAIN.values()), *map(_text, derived)]


def _id(job: dict[str, Any]) -> str:
    if array := _number(job, "array", "job_id"):
        if tasks := _text(value_at(job, "array", "task")):
            return f"{array}_[{_ranges(tasks)}]"
        if (task := value_at(job, "array", "task_id")) is not None:
            return f"{array}_{task}"
    if whole := _number(job, "het", "job_id"):
        return f"{whole}+{_number(job, 'het', 'job_offset')}"
    return _text(value_at(job, "job_id"))


def _ranges(tasks: str) -> str:
    """The database has the tasks as a mask of bits."""
    if not re.fullmatch(r"0x[0-9a-fA-F]+", tasks):
        return tasks
    ranges, first = [], 0
    for bit, run in groupby(reversed(f"{int(tasks, 16):b}")):
        last = first + len(list(run)) - 1
        ranges += [f"{first}-{last}" if last > first else str(first)] * (bit == "1")
        first = last + 1
    return ",".join(ranges)


def _times(job: dict[str, Any]) -> tuple[int, int, int, int]:
    names = "submission", "eligible", "start", "end", "elapsed", "suspended"
    submit, eligible, start, end, elapsed, paused = (_number(job, "time", name) for name in names)
    # 21.08 writes the time at which a job became eligible as its start too.
    if start == eligible and elapsed:
        start = max(start, end - elapsed - paused)
    return submit, eligible, start, end


def _duration(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def _tres(items: Any) -> dict[str, int]:
    return {
        "/".join(
            filter(None, (_text(value_at(item, "type")), _text(value_at(item, "name"))))
        ): count
        for item in (items if isinstance(items, list) else ())
        if (count := _number(item, "count")) and value_at(item, "type") != "energy"
    }


def _listed(tres: dict[str, int]) -> str:
    return ",".join(f"{name}={count}{'M' * (name == 'mem')}" for name, count in tres.items())


def _memory(job: dict[str, Any], asked: dict[str, int]) -> str:
    """With `c` or `n`, where the job shows whether it asked for each CPU or for each node."""
    for name, unit in ("memory_per_cpu", "c"), ("memory_per_node", "n"):
        if amount := _number(job, "required", name):
            return f"{amount}M{unit}"
    amount, total = _number(job, "required", "memory") % 2**31, asked.get("mem")
    units = [
        unit for unit, name in (("c", "cpu"), ("n", "node")) if amount * asked.get(name, 0) == total
    ]
    return f"{amount}M{units[0]}" if len(units) == 1 else f"{total}M" if total else ""
