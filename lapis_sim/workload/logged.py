"""Adds to a trace what only the event logs have: holds, and when jobs were materialised."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta, timezone, tzinfo
from math import inf, isnan, nan
from pathlib import Path

from lapis_sim.formats import event_log as log
from lapis_sim.formats.event_dates import find_anchors, times_by_anchors, times_by_zone
from lapis_sim.formats.event_log import Event
from lapis_sim.model.flows import RecordedHold
from lapis_sim.model.trace import Trace
from lapis_sim.support.errors import InputError

#: An event may lie so many seconds outside the life that the history gives its job
_SLACK = 120.0
_STOPS = (log.EVICTED, log.TERMINATED, log.SHADOW_EXCEPTION, log.RECONNECT_FAILED)
_USED = frozenset({log.SUBMIT, log.EXECUTE, log.ABORTED, log.HELD, log.RELEASED, *_STOPS})

#: A job's events: time, kind, and a hold's reason
Story = list[tuple[float, int, str]]


def apply_event_logs(trace: Trace, paths: Sequence[str], zone: tzinfo | None) -> None:
    """The trace's submits are still Unix times."""
    if len(trace) and "clusterid" not in trace.numbers:
        raise InputError("workload.event_log needs an HTCondor history with ClusterId and ProcId")
    stories = _Stories(trace, zone)
    stories.read(map(Path, paths))
    trace.assume("jobs_not_in_event_log", (r for r in range(len(trace)) if r not in stories.by_row))
    for name in "recorded_wait", "recorded_end":
        trace.numbers[name] = trace.column(name)
    places, known = trace.places(), []
    for row, story in stories.by_row.items():
        story.sort(key=lambda event: (event[0], event[1] != log.SUBMIT))
        member = trace.members.get(places[row])
        is_whole = story[0][1] == log.SUBMIT
        is_late = trace.numbers["clusterid"][row] in stories.factories
        if is_whole and (is_late or (member and member.is_factory)):
            _materialise(trace, row, story[0][0])
        _note_removal(trace, row, story)
        holds, are_all = _holds(trace, row, story)
        if holds:
            trace.holds[places[row]] = holds
            _note_wait(trace, row, story, holds)
        if is_whole and are_all:
            known.append(row)
    trace.retract("jobs_with_holds_not_simulated", known)


class _Stories:
    """Finds the job of each event. Ids come round again, and each schedd has its own."""

    def __init__(self, trace: Trace, zone: tzinfo | None) -> None:
        self._trace, self._zone = trace, zone
        self.by_row: dict[int, Story] = {}
        #: The clusters whose jobs were materialised late
        self.factories: set[int] = set()
        self._rows: defaultdict[tuple[float, float], list[int]] = defaultdict(list)
        ids = zip(trace.column("clusterid"), trace.column("procid"), strict=True)
        for row, (cluster, proc) in enumerate(ids):
            self._rows[cluster, proc if proc > 0 else 0].append(row)
        submits = trace.column("submit")
        early, spans = trace.column("queued_before"), trace.column("recorded_end")
        self._queued = [t - s if s > 0 else t for t, s in zip(submits, early, strict=True)]
        self._ended = [t + s for t, s in zip(submits, spans, strict=True)]
        self._schedds = trace.labels.get("schedd") or [""] * len(trace)

    def _recorded(self, event: Event) -> Iterator[tuple[int, float]]:
        # A cluster's later jobs may be materialised long after its QDate.
        if event.kind == log.SUBMIT and not event.proc:
            times = self._queued
        elif event.kind in (log.TERMINATED, log.ABORTED):
            times = self._ended
        else:
            return
        for row in self._rows.get((event.cluster, event.proc), ()):
            if times[row] > 0:
                yield row, times[row]

    def read(self, paths: Iterable[Path]) -> None:
        unanchored, zone = [], self._zone
        for path in paths:
            events = log.read_events(path)
            if anchors := find_anchors(events, self._recorded):
                votes = Counter(self._schedds[anchor.row] for anchor in anchors)
                self._add(path, events, times_by_anchors(events, anchors), votes)
                if not (zone or events[0].has_zone):
                    zone = timezone(timedelta(seconds=anchors[-1].offset))
            else:
                unanchored.append((path, events))
        for path, events in unanchored:
            middle = (min(self._queued, default=0) + max(self._queued, default=0)) / 2
            times = times_by_zone(events, zone, middle)
            if self._add(path, events, times, Counter()) and not (zone or events[0].has_zone):
                self._trace.warnings.append(
                    f"no submit or end in {path.name} shows its time zone, so its dates are read "
                    "as UTC; give workload.timezone"
                )

    def _add(
        self, path: Path, events: list[Event], times: Iterable[float], votes: Counter[str]
    ) -> bool:
        """`votes` counts the anchors of each schedd. Returns whether any job was found."""
        trace = self._trace
        found: defaultdict[int, Story] = defaultdict(list)
        for event, time in zip(events, times, strict=True):
            if event.kind == log.FACTORY_SUBMIT:
                self.factories.add(event.cluster)
            if event.proc < 0:
                continue
            if (row := self._row(event, time, votes)) is None:
                trace.assumptions["logged_events_of_other_jobs"] += 1
            elif event.kind in _USED:
                found[row].append((time, event.kind, event.reason))
        for row, story in found.items():
            # A user's log repeats what the schedd's has.
            if earlier := self.by_row.get(row):
                seen = {event[:2] for event in earlier}
                story = earlier + [event for event in story if event[:2] not in seen]
            self.by_row[row] = story
        if not found:
            trace.warnings.append(f"{path.name} has no event of any job of the trace")
        return bool(found)

    def _row(self, event: Event, time: float, votes: Counter[str]) -> int | None:
        rows = [
            row
            for row in self._rows.get((event.cluster, event.proc), ())
            if time >= self._queued[row] - _SLACK
            and not time > self._ended[row] + _SLACK
            and (not votes or self._schedds[row] in votes)
        ]
        if len(rows) > 1:
            return max(rows, key=lambda row: (votes[self._schedds[row]], self._queued[row]))
        return rows[0] if rows else None


def _materialise(trace: Trace, row: int, time: float) -> None:
    if (later := time - trace.numbers["submit"][row]) > 0:
        trace.numbers["submit"][row] = time
        for name in {
            "recorded_wait",
            "recorded_end",
            "removal",
            "last_hold",
        } & trace.numbers.keys():
            if trace.numbers[name][row] >= 0:
                trace.numbers[name][row] = max(trace.numbers[name][row] - later, 0.0)


def _note_removal(trace: Trace, row: int, story: Story) -> None:
    """Where the history has not dated it, or has no JobStatus."""
    time, kind, _ = story[-1]
    if kind == log.ABORTED and not trace.number("removal", row) < inf:
        has_completed = len(story) > 1 and story[-2][1] == log.TERMINATED
        if trace.number("removal", row) == inf or not (
            has_completed or "jobstatus" in trace.attribute_names
        ):
            removals = trace.numbers["removal"] = trace.column("removal")
            removals[row] = trace.numbers["recorded_end"][row] = time - trace.numbers["submit"][row]


def _holds(trace: Trace, row: int, story: Story) -> tuple[list[RecordedHold], bool]:
    """And whether the log shows them all to their ends."""
    submit, holds = trace.numbers["submit"][row], []
    #: The open hold's start, and when the job was last seen not to be held
    start, seen, why = nan, -inf, ""
    for time, kind, reason in story:
        time -= submit
        if kind == log.HELD and isnan(start):
            start, why = time, f"held as recorded: {reason}" if reason else "held as recorded"
        elif kind == log.RELEASED and isnan(start):
            # A job that is submitted on hold has no event for that.
            why = "submitted on hold" if seen == -inf else "held as recorded"
            holds.append(RecordedHold(seen, time, why))
        elif kind in (log.RELEASED, log.EXECUTE) and not isnan(start):
            holds.append(RecordedHold(start, time, why))
            start = nan
        if kind != log.SUBMIT:
            seen = time
    was_last = story[-1][1] == log.ABORTED or trace.number("last_hold", row) >= 0
    was_last &= trace.number("removal", row) >= 0
    if not isnan(start):
        # If the log ends before the release, the job was free by its last start at the latest.
        last_start = trace.number("recorded_end", row) - trace.numbers["runtime"][row]
        holds.append(RecordedHold(start, inf if was_last else max(start, last_start), why))
    are_all = len(holds) > 0 and not len(holds) < trace.number("holds", row)
    # Those that were over by the job's arrival, as for spooled input, have had their effect.
    return [hold for hold in holds if hold.end > 0], are_all and (isnan(start) or was_last)


def _note_wait(trace: Trace, row: int, story: Story, holds: list[RecordedHold]) -> None:
    """All the time that it was idle, where the history has only the time to its last start."""
    submit = trace.numbers["submit"][row]
    if isnan(wait := trace.numbers["recorded_wait"][row]):
        return
    starts = [time - submit for time, kind, _ in story if kind == log.EXECUTE]
    last = starts[-1] if starts else inf
    held = sum(hold.end - max(hold.start, 0.0) for hold in holds if hold.end <= last)
    trace.numbers["recorded_wait"][row] = max(wait - held, 0.0)
