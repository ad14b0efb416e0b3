"""How jobs get into a scheduler's queue, in what order they stand, and how they leave it."""

from collections.abc import Mapping, Sequence
from functools import partial
from math import inf
from typing import Any, ClassVar, NoReturn

from lapis_sim.model.job import (
    EVICTED,
    FINAL_STATES,
    HELD,
    KILLED,
    NO_REQUEUE,
    REJECTED,
    REMOVED,
    RUNNING,
    STARTING,
    SUBMITTED,
    WAITING,
    Job,
)
from lapis_sim.parts.assembly import Parts
from lapis_sim.parts.estimates.choosing import make_estimator
from lapis_sim.parts.estimates.estimating import Estimating
from lapis_sim.parts.estimates.estimator import Estimator, Requested
from lapis_sim.parts.priority.lines import LimitedLine, Line, Lines, ResortedLine, SortedLine
from lapis_sim.parts.priority.score import make_score
from lapis_sim.running.context import Context
from lapis_sim.running.life_cycle import LifeCycle, OpenKill
from lapis_sim.running.recorder import Recorder
from lapis_sim.scheduling.passes import Passes
from lapis_sim.scheduling.queue import JobQueue
from lapis_sim.support.errors import InputError, PolicyError


class Queueing(Passes):
    # With more than 30 attributes in its dictionary, every call on an object is slower.
    __slots__ = (
        "__dict__",
        "__weakref__",
        "_estimator",
        "_has_gates",
        "_life",
        "_lines",
        "_parts",
        "_recorder",
        "_score",
        "_waiting",
        "context",
        "estimator_settings",
    )
    arrivals: Any
    max_requeues: int
    context: Context
    _life: LifeCycle
    _recorder: Recorder
    #: The parts that the policy does not model, each with what to do instead
    unsupported: ClassVar[Mapping[str, str]] = {}

    def __init__(
        self, interval: float, estimates: Any, score: Any, score_parameters: dict[str, float] | None
    ) -> None:
        super().__init__(interval)
        #: The waiting jobs
        self.job_queue = JobQueue()
        #: Limits, placement, closures and usage
        self.parts = self._parts = Parts()
        self.estimator, self.estimator_settings = make_estimator(estimates)
        predicts = type(self.estimator) not in (Estimator, Requested)
        #: None where the estimate is simply the requested time
        self._estimator = Estimating(self.estimator) if predicts else None
        self._score = None
        if score or score_parameters:
            self._score = make_score(score or "0", score_parameters or {}, self._parts)
        self._scores: dict[Job, float] = {}
        self._waiting = self.job_queue.jobs
        #: None where the queue's own order will do
        self._lines: Lines | None = None
        self._has_gates = self._own_priority = False

    def index_afresh(self) -> None:
        """The parts or the priorities have changed: file the waiting jobs anew."""
        scored = {"scores"} if self._score or self._own_priority else set()
        for part in sorted((self._parts.in_use | scored) & self.unsupported.keys()):
            raise InputError(
                f"{type(self).__name__} does not model {part}; {self.unsupported[part]}"
            )
        self._lines = Lines(self._new_line) if scored or self._needs_lines() else None
        for job in self._waiting if self._lines is not None else ():
            self._lines.of(job).add(job)  # type: ignore[union-attr]

    def _impose_afresh(self) -> None:
        running = (job for drone in self._recorder.drones for job in drone.jobs)
        for job in (*self._waiting, *self._life.held, *running):
            self._parts.impose(job)
        self.index_afresh()

    def _needs_lines(self) -> bool:
        return False

    def _new_line(self) -> Line:
        resorted = LimitedLine if self._parts.limits else ResortedLine
        if self._own_priority:
            return resorted(self._own_priorities)
        if self._score is None or self._score.is_static:
            return SortedLine(self._score)
        return resorted(self._score, self._score.inputs)

    def _own_priorities(self, jobs: Sequence[Job], now: float) -> list[float]:
        self._scores = dict(zip(jobs, self._score(jobs, now), strict=True)) if self._score else {}
        return list(map(self.queue_priority, jobs))

    def queue_priority(self, job: Job) -> float:
        """Higher goes first, and equal in order of arrival. By default it is the job's score."""
        return self._scores.get(job, 0.0)

    def queue_in_order(self) -> list[Job]:
        """The waiting jobs by priority, less those that are at a limit."""
        if self._lines is None:
            return [job for job in self._waiting if not self._parts.blocking(job)]
        self._lines.refresh(self._clock.time)
        return list(self._lines.merged())

    def _has_choice(self) -> bool:
        return bool(self._waiting)

    def enqueue(self, job: Job) -> None:
        """Queue a job that arrived or was evicted; reject one that no pool could ever run.

        In `job_finished` it also takes a killed job, as long as that has a requeue left.
        """
        if job.state is SUBMITTED:
            if job._trace is None:
                self.arrivals.intake.adopt(job, at_once=True)
            self._life.submit(job)
            refusal = self.context.offer.refusal(job)
            if self._parts.is_conditional and not refusal:
                if self._parts.placer.joins_sections(job):
                    self._impose_afresh()
                self._parts.impose(job)
                refusal = self._parts.refusal(job)
            if refusal:
                # One that never ran in the record either is no fault of these pools.
                number = partial(job.trace.number, row=job.row)
                never_ran = not number("runtime") and number("removal") >= 0
                return (self.remove_job if never_ran else self.reject)(job, refusal)
            if self._has_gates and (reason := self._parts.gates.reason(job)):
                return self._life.hold(job, reason)
        elif kill := self._open_kill(job):
            if kill.is_final or job.attempts > self.max_requeues:
                is_said = kill.reason.endswith(NO_REQUEUE)
                return self._life.confirm_kill(kill, "" if is_said else NO_REQUEUE)
            self._life.undo_kill(kill)
            return self.enqueue(job)
        elif job.state is not EVICTED:
            self._refuse(job, "queued", f"it is {job.state}")
        self._add(job)

    def _open_kill(self, job: Job) -> OpenKill | None:
        kills = self._life.open_kills
        return kills.get(job) if kills and job.state is KILLED else None

    def _add(self, job: Job) -> None:
        if self._estimator is not None and job.state is not STARTING:
            job.estimate = self._estimator.estimate(job)
            if not (isinstance(job.estimate, float) and 0 < job.estimate < inf):
                self._refuse(job, "queued", f"its estimate is {job.estimate}")
            if self._parts.has_closures:
                self._parts.impose(job)
        self._life.wait(job)
        self._waiting[job] = None
        if self._lines is not None:
            self._lines.of(job).add(job)
        if self.on_job_queued(job) or self._own_pass:
            self.request_pass()

    def _take_out(self, job: Job) -> None:
        del self._waiting[job]
        if self._lines is not None:
            self._lines.of(job).drop(job)
        self.on_job_dequeued(job)

    def _withdraw(self, job: Job, action: str) -> None:
        """Take a job that does not run out of wherever it is."""
        if job.state in (RUNNING, *FINAL_STATES):
            self._refuse(job, action, f"it is {job.state}")
        if job.state is STARTING:
            job.drone.finish(job)
        if job.state is WAITING:
            self._take_out(job)
            self.request_pass()
        self._parts.gates.forget(job)

    def reject(self, job: Job, reason: str) -> None:
        """Decide that a job which is not running will never run."""
        self._withdraw(job, "rejected")
        self._life.end(job, REJECTED, reason)

    def remove_job(self, job: Job, reason: str = "removed") -> None:
        """End a job in whatever state it is, as `condor_rm` and `scancel` do."""
        if job.state is RUNNING:
            return job.drone.finish(job, REMOVED, reason)  # type: ignore[no-any-return]
        if kill := self._open_kill(job):
            return self._life.confirm_kill(kill)
        self._withdraw(job, "removed")
        self._life.end(job, REMOVED, reason)

    def fail_job(self, job: Job, reason: str = "failed") -> None:
        """End a running job now, as `killed`."""
        if job.state is not RUNNING:
            self._refuse(job, "failed", f"it is {job.state}, not running")
        self._recorder.lost += 1
        job.drone.finish(job, KILLED, reason)

    def hold_job(self, job: Job, reason: str = "it was held") -> None:
        """Keep a job out of the queue until `release_job`. One that runs loses its attempt."""
        if job.state is RUNNING:
            job.drone.finish(job, EVICTED, "held")
        if job.state is SUBMITTED:
            self.enqueue(job)
        if job.state is HELD:
            self._parts.gates.pin(job)
        elif job.state not in FINAL_STATES:
            self._withdraw(job, "held")
            self._life.hold(job, reason)

    def release_job(self, job: Job) -> None:
        """Undo `hold_job`, or else whatever holds the job. It goes to the back of the queue."""
        if job.state is not HELD:
            self._refuse(job, "released", f"it is {job.state}")
        if not self._parts.gates.unpin(job):
            self._parts.gates.forget(job)
            self._add(job)

    def on_job_queued(self, job: Job) -> bool:
        """For policies that index the queue. False says that a pass would be in vain."""
        return True

    def on_job_dequeued(self, job: Job) -> None:
        """For policies that index the queue. The job is `starting`, or leaves without a drone."""

    def _refuse(self, job: Job, action: str, cause: str) -> NoReturn:
        name = getattr(job, "name", repr(job))
        raise PolicyError(
            f"{type(self).__name__} {action} job {name} at {self.now:g} s, but {cause}"
        )
