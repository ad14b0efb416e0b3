"""The queue in order of descending score, with ties in order of arrival."""

from collections.abc import Collection, Iterator
from typing import Any

from sortedcontainers import SortedKeyList

from lapis_sim.model.job import Job
from lapis_sim.parts.priority.score import Score


class StaticOrder:
    """For a score that does not change while a job waits: each job is scored and filed once."""

    def __init__(self, score: Score, waiting: Collection[Job]) -> None:
        self._score = score
        #: Sorts like the queue, and stays the same while the job waits
        self.places: dict[Job, tuple[float, int]] = {}
        self._jobs = SortedKeyList(key=self.places.__getitem__)
        for job in waiting:
            self.add(job)

    def __iter__(self) -> Iterator[Job]:
        yield from self._jobs

    def add(self, job: Job) -> None:
        self.places[job] = (-self._score([job], 0.0)[0], job.order)
        self._jobs.add(job)

    def remove(self, job: Job) -> None:
        self._jobs.remove(job)
        del self.places[job]

    def refresh(self, now: float) -> None:
        pass


class DynamicOrder:
    """For a score that changes: the queue is sorted anew for each pass."""

    places: Any = None

    def __init__(self, score: Score, waiting: Collection[Job]) -> None:
        self._score = score
        self._waiting = waiting
        self._jobs = list(waiting)

    def __iter__(self) -> Iterator[Job]:
        return iter(self._jobs)

    def add(self, job: Job) -> None:
        self._jobs.append(job)

    def remove(self, job: Job) -> None:
        self._jobs.remove(job)

    def refresh(self, now: float) -> None:
        if len(self._jobs) > 1:
            jobs = list(self._waiting)
            scores = self._score(jobs, now)
            # A reversed sort keeps equal jobs in their order, too.
            order = sorted(range(len(jobs)), key=scores.__getitem__, reverse=True)
            self._jobs = [jobs[index] for index in order]
