"""Submitters' queues at the schedds, and what the negotiator has heard of them."""

from dataclasses import dataclass, field
from math import floor, inf
from typing import Any

from lapis_sim.parts.limits import Allowance
from lapis_sim.scheduling.condor.accountant import Submitter
from lapis_sim.scheduling.condor.job_clusters import JobClusters


@dataclass(slots=True, eq=False)
class SubmitterQueue:
    """One submitter's jobs at one schedd. Each negotiates on its own, and has its own claims."""

    submitter: Submitter
    schedd: "Schedd"
    jobs: JobClusters = field(default_factory=JobClusters)
    #: The number of its waiting jobs, and the slot weight of those and of its claims
    idle: int = 0
    demand: float = 0
    #: The same, as the schedd last advertised them
    known_idle: int = 0
    known_demand: float = 0
    #: Claims that wait for a job
    kept: dict[Any, None] = field(default_factory=dict)

    def change(self, now: float, idle: int, demand: float) -> None:
        schedd = self.schedd
        if schedd.next_ad < now:
            schedd.advertise(now)
        schedd.changed[self] = None
        self.idle += idle
        self.demand += demand


@dataclass(slots=True, eq=False)
class Schedd:
    """It advertises its queues at a submit, again after `least`, and else after `interval`."""

    running: Allowance
    interval: float
    least: float
    next_ad: float = inf
    changed: dict[SubmitterQueue, None] = field(default_factory=dict)
    _second_ad: float = -inf

    def submitted(self, now: float) -> None:
        self.next_ad, self._second_ad = now, now + min(self.least, self.interval)

    def advertise(self, now: float) -> None:
        """Make the ad that was due. Nothing has changed since, so it stands for later ones too."""
        for queue in self.changed:
            queue.known_idle, queue.known_demand = queue.idle, round(queue.demand, 6)
        self.changed.clear()
        periods = max(floor((now - self._second_ad) / self.interval) + 1, 0)
        self.next_ad = self._second_ad + periods * self.interval
