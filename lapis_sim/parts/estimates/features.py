"""What is known of a job and its owner when it is queued, as numbers for a regression."""

from collections import deque
from math import cos, sin, tau

from sortedcontainers import SortedList

from lapis_sim.model.job import Job

FEATURES = 18
_DAY, _WEEK = 86400, 7 * 86400


class Owner:
    """One owner's jobs: those that have ended, and those that run."""

    def __init__(self) -> None:
        #: The latest first
        self._runtimes: deque[float] = deque(maxlen=3)
        self._ended = 0
        self._total_runtime = self._total_cores = self._last_end = 0.0
        self._running: dict[Job, float] = {}
        self._starts = SortedList()
        self._sum_of_starts = self._cores_held = 0.0

    def started(self, job: Job, start: float) -> None:
        self._running[job] = start
        self._starts.add(start)
        self._sum_of_starts += start
        self._cores_held += job.cores

    def stopped(self, job: Job) -> None:
        if (start := self._running.pop(job, None)) is not None:
            self._starts.remove(start)
            self._sum_of_starts = self._sum_of_starts - start if self._running else 0.0
            self._cores_held -= job.cores

    def ended(self, job: Job, runtime: float, now: float) -> None:
        self._runtimes.appendleft(runtime)
        self._ended += 1
        self._total_runtime += runtime
        self._total_cores += job.cores
        self._last_end = now

    def features(self, job: Job, now: float, epoch: float) -> list[float]:
        limit, ended, running = job.limit, self._ended, len(self._running)
        last = [time if time < limit else limit for time in self._runtimes] or [limit]
        submit = epoch + job.submit_time
        day, week = tau * (submit % _DAY) / _DAY, tau * (submit % _WEEK) / _WEEK
        return [
            limit,
            job.cores,
            *[*last, limit, limit][:3],
            sum(last[:2]) / len(last[:2]),
            sum(last) / len(last),
            self._total_runtime / ended if ended else 0.0,
            now - self._last_end if ended else 0.0,
            job.cores * ended / self._total_cores if self._total_cores else 0.0,
            running,
            self._cores_held,
            # Rounded, since the descent would scale a rounding error up to a whole feature
            round(now * running - self._sum_of_starts, 3),
            now - self._starts[0] if running else 0.0,
            cos(day),
            sin(day),
            cos(week),
            sin(week),
        ]
