"""From the records of the files to the jobs of a run: order, selection, scale and limits."""

from array import array
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import compress, count, islice
from math import inf, isnan
from operator import le, mul

from lapis_sim.engine.streams import RandomStreams
from lapis_sim.formats.dates import read_date, zone_if_named
from lapis_sim.formats.job_records import TraceFile
from lapis_sim.formats.traces import Reading, TraceCache, read_traces
from lapis_sim.matching.outcomes import EVERY_OUTCOME, foresight_warning
from lapis_sim.model.trace import Trace
from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError
from lapis_sim.workload.access import attach_files
from lapis_sim.workload.removed import SHORTEST, fill_in_limits, settle_removals
from lapis_sim.workload.run_times import LikeJobs
from lapis_sim.workload.settings import Workload
from lapis_sim.workload.setup import split_off_setup
from lapis_sim.workload.span import cut_span, instant_of, note_recorded_starts
from lapis_sim.workload.unended import open_rows, settle_unended


def load_trace(
    files: Sequence[TraceFile],
    settings: Workload,
    random: RandomStreams,
    cache: TraceCache | None = None,
) -> Trace:
    trace = read_record(files, settings, cache, with_starts=settings.since is not None)
    since = settings.since
    if since is None and settings.snapshot:
        since = trace.known_until - trace.own_zero
    if since is not None or settings.before is not None:
        cut_span(trace, since, settings.before)
    if not files:
        trace.assume("run_times_taken_from_limits", open_rows(trace))
        LikeJobs(None).give_limits(trace)
    return make_ready(trace, settings, random)


def read_record(
    files: Sequence[TraceFile],
    settings: Workload,
    cache: TraceCache | None,
    with_starts: bool,
    keeps_open: bool = False,
    at: float | str | None = None,
) -> Trace:
    """All jobs as the files have them, with submits in Unix time. `at` is a forecast's instant."""
    if settings.snapshot:
        from lapis_sim.workload.snapshot import with_snapshot

        history = partial(_read_record, cache=cache, with_starts=True, keeps_open=True, at=at)
        return with_snapshot(files, settings, history, partial(history, cache=None))
    return _read_record(files, settings, cache, with_starts, keeps_open, at)


def _read_record(
    files: Sequence[TraceFile],
    settings: Workload,
    cache: TraceCache | None,
    with_starts: bool,
    keeps_open: bool,
    at: float | str | None,
) -> Trace:
    read = cache.read if cache else read_traces
    skips_bad, as_submitted = settings.bad_records == "skip", bool(settings.as_submitted)
    reading = Reading(settings.where, skips_bad, settings.timezone, as_submitted, keeps_open)
    trace = read(files, reading)
    if with_starts:
        note_recorded_starts(trace)
    _follow_dependencies(trace, settings.dependencies)
    if "submission" in trace.labels:
        from lapis_sim.workload.submitted import replay_as_submitted

        now = inf if at is None else instant_of(trace, at, "--at")
        replay_as_submitted(trace, settings.dependencies, now)
    if settings.heterogeneous and "heterogeneous_parts_run_apart" in trace.assumed_names:
        from lapis_sim.workload.heterogeneous import tie_parts

        tie_parts(trace)
    if settings.event_log:
        from lapis_sim.workload.logged import apply_event_logs

        apply_event_logs(trace, settings.event_log, zone_if_named(settings.timezone))
    settle_removals(trace, settings.removals)
    settle_unended(trace)
    return trace


def make_ready(trace: Trace, settings: Workload, random: RandomStreams) -> Trace:
    """Turns a record into the jobs of a run."""
    select(trace, settings)
    if settings.growth is not None:
        from lapis_sim.workload.resampling import resample

        resample(trace, settings.growth, settings, random)
    has_flows = any(member.dag or member.is_factory for member in trace.members.values())
    workflows = None
    if has_flows:
        from lapis_sim.workload.workflows import Workflows

        workflows = Workflows(trace, settings.dependencies)
    _scale(trace, settings)
    if workflows:
        workflows.place()
    if "open" in trace.numbers and isnan(sum(trace.numbers["runtime"])):
        drawn = LikeJobs(trace.past).draw(trace, random.stream("workload/run times"))
        trace.assume("run_times_drawn", drawn)
    settle_limits(trace, kill=settings.overrun == "kill")
    fill_in_limits(trace)
    if settings.event_log if settings.setup_times is None else settings.setup_times:
        split_off_setup(trace)
    _count_assumptions(trace)
    _reveal(trace, settings.foresee)
    if settings.access is not None:
        trace.assumptions["jobs_with_input_files_replaced"] = sum(map(bool, trace.inputs))
        attach_files(trace, settings.access, random.stream("workload/access"))
    return trace


def _follow_dependencies(trace: Trace, follows: bool) -> None:
    """When a job became eligible was an outcome of its dependency, so it arrives at its submit."""
    if not follows:
        trace.labels.pop("after", None)
    rows = list(compress(count(), trace.labels.get("after", ())))
    trace.retract("jobs_with_dependencies_not_followed", rows)
    if "submission" in trace.labels:  # those jobs all do
        return
    if rows and "held_as_recorded" in trace.numbers:
        submit, held = trace.numbers["submit"], trace.numbers["held_as_recorded"]
        for row in rows:
            if 0 < held[row] < inf:
                submit[row] -= held[row]
                trace.enter("removal", {row: trace.number("removal", row) + held[row]})
    if not follows and "held_as_recorded" in trace.numbers:
        trace.numbers.pop("begin", None)  # the arrival at the recorded eligibility includes it


def select(trace: Trace, settings: Workload) -> None:
    """Sorts by submit, and keeps the jobs of the anchor, the count and the slice."""
    submit = trace.column("submit")
    rows: Sequence[int] = range(len(trace))
    if not all(map(le, submit, islice(submit, 1, None))):
        rows = sorted(rows, key=submit.__getitem__)
    first = settings.anchor
    if first and first >= len(rows):
        raise InputError(f"workload.anchor is {first}, but the trace has only {len(rows)} jobs")
    carried = sum(time >= 0 for time in trace.numbers.get("waited_before", ()))
    end = len(rows) if settings.count is None else first + carried + settings.count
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
    first = date = trace.origin if trace.past else submit[0] if submit else 0.0
    if settings.start_date is not None:
        date = read_date(
            settings.start_date, "workload.start_date", zone_if_named(settings.timezone)
        )
    density, start = settings.density, settings.start
    trace.epoch, trace.origin = date - start, first
    trace.span = start + trace.span * density
    # What was before a busy start stays as it was.
    early = bisect_left(submit, first)
    scaled = [start + (t - first) * density for t in islice(submit, early, None)]
    submit = trace.numbers["submit"] = array("d", [t - first for t in submit[:early]] + scaled)
    for name in {"begin", "held_as_recorded", "recorded_hold"} & trace.numbers.keys():
        delays = trace.numbers[name]
        delays[early:] = array("d", [delay * density for delay in delays[early:]])
    if submit and submit[-1] > bounds.TIME:
        raise InputError(f"workload.density stretches the trace past {bounds.TIME:g} seconds")


def settle_limits(trace: Trace, kill: bool, first: int = 0) -> None:
    runtime, cores = trace.column("runtime"), trace.column("cores")
    limit = trace.numbers["limit"] = trace.column("limit")
    cut, assumed = 0.0, defaultdict(list)
    for row in [
        r for r, time in enumerate(runtime[first:], first) if not time <= limit[r] <= bounds.TIME
    ]:
        if not 0 < limit[row] <= bounds.TIME:
            assumed["limits_missing"].append(row)
            limit[row] = runtime[row] or SHORTEST
        elif kill:
            assumed["jobs_cut_at_limit"].append(row)
            cut += (runtime[row] - limit[row]) * cores[row]
        else:
            assumed["limits_raised"].append(row)
            trace.stated_limits[row] = limit[row]
            limit[row] = runtime[row]
    for name, rows in assumed.items():
        trace.assume(name, rows)
    trace.without_limit.update(assumed["limits_missing"])
    trace.assumptions["core_hours_cut"] += cut / 3600


def _count_assumptions(trace: Trace) -> None:
    if len(set(partitions := trace.labels.get("partition", ())) - {""}) > 1:
        trace.assume("jobs_with_partition_not_applied", compress(count(), partitions))
    for name, label in ("constraints", "features"), ("reservation", "reservation"):
        if label in trace.labels:
            trace.assume(f"jobs_with_{name}_not_applied", compress(count(), trace.labels[label]))
    trace.assumptions.add(trace.assumed_sums(Counter(trace.numbers.get("assumed", ()))))
    if "lost_time" in trace.numbers:
        lost = map(mul, trace.numbers["lost_time"], trace.numbers["cores"])
        trace.assumptions["core_hours_of_earlier_attempts"] = sum(s for s in lost if s > 0) / 3600


def _reveal(trace: Trace, names: Sequence[str]) -> None:
    if foreseen := trace.outcomes & set(map(str.lower, names)):
        trace.outcomes -= foreseen
        trace.warnings.append(foresight_warning(foreseen))
    if EVERY_OUTCOME in names:
        trace.revealed, trace.outcomes = trace.outcomes, set()
