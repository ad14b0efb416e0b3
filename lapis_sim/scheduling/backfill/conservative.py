"""`conservative`: every waiting job holds a reservation, and no other job may delay it."""

from bisect import bisect_right
from itertools import filterfalse, islice
from math import inf

from lapis_sim.engine.clock import PROCESS
from lapis_sim.model.job import WAITING, Job
from lapis_sim.parts.calendar.core_calendar import Booking, Plan
from lapis_sim.pools.drone import Drone
from lapis_sim.scheduling.backfill.base import BackfillScheduler
from lapis_sim.scheduling.backfill.window import WindowSearch
from lapis_sim.scheduling.base import Hindrance


class ConservativeScheduler(BackfillScheduler):
    """With a depth, only the head and so many jobs behind it get reservations."""

    _overdue = False
    #: Until when early ends have left room that no sweep has used yet
    _freed_until = 0.0
    _next_start = inf

    def _in_arrival_order(self) -> bool:
        return False  # a new job reserves at once

    def _decide(self) -> None:
        plan = self.prepare()
        while self._reserve_and_start(plan) and self.depth < inf:
            pass

    def _reserve_and_start(self, plan: Plan) -> bool:
        now, starts = self._clock.time, plan.starts
        if self._overdue or self._next_start < now:
            self._plan_broken()  # passes at an interval, or a hook, let a start go by
        if self._freed_until > now:
            everyone = len(starts) == len(self._waiting)
            jobs = self.line if everyone else filter(starts.__contains__, self.line)
            plan.pull_forward(jobs, self._freed_until if self.window == 1 else inf)
        self._freed_until = 0.0
        if len(starts) < len(self._waiting):
            for job in self._unreserved(plan):
                self._reserve(plan, job, now)
        if self.window > 1:
            self._improve_window(plan)
        started, times = False, sorted(starts.values())
        if due := bisect_right(times, now):
            for job in list(islice((job for job in self.line if starts.get(job) == now), due)):
                started |= self.try_start(job, plan)
        self._overdue = len(starts) > len(times) - due
        self._wake_at(times[due] if due < len(times) else inf)
        return started

    def _unreserved(self, plan: Plan) -> list[Job]:
        if self.depth == inf and len(plan.starts) + 1 == len(self._waiting):
            return [next(filterfalse(plan.starts.__contains__, reversed(self._waiting)))]
        considered = self.line if self.depth == inf else islice(self.line, int(self.depth) + 1)
        return list(filterfalse(plan.starts.__contains__, considered))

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
        if time != self._next_start and time < inf:
            self._clock.call_at(time, PROCESS, self._wake)
        self._next_start = time

    def _wake(self, _: object) -> None:
        if self._next_start == self._clock.time:
            self.request_pass()

    def _job_released(self, job: Job) -> Booking | None:
        booking = super()._job_released(job)
        if booking is not None and booking.end > self._freed_until:
            self._freed_until = booking.end
        return booking

    def register_drone(self, drone: Drone) -> None:
        super().register_drone(drone)
        self._freed_until = inf

    def reject(self, job: Job, reason: str) -> None:
        if job.state is WAITING:
            self._freed_until = inf
            self.request_pass()
        super().reject(job, reason)

    def _in_the_way(self, job: Job, head: Job) -> Hindrance:
        """The first reservation after which too few cores would be left, else the first of all."""
        plan = self.plan
        others = sorted((j for j in plan.starts if j is not job), key=plan.starts.__getitem__)
        blocking = (
            other
            for other in others
            if plan.cores.earliest(job.cores, 1e-3, plan.starts[other]) > plan.starts[other]
        )
        other = next(blocking, others[0] if others else head)
        return self._reserved_for(other, plan.starts.get(other, self.now))

    def _plan_broken(self) -> None:
        for job in list(self.plan.starts):
            self.plan.cancel(job)
