"""One start for several jobs."""

from collections.abc import Sequence
from math import inf

from lapis_sim.model.job import Job
from lapis_sim.parts.calendar.core_calendar import Calendar

#: Once all bookings are over, only closures can be in the way. So many more starts are tried.
_TRIES_WHEN_IDLE = 8


def book_together(
    plan: Calendar, jobs: Sequence[Job], after: float, latest: float = inf
) -> float | None:
    """Book jobs that have no booking for their first common start; None if there is none."""
    cores, shortest = sum(job.cores for job in jobs), min(job.estimate for job in jobs)
    idle, tries, start = plan.cores.times[-1], _TRIES_WHEN_IDLE, after
    while tries:
        start = plan.cores.earliest(cores, shortest / plan.top_speed, start)
        if start > latest or start == inf:
            break
        tries -= start >= idle
        if (later := _book_at(plan, list(jobs), start)) == start:
            return start
        start = later
    return None


def can_start_together(plan: Calendar, jobs: Sequence[Job], now: float) -> bool:
    """Whether they could once all bookings are over. They have none themselves."""
    if book_together(plan, jobs, max(now, plan.cores.times[-1])) is None:
        return False
    for job in jobs:
        plan.cancel(job)
    return True


def _book_at(plan: Calendar, jobs: list[Job], start: float) -> float:
    """Returns `start`, or else books nothing and returns the next time that is worth a try."""
    later = inf
    for _ in jobs:
        count = 0
        for job in jobs:
            booking = plan.earliest(job, start)
            if booking is None or booking.start > start:
                break
            plan.book(job, booking)
            count += 1
        else:
            return start
        for booked in jobs[:count]:
            plan.cancel(booked)
        if not count:
            return booking.start if booking else inf
        # Another may have taken the only drones that suit this one, so it gets to choose first.
        jobs.insert(0, jobs.pop(count))
        later = min(later, booking.start if booking else inf)
    return later
