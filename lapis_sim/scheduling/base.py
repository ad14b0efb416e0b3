"""The base class of all schedulers."""

from collections.abc import Iterable, Mapping
from math import ceil, inf
from typing import Any, ClassVar, NamedTuple, NoReturn

import usim

from lapis_sim.engine.clock import PASS, Alarm
from lapis_sim.model.job import (
    COMPLETED,
    EVICTED,
    KILLED,
    REJECTED,
    STARTING,
    SUBMITTED,
    UNFINISHED,
    WAITING,
    Job,
)
from lapis_sim.model.resources import Resources, describe
from lapis_sim.parts.estimates import Estimator, make_estimator
from lapis_sim.parts.placement.pieces import NoMatch, Placement, spread
from lapis_sim.pools.drone import Drone
from lapis_sim.running.arrivals import Arrivals
from lapis_sim.running.context import Context
from lapis_sim.scheduling.queue import JobQueue
from lapis_sim.settings.typed import CodeName, Count, Seconds
from lapis_sim.support.errors import InputError, PolicyError


class Hindrance(NamedTuple):
    """What keeps a job waiting. `explain` adds up the time for each cause."""

    cause: str
    detail: str = ""


class JobScheduler:
    """Keeps the queue and the drones, and validates and carries out a policy's decisions.

    A policy overrides `schedule`, and calls `start` for each job that should run. These may be
    overridden too, and are then called every time: `run`, `_collect_jobs`, `_schedule_jobs`,
    `_match_job`, `_execute_job`, `job_finished`, `register_drone`, `unregister_drone` and
    `update_drone`. Further keyword arguments of a subclass are its settings in a scenario.

    :param job_queue: the stream on which jobs arrive
    :param interval: the seconds between passes; with 0 there is one whenever something happened
    :param max_requeues: how often a lost or preempted job is queued again
    :param estimates: where `job.estimate` comes from
    """

    context: Context
    #: A `Settings` class whose fields are keyword arguments too, for policies that have many
    own_settings: ClassVar[Any] = None

    @classmethod
    def complete_settings(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Add to a scenario's settings, before the defaults fill in the rest."""
        return given

    def __init__(
        self,
        job_queue: usim.Queue[Job] | None = None,
        interval: Seconds = 0.0,
        max_requeues: Count = 10,
        estimates: CodeName = "requested",
    ) -> None:
        self.arrivals = job_queue if isinstance(job_queue, usim.Queue) else Arrivals()
        #: The waiting jobs
        self.job_queue = JobQueue()
        self.interval = interval
        self.max_requeues = max_requeues
        self.estimator = make_estimator(estimates)
        #: None where the estimate is simply the requested time
        self._estimator = None if type(self.estimator) is Estimator else self.estimator
        self._waiting = self.job_queue.jobs
        self._drones: dict[Drone, None] = {}
        self._entries = 0
        self._pass_due = self._sleeping = False
        self._next_cycle = 0
        self._handovers: dict[Any, tuple[int, Placement]] = {}

    def attach(self, context: Context) -> None:
        """Join a run. The simulator calls this before the pools are built."""
        self.context = context
        self._clock, self._recorder = context.clock, context.recorder
        self._alarm = Alarm(context.clock)
        self._hooks_execution = self._overrides("_execute_job")
        self._hooks_finish = self._overrides("job_finished")
        self._hooks_match = self._overrides("_match_job")
        #: Whether a user's code decides in a pass, so that no pass or job may be skipped
        self._hooks_pass = self._overrides("schedule", "_schedule_jobs", "_match_job")
        if isinstance(self.arrivals, Arrivals) and not self._overrides("_collect_jobs"):
            self.arrivals.hand_over = self.enqueue
        if self._hooks_pass:
            self.request_pass()

    def _overrides(self, *methods: str) -> bool:
        """Whether one of the methods is a user's."""
        modules = (getattr(getattr(self, name), "__globals__", {}) for name in methods)
        return not all(module.get("__name__", "").startswith("lapis_sim.") for module in modules)

    @property
    def now(self) -> float:
        return self._clock.time

    @property
    def drone_list(self) -> list[Drone]:
        """The registered drones, in order of registration."""
        return list(self._drones)

    def register_drone(self, drone: Drone) -> None:
        """A drone is ready for jobs."""
        self._drones[drone] = None
        self.request_pass()

    def unregister_drone(self, drone: Drone) -> None:
        """A drone takes no more jobs."""
        self._drones.pop(drone, None)

    def update_drone(self, drone: Drone) -> None:
        """A drone's free resources have changed."""

    async def run(self) -> None:
        """Collect jobs, and make each pass that is due."""
        self._clock.spawn(self._collect_jobs())
        # A built-in pass never waits, so the clock can call it without waking this coroutine.
        self._make_pass = self._alarm.ring if self._hooks_pass else self._pass_at_once
        while True:
            self._sleeping, due, self._pass_due = True, self._pass_due, False
            if due:
                self.request_pass()
            await self._alarm
            self._sleeping, self._pass_due = False, bool(self.interval)
            await self._schedule_jobs()

    def _pass_at_once(self, _: object) -> None:
        self._pass_due = False
        self._decide()

    def request_pass(self, _: object = None) -> None:
        """Have a pass at the end of this instant or, with an interval, at the next cycle."""
        if not self._pass_due:
            self._pass_due = True
            if self._sleeping:
                when = self._cycle_time() if self.interval else self._clock.time
                self._clock.call_at(when, PASS, self._make_pass)

    def _cycle_time(self) -> float:
        # Cycles are counted, not summed, so that skipping some leaves the others in place.
        cycle = max(self._next_cycle, ceil(self._clock.time / self.interval) - 1)
        while cycle * self.interval < self._clock.time:
            cycle += 1
        self._next_cycle = cycle + 1
        return cycle * self.interval

    async def _collect_jobs(self) -> None:
        """Move each arriving job into the queue, until the trace ends."""
        async for job in self.arrivals:
            self.enqueue(job)

    def enqueue(self, job: Job) -> None:
        """Queue a job that arrived or was evicted; reject one that no pool could ever run."""
        if job.state is SUBMITTED:
            self._recorder.job_submitted(job)
            if refusal := self.context.offer.refusal(job):
                return self.reject(job, refusal)
        elif job.state is not EVICTED:
            self._refuse(job, "queued", f"it is {job.state}")
        if self._estimator is not None:
            job.estimate = self._estimator.estimate(job)
            if not 0 < job.estimate < inf:
                self._refuse(job, "queued", f"its estimate is {job.estimate}")
        self._add(job)

    def _add(self, job: Job) -> None:
        job.state = WAITING
        job.order = self._entries = self._entries + 1
        self._waiting[job] = None
        if self._job_queued(job) or self._hooks_pass:
            self.request_pass()

    def reject(self, job: Job, reason: str) -> None:
        """Decide that a job which is not running will never run."""
        if job.state is WAITING:
            del self._waiting[job]
            self._job_dequeued(job)
        elif job.state not in (SUBMITTED, EVICTED):
            self._refuse(job, "rejected", f"it is {job.state}")
        self._recorder.job_ended(job, REJECTED, reason)

    def _job_queued(self, job: Job) -> bool:
        """For policies that index the queue. False says that a pass would be in vain."""
        return True

    def _job_dequeued(self, job: Job) -> None:
        """For policies that index the queue. The job is booked, or about to be rejected."""

    def _job_released(self, job: Job) -> object:
        """For policies that plan: the job holds no resources any more."""
        return None

    async def _schedule_jobs(self) -> None:
        """Make one pass."""
        await self.schedule()

    async def schedule(self) -> None:
        """The policy: call `start` for each job that should run now."""
        self._decide()

    def _decide(self) -> None:
        """A built-in policy. This one starts every job that `_match_job` finds a place for."""
        drones = self.drone_list
        for job in self.job_queue:
            self._start_if_matched(job, drones)

    def _start_if_matched(self, job: Job, candidates: Any) -> bool:
        try:
            placement = self._match_job(job, candidates)
        except NoMatch:
            return False
        if placement is not None:
            self.start(job, placement)
        return placement is not None

    def _match_job(self, job: Job, drones: Any) -> Placement | None:
        """The first drone that the job fits, else several if it may span; or raise `NoMatch`."""
        candidates: Iterable[Drone] = list(drones)
        for drone in candidates:
            if drone.fits(job):
                return drone
        if job.pieces > 1 and (placement := spread(job, candidates)):
            return placement
        raise NoMatch

    def start(self, job: Job, drone: Placement, share: Resources | None = None) -> None:
        """Start a waiting job on a drone, or on several: `{drone: pieces, ...}`.

        :param share: what the job holds on its one drone, if that is more than it requested
        :raises PolicyError: if the job does not wait or does not fit
        """
        self._book(job, drone, share)
        if self._hooks_execution:
            self.context.run_hook(self._hand_over, job, job.order, drone)
        else:
            job.drone.begin(job)

    async def _execute_job(self, job: Job, drone: Placement) -> None:
        """Run the job. While an override waits before calling this, the resources stay booked."""
        order, booked = self._handovers.get(self._clock.activity, (job.order, None))
        if order != job.order:  # its drone was lost in the meantime
            return
        if job.state is STARTING and booked is not None and drone is not booked:
            job.drone.finish(job)
        if job.state is not STARTING:
            self._book(job, drone, None)
        job.drone.begin(job)

    async def _hand_over(self, job: Job, order: int, drone: Placement) -> None:
        activity = self._clock.activity
        self._handovers[activity] = order, drone
        await self._execute_job(job, drone)
        del self._handovers[activity]
        if job.state is STARTING and job.order == order:
            # The override declined. A pass in this instant would only ask it again.
            due, self._pass_due = self._pass_due, True
            job.drone.finish(job)
            self._pass_due = due
            if self.interval:
                self.request_pass()

    def _book(self, job: Job, drone: Placement, share: Resources | None) -> None:
        if type(job) is not Job or job.state is not WAITING:
            self._refuse(job, "started", f"it is {getattr(job, 'state', 'no job')}, not waiting")
        if isinstance(drone, Drone):
            if share is None:
                share = job
            elif not share.covers(job):
                self._refuse(job, "started", "its share is less than it requested")
            if drone not in self._drones or not drone.fits(share):
                self._refuse_drone(job, drone, share)
            drone.book(job, share)
            job.drone, job.spanned = drone, ()
        else:
            shares = self._shares(job, drone)
            for each, its_share in shares.items():
                each.book(job, its_share)
            job.drone, job.spanned = next(iter(shares)), tuple(shares)
        del self._waiting[job]
        job.state = STARTING
        self._job_dequeued(job)

    def _shares(self, job: Job, placement: Mapping[Drone, int]) -> dict[Drone, Resources]:
        if not isinstance(placement, Mapping):
            self._refuse(job, "started", f"{placement!r} is neither a drone nor {{drone: pieces}}")
        counts = list(placement.values())
        if (
            not all(type(count) is int and count > 0 for count in counts)
            or sum(counts) != job.pieces
        ):
            self._refuse(job, "started", f"it has {job.pieces} piece(s), not {counts}")
        shares = {drone: job.portion(count, job.pieces) for drone, count in placement.items()}
        for drone, share in shares.items():
            if drone not in self._drones or not drone.fits(share):
                self._refuse_drone(job, drone, share)
        return shares

    def _refuse_drone(self, job: Job, drone: Drone, share: Resources) -> NoReturn:
        if drone not in self._drones:
            self._refuse(job, "started", f"{drone!r} is not registered")
        lacking, wanted, free = drone.lacks(share), share.as_dict(), drone.free
        self._refuse(
            job,
            "started",
            f"it needs {describe({name: wanted[name] for name in lacking})} and drone {drone.name} "
            f"has {describe({name: free.get(name, 0) for name in lacking})} free",
        )

    def _refuse(self, job: Job, action: str, cause: str) -> NoReturn:
        name = getattr(job, "name", repr(job))
        raise PolicyError(
            f"{type(self).__name__} {action} job {name} at {self.now:g} s, but {cause}"
        )

    def job_left(self, job: Job) -> None:
        """A drone has let go of the job."""
        self._job_released(job)
        if self._estimator is not None and job.state in (COMPLETED, KILLED):
            self._estimator.learn(job, self._clock.time - job.start_time)
        if job.state is STARTING:
            self._add(job)
        elif self._hooks_finish:
            self.context.run_hook(self._finish_by_hook, job)
        elif job.state is EVICTED:
            self.enqueue(job)
        if self._waiting or self._hooks_pass:
            self.request_pass()

    async def job_finished(self, job: Job) -> None:
        """A job completed, was killed or was evicted. This requeues an evicted one."""
        if job.state is EVICTED:
            self.enqueue(job)

    async def _finish_by_hook(self, job: Job) -> None:
        order = job.order
        await self.job_finished(job)
        if job.state is EVICTED and job.order == order:
            self._recorder.job_ended(job, UNFINISHED, "evicted; job_finished did not requeue it")

    @property
    def parameters(self) -> dict[str, float]:
        """What `tune` can change."""
        return {}

    def tune(self, parameter: str, value: float, cause: str = "") -> None:
        """Change a parameter from now on. The change is listed in `adaptations.csv`."""
        raise InputError(f"{type(self).__name__} has no parameter {parameter!r} to change")

    def applies_recorded_policy(self) -> bool:
        """Whether the Requirements, Rank and START of real ads take part in matching."""
        return False

    @property
    def next_pass(self) -> float:
        """When the waiting jobs are next tried; a time in the past if that is not planned."""
        return (self._next_cycle - 1) * self.interval

    @property
    def depends_on_time(self) -> bool:
        """Whether the answers of `suits` can change by time alone."""
        return False

    def suits(self, job: Job, drone: Drone) -> bool:
        """Whether the policy would put the job on this idle drone. Controllers ask this."""
        return True

    def why_waiting(self, job: Job) -> str | None:
        """What keeps a job from ever starting, if the policy can tell."""
        return None

    def hindrance(self, job: Job, roomy: list[Drone]) -> Hindrance | None:
        """For `explain`: why the policy does not start the job on the drones that have room now."""
        if roomy and self.interval:
            return Hindrance("there was room, but the next scheduling cycle had not come")
        return None

    def why_refused(self, job: Job) -> list[str]:
        """For `explain`: more than the reason says about a job that was just rejected."""
        return []

    def finish_run(self, end: float) -> None:
        """The run is over, at the time `end`: the place to add to `context.recorder`."""
