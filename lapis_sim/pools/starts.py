"""Starts that go through users' `Drone._run_job`."""

from typing import Any

from lapis_sim.engine.clock import PROCESS, Alarm
from lapis_sim.model.job import Job
from lapis_sim.running.context import Scheduling


class Start:
    """One attempt of a job. It runs once the hooks of all its drones have called the base class."""

    def __init__(self, job: Job, drones: list[Any]) -> None:
        self.job = job
        self.awaited = set(drones)
        self.kill = False
        self.is_over = False
        self.sleepers: list[Alarm] = []


class HookedStarts:
    """A run has this only if some drone has a `_run_job` of its own."""

    def __init__(self, scheduler: Scheduling) -> None:
        self._scheduler, self._context = scheduler, scheduler.context
        self._clock = self._context.clock
        self._of_job: dict[Job, Start] = {}
        #: A hook that waits may outlast its attempt, and must not begin the next one
        self._of_hook: dict[Any, Start] = {}

    def take(self, job: Job) -> bool:
        """Hand a booked job to its drones' hooks. False if they have none."""
        drones = [each for each in job.spanned or (job.drone,) if "_run_job" in each.own_hooks]
        if drones:
            start = self._of_job[job] = Start(job, drones)
            job._timer = [0.0, None, None]  # on no clock; it says that the job is under way
            for drone in drones:
                if not start.is_over:
                    self._context.run_hook(self._ask, drone, start)
        return bool(drones)

    async def _ask(self, drone: Any, start: Start) -> None:
        activity = self._clock.activity
        self._of_hook[activity] = start
        await drone._run_job(start.job, bool(self._context.kill_over))
        del self._of_hook[activity]
        if drone in start.awaited and not start.is_over:
            self._scheduler.start_declined(start.job)

    def consent(self, job: Job, drone: Any, kill: bool) -> Start | None:
        """None if the attempt is over, or the drone has consented before."""
        start = self._of_hook.get(self._clock.activity)
        if start is None or start.job is not job:
            start = self._of_job.get(job)
        if start is None or start.is_over or drone not in start.awaited:
            return None
        start.awaited.remove(drone)
        start.kill |= bool(kill)
        return start

    async def end_of(self, start: Start) -> None:
        if not start.is_over:
            start.sleepers.append(alarm := Alarm(self._clock))
            await alarm

    def job_left(self, job: Job) -> None:
        if (start := self._of_job.pop(job, None)) is not None:
            start.is_over = True
            for alarm in start.sleepers:
                self._clock.call_at(self._clock.time, PROCESS, alarm.ring)
