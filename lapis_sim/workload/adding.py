"""A job that is submitted during a run, and so becomes a new row of the trace."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lapis_sim.formats.ads import AdBatch, Syntax
from lapis_sim.formats.columns import renames
from lapis_sim.formats.condor_jobs import condor_jobs
from lapis_sim.formats.dates import Dates
from lapis_sim.model.trace import Trace
from lapis_sim.settings.typed import Seconds, convert
from lapis_sim.support.errors import InputError
from lapis_sim.workload.selection import settle_limits


def add_job(trace: Trace, fields: Mapping[str, Any], at: float, kill: bool) -> int:
    """`fields` has the names of `workload.columns`, or any of a trace. Returns the row."""
    names = renames({name: name for name in fields})
    ad: dict[str, Any] = dict(zip(names.values(), fields.values(), strict=True))
    if "qdate" in ad or "remotewallclocktime" not in ad:
        raise InputError("a job that is submitted needs a `runtime`, and takes its time as `at`")
    for name in ad.keys() & {"remotewallclocktime", "requestwalltime"}:
        ad[name] = convert(ad[name], Seconds, "submit") if isinstance(ad[name], str) else ad[name]
    if "begintime" in ad:
        ad["begintime"] = trace.epoch + convert(ad["begintime"], Seconds, "begin")
    numbers = trace.numbers
    spans = "requestcpus" in ad and "pieces" not in ad and max(numbers["pieces"], default=1) > 1
    if spans and numbers["pieces"] == numbers["cores"]:  # like all jobs of the trace
        ad["pieces"] = ad["requestcpus"]
    row = len(trace)
    ad = {"name": f"added-{len(trace.added) + 1}", "qdate": trace.epoch + at, **ad}
    batch = AdBatch(Path("submit"), [1], [ad], Syntax())
    batch.dates = Dates()
    jobs = condor_jobs(batch, row)
    for cause in (*batch.faults.values(), *jobs.skips.values()):
        raise InputError(f"the job cannot be submitted: {cause}")
    added = {**jobs.numbers, "submit": [at], "file": [0], "record": [0], "line": [0]}
    trace.extend(jobs.ids, jobs.owners, jobs.inputs or [()], added, jobs.labels)
    trace.add_attributes(row, ad)
    settle_limits(trace, kill, row)
    return row
