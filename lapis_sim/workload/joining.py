"""Putting the jobs of a queue into a record, which may have some of them with their run times."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from math import inf, isnan, nan

from lapis_sim.model.trace import Trace
from lapis_sim.support.errors import InputError
from lapis_sim.workload.appending import append
from lapis_sim.workload.span import recorded_times
from lapis_sim.workload.unended import JUST_BEFORE, move_submit, new_number, open_rows

#: The clocks of two records may differ by so many seconds
_SLACK = 120.0
#: A job that came so shortly before the instant may have missed the listing
_LISTING = 5.0
_ZONE_STEP, _MOST_OFFSET = 900, 14 * 3600
#: What holds a job for a time from its submit
_DELAYS = ("begin", "recorded_hold")
#: Numbers that the jobs of a group share
_GROUPS = ("array", "heterogeneous")
#: A hold whose cause the record does not show
_HELD = "jobs_held_as_recorded"


class Joining:
    """:param queue: a record of open rows, as they were at the `instant`"""

    def __init__(self, trace: Trace, queue: Trace, instant: float) -> None:
        self._trace, self._queue, self._instant = trace, queue, instant
        self._left = recorded_times(trace).left
        self._places = trace.places()
        #: For each row of the queue that the record has too, its row there
        self._own = self._match()
        self.unknown = [row for row in range(len(queue)) if row not in self._own]

    def _match(self) -> dict[int, int]:
        trace, queue, instant = self._trace, self._queue, self._instant
        self._namesakes: defaultdict[str, list[int]] = defaultdict(list)
        wanted = set(queue.ids)
        for names in trace.ids, trace.labels.get("raw_id", ()):
            for row, name in enumerate(names):
                if name in wanted and (names is trace.ids or name != trace.ids[row]):
                    self._namesakes[name].append(row)
        theirs, ours, own = _queued(queue), _queued(trace), {}
        for row, name in enumerate(queue.ids):
            schedd = _label(queue, "schedd", row)
            # An id comes round again, and a job's attempts share one.
            rows = [
                each
                for each in self._namesakes.get(name, ())
                if ours[each] <= instant + _SLACK and self._left[each] >= theirs[row] - _SLACK
                if not schedd or _label(trace, "schedd", each) in ("", schedd)
            ]
            if rows:
                own[row] = next((each for each in rows if self._left[each] > instant), rows[-1])
        return own

    def refuse_other_zone(self) -> None:
        theirs, ours = _queued(self._queue), _queued(self._trace)
        gaps = Counter(
            min((ours[each] - theirs[row] for each in self._namesakes[name]), key=abs)
            for row, name in enumerate(self._queue.ids)
            if name in self._namesakes
        )
        for gap, _ in gaps.most_common(1):
            if gap % _ZONE_STEP == 0 and 0 < abs(gap) <= _MOST_OFFSET:
                cause = f"its jobs are {-gap / 3600:+g} h off their records in the history"
                advice = "give the zone of the local times as workload.timezone"
                raise InputError.at(self._queue.files[0], None, f"{cause}; {advice}")

    def end_the_absent(self, schedds: Collection[str]) -> None:
        """The jobs of these schedds that the record has in the queue, and the queue has not."""
        trace, queue, instant = self._trace, self._queue, self._instant
        submits, listed, vague = trace.column("submit"), set(self._own.values()), _vague(queue)
        absent = [
            row
            for row, left in enumerate(self._left)
            if submits[row] < instant < left and row not in listed
            if "" in schedds or _label(trace, "schedd", row) in ("", *schedds)
            if trace.ids[row].partition("_")[0] not in vague
            if not trace.number("requeue_delay", row) >= 0
            if not ((member := trace.members.get(self._places[row])) and member.is_factory)
        ]
        users = {*queue.owners, *(trace.owners[row] for row in listed)}
        others = {trace.owners[row] for row in absent if submits[row] < instant - _LISTING} - users
        if len(absent) > 1 and others and len(absent) >= len(queue) > 0:
            # condor_q lists only one's own jobs by default, and so may squeue.
            trace.warnings.append(
                f"{queue.files[0].name} lacks {len(absent):,} jobs that the history has in the "
                "queue, so it is taken to list only some users, and those jobs stay"
            )
            return
        for row in absent:
            self._end(row)

    def _end(self, row: int) -> None:
        trace, instant = self._trace, self._instant
        start = trace.number("recorded_start", row)
        if trace.numbers["submit"][row] >= instant - _LISTING:
            move_submit(trace, row, instant)
            return
        trace.assumptions["jobs_not_in_snapshot"] += 1
        trace.enter("open", {row: nan})
        if start <= instant:
            trace.numbers["runtime"][row] = instant - start
            trace.enter("removal", {row: nan})
        else:
            trace.numbers["runtime"][row], trace.numbers["recorded_start"][row] = 0.0, nan
            trace.enter("removal", {row: instant - trace.numbers["submit"][row]})

    def join(self, may_be_stale: bool = False, shows_holds: bool = True) -> None:
        """:param may_be_stale: the queue may show jobs that had ended by the instant
        :param shows_holds: it tells which jobs are not eligible
        """
        trace, queue, instant = self._trace, self._queue, self._instant
        if not queue.files:
            return
        for row in open_rows(queue):
            if instant <= queue.numbers["submit"][row]:
                move_submit(queue, row, instant - JUST_BEFORE)
        self._renumber()
        for row, own in self._own.items():
            if queue.number("open", row) > 0 and (self._left[own] > instant or not may_be_stale):
                self._take_state(row, own)
                if shows_holds and isnan(queue.number("recorded_start", row)):
                    self._take_gates(row, own)
        queue.skip(
            [row for row in self._own if not queue.number("unmade", row) > 0],
            "the history has the job too",
        )
        self._add_members()
        append(trace, queue, self.unknown)

    def _renumber(self) -> None:
        trace, queue = self._trace, self._queue
        for name in filter(queue.numbers.__contains__, _GROUPS):
            column, first = queue.numbers[name], new_number(trace, name)
            known = {
                column[row]: number
                for row, own in self._own.items()
                if column[row] >= 0 and (number := trace.number(name, own)) >= 0
            }
            queue.numbers[name] = array("d", [known.get(each, first + each) for each in column])

    def _take_state(self, row: int, own: int) -> None:
        trace, queue, instant = self._trace, self._queue, self._instant
        submits, starts = trace.numbers["submit"], trace.numbers["recorded_start"]
        if submits[own] >= instant:
            self._move_back(own, queue.numbers["submit"][row])
        if queue.number("unmade", row) > 0:
            trace.numbers["recorded_arrival"][own] = instant
        if instant >= submits[own] + trace.number("removal", own):
            trace.numbers["removal"][own] = instant + 1 - submits[own]
        if queue.number("throttle", row) > 0:
            for name in "array", "throttle":
                trace.enter(name, {own: queue.numbers[name][row]})
            trace.retract("jobs_with_array_throttle_not_applied", [own])
            if (member := trace.members.get(self._places[own])) and not member.dag:
                del trace.members[self._places[own]]
                trace.retract("jobs_with_materialise_limit_not_applied", [own])
        if (start := queue.number("recorded_start", row)) > 0:
            starts[own] = start = min(start, instant)
            if start + trace.numbers["runtime"][own] <= instant:
                trace.numbers["runtime"][own] = instant - start + 1
            if hosts := _label(queue, "hosts", row):
                _set_label(trace, "hosts", own, hosts)
            self._release(own)
            return
        if trace.number("open", own) > 0:
            starts[own] = nan
        elif starts[own] <= instant or (isnan(starts[own]) and trace.numbers["runtime"][own] > 0):
            starts[own] = instant + 1

    def _move_back(self, own: int, time: float) -> None:
        """Read as recorded, a job arrives only when it became eligible."""
        trace, arrival = self._trace, self._trace.numbers["submit"][own]
        move_submit(trace, own, time)
        if "clusterid" not in trace.numbers and arrival > self._instant:
            trace.enter("recorded_hold", {own: arrival - time})
        for place in [self._places[own]] if self._places[own] in trace.holds else ():
            later = arrival - time
            holds = trace.holds[place]
            trace.holds[place] = [
                h._replace(start=h.start + later, end=h.end + later) for h in holds
            ]

    def _take_gates(self, row: int, own: int) -> None:
        trace, queue, instant = self._trace, self._queue, self._instant
        submit, after = trace.numbers["submit"][own], _label(queue, "after", row)
        begin, hold = (queue.numbers["submit"][row] + queue.number(name, row) for name in _DELAYS)
        if hold == inf:
            is_explained = _label(trace, "after", own) and _is_assumed(queue, _HELD, row)
            if not (is_explained or self._is_held(own)):
                # The history tells only that it had been released by its start.
                start = trace.numbers["recorded_start"][own]
                trace.enter("recorded_hold", {own: start - submit if start > 0 else inf})
                trace.assume(_HELD, [own])
            trace.enter("held_as_recorded", {own: inf} if "clusterid" in trace.numbers else {})
            return
        self._release(own)
        if after or "after" in trace.labels:
            _set_label(trace, "after", own, after)
        if begin > instant:
            trace.enter("begin", {own: begin - submit})

    def _is_held(self, own: int) -> bool:
        trace, age = self._trace, self._instant - self._trace.numbers["submit"][own]
        holds = trace.holds.get(self._places[own], ())
        is_delayed = any(trace.number(name, own) > age for name in _DELAYS)
        return is_delayed or any(hold.start <= age < hold.end for hold in holds)

    def _release(self, own: int) -> None:
        trace, place = self._trace, self._places[own]
        age = self._instant - trace.numbers["submit"][own]
        for name in _DELAYS:
            if trace.number(name, own) > age:
                trace.numbers[name][own] = nan
                trace.retract(_HELD, [own])
        if place in trace.holds:
            trace.holds[place] = [h for h in trace.holds[place] if not h.start <= age < h.end]

    def _add_members(self) -> None:
        trace, known = self._trace, {member[:3] for member in self._trace.members.values()}
        places = self._queue.places()
        joined = {places[row] for row in self._own}
        for (file, record), member in self._queue.members.items():
            if member[:3] not in known and (file, record) not in joined:
                trace.members[len(trace.files) + file, record] = member


def _label(trace: Trace, name: str, row: int) -> str:
    return trace.labels[name][row] if name in trace.labels else ""


def _set_label(trace: Trace, name: str, row: int, text: str) -> None:
    if name not in trace.labels:
        trace.labels[name] = [""] * len(trace)
    trace.labels[name][row] = text


def _queued(trace: Trace) -> Sequence[float]:
    times = zip(trace.column("queued"), trace.column("submit"), strict=True)
    return [queued if queued > 0 else submit for queued, submit in times]


def _vague(queue: Trace) -> set[str]:
    """The arrays whose tasks the queue does not list in full, or only under the array's number."""
    return {
        name.partition("_")[0]
        for row, name in enumerate(queue.ids)
        if name.isdecimal() or _is_assumed(queue, "jobs_with_task_list_cut_short", row)
    }


def _is_assumed(trace: Trace, name: str, row: int) -> bool:
    names, marks = trace.assumed_names, trace.number("assumed", row)
    return name in names and marks > 0 and bool(int(marks) >> names.index(name) & 1)
