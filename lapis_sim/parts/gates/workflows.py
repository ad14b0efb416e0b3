"""Submits a DAG's nodes when their parents have ended, and a factory's jobs when it has room."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from heapq import heappop, heappush
from itertools import chain
from math import inf, isclose

import msgspec

from lapis_sim.engine.clock import END
from lapis_sim.model.flows import Flows, Step, Throttle
from lapis_sim.model.job import EVICTED, KILLED, REJECTED, Job
from lapis_sim.parts.gates.late_submits import LateSubmits
from lapis_sim.running.context import Context


class _Room(msgspec.Struct):
    """What counts against one throttle."""

    limits: Throttle
    waiting: list[tuple[int, Step]] = msgspec.field(default_factory=list)
    #: The steps that have passed, each with the number of its jobs that have not ended
    queued: dict[Step, int] = msgspec.field(default_factory=dict)
    idle: set[int] = msgspec.field(default_factory=set)


class WorkflowSubmits(LateSubmits):
    def __init__(self, context: Context, flows: Flows) -> None:
        super().__init__(context)
        self._flows, self._followers = flows, flows.ends
        #: For a step that still awaits something: how much, and when the last of the rest came
        self._open: dict[Step, tuple[int, float]] = {}
        #: The steps whose time is known, though it may lie ahead
        self._reached: deque[tuple[Step, float]] = deque()
        self._rooms: dict[Throttle, _Room] = {}
        self._counts: defaultdict[int, list[tuple[_Room, Step]]] = defaultdict(list)
        #: While the run begins: jobs that come as recorded, and so in turn with the feeder's
        self._on_time: list[Job] | None = []

    def independent(self, jobs: Iterable[Job], deliver: Callable[[Job], None]) -> Iterator[Job]:
        free = super().independent(jobs, deliver)
        self._reached += [(step, time) for time, step in self._flows.roots]
        self._go_on()
        on_time, self._on_time = self._on_time or [], None
        return iter(sorted(chain(free, on_time), key=lambda job: job.row))

    def job_started(self, job: Job) -> None:
        if job.row in self._counts:
            for room, _ in self._counts[job.row]:
                room.idle.discard(job.row)
                self._admit(room, self._context.clock.time)
            self._go_on()

    def job_ended(self, job: Job) -> None:
        if (end := self._flows.ends.get(job.row)) is None:
            return
        if job.state is EVICTED:
            for room, _ in self._counts.get(job.row, ()):
                room.idle.add(job.row)
            return
        if job.state in (KILLED, REJECTED) and job.label("workflow"):
            self._context.recorder.assumptions["failed_nodes_taken_as_done"] += 1
        now = self._context.clock.time
        for room, step in self._counts.pop(job.row, ()):
            room.idle.discard(job.row)
            room.queued[step] -= 1
            if not room.queued[step]:
                del room.queued[step]
            self._admit(room, now)
        self._tell(end, now)
        self._go_on()

    def _go_on(self) -> None:
        while self._reached:
            step, time = self._reached.popleft()
            for row in step.rows:
                if self._on_time is not None and isclose(time, self._kept[row].submit_time):
                    self._on_time.append(self._kept.pop(row))
                else:
                    self._submit(row, max(time, self._context.clock.time))
            for follower in step.followers:
                self._tell(follower, time)

    def _tell(self, step: Step, time: float) -> None:
        """One of the things that the step awaits comes at this time."""
        left, ready = self._open.pop(step, (step.awaits, -inf))
        left, ready, context = left - 1, max(ready, time), self._context
        if left:
            self._open[step] = left, ready
        elif step.throttle is None:
            self._reached.append((step, ready + step.delay))
        elif ready > context.clock.time:
            context.last_submit = max(context.last_submit, ready)
            context.clock.call_at(ready, END, self._queue_up_now, step)
        else:
            self._queue_up(step, ready)

    def _queue_up_now(self, step: Step) -> None:
        self._queue_up(step, self._context.clock.time)
        self._go_on()

    def _queue_up(self, step: Step, time: float) -> None:
        assert step.throttle is not None
        room = self._rooms.get(step.throttle) or _Room(step.throttle)
        self._rooms[step.throttle] = room
        heappush(room.waiting, (step.turn, step))
        self._admit(room, time)

    def _admit(self, room: _Room, time: float) -> None:
        queued, idle = room.limits.most_queued, room.limits.most_idle
        while room.waiting and len(room.queued) < queued and len(room.idle) < idle:
            _, step = heappop(room.waiting)
            room.queued[step] = len(step.counted)
            room.idle.update(step.counted)
            for row in step.counted:
                self._counts[row].append((room, step))
            self._reached.append((step, time + step.delay))
