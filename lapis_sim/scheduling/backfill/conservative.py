"""`conservative`: every waiting job holds a reservation, and no other job may delay it."""

from itertools import islice
from math import inf

from lapis_sim.core.clock import PROCESS
from lapis_sim.core.job import Job
from lapis_sim.pools.drone import Drone
from lapis_sim.scheduling.backfill.base import BackfillScheduler
from lapis_sim.scheduling.backfill.plan import Booking, Plan
from lapis_sim.scheduling.backfill.window import WindowSearch


class ConservativeScheduler(BackfillScheduler):
    """With a depth, only the head and so many jobs behind it get reservations."""

    _room_gained = False
    _alarm_time = inf

    async def schedule(self) -> None:
        plan = self.prepare()
        while self._reserve_and_start(plan) and self.depth < inf:
            pass

    def _reserve_and_start(self, plan: Plan) -> bool:
        now, bookings = self._clock.time, plan.bookings
        if any(bookings[job].start < now for job in self._waiting if job in bookings):
            self._plan_broken()  # passes at an interval, or a hook, let a start go by
        if self._room_gained:
            self._room_gained = False
            plan.pull_forward([job for job in self.line if job in bookings])
        considered = self.line if self.depth == inf else islice(self.line, int(self.depth) + 1)
        for job in [job for job in considered if job not in bookings]:
            self._reserve(plan, job, now)
        if self.window > 1:
            self._improve_window(plan)
        starts = {job: bookings[job].start for job in self.line if job in bookings}
        started = [job for job in starts if starts[job] == now and self.try_start(job, plan)]
        self._wake_at(min([start for start in starts.values() if start > now], default=inf))
        return bool(started)

    def _reserve(self, plan: Plan, job: Job, after: float) -> float:
        booking = plan.earliest(job, after)
        if booking is None:
            return after
        plan.book(job, booking)
        for monitor in self._recorder.monitors:
            monitor.job_reserved(job, booking.start)
        return booking.start

    def _improve_window(self, plan: Plan) -> None:
        """Take another order of the window if it ends sooner and delays none of its jobs."""
        jobs = [job for job in islice(self.line, int(self.window)) if job in plan.bookings]
        if len(jobs) < 2:
            return
        old = {job: plan.cancel(job) for job in jobs}
        promised = {job: booking.start for job, booking in old.items()}
        search = WindowSearch(plan, jobs, int(min(self.window_permuted, len(jobs))), promised)
        after = self._clock.time
        order = search.best(after, to_beat=max(booking.end for booking in old.values()))
        for job in order or jobs:
            if order:
                after = self._reserve(plan, job, after)
            else:
                plan.book(job, old[job])

    def _wake_at(self, time: float) -> None:
        """A reservation can fall due when no job ends or arrives."""
        if time != self._alarm_time and time < inf:
            self._alarm_time = time
            self._clock.call_at(time, PROCESS, self.request_pass)

    def _job_released(self, job: Job) -> Booking | None:
        booking = super()._job_released(job)
        self._room_gained |= booking is not None and booking.end > self._clock.time
        return booking

    def register_drone(self, drone: Drone) -> None:
        super().register_drone(drone)
        self._room_gained = True

    def _plan_broken(self) -> None:
        for job in self._waiting:
            if job in self.plan.bookings:
                self.plan.cancel(job)
