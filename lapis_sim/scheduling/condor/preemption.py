"""Preemption by a slot's Rank and by user priority, and the retirement time that delays it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from math import inf
from typing import Any

from lapis_sim.matching import library
from lapis_sim.matching.attributes import Attributes
from lapis_sim.matching.formula import PairFormula
from lapis_sim.matching.matchmaker import Order, Rank
from lapis_sim.matching.text import Source, simulated, to_source
from lapis_sim.model.job import RUNNING, Job
from lapis_sim.pools.drone import Drone
from lapis_sim.running.context import Context
from lapis_sim.scheduling.condor.accountant import Submitter
from lapis_sim.scheduling.condor.claims import Claim, seen_as_slot
from lapis_sim.support.values import Expression

_IDLE, _BY_RANK, _BY_PRIORITY = 0.0, 1.0, 2.0


class Preemption:
    """Judges claimed slots, whose ads also tell of the job that runs and of its submitter.

    :param attributes: a set of its own, since this adds to it
    """

    def __init__(
        self,
        context: Context,
        attributes: Attributes,
        claims: Mapping[Job, Claim],
        ranks: Sequence[Rank],
        requirements: Expression | None,
        preference: Expression | None,
        retirement: float | None,
    ) -> None:
        self._context, self._claims, self._retirement = context, claims, retirement
        # The pair that is being judged; the first is None for an idle slot
        self._victim: Job | None = None
        self._challenger: Submitter | None = None
        self._add_attributes(attributes)

        def formula(text: str, of_job: bool = False) -> PairFormula:
            return PairFormula(attributes, simulated(text), of_job)

        self._ranks = [(rank, formula(rank.text, rank.of_job)) for rank in ranks]
        self._slot_rank = formula("MY.Rank")
        self._requirements = formula(requirements or "false")
        self._preference = formula(preference or "0")
        self._retirement_time = formula("MY.MaxJobRetirementTime")
        self._by_rank = bool(attributes.dependencies("MY.Rank", False).job)
        self._by_priority = (requirements or "false").lower() != "false"
        self._current_ranks: dict[Job, float] = {}
        self._candidates: dict[Hashable, list[tuple[Order, int, Job]]] = {}

    def _add_attributes(self, attributes: Attributes) -> None:
        epoch = self._context.trace.epoch

        def of_victim(get: Callable[[Job, Submitter], Any]) -> Callable[[Any], Source]:
            def source(_: object) -> Source:
                job = self._victim
                return None if job is None else to_source(get(job, self._claims[job].submitter))

            return source

        def of_challenger(get: Callable[[Submitter], Any]) -> Callable[[Any], Source]:
            return lambda _: to_source(get(self._challenger)) if self._challenger else None

        for side, getters in (
            (
                attributes.drones.live,
                {
                    "remoteowner remoteuser": of_victim(lambda job, user: user.name),
                    "remoteuserprio": of_victim(lambda job, user: user.effective_priority),
                    "remoteuserresourcesinuse": of_victim(lambda job, user: user.usage),
                    "remotegroup": of_victim(lambda job, user: user.group or "<none>"),
                    "currentrank": of_victim(lambda job, user: self._current_ranks.get(job, 0.0)),
                    "jobstart enteredcurrentactivity": of_victim(
                        lambda job, _: int(epoch + job.start_time)
                    ),
                    "enteredcurrentstate": of_victim(
                        lambda job, _: int(epoch + self._claims[job].since)
                    ),
                    "totaljobruntime": of_victim(
                        lambda job, _: int(self._context.clock.time - job.start_time)
                    ),
                },
            ),
            (
                attributes.jobs.computed,
                {
                    "submitteruserprio submittorprio": of_challenger(
                        lambda user: user.effective_priority
                    ),
                    "submitteruserresourcesinuse": of_challenger(lambda user: user.usage),
                    "submittergroup": of_challenger(lambda user: user.group or "<none>"),
                },
            ),
        ):
            side.update({name: get for names, get in getters.items() for name in names.split()})

    @property
    def is_possible(self) -> bool:
        return self._by_rank or self._by_priority

    def job_started(self, job: Job, drone: Drone) -> None:
        self._victim = None
        self._current_ranks[job] = library.as_number(self._slot_rank(job, drone)) or 0.0

    def job_left(self, job: Job) -> None:
        self._current_ranks.pop(job, None)

    def retirement(self, job: Job) -> float:
        """The time from which the running job may be evicted."""
        seconds = self._retirement
        if seconds is None:
            self._victim = job
            seconds = library.as_number(self._retirement_time(job, job.drone))
        return job.start_time + max(seconds or 0.0, 0.0)

    def new_turn(self, challenger: Submitter) -> None:
        self._challenger = challenger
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
        self._victim = None
        to_beat = self._order(job, idle, _IDLE) if isinstance(idle, Drone) else (inf, inf, inf, inf)
        while candidates and candidates[-1][0] < to_beat:
            order, _, victim = candidates.pop()
            if victim.state is RUNNING:
                # A slot's own preference is not bound by the submitter's share.
                if order[len(self._ranks)] == _BY_RANK or self._claims[victim].size.cores <= most:
                    return victim, too_dear
                too_dear = True
        return None, too_dear

    def _judge_all(
        self, job: Job, suits: Callable[[Job, Drone], bool]
    ) -> list[tuple[Order, int, Job]]:
        found, now = [], self._context.clock.time
        for victim, claim in self._claims.items():
            own = claim.submitter is self._challenger
            if (own and not self._by_rank) or not claim.size.covers(job) or victim.spanned:
                continue
            if (
                victim.state is not RUNNING
                or victim.start_time == now
                or self.retirement(victim) > now
            ):
                continue
            self._victim = victim
            with seen_as_slot(claim) as slot:
                gain = (library.as_number(self._slot_rank(job, slot)) or 0.0) - self._current_ranks[
                    victim
                ]
                outranks = gain == 0 and not own and library.is_true(self._requirements(job, slot))
                if (gain > 0 or outranks) and suits(job, slot):
                    preference = library.as_number(self._preference(job, slot))
                    order = self._order(job, slot, _BY_RANK if gain > 0 else _BY_PRIORITY)
                    found.append(
                        ((*order, inf if preference is None else -preference), victim.row, victim)
                    )
        return found
