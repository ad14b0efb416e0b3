"""Waiting jobs in order of descending priority, with ties in order of arrival.

A loop over a line passes over the jobs that are at a limit. No job may join or leave meanwhile.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from heapq import heappop, heappush, merge
from itertools import chain, islice
from math import inf
from operator import attrgetter
from typing import Any

from sortedcontainers import SortedKeyList

from lapis_sim.model.job import Job
from lapis_sim.parts.limits import Needs, blocking

#: The priorities of jobs at a time
Priorities = Callable[[Sequence[Job], float], Sequence[float]]
#: Beyond this many jobs, it pays to look for those that are alike.
LONG_LINE = 100

_order = attrgetter("order")
_request = attrgetter("cores", "memory", "disk", "named", "pieces", "conditions")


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

    def place(self, job: Job) -> tuple[float, int]:
        return self.places.get(job, (inf, job.order))

    def refresh(self, now: float, is_compared: bool) -> None:
        pass


class _Batch(list[Job]):
    """Jobs with the same request and the same priority at all times, in order of arrival."""

    __slots__ = ("key",)
    key: Hashable


class ResortedLine(dict[Job, None]):
    """For priorities that change: it is sorted anew for each pass, by the first job of each batch.

    Its keys are in order of arrival, but a loop over it is in order of priority.

    :param inputs: all that a job's priority depends on, where that is known
    """

    def __init__(
        self, priorities: Priorities, inputs: Callable[[Job], Hashable] | None = None
    ) -> None:
        self._priorities, self._inputs = priorities, inputs
        #: In order: the first job of each batch, and the jobs that are in none
        self.firsts: list[Job] = []
        #: Theirs, as of the last `refresh`
        self._scores: dict[Job, float] = {}
        self._batches: dict[Hashable, _Batch] = {}
        self._batch_of: dict[Job, _Batch] = {}
        #: The jobs that join a batch at the next `refresh`, with its key. They end `firsts`.
        self._joining: dict[Job, Hashable] = {}

    def __iter__(self) -> Iterator[Job]:
        if len(self.firsts) == len(self):
            return iter(self.firsts)
        return self.batches(self.firsts, bool)

    def batches(self, firsts: Iterable[Job], goes_on: Callable[[Job], bool]) -> Iterator[Job]:
        """Those of some `firsts`, in order. Each ends at the job after which it does not go on.

        Jobs may leave meanwhile.
        """
        #: The place and the next job of each batch that has begun
        begun: list[tuple[tuple[float, int], Job]] = []

        def visit(job: Job, score: float) -> Iterator[Job]:
            batch, order = self._batch_of.get(job), job.order
            yield job
            if batch and batch[-1].order > order and goes_on(job):
                following = batch[bisect_right(batch, order, key=_order)]
                heappush(begun, ((-score, following.order), following))

        for first in chain(firsts, [None]):
            score = self._scores.get(first, -inf) if first else -inf
            while begun and (first is None or begun[0][0] < (-score, first.order)):
                place, job = heappop(begun)
                yield from visit(job, -place[0])
            if first:
                yield from visit(first, score)

    def place(self, job: Job) -> tuple[float, int]:
        """Sorts like the line. A job that came since the last `refresh` goes last."""
        batch = self._batch_of.get(job)
        return -self._scores.get(batch[0] if batch else job, -inf), job.order

    def add(self, job: Job) -> None:
        self[job] = None
        self._scores.pop(job, None)
        self.firsts.append(job)
        if self._inputs is not None and (self._joining or len(self) > LONG_LINE):
            self._joining[job] = self._inputs(job), _request(job)

    def drop(self, job: Job) -> None:
        del self[job]
        if (batch := self._batch_of.pop(job, None)) is None:
            self._joining.pop(job, None)
            return self.firsts.remove(job)
        del batch[index := bisect_left(batch, job.order, key=_order)]
        if index == 0:
            self.firsts.remove(job)
            if batch:
                self._scores[batch[0]] = self._scores[job]
                insort(self.firsts, batch[0], key=self.place)
            else:
                del self._batches[batch.key]

    def refresh(self, now: float, is_compared: bool) -> None:
        """:param is_compared: whether `place` must sort its jobs with those of other lines"""
        if self._joining:
            self._join_batches()
        if len(self) > 1 or (self and (is_compared or self._batches)):
            jobs = sorted(self.firsts, key=_order) if self._batches else list(self.keys())
            self._scores = dict(zip(jobs, self._priorities(jobs, now)))  # noqa: B905 - for speed
            # A reversed sort keeps equal jobs in their order, too.
            jobs.sort(key=self._scores.__getitem__, reverse=True)
            self.firsts = jobs

    def _join_batches(self) -> None:
        del self.firsts[-len(self._joining) :]
        for job, key in self._joining.items():
            if (batch := self._batches.get(key)) is None:
                batch = self._batches[key] = _Batch()
                batch.key = key
                self.firsts.append(job)
            batch.append(job)
            self._batch_of[job] = batch
        self._joining.clear()


class LimitedLine(ResortedLine):
    def __iter__(self) -> Iterator[Job]:
        firsts = filter(is_within_limits, self.firsts)
        return firsts if len(self.firsts) == len(self) else self.batches(firsts, bool)


def is_within_limits(job: Job) -> bool:
    return not (job.conditions and blocking(job.conditions.needs))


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

    def has_job_within(self, cores: float) -> bool:
        """Whether any job asks for no more."""
        for line in self.values():
            for job in line.firsts if isinstance(line, ResortedLine) else line.places:
                if job.cores <= cores:
                    return True
        return False

    def place(self, job: Job) -> tuple[float, int]:
        """Sorts jobs of all lines. One that came since the last `refresh` may go last."""
        return self.of(job).place(job)

    def merged(self, most: int | None = None) -> Iterator[Job]:
        """So many jobs of each line, in one order."""
        fronts = [islice(line, most) for line in self.values()]
        return fronts[0] if len(fronts) == 1 else merge(*fronts, key=self.place)
