"""`conservative`: every waiting job holds a reservation, and no other job may delay it."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import filterfalse, groupby, islice, product
from math import inf, nextafter

from lapis_sim.engine.clock import PROCESS
from lapis_sim.model.job import WAITING, Job
from lapis_sim.parts.calendar.core_calendar import Booking, Calendar
from lapis_sim.parts.calendar.together import book_together
from lapis_sim.pools.drone import Drone
from lapis_sim.running.context import Context
from lapis_sim.scheduling.backfill.base import BackfillScheduler
from lapis_sim.scheduling.backfill.window import WindowSearch
from lapis_sim.scheduling.base import Hindrance
from lapis_sim.scheduling.hooks import built_in
from lapis_sim.support.errors import InputError


@built_in
class ConservativeScheduler(BackfillScheduler):
    """With a depth, only the head and so many jobs behind it get reservations."""

    _overdue = False
    #: Until when early ends have left room that no sweep has used yet
    _freed_until = 0.0
    _next_start = inf

    def attach(self, context: Context) -> None:
        if self._own_order:
            raise InputError(
                "conservative delays no reservation, so it takes no order of the window; "
                "use easy or fcfs, or a score"
            )
        super().attach(context)

    def _in_arrival_order(self) -> bool:
        return False  # a new job reserves at once

    def make_pass(self) -> None:
        plan = self.prepare()
        may_uncover = self.depth < inf or bool(self._parts.limits)
        while self._reserve_and_start(plan) and may_uncover:
            pass

    def _in_order(self, most: int | None = None) -> Iterable[Job]:
        """So many of each line."""
        if self._lines is not None:
            return self._lines.merged(most)
        return self._waiting if most is None else islice(self._waiting, most)

    def _reserve_and_start(self, plan: Calendar) -> bool:
        now, starts = self._clock.time, plan.starts
        for job in list(filter(self._parts.blocking, starts)) if self._parts.limits else ():
            self._freed_until = max(self._freed_until, plan.cancel(job).end)
        if (self._overdue and min(starts.values(), default=inf) <= now) or self._next_start < now:
            self._plan_broken()  # passes at an interval, or a hook, let a start go by
        if self._freed_until > now:
            jobs = self._in_order()
            jobs = jobs if len(starts) == len(self._waiting) else filter(starts.__contains__, jobs)
            if self._tied and any(job.row in self._tied for job in starts):
                self._pull_forward_with_parts(plan, jobs)
            else:
                plan.pull_forward(jobs, self._freed_until if self.window == 1 else inf)
        self._freed_until = 0.0
        if len(starts) < len(self._waiting):
            for job in self._unreserved(plan):
                if not (self._tied and self._reserve_with_parts(plan, job)):
                    self._reserve(plan, job, now)
        for line in self.lines.values() if self.window > 1 else ():
            self._improve_window(plan, line)
        started, times = False, sorted(starts.values())
        if due := bisect_right(times, now):
            for job in list(
                islice((job for job in self._in_order() if starts.get(job) == now), due)
            ):
                started |= self.try_start(job, plan)
        self._overdue = len(starts) > len(times) - due
        self._wake_at(times[due] if due < len(times) else inf)
        return started

    def _unreserved(self, plan: Calendar) -> list[Job]:
        only_one = len(plan.starts) + 1 == len(self._waiting)
        if only_one and self.depth == inf and not self._parts.limits:
            return [next(filterfalse(plan.starts.__contains__, reversed(self._waiting)))]
        considered = self._in_order(None if self.depth == inf else int(self.depth) + 1)
        return list(filterfalse(plan.starts.__contains__, considered))

    def _pull_forward_with_parts(self, plan: Calendar, jobs: Iterable[Job]) -> None:
        moved: set[Job] = set()
        for are_tied, run in groupby(list(jobs), lambda job: job.row in self._tied):
            if not are_tied:
                plan.pull_forward(run, inf)
                continue
            for job in filterfalse(moved.__contains__, run):
                parts = self._parts.heterogeneous.waiting_with(job) or [job]
                old = {part: plan.cancel(part) for part in parts if part in plan.bookings}
                sooner = nextafter(old[job].start, -inf)
                if book_together(plan, parts, self._clock.time, sooner) is None:
                    self._rebook(parts, old)
                moved.update(parts)

    def _reserve_with_parts(self, plan: Calendar, job: Job) -> bool:
        """Returns whether the job has its reservation, with the other parts of its job."""
        if job not in plan.starts and (parts := self._parts.heterogeneous.waiting_with(job)):
            old = {part: plan.cancel(part) for part in parts if part in plan.bookings}
            if (start := book_together(plan, parts, self._clock.time)) is None:
                self._rebook(parts, old)
                return False
            for monitor, part in product(self._recorder.listeners, parts):
                monitor.job_reserved(part, start)
        return job in plan.starts

    def _reserve(self, plan: Calendar, job: Job, after: float) -> float:
        booking = plan.earliest(job, after)
        if booking is None:
            return after
        plan.book(job, booking)
        for monitor in self._recorder.listeners:
            monitor.job_reserved(job, booking.start)
        return booking.start

    def _improve_window(self, plan: Calendar, line: Iterable[Job]) -> None:
        """Take another order of the window if it ends sooner and delays none of its jobs."""
        jobs = [job for job in islice(line, int(self.window)) if job in plan.bookings]
        if len(jobs) < 2 or any(job.row in self._tied for job in jobs):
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

    def on_drones_freed(self, job: Job) -> Booking | None:
        booking = super().on_drones_freed(job)
        if booking is not None and booking.end > self._freed_until:
            self._freed_until = booking.end
        return booking

    def register_drone(self, drone: Drone) -> None:
        super().register_drone(drone)
        self._freed_until = inf

    def on_job_dequeued(self, job: Job) -> None:
        if job.state is WAITING:  # it leaves without its reservation
            self._freed_until = inf
        BackfillScheduler.on_job_dequeued(self, job)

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
