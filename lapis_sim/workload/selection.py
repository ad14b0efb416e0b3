"""From the records of the files to the jobs of a run: order, selection, scale and limits."""

from array import array
from collections.abc import Sequence
from itertools import islice
from operator import le

from lapis_sim.core import limits
from lapis_sim.core.errors import InputError, excerpt
from lapis_sim.core.streams import RandomStreams
from lapis_sim.core.trace import Trace
from lapis_sim.formats.cells import to_dates
from lapis_sim.formats.job_records import TraceFile
from lapis_sim.formats.traces import TraceCache, read_traces
from lapis_sim.workload.access import attach_files
from lapis_sim.workload.settings import Workload


def load_trace(
    files: Sequence[TraceFile],
    settings: Workload,
    random: RandomStreams,
    cache: TraceCache | None = None,
) -> Trace:
    read = cache.read if cache else read_traces
    trace = read(files, settings.where, skip_bad=settings.bad_records == "skip")
    _select(trace, settings)
    _scale(trace, settings)
    _settle_limits(trace, kill=settings.overrun == "kill")
    if settings.access is not None:
        trace.assumptions["jobs_with_input_files_replaced"] = sum(map(bool, trace.inputs))
        attach_files(trace, settings.access, random.stream("workload/access"))
    return trace


def _select(trace: Trace, settings: Workload) -> None:
    submit = trace.column("submit")
    rows: Sequence[int] = range(len(trace))
    if not all(map(le, submit, islice(submit, 1, None))):
        rows = sorted(rows, key=submit.__getitem__)
    first = settings.anchor
    if first and first >= len(rows):
        raise InputError(f"workload.anchor is {first}, but the trace has only {len(rows)} jobs")
    end = len(rows) if settings.count is None else first + settings.count
    trace.skip(rows[:first], "before workload.anchor")
    trace.skip(rows[end:], "past workload.count")
    rows = rows[first:end]
    if settings.slices > 1 or settings.slice > 1:
        if not settings.slice <= settings.slices <= len(rows):
            part = f"slice {settings.slice} of {settings.slices}"
            raise InputError(f"workload: {len(rows):,} jobs have no {part}")
        first, end = (len(rows) * (settings.slice - n) // settings.slices for n in (1, 0))
        trace.skip([*rows[:first], *rows[end:]], "outside workload.slice")
        rows = rows[first:end]
    if rows != range(len(trace)):
        trace.take(rows)


def _scale(trace: Trace, settings: Workload) -> None:
    submit = trace.column("submit")
    first = date = submit[0] if submit else 0.0
    if settings.start_date is not None:
        (parsed,) = to_dates([settings.start_date])
        if isinstance(parsed, str):
            raise InputError(f"workload.start_date {excerpt(settings.start_date)} {parsed}")
        date = parsed
    density, start = settings.density, settings.start
    trace.epoch = date - start
    submit = trace.numbers["submit"] = array("d", [start + (t - first) * density for t in submit])
    if submit and submit[-1] > limits.TIME:
        raise InputError(f"workload.density stretches the trace past {limits.TIME:g} seconds")


def _settle_limits(trace: Trace, kill: bool) -> None:
    runtime, cores = trace.column("runtime"), trace.column("cores")
    limit = trace.numbers["limit"] = trace.column("limit")
    cut = 0.0
    for row in [r for r, time in enumerate(runtime) if not time <= limit[r] <= limits.TIME]:
        if not 0 < limit[row] <= limits.TIME:
            trace.assumptions["limits_missing"] += 1
            trace.without_limit.add(row)
            limit[row] = runtime[row]
        elif kill:
            trace.assumptions["jobs_cut_at_limit"] += 1
            cut += (runtime[row] - limit[row]) * cores[row]
        else:
            trace.assumptions["limits_raised"] += 1
            limit[row] = runtime[row]
    if cut:
        trace.assumptions["core_hours_cut"] += cut / 3600
