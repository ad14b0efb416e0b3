"""Submitters, and the priorities that their past use of the pool gives them."""

from dataclasses import dataclass, field
from math import ceil

from lapis_sim.engine.clock import Clock
from lapis_sim.scheduling.condor.job_clusters import JobClusters

BEST_PRIORITY = 0.5


@dataclass(slots=True, eq=False)
class Submitter:
    name: str
    #: The accounting group, or "" for none
    group: str
    factor: float
    jobs: JobClusters = field(default_factory=JobClusters)
    idle_cores: int = 0
    #: The cores of its claims
    usage: int = 0
    real_priority: float = BEST_PRIORITY
    #: The time of the last update of the priority, and the core-seconds claimed since then
    updated: float = 0.0
    claimed: float = 0.0
    #: Until when `claimed` is summed
    summed: float = 0.0

    @property
    def effective_priority(self) -> float:
        """Lower is better."""
        return self.real_priority * self.factor


class Accountant:
    """Updates priorities once for each cycle, also for those that are skipped because idle."""

    def __init__(self, clock: Clock, halflife: float, interval: float) -> None:
        self._clock, self._halflife, self._interval = clock, halflife, interval
        #: Those whose priority can still change
        self.active: dict[Submitter, None] = {}

    def charge(self, submitter: Submitter, cores: int) -> None:
        """The submitter's claims grow, or shrink, by so many cores."""
        now = self._clock.time
        if submitter not in self.active:
            self.active[submitter] = None
            submitter.updated = submitter.summed = now
        elif now - submitter.updated > self._interval:
            self._catch_up(submitter, now)
        submitter.claimed += submitter.usage * (now - submitter.summed)
        submitter.summed = now
        submitter.usage += cores

    def update(self) -> None:
        """A cycle begins."""
        now = self._clock.time
        for submitter in list(self.active):
            self._catch_up(submitter, now)
            self._update(submitter, now)
            if not submitter.usage and submitter.real_priority == BEST_PRIORITY:
                del self.active[submitter]

    def _catch_up(self, submitter: Submitter, now: float) -> None:
        skipped = ceil((now - submitter.updated) / self._interval) - 1
        if skipped > 0:
            self._update(submitter, submitter.updated + self._interval)
            # The usage was steady through the others, so one step stands for them all.
            self._update(submitter, submitter.updated + (skipped - 1) * self._interval)

    def _update(self, submitter: Submitter, time: float) -> None:
        elapsed = time - submitter.updated
        if elapsed > 0:
            mean = (submitter.claimed + submitter.usage * (time - submitter.summed)) / elapsed
            kept = 0.5 ** (elapsed / self._halflife)
            submitter.real_priority = max(
                BEST_PRIORITY, kept * submitter.real_priority + (1 - kept) * mean
            )
            submitter.updated = submitter.summed = time
            submitter.claimed = 0.0
