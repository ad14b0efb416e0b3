"""Waiting jobs in order of descending priority, with ties in order of arrival.

A loop over a line passes over the jobs that are at a limit. No job may join or leave meanwhile.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from heapq import merge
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

    def remove(self, job: Job) -> None:
        needs = job.conditions.needs if job.conditions else ()
        self._by_needs[needs].remove(job)
        if needs and not self._by_needs[needs]:
            del self._by_needs[needs]
        del self.places[job]

    def refresh(self, now: float) -> None:
        pass


class ResortedLine(Collection[Job]):
    """For priorities that change: the jobs are sorted anew for each pass."""

    def __init__(self, priorities: Priorities, is_limited: bool) -> None:
        self._priorities, self._is_limited = priorities, is_limited
        self._arrived: dict[Job, None] = {}
        self._jobs: list[Job] = []

    def __len__(self) -> int:
        return len(self._jobs)

    def __contains__(self, job: object) -> bool:
        return job in self._arrived

    def __iter__(self) -> Iterator[Job]:
        if self._is_limited:
            return (job for job in self._jobs if not blocking(job.conditions.needs))
        return iter(self._jobs)

    def add(self, job: Job) -> None:
        self._arrived[job] = None
        self._jobs.append(job)

    def remove(self, job: Job) -> None:
        del self._arrived[job]
        self._jobs.remove(job)

    def refresh(self, now: float) -> None:
        if len(self._jobs) > 1:
            jobs = list(self._arrived)
            scores = self._priorities(jobs, now)
            # A reversed sort keeps equal jobs in their order, too.
            order = sorted(range(len(jobs)), key=scores.__getitem__, reverse=True)
            self._jobs = [jobs[index] for index in order]


Line = SortedLine | ResortedLine


class Lines(dict[int, Line]):
    """A line for each section of the pools, since jobs of different ones do not compete."""

    def __init__(self, new_line: Callable[[], Line]) -> None:
        self._new_line = new_line

    def of(self, job: Job) -> Line:
        section = job.conditions.section if job.conditions else 0
        if section not in self:
            self[section] = self._new_line()
        return self[section]

    def refresh(self, now: float) -> None:
        for line in self.values():
            line.refresh(now)
