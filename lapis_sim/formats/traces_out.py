"""Writing a trace as a run would see it."""

from collections.abc import Iterator
from typing import Any

import msgspec

from lapis_sim.core.resources import KIB, MIB
from lapis_sim.core.trace import Trace
from lapis_sim.core.values import Expression, Value
from lapis_sim.formats.file_lists import as_file_list
from lapis_sim.formats.swf import FIELDS
from lapis_sim.formats.swf_out import numbered, swf_text


def as_swf(trace: Trace, procs: int) -> Iterator[str]:
    trace.load_attributes(trace.attribute_names)
    fields: dict[str, Any] = {name: trace.attribute(name.lower()) for name in FIELDS}
    fields |= {
        "SubmitTime": trace.column("submit"),
        "RequestedProcessors": trace.column("cores"),
        "RequestWalltime": trace.column("limit"),
        "Owner": numbered(trace.owners),
    }
    return swf_text({"UnixStartTime": int(trace.epoch), "MaxProcs": procs}, fields)


def as_json(trace: Trace) -> Iterator[str]:
    """JSON keeps what a table would lose: expressions, input files, and the types of values."""

    def written(value: Value) -> Value:
        return f"/Expr({value})/" if isinstance(value, Expression) else value

    trace.load_attributes(trace.attribute_names)
    columns: dict[str, Any] = {
        name: trace.attribute(name) for name in sorted(trace.attribute_names)
    }
    submits = [trace.epoch + time for time in trace.column("submit")]
    waits = zip(submits, trace.column("recorded_wait"), strict=True)
    for name in "jobstartdate", "lastremotewallclocktime":
        columns.pop(name, None)
    columns |= {
        "name": trace.ids,
        "qdate": submits,
        "jobcurrentstartdate": [submit + wait if wait >= 0 else None for submit, wait in waits],
        "remotewallclocktime": trace.column("runtime"),
        "requestwalltime": trace.column("limit"),
        "requestcpus": trace.column("cores"),
        "requestmemory": [amount / MIB for amount in trace.column("memory")],
        "requestdisk": [amount / KIB for amount in trace.column("disk")],
    }
    columns.pop("deadline", None)
    columns["relativedeadline"] = [span if span >= 0 else None for span in trace.column("deadline")]
    columns["pieces"] = [int(count) if count > 1 else None for count in trace.column("pieces")]
    columns["inputfiles"] = [as_file_list(files) or None for files in trace.inputs]
    if "remoteusercpu" not in columns:
        columns["remoteusercpu"] = [
            time if time >= 0 else None for time in trace.column("cpu_time")
        ]
    yield "["
    for row in range(len(trace)):
        ad = {
            name: written(values[row])
            for name, values in columns.items()
            if values[row] is not None
        }
        yield ("," if row else "") + "\n" + msgspec.json.encode(ad).decode()
    yield "\n]\n"
