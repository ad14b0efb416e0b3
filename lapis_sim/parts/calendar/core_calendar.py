"""What running jobs hold and waiting jobs have reserved, where only the number of cores matters."""

from collections.abc import Iterable
from math import inf
from typing import Any

import msgspec

from lapis_sim.engine.clock import Clock
from lapis_sim.model.job import Job
from lapis_sim.parts.calendar.profile import Profile
from lapis_sim.parts.drone_clusters import RankedAutoClusters
from lapis_sim.parts.placement.pieces import Placement
from lapis_sim.pools.drone import Drone

_RUNNING = -inf


class Booking(msgspec.Struct, eq=False):
    #: -inf for a running job
    start: float
    end: float
    cores: int
    #: The share of each drone, in a plan that tells drones apart
    shares: Any = None
    #: How many releases the plan had seen when no earlier start was found
    checked: int = 0


def section_of(job: Job) -> int:
    return job.conditions.section if job.conditions else 0


class Calendar:
    """One profile of all cores. That is exact if any free core will do for any job."""

    tells_drones_apart = False
    #: No drone is faster
    top_speed = 1.0
    #: Whether a job takes as long on every drone, and meets no closure
    is_uniform = True

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.cores = Profile(0)
        self.bookings: dict[Job, Booking] = {}
        #: The start of each reservation
        self.starts: dict[Job, float] = {}
        self.drones: dict[Drone, None] = {}
        #: The earliest time that a move of the last sweep left free
        self._vacated = inf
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

    def close_until(self, drone: Drone, time: float) -> None:
        """The drone takes no jobs, and stands for the one that is expected at that time."""
        raise NotImplementedError

    def hold(self, job: Job, end: float) -> None:
        """Enter a job that has its drones, as far as those are in the plan."""
        cores = 0
        for drone in job.spanned or (job.drone,):
            if drone in self.drones:
                cores += drone.jobs[job].cores
        self.book(job, Booking(_RUNNING, end, cores))

    def book(self, job: Job, booking: Booking) -> None:
        self.bookings[job] = booking
        if booking.start != _RUNNING:
            self.starts[job] = booking.start
        self.cores.reserve(booking.start, booking.end, booking.cores)

    def cancel(self, job: Job) -> Booking:
        booking = self.bookings.pop(job)
        if booking.start != _RUNNING:
            del self.starts[job]
        self.cores.reserve(booking.start, booking.end, -booking.cores)
        return booking

    def earliest(self, job: Job, after: float) -> Booking | None:
        """The first gap for the job, which has no booking; None if the drones are too few."""
        start = self.cores.earliest(job.cores, job.estimate, after)
        return Booking(start, start + job.estimate, job.cores) if start < inf else None

    def pull_forward(self, jobs: Iterable[Job], freed_until: float) -> None:
        """Move each reservation in turn to its earliest start, while the others stay.

        Since the last call, room was given back only between now and `freed_until`.
        """
        now, starts, earliest = self._clock.time, self.starts, self.cores.earliest
        step, cores, duration, start = self.cores.step, 0, 0.0, now
        # A job can only move into room that is new: what was given back, or what a move has left.
        widest = self.cores.highest(freed_until)
        vacated, self._vacated = self._vacated, inf
        for job in jobs:
            old = starts[job]
            if job.cores > widest and old <= vacated:
                continue
            # Jobs come in batches, and one like the last cannot start before that.
            if job.cores != cores or job.estimate != duration or old < start:
                cores, duration, start = job.cores, job.estimate, now
            if start < old:
                # From its old start on, the job's own reservation has room for it.
                start = earliest(cores, duration, start, old)
                if start < old:
                    booking = self.bookings[job]
                    step(old, cores)
                    step(booking.end, -cores)
                    booking.start = starts[job] = start
                    booking.end = end = start + duration
                    step(start, -cores)
                    step(end, cores)
                    left = end if end > old else old
                    if left < self._vacated:
                        self._vacated = left
                        vacated = min(vacated, left)

    def protect(self, head: Job) -> tuple[float, float]:
        """Keep the head's earliest start free, with no other reservation in the plan.

        Returns that time, and the cores that are spare then. `unprotect` undoes it.
        """
        shadow, free = self.cores.first_with(head.cores)
        return shadow if shadow > self._clock.time else self._clock.time, free - head.cores

    def unprotect(self, head: Job) -> None:
        pass

    def most_memory(self, job: Job) -> tuple[float, float]:
        """While a head is protected: no job that is otherwise like this one can start with more.

        The first is for those that would end by the head's start, the second for the others.
        """
        return inf, inf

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
