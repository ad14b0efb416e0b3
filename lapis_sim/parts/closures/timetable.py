"""The times at which a drone, or some of its cores, are known not to be had."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from math import floor, inf
from typing import NamedTuple

from lapis_sim.model.job import Job

#: A job's cores on one drone: from, until, how many, and whose
Holding = tuple[float, float, int, Job]


class Closure(NamedTuple):
    """An advance reservation, a downtime, or the time after a drone's life."""

    start: float
    duration: float
    every: float | None
    #: In words
    name: str
    #: How many cores it takes, if not all
    cores: float = inf
    #: Whether jobs are kept out, and not evicted when it comes
    is_reservation: bool = False

    def windows(self, start: float, end: float) -> Iterator[tuple[float, float]]:
        """Those that overlap the interval."""
        count = max(floor((start - self.start) / self.every), 0) if self.every else 0
        while (begin := self.start + count * (self.every or 0)) < end:
            if begin + self.duration > start:
                yield begin, begin + self.duration
            if not self.every:
                return
            count += 1

    @property
    def gap(self) -> float:
        return self.every - self.duration if self.every else inf


def horizon(closures: Iterable[Closure], after: float) -> float:
    """Beyond this, the closures only repeat what came before."""
    closures = [closure for closure in closures if closure.duration < inf]
    settled = max([after, *(closure.start + closure.duration for closure in closures)])
    return settled + 3 * sum(closure.every or 0 for closure in closures)


class Timetable:
    """The closures of one drone.

    :param lifespan: how long it, and the drone that will take its place, is known to live
    """

    def __init__(self, closures: Iterable[Closure], cores: int, lifespan: float = inf) -> None:
        self.closures, self._cores = tuple(closures), cores
        self.is_partial = any(closure.cores < cores for closure in self.closures)
        #: No run that is longer can ever be whole, so it takes its chance
        self._longest_run = min(lifespan, _longest_gap(self.closures))

    def binding(self, job: Job, start: float, end: float) -> Iterator[Closure]:
        """Those that the job must keep out of, and would reach into."""
        takes_chance = end - start > self._longest_run
        for closure in self.closures:
            is_free = (
                closure.name in job.conditions.access if closure.is_reservation else takes_chance
            )
            if not is_free and next(closure.windows(start, end), None):
                yield closure

    def spare(
        self,
        job: Job,
        start: float,
        end: float,
        holdings: Callable[[], Iterable[Holding]],
        reservations_only: bool = False,
    ) -> float:
        """How many cores the closures leave to the job, for the whole of the interval."""
        partial = []
        for closure in self.binding(job, start, end):
            if closure.cores < self._cores:
                partial.append(closure)
            elif closure.is_reservation or not reservations_only:
                return 0
        return self._beside(partial, start, end, list(holdings())) if partial else inf

    def _beside(
        self, closures: list[Closure], start: float, end: float, held: list[Holding]
    ) -> float:
        """Jobs that may use a reservation take its cores first."""
        steps: list[tuple[float, int, Closure | Job]] = [
            step
            for closure in closures
            for window in closure.windows(start, end)
            for step in zip(window, (1, -1), (closure, closure), strict=True)
        ]
        for begin, until, cores, other in held:
            if begin < end and until > start:
                steps += (begin, cores, other), (until, -cores, other)
        steps.sort(key=lambda step: step[0])
        least, taken = inf, 0
        active, inside = dict.fromkeys(closures, 0), dict.fromkeys(closures, 0)
        for (time, change, whose), (following, _, _) in pairwise(steps):
            if isinstance(whose, Closure):
                active[whose] += change
            else:
                taken += change
                for closure in [c for c in closures if c.name in whose.conditions.access][:1]:
                    inside[closure] += change
            if following > max(time, start) and time < end:
                kept = sum(max(c.cores - inside[c], 0) for c in closures if active[c])
                least = min(least, self._cores - taken - kept)
        return max(least, 0)

    def lasting_cores(self, job: Job, duration: float) -> float:
        """The cores that are ever free of reservations for so long."""
        always = (c for c in self.closures if c.is_reservation and c.gap < duration)
        return self._cores - sum(c.cores for c in always if c.name not in job.conditions.access)


def _longest_gap(closures: Iterable[Closure]) -> float:
    """Between the downtimes that repeat."""
    repeating = [closure for closure in closures if closure.every and not closure.is_reservation]
    if not repeating:
        return inf
    start = max(closure.start for closure in repeating)
    end = horizon(repeating, start)
    longest, free_from = 0.0, start
    for begin, until in sorted(w for closure in repeating for w in closure.windows(start, end)):
        longest, free_from = max(longest, begin - free_from), max(free_from, until)
    return longest
