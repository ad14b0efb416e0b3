"""What a trace or a pool file holds, in words."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from math import fsum, inf
from pathlib import Path

from lapis_sim.core.assumptions import Assumptions
from lapis_sim.core.errors import InputError, excerpt
from lapis_sim.core.resources import MIB, describe
from lapis_sim.core.streams import RandomStreams
from lapis_sim.core.units import duration
from lapis_sim.formats.pool_files import read_pool
from lapis_sim.formats.traces import open_trace
from lapis_sim.results.printing import assumed, labelled
from lapis_sim.results.summary import percentile
from lapis_sim.workload.selection import load_trace
from lapis_sim.workload.settings import Workload

Facts = Iterator[tuple[str, str]]
_MOST = 8
_FORMATS = {"htcondor": "HTCondor or LAPIS", "swf": "SWF", "slurm": "Slurm", "batsim": "Batsim"}


def inspect_file(path: str | os.PathLike[str]) -> str:
    """`lapis-sim inspect`, from Python."""
    try:
        facts = list(_trace(Path(path)))
    except InputError as as_trace:
        try:
            facts = list(_pool(Path(path)))
        except InputError as as_pool:
            causes = dict.fromkeys(map(str, (as_trace, as_pool)))
            raise InputError("\nand as a pool: ".join(causes)) from None
    return labelled(facts)


def _spread(values: Sequence[float], show: Callable[[float], str]) -> str:
    ordered = sorted(value for value in values if value >= 0)
    marks = ("median", 50), ("95%", 95), ("max", 100)
    return ", ".join(f"{name} {show(percentile(ordered, share) or 0)}" for name, share in marks)


def _trace(path: Path) -> Facts:
    file = open_trace(path)
    trace = load_trace([file], Workload(bad_records="skip"), RandomStreams(0))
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
        yield "Run time", _spread(runs, duration)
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
    reasons = Counter(record.reason for record in trace.skipped)
    lines = {record.reason: record.line for record in reversed(trace.skipped)}
    for reason, count in reasons.most_common(_MOST):
        yield "Skipped", f"{count:,}: {reason} (first on line {lines[reason]:,})"
    if rest := sum(count for _, count in reasons.most_common()[_MOST:]):
        yield "Skipped", f"{rest:,} for other reasons"
    yield from assumed(trace.assumptions)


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
