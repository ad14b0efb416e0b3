"""Writing a trace as a run would see it."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from lapis_sim.formats.condor_jobs import REMOVED
from lapis_sim.formats.file_lists import as_file_list
from lapis_sim.formats.job_records import TraceFile, first_positive
from lapis_sim.formats.swf import FIELDS
from lapis_sim.formats.swf_out import numbered, swf_text
from lapis_sim.model.resources import KIB, MIB
from lapis_sim.model.trace import Trace
from lapis_sim.support.values import Expression, Value

#: What they say is in the submit, the run time and the requests that are written
_FOLDED_IN = (
    "jobstartdate lastremotewallclocktime committedtime completiondate numjobstarts deferraltime "
    "jobmaterializedate stageinfinish begintime"
).split()
#: Marks a trace that is not HTCondor's although it has its names, so that it keeps its defaults
_MADE_FROM = "madefrom"


def made_from(start: str) -> str | None:
    """The origin that `as_json` has noted at the start of a file."""
    found = re.match(rf'\s*\[\s*\{{\s*"{_MADE_FROM}"\s*:\s*"(\w+)"', start)
    return found[1] if found else None


def as_swf(trace: Trace, procs: int | None) -> Iterator[str]:
    trace.load_attributes(trace.attribute_names)
    fields: dict[str, Any] = {name: trace.attribute(name.lower()) for name in FIELDS}
    fields |= {
        "SubmitTime": trace.column("submit"),
        "RequestedProcessors": trace.column("cores"),
        "RequestWalltime": trace.column("limit"),
        "Owner": numbered(trace.owners),
        "RunTime": trace.column("runtime"),
    }
    header = {"UnixStartTime": int(trace.epoch)} | ({"MaxProcs": procs} if procs else {})
    return swf_text(header, fields)


def as_json(trace: Trace, first: TraceFile) -> Iterator[str]:
    """JSON keeps what a table would lose: expressions, input files, and the types of values.

    `first` is the trace's first file, whose format chooses the scheduler.
    """

    def written(value: Value) -> Value:
        return f"/Expr({value})/" if isinstance(value, Expression) else value

    trace.load_attributes(trace.attribute_names)
    columns: dict[str, Any] = {
        name: trace.attribute(name) for name in sorted(trace.attribute_names)
    }
    submits = [trace.epoch + time for time in trace.column("submit")]
    waits = zip(submits, trace.column("recorded_wait"), strict=True)
    for name in _FOLDED_IN:
        columns.pop(name, None)
    columns |= {
        "name": trace.ids,
        "qdate": submits,
        "jobcurrentstartdate": [submit + wait if wait >= 0 else None for submit, wait in waits],
        "remotewallclocktime": trace.column("runtime"),
        "requestwalltime": trace.column("limit"),
    }
    _write_ends(trace, submits, columns)
    hosts = [count if count > 1 else 1.0 for count in trace.column("hosts")]
    requests = {"cores": ("cpus", 1.0), "memory": ("memory", MIB), "disk": ("disk", KIB)}
    requests |= {name: (name[8:], 1.0) for name in trace.numbers if name.startswith("request:")}
    for column, (name, unit) in requests.items():
        amounts = zip(trace.column(column), hosts, strict=True)
        columns[f"request{name}"] = [amount / unit / count for amount, count in amounts]
    if "acctgroupuser" not in columns and "accountinggroup" not in columns:
        columns["owner"] = [owner or None for owner in trace.owners]
    columns.pop("deadline", None)
    columns["relativedeadline"] = [span if span >= 0 else None for span in trace.column("deadline")]
    pieces = zip(trace.column("pieces"), hosts, strict=True)
    columns["pieces"] = [int(count) if count > least else None for count, least in pieces]
    columns["nodes"] = [int(count) if count > 1 else None for count in trace.column("nodes")]
    columns["dependency"] = [
        text or None for text in trace.labels.get("after") or [""] * len(trace)
    ]
    delays = first_positive(trace.column("begin"), trace.column("recorded_hold"))
    begins = zip(submits, delays, strict=True)
    columns["begintime"] = [submit + delay if delay > 0 else None for submit, delay in begins]
    columns["inputfiles"] = [as_file_list(files) or None for files in trace.inputs]
    if "remoteusercpu" not in columns:
        columns["remoteusercpu"] = [
            time if time >= 0 else None for time in trace.column("cpu_time")
        ]
    if "acctgroup" not in columns and "group" in trace.labels:
        columns["acctgroup"] = [group or None for group in trace.labels["group"]]
    columns.pop(_MADE_FROM, None)
    if first.origin != "htcondor":
        columns = {_MADE_FROM: [first.made_from or first.origin] * len(trace)} | columns
    yield "["
    for row in range(len(trace)):
        ad = {
            name: written(values[row])
            for name, values in columns.items()
            if values[row] is not None
        }
        yield ("," if row else "") + "\n" + msgspec.json.encode(ad).decode()
    yield "\n]\n"


def _write_ends(trace: Trace, submits: list[float], columns: dict[str, Any]) -> None:
    """Removals, and the ends that other jobs followed, move with their submits."""
    if "recorded_end" not in trace.numbers:
        return
    ends, removals, runs = map(trace.column, ("recorded_end", "removal", "runtime"))
    names = "enteredcurrentstatus", "completiondate", "jobstatus"
    left, completed, states = (list(columns.get(name) or [None] * len(trace)) for name in names)
    for row, place in enumerate(trace.places()):
        if not ends[row] >= 0:
            continue
        end = submits[row] + ends[row]
        left[row] = left[row] and end
        if removals[row] >= 0:
            left[row], states[row] = end, REMOVED
        elif member := trace.members.get(place):
            completed[row] = end
            if member.is_factory:  # its recorded wait need not begin at its QDate
                columns["jobcurrentstartdate"][row] = end - runs[row]
    columns.update(zip(names, (left, completed, states), strict=True))
