"""Finding the jobs of a long queue that could be backfilled, without a look at the others."""

from bisect import bisect_left, insort
from collections.abc import Callable, Container, Iterable, Iterator
from heapq import heapify, heappop, heappush
from math import inf, nextafter
from typing import Any

import msgspec

from lapis_sim.model.job import WAITING, Job
from lapis_sim.parts.calendar.core_calendar import Calendar
from lapis_sim.parts.priority.lines import ResortedLine, is_within_limits
from lapis_sim.support.first_fit import Entry, FirstFitList


class Gap(msgspec.Struct, gc=False):
    """The cores that are free now, the head's start, and the cores that are spare then."""

    now: float
    free: float
    top_speed: float
    shadow: float = inf
    extra: float = inf

    @property
    def longest_short(self) -> float:
        """No job with a longer estimate ends by the head's start."""
        # A little too long, so that rounding leaves the exact test to the policy.
        return ((self.shadow - self.now) + self.shadow * 1e-12) * self.top_speed


class _Lane(FirstFitList):
    """Jobs that differ in memory and estimate alone."""

    __slots__ = ("has_tied", "key", "long_memory", "short_memory")

    def __init__(self, key: tuple[Any, ...]) -> None:
        super().__init__()
        self.key, self.has_tied = key, False
        #: In this pass: the most memory that may still fit, for jobs that end after the shadow
        #: time and for those that do not
        self.long_memory = self.short_memory = inf

    def following(self, gap: Gap, after: Entry | None) -> Entry | None:
        short = gap.longest_short
        if self.key[0] > gap.extra:
            return self.first(self.short_memory, short, after)
        entry = self.first(self.long_memory, inf, after)
        if self.short_memory > self.long_memory:
            other = self.first(self.short_memory, short, after)
            return min(entry, other) if entry and other else entry or other
        return entry


def batch_candidates(line: ResortedLine, head: Job, plan: Calendar, gap: Gap) -> Iterable[Job]:
    """As `Lanes.candidates`, where places change. If a job does not start, its batch does not."""
    free = gap.free
    firsts = [job for job in line.firsts if job.cores <= free]
    most_memory: dict[tuple[Any, ...], tuple[float, float]] = {}

    def promising() -> Iterator[Job]:
        short, known_at = gap.longest_short, gap.free
        for job in firsts:
            if known_at != gap.free:
                known_at = gap.free
                most_memory.clear()
            if job.cores <= known_at:
                key = job.cores, job.disk, job.named, job.pieces, job.conditions
                most = most_memory.get(key) or most_memory.setdefault(key, plan.most_memory(job))
                if job.memory <= most[job.estimate > short]:
                    yield job

    if not any(map(is_within_limits, firsts)):
        return ()
    return line.batches(promising(), lambda job: job.state is not WAITING or job is head)


class Lanes:
    def __init__(
        self, place: Callable[[Job], Any], jobs: Iterable[Job], plan: Calendar, tied: Container[int]
    ) -> None:
        """:param tied: the rows of the jobs that may fail to start for the sake of others"""
        self._tied, self._plan = tied, plan
        self._place, self._by_request = place, plan.tells_drones_apart
        #: Whether all that counts of a job's length is whether it ends by the shadow time
        self._prunes = plan.tells_drones_apart and plan.is_uniform
        self._lanes: dict[tuple[Any, ...], _Lane] = {}
        self._keys: list[tuple[Any, ...]] = []
        self._entries: dict[Job, Entry] = {}
        for job in jobs:
            self.add(job)

    def add(self, job: Job) -> None:
        key: tuple[Any, ...] = (job.cores,)
        if self._by_request:
            key += (job.disk, job.named, job.pieces, id(job.conditions))
        lane = self._lanes.get(key)
        if lane is None:
            lane = self._lanes[key] = _Lane(key)
            insort(self._keys, key)
        entry = self._entries[job] = (*self._place(job), lane, job.memory, job.estimate, job)
        lane.add(entry)
        if self._tied and job.row in self._tied:
            lane.has_tied = True

    def remove(self, job: Job) -> None:
        entry = self._entries.pop(job)
        lane = entry[-4]
        lane.remove(entry)
        if lane.head is None:
            del self._lanes[lane.key], self._keys[bisect_left(self._keys, lane.key)]

    def candidates(self, gap: Gap) -> Iterable[Job]:
        """In order. The caller keeps `gap` up to date, and starts each job that it can."""
        keys = self._keys[: bisect_left(self._keys, (gap.free + 1,))]
        return self._walk([self._lanes[key] for key in keys], gap) if keys else ()

    def _bound(self, lane: _Lane) -> None:
        if lane.head is not None and not lane.has_tied:
            short, long = self._plan.most_memory(lane.head[-1])
            lane.short_memory = min(short, lane.short_memory)
            lane.long_memory = min(long, lane.long_memory)

    def _walk(self, lanes: list[_Lane], gap: Gap) -> Iterator[Job]:
        turns = []
        for lane in lanes:
            lane.long_memory = lane.short_memory = inf
            if self._by_request:
                self._bound(lane)
            if lane.short_memory >= 0 and (entry := lane.following(gap, None)):
                turns.append(entry)
        heapify(turns)
        while turns:
            entry = heappop(turns)
            lane, memory, estimate, job = entry[-4:]
            if job.cores > gap.free or (job.conditions and not is_within_limits(job)):
                continue
            yield job
            if self._by_request:
                self._bound(lane)
            if self._prunes and job.state is WAITING and job.row not in self._tied:
                # Where this job found no place, none with as much memory and time will.
                lane.long_memory = min(lane.long_memory, nextafter(memory, -inf))
                if gap.now + estimate <= gap.shadow:
                    lane.short_memory = min(lane.short_memory, nextafter(memory, -inf))
            if following := lane.following(gap, entry):
                heappush(turns, following)
