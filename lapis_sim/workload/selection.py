"""From the records of the files to the jobs of a run: order, selection, scale and limits."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress, count, islice
from operator import le, mul

from lapis_sim.engine.streams import RandomStreams
from lapis_sim.formats.dates import read_date, time_zone
from lapis_sim.formats.job_records import TraceFile
from lapis_sim.formats.traces import Reading, TraceCache, read_traces
from lapis_sim.model.trace import Trace
from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError
from lapis_sim.workload.access import attach_files
from lapis_sim.workload.settings import Workload


def load_trace(
    files: Sequence[TraceFile],
    settings: Workload,
    random: RandomStreams,
    cache: TraceCache | None = None,
) -> Trace:
    read = cache.read if cache else read_traces
    trace = read(files, Reading(settings.where, settings.bad_records == "skip", settings.timezone))
    _select(trace, settings)
    _scale(trace, settings)
    _settle_limits(trace, kill=settings.overrun == "kill")
    _count_assumptions(trace)
    _reveal(trace, settings.foresee)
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
        zone = time_zone(settings.timezone) if settings.timezone else None
        date = read_date(settings.start_date, "workload.start_date", zone)
    density, start = settings.density, settings.start
    trace.epoch = date - start
    submit = trace.numbers["submit"] = array("d", [start + (t - first) * density for t in submit])
    if submit and submit[-1] > bounds.TIME:
        raise InputError(f"workload.density stretches the trace past {bounds.TIME:g} seconds")


def _settle_limits(trace: Trace, kill: bool) -> None:
    runtime, cores = trace.column("runtime"), trace.column("cores")
    limit = trace.numbers["limit"] = trace.column("limit")
    cut, assumed = 0.0, defaultdict(list)
    for row in [r for r, time in enumerate(runtime) if not time <= limit[r] <= bounds.TIME]:
        if not 0 < limit[row] <= bounds.TIME:
            assumed["limits_missing"].append(row)
            limit[row] = runtime[row]
        elif kill:
            assumed["jobs_cut_at_limit"].append(row)
            cut += (runtime[row] - limit[row]) * cores[row]
        else:
            assumed["limits_raised"].append(row)
            limit[row] = runtime[row]
    for name, rows in assumed.items():
        trace.assume(name, rows)
    trace.without_limit = set(assumed["limits_missing"])
    trace.assumptions["core_hours_cut"] = cut / 3600


def _count_assumptions(trace: Trace) -> None:
    if len(set(partitions := trace.labels.get("partition", ())) - {""}) > 1:
        trace.assume("jobs_with_partition_not_applied", compress(count(), partitions))
    trace.assumptions.add(trace.assumed_sums(Counter(trace.numbers.get("assumed", ()))))
    if "lost_time" in trace.numbers:
        lost = map(mul, trace.numbers["lost_time"], trace.numbers["cores"])
        trace.assumptions["core_hours_of_earlier_attempts"] = sum(s for s in lost if s > 0) / 3600


def _reveal(trace: Trace, names: Sequence[str]) -> None:
    if foreseen := trace.outcomes & set(map(str.lower, names)):
        trace.outcomes -= foreseen
        trace.warnings.append(
            f"workload.foresee lets expressions see the future: {', '.join(sorted(foreseen))}"
        )
