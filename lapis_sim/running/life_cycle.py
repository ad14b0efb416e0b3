"""The states of a job. No other code sets them.

    submitted -> held <-> waiting -> starting -> running -> completed, killed
                    ^------- evicted <-------------'

From any state that is not final, a job can be removed; one that holds no drone can be rejected.
Where jobs can be resubmitted, a kill is open until the scheduler has decided: it then becomes an
eviction, or final.
"""

from dataclasses import dataclass
from math import gcd, nan
from typing import Any

from lapis_sim.engine.clock import Clock
from lapis_sim.model.job import (
    EVICTED,
    HELD,
    KILLED,
    REMOVED,
    RUNNING,
    STARTING,
    SUSPENDED,
    WAITING,
    Job,
)
from lapis_sim.model.resources import Resources
from lapis_sim.running.recorder import Allocation, Attempt, Hold, Recorder


@dataclass(slots=True)
class OpenKill:
    job: Job
    time: float
    reason: str
    #: Whether the job counts among the lost
    was_lost: bool
    #: Whether the parts have been told that it holds no drone any more
    is_known: bool = False
    is_final: bool = False


class LifeCycle:
    """Moves jobs from state to state, records that, and tells the listeners."""

    def __init__(self, clock: Clock, recorder: Recorder) -> None:
        self._clock, self._recorder, self._listeners = clock, recorder, recorder.listeners
        self._entries = 0
        #: Each held job's entry in the record
        self.held: dict[Job, Hold] = {}
        #: The kills on which the scheduler has not had its last word; None if it never has one
        self.open_kills: dict[Job, OpenKill] | None = None
        self._lost_before = 0

    def submit(self, job: Job) -> None:
        self._recorder.last_activity = self._clock.time
        for listener in self._listeners:
            listener.job_submitted(job)

    def hold(self, job: Job, reason: str) -> None:
        job.state = HELD
        hold = self.held[job] = Hold(job.row, self._clock.time, nan, reason)
        self._recorder.holds.append(hold)
        for listener in self._listeners:
            listener.job_held(job)

    def _end_hold(self, job: Job) -> None:
        hold = self.held.pop(job)
        hold.end = self._recorder.last_activity = self._clock.time
        job.not_waited += hold.end - hold.start

    def wait(self, job: Job) -> None:
        """The job goes to the back of the queue."""
        was_held = job.state is HELD
        job.state = WAITING
        job.order = self._entries = self._entries + 1
        if was_held:
            self._end_hold(job)
            for listener in self._listeners:
                listener.job_released(job)

    def resize(self, job: Job, held: Resources) -> None:
        """A waiting job is about to be given this, and so counts as having requested it."""
        trace, row = job.trace, job.row
        amounts = {f"request:{name}": 0.0 for name, _ in job.named}
        amounts |= {f"request:{name}": amount for name, amount in held.named}
        job.cores, job.memory, job.named = held.cores, held.memory, held.named
        job.pieces = gcd(job.pieces, job.cores)
        for name, amount in (amounts | {"cores": held.cores, "memory": held.memory}).items():
            if name in trace.numbers:
                trace.numbers[name][row] = amount

    def book(self, job: Job, drone: Any, spanned: tuple[Any, ...] = ()) -> None:
        """The job holds resources on its drones."""
        job.state, job.drone, job.spanned = STARTING, drone, spanned
        job.speed = min([each.speed for each in spanned]) if spanned else drone.speed

    def run(self, job: Job) -> None:
        recorder, row = self._recorder, job.row
        job.state = RUNNING
        job.attempts += 1
        job.start_time = recorder.start[row] = recorder.last_activity = self._clock.time
        recorder.drone[row] = job.drone
        recorder.running += 1
        for drone in job.spanned:
            recorder.allocations.append(Allocation(row, job.attempts, drone, drone.jobs[job]))
        for listener in self._listeners:
            listener.job_started(job)

    def end(self, job: Job, state: str, reason: str = "") -> None:
        """The job stopped running, or will never run. Any state but EVICTED is final."""
        recorder, row, now = self._recorder, job.row, self._clock.time
        if job.state is RUNNING:
            recorder.running -= 1
            recorder.finish[row] = recorder.last_activity = now
        else:
            if job.state is HELD:
                self._end_hold(job)
            if state is REMOVED:
                recorder.removals[row] = recorder.last_activity = now
        job.state = state
        if state is EVICTED:
            self._lose_attempt(job, now, reason)
        elif state is KILLED and self.open_kills is not None:
            return self._open_kill(self.open_kills, job, reason)
        else:
            recorder.state[row] = state
            recorder.reason[row] = reason
            recorder.open -= 1
            if not recorder.open:
                self._clock.pause()
        for listener in self._listeners:
            listener.job_ended(job)

    def _lose_attempt(self, job: Job, end: float, reason: str) -> None:
        recorder, row = self._recorder, job.row
        recorder.attempts.append(Attempt(row, job.attempts, job.start_time, end, job.drone, reason))
        job.not_waited += end - job.start_time
        recorder.start[row] = recorder.finish[row] = nan
        recorder.drone[row] = None
        if job.done and reason != SUSPENDED:
            job.keep_work(-job.done)

    def _open_kill(self, kills: dict[Job, OpenKill], job: Job, reason: str) -> None:
        recorder = self._recorder
        kills[job] = OpenKill(job, self._clock.time, reason, recorder.lost > self._lost_before)
        self._lost_before, recorder.reason[job.row] = recorder.lost, reason
        for listener in filter(_only_watches, self._listeners):
            listener.job_ended(job)

    def await_verdict(self, kill: OpenKill) -> None:
        """To the parts it is evicted: it uses nothing, and those that follow it go on waiting."""
        if not (kill.is_known or kill.is_final):
            kill.is_known, kill.job.state = True, EVICTED
            self._tell_parts(kill.job)
            kill.job.state = KILLED

    def undo_kill(self, kill: OpenKill) -> None:
        assert self.open_kills is not None
        job = kill.job
        self._lose_attempt(job, kill.time, kill.reason)
        self._lost_before = self._recorder.lost = self._recorder.lost - kill.was_lost
        self.await_verdict(kill)
        job.state, self._recorder.reason[job.row] = EVICTED, ""
        del self.open_kills[job]

    def confirm_kill(self, kill: OpenKill, remark: str = "") -> None:
        if not kill.is_final:
            kill.is_final, recorder, row = True, self._recorder, kill.job.row
            recorder.state[row], recorder.reason[row] = KILLED, kill.reason + remark
            recorder.open -= 1
            if not recorder.open:
                self._clock.pause()
            self._tell_parts(kill.job)

    def _tell_parts(self, job: Job) -> None:
        for listener in self._listeners:
            if not _only_watches(listener):
                listener.job_ended(job)


def _only_watches(listener: object) -> bool:
    return getattr(listener, "only_watches", True)
