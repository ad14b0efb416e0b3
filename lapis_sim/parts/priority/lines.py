"""Waiting jobs in order of descending priority, with ties in order of arrival.

A loop over a line passes over the jobs that are at a limit. No job may join or leave meanwhile.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from heapq import merge
from itertools import islice
from math import inf
from typing import Any

from sortedcontainers import SortedKeyList

from lapis_sim.model.job import Job
from lapis_sim.parts.limits import Needs, blocking

#: The priorities of jobs at a time
Priorities = Callable[[Sequence[Job], float], Sequence[float]]


class SortedLine(Collection[Job]):
    """For priorities that do not change while a job waits: each job is filed once.

    Jobs that need the same of the limits are filed together, and so are passed over together.
    """

    def __init__(self, priorities: Priorities | None) -> None:
        self._priorities = priorities
        #: Sorts like the line, and stays the same while the job waits
        self.places: dict[Job, tuple[float, int]] = {}
        self._by_needs: dict[Needs, Any] = {}

    def __len__(self) -> int:
        return len(self.places)

    def __contains__(self, job: object) -> bool:
        return job in self.places

    def __iter__(self) -> Iterator[Job]:
        files = [jobs for needs, jobs in self._by_needs.items() if not blocking(needs)]
        return iter(files[0]) if len(files) == 1 else merge(*files, key=self.places.__getitem__)

    def add(self, job: Job) -> None:
        self.places[job] = (-self._priorities([job], 0.0)[0] if self._priorities else 0, job.order)
        needs = job.conditions.needs if job.conditions else ()
        if needs not in self._by_needs:
            self._by_needs[needs] = SortedKeyList(key=self.places.__getitem__)
        self._by_needs[needs].add(job)

    def drop(self, job: Job) -> None:
        needs = job.conditions.needs if job.conditions else ()
        self._by_needs[needs].remove(job)
        if needs and not self._by_needs[needs]:
            del self._by_needs[needs]
        del self.places[job]

    def refresh(self, now: float, keep_places: bool) -> None:
        pass


class ResortedLine(list[Job]):
    """For priorities that change: the jobs are sorted anew for each pass."""

    def __init__(self, priorities: Priorities) -> None:
        self._priorities = priorities
        self._arrived: dict[Job, None] = {}
        #: Sorts like the line, as of the last `refresh` that kept them
        self.places: dict[Job, tuple[float, int]] = {}

    def add(self, job: Job) -> None:
        self._arrived[job] = None
        self.append(job)

    def drop(self, job: Job) -> None:
        del self._arrived[job]
        self.remove(job)

    def refresh(self, now: float, keep_places: bool) -> None:
        if len(self) > 1 or (self and keep_places):
            jobs = list(self._arrived)
            scores = self._priorities(jobs, now)
            if keep_places:
                self.places = {j: (-s, j.order) for j, s in zip(jobs, scores, strict=True)}
            # A reversed sort keeps equal jobs in their order, too.
            order = sorted(range(len(jobs)), key=scores.__getitem__, reverse=True)
            self[:] = map(jobs.__getitem__, order)


class LimitedLine(ResortedLine):
    def __iter__(self) -> Iterator[Job]:
        return (job for job in super().__iter__() if not blocking(job.conditions.needs))


Line = SortedLine | ResortedLine


class Lines(dict[int, Line]):
    """A line for each section of the pools, since jobs of different ones do not compete."""

    def __init__(self, new_line: Callable[[], Line]) -> None:
        self._new_line = new_line

    def of(self, job: Job) -> Line:
        return self[job.conditions.section if job.conditions else 0]

    def __missing__(self, section: int) -> Line:
        return self.setdefault(section, self._new_line())

    def refresh(self, now: float) -> None:
        several = len(self) > 1
        for line in self.values():
            line.refresh(now, several)

    def place(self, job: Job) -> tuple[float, int]:
        """Sorts jobs of all lines. One that came since the last `refresh` may go last."""
        return self.of(job).places.get(job, (inf, job.order))

    def merged(self, most: int | None = None) -> Iterator[Job]:
        """So many jobs of each line, in one order."""
        fronts = [islice(line, most) for line in self.values()]
        return fronts[0] if len(fronts) == 1 else merge(*fronts, key=self.place)
