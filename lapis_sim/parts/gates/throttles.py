"""The `%N` of an array: so many of its tasks may wait or run at once."""

from collections import defaultdict
from collections.abc import Container
from heapq import heappop, heappush

from lapis_sim.model.job import Job
from lapis_sim.model.trace import Trace


class Throttles:
    def __init__(self, trace: Trace) -> None:
        self._limits = trace.numbers.get("throttle")
        self._arrays = trace.numbers.get("array", ())
        #: By array: the tasks that have a place, and those that want one, by their rows
        self._admitted: defaultdict[float, set[Job]] = defaultdict(set)
        self._behind: defaultdict[float, list[int]] = defaultdict(list)
        self._wanting: dict[int, Job] = {}

    def applies_to(self, job: Job) -> bool:
        return self._limits is not None and self._limits[job.row] > 0

    def admits(self, job: Job) -> bool:
        """For a task that nothing else holds. If there is no place, it gets one in its turn."""
        array = self._arrays[job.row]
        admitted = self._admitted[array]
        if self._limits and len(admitted) < self._limits[job.row]:
            admitted.add(job)
        elif job not in admitted and job.row not in self._wanting:
            self._wanting[job.row] = job
            heappush(self._behind[array], job.row)
        return job in admitted

    def successor(self, ended: Job, held: Container[Job]) -> Job | None:
        """The task that gets the place of one that has ended, of those that are still held."""
        if not self.applies_to(ended):
            return None
        array = self._arrays[ended.row]
        admitted, behind = self._admitted[array], self._behind[array]
        if ended in admitted:
            admitted.remove(ended)
            while behind:
                if (job := self._wanting.pop(heappop(behind))) in held:
                    admitted.add(job)
                    return job
        return None
