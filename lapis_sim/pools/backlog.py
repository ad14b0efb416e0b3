"""The waiting jobs, by how much of a drone of each dynamic pool they would fill."""

from collections.abc import Callable, Hashable
from functools import partial

from lapis_sim.model.job import EVICTED, WAITING, Job
from lapis_sim.pools.pool import Pool
from lapis_sim.running.context import Scheduling
from lapis_sim.running.listener import Listener
from lapis_sim.support.memo import Bounded

#: For each pool, the drones that one job takes; 0 where it cannot run
Loads = tuple[float, ...]
#: What a sum of loads may be off by
SLACK = 1e-9


class Backlog(Listener):
    """A job is only looked at if it still waits when somebody asks."""

    def __init__(self, scheduler: Scheduling) -> None:
        self._scheduler = scheduler
        self.pools: list[Pool] = []
        #: Told when a job comes or goes
        self.listeners: list[Callable[[], None]] = []
        self._new: dict[Job, None] = {}
        self._loads: dict[Job, Loads] = {}
        self._counts: dict[Loads, int] = {}
        self._by_size: Bounded[Hashable, Loads] = Bounded()
        self._oldest: list[tuple[Job, Loads]] | None = None
        self._judged_at = 0.0

    def add(self, pool: Pool) -> None:
        pool.is_wanted = partial(self._wants, len(self.pools))
        self.pools.append(pool)

    def _wants(self, index: int) -> bool:
        return any(loads[index] for loads in self.counts())

    @property
    def jobs(self) -> list[Job]:
        return [*self._loads, *self._new]

    @property
    def is_empty(self) -> bool:
        return not (self._loads or self._new)

    def job_submitted(self, job: Job) -> None:
        self._new[job] = None
        for listener in self.listeners:
            listener()

    def job_started(self, job: Job) -> None:
        if job in self._new:
            del self._new[job]
        elif job in self._loads:
            loads, self._oldest = self._loads.pop(job), None
            self._counts[loads] -= 1
            if not self._counts[loads]:
                del self._counts[loads]
            for listener in self.listeners:
                listener()

    job_held, job_released = job_started, job_submitted

    def job_ended(self, job: Job) -> None:
        if job.state is EVICTED:
            self.job_submitted(job)
        elif self._loads or self._new:
            self.job_started(job)

    def counts(self) -> dict[Loads, int]:
        """How many jobs there are of each sort."""
        now = self._scheduler.context.clock.time
        if now != self._judged_at and self._scheduler.depends_on_time:
            self._new = dict.fromkeys(self.jobs)
            self._loads, self._counts, self._oldest = {}, {}, None
        self._judged_at = now
        for job in [job for job in self._new if job.state is WAITING]:
            del self._new[job]
            loads = self._loads[job] = self._loads_of(job)
            self._counts[loads] = self._counts.get(loads, 0) + 1
            self._oldest = None
        return self._counts

    def oldest_of_each_sort(self) -> list[tuple[Job, Loads]]:
        """One job for all of the same size and loads, in order of arrival."""
        self.counts()
        if self._oldest is None:
            sorts: dict[Hashable, tuple[Job, Loads]] = {}
            for job, loads in self._loads.items():
                sorts.setdefault((_size_of(job), loads), (job, loads))
            self._oldest = list(sorts.values())
        return self._oldest

    def _loads_of(self, job: Job) -> Loads:
        size = _size_of(job)
        loads = self._by_size.get(size)
        if loads is None:
            rooms = (job.usable(pool.sample.count_of(job.piece)) for pool in self.pools)
            loads = tuple(max(job.pieces / n, job.nodes) if n else 0.0 for n in rooms)
            self._by_size.remember(size, loads)
        suits = self._scheduler.suits
        return tuple(
            [
                load if load and suits(job, pool.sample) else 0.0
                for load, pool in zip(loads, self.pools, strict=True)
            ]
        )


def _size_of(job: Job) -> Hashable:
    return job.cores, job.memory, job.disk, job.named, job.pieces, job.nodes, job.per_node
