"""Holds each job for its begin time, dependencies, recorded holds and its array's throttle."""

from collections import defaultdict
from collections.abc import Callable
from math import inf

from lapis_sim.engine.clock import PROCESS, Timer
from lapis_sim.model.job import EVICTED, HELD, Job
from lapis_sim.parts.gates.dependencies import Dependencies, Dependency
from lapis_sim.parts.gates.holds import RecordedHolds
from lapis_sim.parts.gates.throttles import Throttles
from lapis_sim.running.context import Context
from lapis_sim.running.listener import Listener

BEGIN, DEPENDENCY = "its begin time had not come", "the jobs that it depends on had not got so far"
RECORDED = "it was not yet eligible in the record"
REQUEUE = "its attempt before had not ended long enough ago"
THROTTLE = "as many tasks of its array as its throttle allows waited or ran"
_NEVER = "its dependency can never be met"
_COLUMNS = ("begin", "recorded_hold", "requeue_delay", "throttle")


class Gates(Listener):
    """Jobs that pass in one instant join the queue after its arrivals, in the trace's order.

    :param release: queues a held job
    :param remove: ends one, for a reason
    :param hold: takes one out of the queue or off its drone, for a reason
    """

    def __init__(
        self,
        context: Context,
        release: Callable[[Job], None],
        remove: Callable[[Job, str], None],
        hold: Callable[[Job, str], None],
    ) -> None:
        self._context, self._release, self._remove = context, release, remove
        self._hold, self._recorded = hold, RecordedHolds(context, self._hold_until)
        self._throttles = Throttles(context.trace)
        self._dependencies = Dependencies(context.trace, context.recorder)
        #: For each job that is held here, its begin time and its dependency
        self._held: dict[Job, tuple[float, Dependency | None]] = {}
        self._timers: dict[Job, Timer] = {}
        self._awaiting: defaultdict[int, dict[Job, None]] = defaultdict(dict)
        self._due: dict[Job, None] = {}
        #: Those of the jobs held here that somebody else holds too
        self._pinned: set[Job] = set()
        self._listens = False

    @property
    def are_needed(self) -> bool:
        trace = self._context.trace
        delays = not trace.numbers.keys().isdisjoint(_COLUMNS)
        return delays or "after" in trace.labels or bool(self._recorded.by_row)

    def reason(self, job: Job) -> str | None:
        """Why a job that has just arrived must be held, if it must."""
        trace, dependency = self._context.trace, None
        delays = ["begin", "recorded_hold"]
        if (pause := trace.number("requeue_delay", job.row)) >= 0:
            dependency = self._dependencies.on_attempt_before(job.row, pause)
        elif text := job.label("after"):
            dependency = self._dependencies.of(job.row, text)
        if dependency and dependency.is_incomplete:
            delays.append("held_as_recorded")
            self._context.recorder.assumptions["jobs_without_their_preceding_job"] += 1
        delay = max([0.0, *(trace.number(name, job.row) for name in delays)])
        hold = self._recorded.arrive(job)
        if not (delay or dependency or hold or self._throttles.applies_to(job)):
            return None
        self._held[job] = max(job.submit_time + delay, hold.end if hold else 0.0), dependency
        if (reason := self._review(job)) is None:
            del self._held[job]
        elif reason == _NEVER:
            self._look_again(job)
        return hold.reason if hold else reason and _told(job, reason)

    def _hold_until(self, job: Job, time: float, reason: str) -> None:
        if job.state is HELD and job not in self._held:  # whoever holds it also releases it
            return
        begin, dependency = self._held.get(job, (0.0, None))
        if job.state is not HELD:
            self._hold(job, reason)
        if job.state is HELD:
            self._held[job] = max(begin, time), dependency
            self._look_again(job)

    def _review(self, job: Job) -> str | None:
        context, (begin, dependency) = self._context, self._held[job]
        clock, met = context.clock, 0.0
        self._cancel_timer(job)
        if dependency is not None:
            met, awaited = self._dependencies.judge(dependency, clock.time)
            if met == inf and not awaited:
                return _NEVER
            for row in awaited:
                self._awaiting[row][job] = None
            if awaited:
                self._listen()
        if clock.time < (due := max(begin, met)) < inf:
            context.last_submit = max(context.last_submit, due)
            self._timers[job] = clock.call_at(due, PROCESS, self._look_again, job)
        if due > clock.time:
            return DEPENDENCY if met > clock.time else BEGIN
        if not self._throttles.applies_to(job):
            return None
        self._listen()
        return None if self._throttles.admits(job) else THROTTLE

    def _listen(self) -> None:
        if not self._listens:
            self._listens = True
            self._context.recorder.listeners.append(self)

    def _cancel_timer(self, job: Job) -> None:
        if job in self._timers:
            self._context.clock.cancel(self._timers.pop(job))

    def forget(self, job: Job) -> None:
        """Somebody else has released the job, or ended it."""
        self._held.pop(job, None)
        self._pinned.discard(job)
        self._cancel_timer(job)

    def pin(self, job: Job) -> None:
        """Somebody else holds a held job too, and will release it."""
        if job in self._held:
            self._pinned.add(job)

    def unpin(self, job: Job) -> bool:
        """Returns whether the job is still held here."""
        was_pinned = job in self._pinned
        self._pinned.discard(job)
        return was_pinned

    def job_started(self, job: Job) -> None:
        for follower in self._awaiting.pop(job.row, ()):
            self._look_again(follower)

    def job_ended(self, job: Job) -> None:
        if job.state is not EVICTED:
            self.job_started(job)
            if next_task := self._throttles.successor(job, self._held):
                self._look_again(next_task)

    def _look_again(self, job: Job) -> None:
        if not self._due:
            self._context.clock.call_at(self._context.clock.time, PROCESS, self._look)
        self._due[job] = None

    def _look(self, _: object) -> None:
        due, self._due = self._due, {}
        for job in sorted(due, key=lambda job: job.row):
            if job in self._held and job.state is HELD:
                if (reason := self._review(job)) is None:
                    (self.forget if job in self._pinned else self._release)(job)
                elif reason == _NEVER:
                    self._remove(job, reason)
                elif reason == THROTTLE and job not in self._pinned:
                    self._hold_for_throttle(job)

    def _hold_for_throttle(self, job: Job) -> None:
        """That is a hold of its own, in which the job is eligible as far as its age goes."""
        life = self._context.life
        if life.held[job].reason != THROTTLE:
            life.wait(job)
            life.hold(job, THROTTLE)


def _told(job: Job, reason: str) -> str:
    """The reason for the record."""
    number = job.trace.number
    if reason == THROTTLE:
        return reason
    if reason == BEGIN:
        is_endless = number("held_as_recorded", job.row) == inf and not number("begin", job.row) > 0
        return RECORDED if is_endless or number("recorded_hold", job.row) > 0 else BEGIN
    return REQUEUE if number("requeue_delay", job.row) >= 0 else DEPENDENCY
