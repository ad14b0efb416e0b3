"""Preemption by a slot's Rank and by user priority."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from math import inf
from typing import Any

from lapis_sim.engine.clock import Clock
from lapis_sim.matching import library
from lapis_sim.matching.matchmaker import Order, Rank
from lapis_sim.model.job import RUNNING, Job
from lapis_sim.pools.drone import Drone
from lapis_sim.scheduling.condor.accountant import Submitter
from lapis_sim.scheduling.condor.claimed_ads import ClaimedAds
from lapis_sim.scheduling.condor.claims import Claim, seen_as_slot
from lapis_sim.support.values import Expression

_IDLE, _BY_RANK, _BY_PRIORITY = 0.0, 1.0, 2.0


class Preemption:
    """Judges claimed slots. `retirement` tells from when a job may be evicted."""

    def __init__(
        self,
        clock: Clock,
        ads: ClaimedAds,
        claims: Mapping[Job, Claim],
        ranks: Sequence[Rank],
        requirements: Expression | None,
        preference: Expression | None,
        retirement: Callable[[Job], float],
    ) -> None:
        self._clock, self._ads, self._claims, self._retirement = clock, ads, claims, retirement
        self._ranks = [(rank, ads.formula(rank.text, rank.of_job)) for rank in ranks]
        self._slot_rank = ads.formula("MY.Rank")
        self._requirements = ads.formula(requirements or "false")
        self._preference = ads.formula(preference or "0")
        self._by_rank = bool(ads.attributes.dependencies("MY.Rank", False).job)
        self.is_possible = self._by_rank or (requirements or "false").lower() != "false"
        self._cycle: tuple[float, list[tuple[Job, Claim]]] = -inf, []
        self._candidates: dict[Hashable, list[tuple[Order, int, Job]]] = {}

    def job_started(self, job: Job, drone: Drone) -> None:
        self._ads.victim = None
        self._ads.current_ranks[job] = library.as_number(self._slot_rank(job, drone)) or 0.0

    def job_left(self, job: Job) -> None:
        self._ads.current_ranks.pop(job, None)

    def new_turn(self, challenger: Submitter) -> None:
        self._ads.challenger = challenger
        self._candidates.clear()

    def _order(self, job: Job, drone: Drone, state: float) -> Order:
        values = [(rank, library.as_number(formula(job, drone))) for rank, formula in self._ranks]
        return (*(-(rank.failed if v is None else rank.rounded(v)) for rank, v in values), state)

    def victim(
        self,
        job: Job,
        cluster: Hashable,
        suits: Callable[[Job, Drone], bool],
        idle: Any,
        most: float,
    ) -> tuple[Job | None, bool]:
        """The running job whose slot is a better match than the `idle` one, if there is any.

        Also tells whether one was passed over because it costs more than `most`.
        """
        if cluster not in self._candidates:
            self._candidates[cluster] = sorted(self._judge_all(job, suits), reverse=True)
        candidates, too_dear = self._candidates[cluster], False
        self._ads.victim = None
        to_beat = self._order(job, idle, _IDLE) if isinstance(idle, Drone) else (inf, inf, inf, inf)
        while candidates and candidates[-1][0] < to_beat:
            order, _, victim = candidates.pop()
            if victim.state is not RUNNING:
                continue
            # A slot's own preference is not bound by the submitter's share.
            if order[len(self._ranks)] == _BY_RANK:
                return victim, too_dear
            claim, self._ads.victim = self._claims[victim], victim
            with seen_as_slot(claim.drone, claim.size) as slot:
                # Earlier matches have changed the resources in use.
                is_allowed = library.is_true(self._requirements(job, slot))
            if is_allowed and claim.weight <= most:
                return victim, too_dear
            too_dear |= is_allowed
        return None, too_dear

    def _unprotected(self) -> list[tuple[Job, Claim]]:
        """The jobs that ran before this cycle, and are past their retirement times."""
        now = self._clock.time
        if self._cycle[0] != now:
            running = (
                (j, c) for j, c in self._claims.items() if j.state is RUNNING and not j.spanned
            )
            self._cycle = (
                now,
                [(j, c) for j, c in running if j.start_time < now >= self._retirement(j)],
            )
        return self._cycle[1]

    def _judge_all(
        self, job: Job, suits: Callable[[Job, Drone], bool]
    ) -> list[tuple[Order, int, Job]]:
        found = []
        for victim, claim in self._unprotected():
            own = claim.queue.submitter is self._ads.challenger
            if (own and not self._by_rank) or not claim.size.covers(job):
                continue
            if victim.state is not RUNNING or self._claims[victim] is not claim:
                continue
            self._ads.victim = victim
            with seen_as_slot(claim.drone, claim.size) as slot:
                gain = (
                    library.as_number(self._slot_rank(job, slot)) or 0.0
                ) - self._ads.current_ranks[victim]
                outranks = gain == 0 and not own and library.is_true(self._requirements(job, slot))
                if (gain > 0 or outranks) and suits(job, slot):
                    preference = library.as_number(self._preference(job, slot))
                    order = self._order(job, slot, _BY_RANK if gain > 0 else _BY_PRIORITY)
                    found.append(
                        ((*order, inf if preference is None else -preference), victim.row, victim)
                    )
        return found
