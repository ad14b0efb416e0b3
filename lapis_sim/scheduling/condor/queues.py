"""Submitters' queues at the schedds, and what the negotiator has heard of them."""

from math import floor, inf
from typing import Any

import msgspec

from lapis_sim.parts.limits import Allowance
from lapis_sim.scheduling.condor.accountant import Submitter
from lapis_sim.scheduling.condor.job_clusters import JobClusters


class SubmitterQueue(msgspec.Struct, eq=False):
    """One submitter's jobs at one schedd. Each negotiates on its own, and has its own claims."""

    submitter: Submitter
    schedd: "Schedd"
    jobs: JobClusters = msgspec.field(default_factory=JobClusters)
    #: The number of its waiting jobs, and the slot weight of those and of its claims
    idle: int = 0
    demand: float = 0
    #: The same, as the schedd last advertised them
    known_idle: int = 0
    known_demand: float = 0
    #: Claims that wait for a job
    kept: dict[Any, None] = msgspec.field(default_factory=dict)

    def change(self, now: float, idle: int, demand: float) -> None:
        schedd = self.schedd
        if schedd.next_ad < now:
            schedd.advertise(now)
        schedd.changed[self] = None
        self.idle += idle
        self.demand += demand


class Schedd(msgspec.Struct, eq=False):
    """It advertises its queues at a submit, next after `least`, and else every `interval`."""

    running: Allowance
    interval: float
    least: float
    next_ad: float = inf
    changed: dict[SubmitterQueue, None] = msgspec.field(default_factory=dict)
    _first_ad: float = -inf
    _second_ad: float = -inf

    def submitted(self, now: float) -> float:
        """Returns when the negotiator hears of it."""
        if self.next_ad < now:
            self.advertise(now)
        if not self._first_ad < now <= self._second_ad:
            self._first_ad, self._second_ad = now, now + min(self.least, self.interval)
        self.next_ad = min(self.next_ad, now if now == self._first_ad else self._second_ad)
        return now if now == self._first_ad else self._second_ad

    def advertise(self, now: float) -> None:
        """Make the ad that was due. Nothing has changed since, so it stands for later ones too."""
        for queue in self.changed:
            queue.known_idle, queue.known_demand = queue.idle, round(queue.demand, 6)
        self.changed.clear()
        periods = max(floor((now - self._second_ad) / self.interval) + 1, 0)
        self.next_ad = self._second_ad + periods * self.interval
