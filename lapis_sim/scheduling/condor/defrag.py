"""Defragmentation: draining machines, so that jobs with many cores find room."""

from collections.abc import Callable, Collection
from math import inf

from lapis_sim.engine.clock import END
from lapis_sim.engine.events import repeat
from lapis_sim.model.job import RUNNING, STARTING, Job
from lapis_sim.pools.drone import Drone
from lapis_sim.running.context import Context
from lapis_sim.settings.typed import Count, Period, PositiveCount, Quantity, Settings


class DefragSettings(Settings, frozen=True, kw_only=True):
    machines_per_hour: Quantity = 0.0
    interval: Period = 600.0
    max_draining: Count | None = None
    max_whole: Count | None = None
    whole_cores: PositiveCount | None = None


class Defrag:
    """`retirement` tells from when a job may be evicted; `offer` shows or hides a drone."""

    def __init__(
        self,
        settings: DefragSettings,
        context: Context,
        drones: Collection[Drone],
        retirement: Callable[[Job], float],
        offer: Callable[[Drone, bool], None],
    ) -> None:
        self._settings, self._context, self._drones = settings, context, drones
        self._retirement, self._offer = retirement, offer
        #: When each began to drain
        self.draining: dict[Drone, float] = {}
        self._allowance = 0.0
        repeat(context.clock, settings.interval, settings.interval, self._poll)

    def _is_whole(self, drone: Drone) -> bool:
        return drone.free_cores >= min(self._settings.whole_cores or inf, drone.cores)

    def _poll(self) -> None:
        settings = self._settings
        due, self._allowance = divmod(
            self._allowance + settings.machines_per_hour * settings.interval / 3600 + 1e-9, 1
        )
        if not due or not self._context.recorder.running:
            return
        machines = [drone for drone in self._drones if drone.partitionable]
        if settings.max_draining is not None:
            due = min(due, settings.max_draining - len(self.draining))
        if settings.max_whole is not None:
            due = min(due, settings.max_whole - sum(map(self._is_whole, machines)))
        busy = [d for d in machines if d not in self.draining and not self._is_whole(d)]
        for drone in sorted(busy, key=self._badput)[: max(int(due), 0)]:
            self._drain(drone)

    def _eviction_times(self, drone: Drone) -> dict[Job, float]:
        now = self._context.clock.time
        return {job: max(self._retirement(job), now) for job in drone.jobs if job.state is RUNNING}

    def _badput(self, drone: Drone) -> float:
        """The core-seconds lost if every job runs until it is evicted."""
        times = self._eviction_times(drone).items()
        return sum(drone.jobs[job].cores * (time - job.start_time) for job, time in times)

    def _drain(self, drone: Drone) -> None:
        clock = self._context.clock
        self.draining[drone] = clock.time
        self._offer(drone, False)
        for job in [job for job in drone.jobs if job.state is STARTING]:
            drone.finish(job)  # it has done nothing yet, and goes back to the queue
        for job, time in self._eviction_times(drone).items():
            if time < inf:
                clock.call_at(time, END, self._evict, (drone, clock.time, job, job.attempts))

    def _evict(self, order: tuple[Drone, float, Job, int]) -> None:
        drone, since, job, attempt = order
        if self.draining.get(drone) == since and job.state is RUNNING and job.attempts == attempt:
            drone.evict(job, "drained")

    def job_left(self, drone: Drone) -> None:
        if drone in self.draining and self._is_whole(drone):
            self.stop(drone)
            self._offer(drone, True)

    def stop(self, drone: Drone) -> None:
        if drone in self.draining:
            context, since = self._context, self.draining.pop(drone)
            context.recorder.add_row(
                "drains", drone=drone.name, start=since, end=context.clock.time
            )
