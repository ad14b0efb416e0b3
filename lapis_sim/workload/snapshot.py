"""A record together with a snapshot of the queue, which has the say about its instant."""

from collections.abc import Callable, Sequence
from math import isnan, nan

from msgspec.structs import replace

from lapis_sim.formats.claimed_slots import ClaimedSlots
from lapis_sim.formats.condor_kinds import reader_of
from lapis_sim.formats.dates import zone_if_named
from lapis_sim.formats.detect import start_of
from lapis_sim.formats.job_records import TraceFile
from lapis_sim.formats.snapshot_files import SnapshotFiles, sort_snapshot
from lapis_sim.formats.squeue import FORMAT
from lapis_sim.formats.squeue_jobs import Squeue, dated_above
from lapis_sim.formats.trace_files import open_trace
from lapis_sim.formats.userprio import read_userprio
from lapis_sim.model.trace import ONE_MOMENT, USAGE_NOT_APPLIED, StatedUsage, Trace
from lapis_sim.support.errors import InputError
from lapis_sim.workload.joining import Joining
from lapis_sim.workload.settings import Workload
from lapis_sim.workload.span import date_of, instant_of
from lapis_sim.workload.unended import count_nodes_to_come, order_factories

#: Gives the record of some files, with its starts and its open rows
Read = Callable[[Sequence[TraceFile], Workload], Trace]


def with_snapshot(
    files: Sequence[TraceFile], settings: Workload, read_history: Read, read: Read
) -> Trace:
    parts = sort_snapshot(settings.snapshot)
    if files and files[0].origin not in (parts.origin, "table"):
        cause = f"is of {parts.origin}, and {files[0].path.name} is not"
        raise InputError(f"workload.snapshot {cause}")
    trace = read_history(files, settings) if files else Trace()
    trace.timezone = trace.timezone or settings.timezone
    own = replace(settings, event_log=(), timezone=trace.timezone, as_submitted=True)
    join = _join_slurm if parts.origin == "slurm" else _join_htcondor
    trace.known_until = join(trace, parts, own, read)
    if not len(trace):
        raise InputError("workload.snapshot shows no job in the queue, and there is no history")
    if not settings.as_submitted:
        trace.labels.pop("submission", None)
    count_nodes_to_come(trace)
    if parts.usage:
        trace.stated_usage = StatedUsage(parts.usage, trace.known_until, parts.origin)
        trace.assumptions[USAGE_NOT_APPLIED] = 1
    return trace


def _since(trace: Trace, settings: Workload) -> float:
    """For a snapshot that does not tell its time."""
    if settings.since is None:
        raise InputError("workload.snapshot does not show its time; give that as workload.since")
    return instant_of(trace, settings.since, "workload.since")


def _join_htcondor(trace: Trace, parts: SnapshotFiles, settings: Workload, read: Read) -> float:
    """Returns the instant."""
    readers = ((path, reader_of(path, start_of(path))) for path in parts.slots)
    slots = [ClaimedSlots(path, reader) for path, reader in readers if reader]
    queues = [read([open_trace(path)], settings) for path in parts.queues]
    instants = [each.known_until for each in queues if each.known_until > 0]
    if instants and max(instants) - min(instants) > ONE_MOMENT:
        first, last = (date_of(trace, pick(instants)) for pick in (min, max))
        raise InputError(f"workload.snapshot has queues of {first} and of {last}; give one moment")
    instant = max(instants or [each.instant for each in slots], default=0)
    instant = instant or _time_of_priorities(parts) or _since(trace, settings)
    trace.real_ads |= not trace.files and all(queue.real_ads for queue in queues)
    listed: set[str] = set()
    for queue in queues:
        schedds = set(queue.labels.get("schedd", [""])) | {m.schedd for m in queue.members.values()}
        joining = Joining(trace, queue, instant)
        joining.end_the_absent(schedds - listed)
        joining.join()
        listed |= schedds
    if queues and "servertime" not in queues[0].attribute_names:
        _warn_of_guess(trace, parts, instant)
    for each in slots:
        # A queue that does not name its schedd may be that of any slot.
        if file := None if "" in listed else each.as_trace(listed, instant):
            claimed = read([file], settings)
            claimed.assume("jobs_known_from_their_slots", range(len(claimed)))
            Joining(trace, claimed, instant).join(may_be_stale=True)
    order_factories(trace)
    return instant


def _time_of_priorities(parts: SnapshotFiles) -> float:
    standings = read_userprio(parts.usage).values() if parts.usage else ()
    return max((each.date or 0 for each in standings), default=0)


def _join_slurm(trace: Trace, parts: SnapshotFiles, settings: Workload, read: Read) -> float:
    """Returns the instant."""
    if not parts.queues:
        date = (
            dated_above(start_of(parts.usage), zone_if_named(trace.timezone))
            if parts.usage
            else nan
        )
        return next((t for t in (date, trace.known_until) if t > 0), 0) or _since(trace, settings)
    squeue = Squeue(parts.queues[0], zone_if_named(trace.timezone))
    has_sizes = squeue.has("ncpus") or squeue.has("tres_alloc")
    if not (has_sizes or len(trace)):
        raise InputError.at(squeue.path, None, f"it has no CPUS; add a history, or use {FORMAT}")
    if isnan(instant := squeue.instant()) and isnan(instant := _by_starts(trace, squeue)):
        if settings.since is None and (instant := squeue.last_time()) > 0:
            _warn_of_guess(trace, parts, instant)
        else:
            instant = _since(trace, settings)
    queue = read([squeue.as_trace(instant)], settings) if squeue.jobs else Trace()
    joining = Joining(trace, queue, instant)
    if squeue.has("submit"):
        joining.refuse_other_zone()
    if (new := joining.unknown) and not has_sizes:
        cause = f"it has no CPUS, and no history has job {queue.ids[new[0]]}; use {FORMAT}"
        raise InputError.at(squeue.path, None, cause)
    queue.assume("jobs_taken_to_come_at_the_snapshot", () if squeue.has("submit") else new)
    joining.end_the_absent({""})
    joining.join(shows_holds=squeue.has("reason") or squeue.has("hosts_or_reason"))
    return instant


def _by_starts(trace: Trace, squeue: Squeue) -> float:
    """The default layout has no date, but how long jobs had run whose starts a history has."""
    used, starts = squeue.used(), trace.column("recorded_start")
    times = (start + used.get(name, nan) for name, start in zip(trace.ids, starts, strict=True))
    known = sorted(time for time in times if time > 0)
    return known[len(known) // 2] if known else nan


def _warn_of_guess(trace: Trace, parts: SnapshotFiles, instant: float) -> None:
    trace.warnings.append(
        f"{parts.queues[0].name} does not say when it was written, so the last time that it shows "
        f"is taken: {date_of(trace, instant)}"
    )
