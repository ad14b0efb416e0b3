"""The times at which a drone, or some of its cores, are known not to be had."""

from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, islice, pairwise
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
    :param boot: how long that one takes to come
    """

    def __init__(
        self, closures: Iterable[Closure], cores: int, lifespan: float = inf, boot: float = 0.0
    ) -> None:
        self.closures, self._cores = tuple(closures), cores
        self._lifespan, self._boot = lifespan, boot
        self.is_partial = any(closure.cores < cores for closure in self.closures)

    def binding(self, job: Job, start: float, end: float) -> Iterator[Closure]:
        """Those that the job must keep out of, and would reach into."""
        own = job.conditions
        for closure in self.closures:
            is_free = closure.name in own.access if closure.is_reservation else own.takes_chance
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

    def lasting_cores(self, job: Job, duration: float, now: float | None) -> float:
        """The most cores that the job can ever have for so long, from `now` on.

        With a time, only reservations count. Without, all closures do, once they only repeat.
        """
        own = [c for c in self.closures if c.every and c.name not in job.conditions.access]
        if now is None and duration > self._lifespan:
            return 0
        if now is None:
            own = [
                c if c.is_reservation else c._replace(duration=c.duration + self._boot) for c in own
            ]
            start = max((closure.start for closure in own), default=0.0)
        else:
            own, start = [closure for closure in own if closure.is_reservation], now
        last = horizon(own, start)
        reopenings = {
            end for closure in own for _, end in islice(closure.windows(start, last), 200)
        }
        least = (most_at_once(own, time, time + duration) for time in {start, *reopenings})
        return max(self._cores - min(least), 0)


def most_at_once(closures: Iterable[Closure], start: float, end: float) -> float:
    """The most cores that the closures take together, at any time of the interval."""
    # Past a few hundred windows, the rest only repeat them.
    windows = [(*w, c.cores) for c in closures for w in islice(c.windows(start, end), 200)]
    if any(cores == inf for _, _, cores in windows):
        return inf
    steps = sorted(s for begin, until, n in windows for s in ((max(begin, start), n), (until, -n)))
    return max(accumulate(change for _, change in steps), default=0)
