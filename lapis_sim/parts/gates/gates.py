"""Holds each job until its begin time has come, its dependencies are met and its holds are over."""

from collections import defaultdict
from collections.abc import Callable
from math import inf

from lapis_sim.engine.clock import PROCESS, Timer
from lapis_sim.model.job import EVICTED, HELD, Job
from lapis_sim.parts.gates.dependencies import Dependencies, Dependency
from lapis_sim.parts.gates.holds import RecordedHolds
from lapis_sim.running.context import Context
from lapis_sim.running.listener import Listener

BEGIN, DEPENDENCY = "its begin time had not come", "the jobs that it depends on had not got so far"
_NEVER = "its dependency can never be met"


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
        return "begin" in trace.numbers or "after" in trace.labels or bool(self._recorded.by_row)

    def reason(self, job: Job) -> str | None:
        """Why a job that has just arrived must be held, if it must."""
        trace, dependency = self._context.trace, None
        delays = ["begin"]
        if text := job.label("after"):
            dependency = self._dependencies.of(job.row, text)
            if dependency.is_incomplete:
                delays.append("held_as_recorded")
                self._context.recorder.assumptions["jobs_without_their_preceding_job"] += 1
        delay = max([0.0, *(trace.number(name, job.row) for name in delays)])
        hold = self._recorded.arrive(job)
        if not (delay or dependency or hold):
            return None
        self._held[job] = max(job.submit_time + delay, hold.end if hold else 0.0), dependency
        if (reason := self._review(job)) is None:
            del self._held[job]
        elif reason == _NEVER:
            self._look_again(job)
        return hold.reason if hold else reason and (BEGIN if reason == BEGIN else DEPENDENCY)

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
            if awaited and not self._listens:
                self._listens = True
                context.recorder.listeners.append(self)
        if clock.time < (due := max(begin, met)) < inf:
            context.last_submit = max(context.last_submit, due)
            self._timers[job] = clock.call_at(due, PROCESS, self._look_again, job)
        return DEPENDENCY if met > clock.time else BEGIN if begin > clock.time else None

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
