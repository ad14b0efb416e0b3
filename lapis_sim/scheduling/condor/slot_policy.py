"""What a slot says beyond a match: its weight, whether it counts, and when a job must go."""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from math import ceil, inf

from lapis_sim.engine.clock import END, Timer
from lapis_sim.matching import library
from lapis_sim.matching.config import read_expression
from lapis_sim.matching.formula import PairFormula
from lapis_sim.model.job import RUNNING, Job
from lapis_sim.model.resources import Resources
from lapis_sim.pools.drone import Drone
from lapis_sim.running.context import Context
from lapis_sim.scheduling.condor.claimed_ads import ClaimedAds
from lapis_sim.scheduling.condor.claims import Claim, seen_as_slot
from lapis_sim.scheduling.condor.settings import NegotiatorSettings
from lapis_sim.support.errors import InputError

#: At so many even steps of a job's limit, PREEMPT is tried before the search narrows
_PROBES = 64


class SlotPolicy:
    """A setting takes the place of the slots' own attribute."""

    def __init__(
        self,
        context: Context,
        settings: NegotiatorSettings,
        ads: ClaimedAds,
        claims: Mapping[Job, Claim],
        earlier: "SlotPolicy | None",
    ) -> None:
        self._clock, self._settings, self._ads, self._claims = context.clock, settings, ads, claims
        self._weight = self._formula("slot_weight", "SlotWeight", "cpus")
        self._constraint = self._formula("slot_constraint", None, "true")
        self._size_constraint = self._formula("pool_size_constraint", None, "true")
        self._retirement = self._formula("retirement", "MaxJobRetirementTime", "0")
        self._own_retirement = (
            ads.formula("MY.MaxJobRetirementTime", True) if self._retirement else None
        )
        self._preempt = self._formula("preempt", "Preempt", "false")
        #: Whether weights are other than cores, and whether slots evict by themselves
        self.has_weights, self.evicts = self._weight is not None, self._preempt is not None
        self._timers: dict[Job, Timer] = earlier._timers if earlier else {}

    def _formula(self, key: str, attribute: str | None, usual: str) -> PairFormula | None:
        """None if it says the usual of every slot."""
        text = read_expression(getattr(self._settings, key) or "", f"scheduler.{key}")
        stated = {text} if text else self._ads.attributes.drones.sources((attribute or "").lower())
        if {str(each).strip("()").lower() for each in stated or () if each is not None} <= {usual}:
            return None
        return self._ads.formula(text or f"MY.{attribute}")

    def weight(self, drone: Drone, size: Resources) -> float:
        """That of a slot of this size on the drone."""
        if self._weight is None:
            return size.cores
        self._ads.victim = None
        with seen_as_slot(drone, size):
            weight = library.as_number(self._weight(None, drone))
        if weight is None and self._settings.slot_weight:
            raise InputError(f"scheduler.slot_weight gives no number for the drone {drone.name}")
        return size.cores if weight is None else max(weight, 0.0)

    def is_seen(self, drone: Drone) -> bool:
        return self._holds(self._constraint, drone)

    def counts(self, drone: Drone) -> bool:
        """Whether it is part of the pool that is divided."""
        return self.is_seen(drone) and self._holds(self._size_constraint, drone)

    def _holds(self, constraint: PairFormula | None, drone: Drone) -> bool:
        self._ads.victim = None
        return constraint is None or library.is_true(constraint(None, drone))

    def _of_running(self, formula: PairFormula, job: Job) -> object:
        claim, self._ads.victim = self._claims[job], job
        with seen_as_slot(claim.drone, claim.size) as slot:
            return formula(job, slot)

    def retirement(self, job: Job) -> float:
        """The time from which the running job may be evicted. A job may ask for less."""
        seconds = self._settings.retirement_time
        if seconds is None and self._retirement and self._own_retirement:
            granted, asked = (
                library.as_number(self._of_running(formula, job))
                for formula in (self._retirement, self._own_retirement)
            )
            seconds = min(granted or 0.0, inf if asked is None else asked)
        return job.start_time + max(seconds or 0.0, 0.0)

    def job_started(self, job: Job) -> None:
        first = self._clock.time + self._settings.polling_interval
        self._timers[job] = self._clock.call_at(first, END, self._look_ahead, job)

    def job_left(self, job: Job) -> None:
        if job in self._timers:
            self._clock.cancel(self._timers.pop(job))

    def _look_ahead(self, job: Job) -> None:
        """Finds the poll at which PREEMPT comes true, since to make every poll would be slow."""
        if job.state is not RUNNING:
            return self.job_started(job)
        clock, step, now = self._clock, self._settings.polling_interval, self._clock.time

        def holds(poll: int) -> bool:
            clock.time = now + poll * step
            try:
                return bool(self._preempt and library.is_true(self._of_running(self._preempt, job)))
            finally:
                clock.time = now

        poll = _first(holds, ceil(job.limit / job.speed / step))
        if poll is not None:
            when = max(now + poll * step, self.retirement(job))
            self._timers[job] = clock.call_at(when, END, self._evict, job)

    def _evict(self, job: Job) -> None:
        job.drone.evict(job, "preempted by its slot")


def _first(holds: Callable[[int], bool], last: int) -> int | None:
    before = -1
    for probe in (*range(0, last, ceil(last / _PROBES) or 1), last):
        if holds(probe):
            return before + 1 + bisect_left(range(before + 1, probe), True, key=holds)
        before = probe
    return None
