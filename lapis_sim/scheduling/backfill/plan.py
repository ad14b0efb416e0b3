"""What running jobs hold and waiting jobs have reserved, where only the number of cores matters."""

from collections.abc import Iterable
from math import inf
from typing import Any

import msgspec

from lapis_sim.core.clock import Clock
from lapis_sim.core.job import Job
from lapis_sim.core.profile import Profile
from lapis_sim.pools.drone import Drone
from lapis_sim.scheduling.drone_clusters import RankedAutoClusters
from lapis_sim.scheduling.placement import Placement


class Booking(msgspec.Struct, eq=False, gc=False):
    #: -inf for a running job
    start: float
    end: float
    cores: int
    #: The share of each drone, in a plan that tells drones apart
    shares: Any = None
    #: How many releases the plan had seen when no earlier start was found
    checked: int = 0


class Plan:
    """One profile of all cores. That is exact if any free core will do for any job."""

    tells_drones_apart = False

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.cores = Profile(0)
        self.bookings: dict[Job, Booking] = {}
        self.drones: dict[Drone, None] = {}
        self._only: Drone | None = None
        #: The drones that can take any job that fits now
        self.open = RankedAutoClusters()
        self._any_job = self.open.matchmaker.any_job

    def add_drone(self, drone: Drone) -> None:
        self.drones[drone] = None
        self._only = drone if len(self.drones) == 1 else None
        self.open.add(drone)
        self.cores.steps[0] += drone.cores

    def remove_drone(self, drone: Drone) -> None:
        """No booking may be left on it."""
        del self.drones[drone]
        self._only = None
        self.open.remove(drone)
        self.cores.steps[0] -= drone.cores

    def hold(self, job: Job, end: float) -> None:
        """Enter a job that has its drones, as far as those are in the plan."""
        if job.spanned:
            cores = sum(drone.jobs[job].cores for drone in job.spanned if drone in self.drones)
        else:
            cores = job.drone.jobs[job].cores if job.drone in self.drones else 0
        self.book(job, Booking(-inf, end, cores))

    def book(self, job: Job, booking: Booking) -> None:
        self.bookings[job] = booking
        self.cores.reserve(booking.start, booking.end, booking.cores)

    def cancel(self, job: Job) -> Booking:
        booking = self.bookings.pop(job)
        self.cores.reserve(booking.start, booking.end, -booking.cores)
        return booking

    def earliest(self, job: Job, after: float) -> Booking | None:
        """The first gap for the job, which has no booking; None if the drones are too few."""
        start = self.cores.earliest(job.cores, job.estimate, after)
        return Booking(start, start + job.estimate, job.cores) if start < inf else None

    def pull_forward(self, jobs: Iterable[Job]) -> None:
        """Move each reservation in turn to its earliest start, while the others stay."""
        now, bookings, earliest = self._clock.time, self.bookings, self.cores.earliest
        for job in jobs:
            booking = bookings[job]
            # From its old start on, the job's own reservation has room for it.
            start = earliest(booking.cores, job.estimate, now, booking.start)
            if start < booking.start:
                self.cores.release(booking.start, booking.end, booking.cores)
                booking.start, booking.end = start, start + job.estimate
                self.cores.reserve(start, booking.end, booking.cores)

    def protect(self, head: Job) -> tuple[float, float]:
        """Keep the head's earliest start free, with no other reservation in the plan.

        Returns that time, and the cores that are spare then. `unprotect` undoes it.
        """
        shadow = self.cores.earliest(head.cores, 0.0, self._clock.time)
        return shadow, self.cores.at(shadow) - head.cores if shadow < inf else inf

    def unprotect(self, head: Job) -> None:
        pass

    def place_now(self, job: Job, among: Iterable[Drone] | None = None) -> Placement | None:
        """Where the job could start now, given that the profile has the cores for it."""
        if among is not None:
            drones = RankedAutoClusters()
            for drone in among:
                drones.add(drone)
        elif self._only is not None:
            return self._only if job.cores <= self._only.free_cores else None
        else:
            drones = self.open
        return drones.best(job, self._any_job) or drones.spread(job, self._any_job)
