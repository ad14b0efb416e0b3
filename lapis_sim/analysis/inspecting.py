"""What a trace or a pool file holds, in words."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from math import fsum, inf
from pathlib import Path
from typing import Any

from lapis_sim.engine.streams import RandomStreams
from lapis_sim.formats.detect import start_of
from lapis_sim.formats.pool_files import read_pool
from lapis_sim.formats.swf import find_swf
from lapis_sim.formats.trace_files import open_traces
from lapis_sim.model.assumptions import Assumptions
from lapis_sim.model.resources import MIB, describe
from lapis_sim.model.trace import Trace
from lapis_sim.recording.summary import percentile
from lapis_sim.results.printing import assumed, labelled
from lapis_sim.support.errors import InputError, excerpt
from lapis_sim.support.units import duration
from lapis_sim.workload.removed import removed_rows
from lapis_sim.workload.selection import load_trace
from lapis_sim.workload.settings import Workload

Facts = Iterator[tuple[str, str]]
_MOST = 8
_FORMATS = {
    "htcondor": "HTCondor or LAPIS",
    "swf": "SWF",
    "slurm": "Slurm",
    "batsim": "Batsim",
    "table": "A table",
}


def inspect_file(path: str | os.PathLike[str], settings: Mapping[str, Any] | None = None) -> str:
    """`lapis-sim inspect`, from Python. `settings` has dotted keys of `[workload]`."""
    workload = _workload(settings) if settings else Workload(bad_records="skip")
    try:
        facts = list(_trace(Path(path), workload))
    except InputError as as_trace:
        try:
            if find_swf(Path(path), start_of(Path(path))):
                raise  # its header gives a machine, but it is a trace
            facts = list(_pool(Path(path)))
        except InputError as as_pool:
            is_pool = "looks like a pool" in str(as_trace) or "a slurm.conf" in str(as_trace)
            raise as_pool if is_pool else as_trace from None
    return labelled(facts)


def _workload(settings: Mapping[str, Any]) -> Workload:
    from lapis_sim.scenario import Scenario

    if other := [key for key in settings if not key.lower().startswith("workload")]:
        raise InputError(f"inspect takes the keys of [workload], and not {other[0]}")
    return Scenario.from_dict({"workload.bad_records": "skip", **settings}).workload


def _spread(values: Sequence[float], show: Callable[[float], str]) -> str:
    ordered = sorted(value for value in values if value >= 0)
    marks = ("median", 50), ("95%", 95), ("max", 100)
    return ", ".join(f"{name} {show(percentile(ordered, share) or 0)}" for name, share in marks)


def _trace(path: Path, workload: Workload) -> Facts:
    (file,) = open_traces([str(path)], workload.columns)
    trace = load_trace([file], workload, RandomStreams(0))
    read = len(trace) + len(trace.skipped)
    yield "Trace", f"{_FORMATS[file.origin]}: {len(trace):,} jobs in {read:,} records"
    if len(trace):
        span, cores, runs = (
            trace.column("submit")[-1],
            trace.column("cores"),
            trace.column("runtime"),
        )
        work = fsum(n * time for n, time in zip(cores, runs, strict=True))
        dated = f" from {datetime.fromtimestamp(trace.epoch, UTC):%Y-%m-%d %H:%M} UTC"
        yield "Submits", f"over {duration(span)}" + dated * (trace.epoch > 1e8)
        yield (
            "Work",
            f"{work / 3600:,.0f} core-hours"
            + (f", which keep {work / span:,.1f} cores busy" if span else ""),
        )
        removed = set(removed_rows(trace))
        whole = [time for row, time in enumerate(runs) if row not in removed]
        yield "Run time", _spread(whole, duration)
        yield from _flows(trace, removed)
        for name, values in trace.numbers.items():
            unit, suffix = (MIB, " (MiB)") if name in ("memory", "disk") else (1, "")
            if (suffix or name == "cores" or name.startswith("request:")) and any(values):
                label = name.removeprefix("request:").capitalize() + suffix
                yield label, _spread([value / unit for value in values], "{:,.0f}".format)
        if any(wait >= 0 for wait in trace.column("recorded_wait")):
            yield "Real wait", _spread(trace.column("recorded_wait"), duration)
        if owners := Counter(filter(None, trace.owners)):
            top = ", ".join(f"{excerpt(name, 30)} {n:,}" for name, n in owners.most_common(3))
            yield "Owners", f"{len(owners):,}; most jobs: {top}"
    if file.procs:
        yield "Machine", f"{file.procs:,} processors"
    names = sorted(trace.attribute_names)
    yield "Columns", ", ".join(names[:40]) + f" and {len(names) - 40:,} more" * (len(names) > 40)
    yield from _left_out(trace)
    yield from _assumed(trace)
    yield from (("Warning", warning) for warning in trace.warnings)


def _flows(trace: Trace, removed: set[int]) -> Facts:
    if nodes := Counter(filter(None, trace.labels.get("workflow", ()))):
        yield "Workflows", f"{len(nodes):,}, with {nodes.total():,} jobs"
    if removed:
        cores, runs, spans = map(trace.column, ("cores", "runtime", "removal"))
        idle = sum(not runs[row] for row in removed)
        most = fsum(cores[row] * spans[row] for row in removed) / 3600
        held = f"they held {_hours(fsum(map(trace.work, removed)))}, and could hold {most:,.1f}"
        yield "Removed", f"{len(removed):,} jobs, of which {idle:,} never ran; {held}"


def _hours(core_hours: float) -> str:
    return f"{core_hours:,.1f} core-hours"


def _left_out(trace: Trace) -> Facts:
    reasons = Counter(record.reason for record in trace.skipped)
    lines = {record.reason: record.line for record in reversed(trace.skipped)}
    hours: defaultdict[str, float] = defaultdict(float)
    for record in trace.skipped:
        hours[record.reason] += record.core_hours
    for reason, count in reasons.most_common(_MOST):
        first = f"first on line {lines[reason]:,}"
        yield "Skipped", f"{count:,}: {reason} ({_hours(hours[reason])}; {first})"
    if rest := dict(reasons.most_common()[_MOST:]):
        work = _hours(sum(hours[reason] for reason in rest))
        yield "Skipped", f"{sum(rest.values()):,} for other reasons ({work})"


def _assumed(trace: Trace) -> Facts:
    by_marks: defaultdict[float, float] = defaultdict(float)
    for row, marks in enumerate(trace.numbers.get("assumed", ())):
        if marks:
            by_marks[marks] += trace.work(row)
    hours = trace.assumed_sums(by_marks)
    for name, amount in sorted(trace.assumptions.items()):
        for label, text in assumed({name: amount}):
            yield label, text + f" ({_hours(hours[name])})" * (name in hours)
    if any("_not_" in name for name in hours):
        yield "Note", "a run applies some of these where its scheduler and pool allow"


def _pool(path: Path) -> Facts:
    assumptions, kinds = Assumptions(), Assumptions()
    machines = read_pool(path, assumptions)
    for each in machines:
        kinds[describe(each.resources) + f" at {each.site}" * bool(each.site)] += each.count

    def number(count: float) -> str:
        return "unlimited" if count == inf else f"{count:,.0f}"

    cores = sum(each.count * each.resources["cores"] for each in machines)
    yield "Pool", f"{number(sum(kinds.values()))} drones with {number(cores)} cores"
    ranked = sorted(kinds, key=lambda kind: -kinds[kind])
    for kind in ranked[:_MOST]:
        yield "Drones", f"{number(kinds[kind])} with {kind}"
    if ranked[_MOST:]:
        yield "Drones", f"of {len(ranked) - _MOST:,} more kinds"
    yield from assumed(assumptions)
