"""`htcondor`: the negotiator, which matches slots to submitters by fair share."""

from array import array
from collections.abc import Collection, Iterator
from math import inf
from typing import Annotated, Any, ClassVar

import usim

from lapis_sim.matching.config import read_expression
from lapis_sim.matching.matchmaker import Matchmaker, Rank
from lapis_sim.model.job import STARTING, WAITING, Job
from lapis_sim.parts.placement.pieces import Placement
from lapis_sim.pools.drone import Drone
from lapis_sim.running.context import Context
from lapis_sim.scheduling.base import Hindrance
from lapis_sim.scheduling.condor.claimed_ads import ClaimedAds
from lapis_sim.scheduling.condor.defrag import Defrag
from lapis_sim.scheduling.condor.negotiation import Negotiation, Slice, group_sort
from lapis_sim.scheduling.condor.preemption import Preemption
from lapis_sim.scheduling.condor.queues import SubmitterQueue
from lapis_sim.scheduling.condor.schedd import Schedds, free_part
from lapis_sim.scheduling.condor.settings import POST_JOB_RANK, PRE_JOB_RANK, NegotiatorSettings
from lapis_sim.scheduling.condor.slot_policy import SlotPolicy
from lapis_sim.scheduling.condor.submitters import PRIORITIES
from lapis_sim.scheduling.hooks import built_in
from lapis_sim.settings.typed import convert

_UNSEEN = "no slot that could run it meets scheduler.slot_constraint"


def _single_precision(number: float) -> float:
    return array("f", [number])[0]


@built_in
class HTCondorScheduler(Schedds):
    """Takes the settings of `classad`, and those of `NegotiatorSettings`."""

    __slots__ = ("_defrag", "_matched", "_policy", "_preemption", "_weights", "pool_weight")
    unsupported: ClassVar = {"scores": "it orders jobs by fair share; use classad for a score"}

    @classmethod
    def complete_settings(cls, given: dict[str, Any]) -> dict[str, Any]:
        if not given.get("config"):
            return given
        from lapis_sim.scheduling.condor.site_config import SiteConfig

        return SiteConfig(given["config"]).complete(given)

    def __init__(
        self,
        job_queue: usim.Queue[Job] | None = None,
        **settings: Annotated[Any, NegotiatorSettings],
    ) -> None:
        fields = NegotiatorSettings.__struct_fields__
        own = {name: settings.pop(name) for name in fields if name in settings}
        self.settings = convert(own, NegotiatorSettings, "scheduler")
        ranks: dict[str, Any] = {
            "pre_job_rank": self.settings.pre_job_rank,
            "post_job_rank": self.settings.post_job_rank,
        }
        # Claims are reused between cycles, so passes follow events and the cycles have a timer.
        super().__init__(job_queue, interval=0.0, **ranks, **settings)
        self._preemption_expressions = [
            read_expression(getattr(self.settings, key), f"scheduler.{key}")
            for key in ("preemption_requirements", "preemption_rank")
        ]
        group_sort(self.settings.group_sort)
        #: Drones that are out of the negotiator's sight until the cycle ends, with their limits
        self._matched: list[tuple[SubmitterQueue, Drone, str]] = []
        #: Of each drone that the negotiator sees, what it adds to the pool
        self._weights: dict[Drone, float] = {}
        self.pool_weight = 0.0
        self._policy: SlotPolicy | None = None
        #: None unless a job could be preempted
        self._preemption: Preemption | None = None
        self._defrag: Defrag | None = None

    def attach(self, context: Context) -> None:
        super().attach(context)
        if self.settings.retirement and self.settings.retirement_time is not None:
            context.recorder.warnings.append(
                "scheduler.retirement_time replaces scheduler.retirement"
            )
        if (defrag := self.settings.defrag).machines_per_hour:
            self._defrag = Defrag(defrag, context, self._drones, self._retirement, self._offer)

    def applied_facts(self) -> Collection[str]:
        has_priorities = any(name in self.context.trace.numbers for name in PRIORITIES)
        knows_groups = bool(self._groups or self.settings.config)
        return (
            ["nice_user", "idle_claim"] + ["priority"] * has_priorities + ["group"] * knows_groups
        )

    def on_room_changed(self) -> None:
        if self._waiting:
            self._timer.ask()

    @property
    def next_pass(self) -> float:
        return self._timer.upcoming

    def _cycle_length(self) -> float | None:
        return self.settings.interval

    def _ranks(self) -> list[Rank]:
        defaults = (PRE_JOB_RANK, POST_JOB_RANK)
        return [
            rank
            if rank.of_job
            else rank._replace(
                label="" if rank.text in defaults else rank.label, rounded=_single_precision
            )
            for rank in super()._ranks()
        ]

    # Slots

    def _index_for(self, matchmaker: Matchmaker) -> None:
        super()._index_for(matchmaker)
        ads = ClaimedAds(
            self.context, self._new_attributes(), self._claims, self._accountant, self._groups
        )
        self._policy = SlotPolicy(self.context, self.settings, ads, self._claims, self._policy)
        self._weigh = self._policy.weight if self._policy.has_weights else None
        self._weights, self.pool_weight, self._preemption = {}, 0.0, None
        for drone in self._drones:
            self._admit(drone, self._policy)
        if self.settings.preemption:
            requirements, preference = self._preemption_expressions
            preemption = Preemption(
                self._clock,
                ads,
                self._claims,
                self._ranks(),
                requirements,
                preference,
                self._retirement,
            )
            self._preemption = preemption if preemption.is_possible else None
            for job, claim in self._claims.items() if self._preemption else ():
                preemption.job_started(job, claim.drone)

    def _admit(self, drone: Drone, policy: SlotPolicy) -> None:
        if policy.is_seen(drone):
            whole = self.context.offer.shape_of(drone)
            self._weights[drone] = policy.counts(drone) * policy.weight(drone, free_part(whole))
            self.pool_weight += self._weights[drone]
        if drone not in self._weights or (self._defrag and drone in self._defrag.draining):
            self._ranked.remove(drone)

    def _retirement(self, job: Job) -> float:
        return self._policy.retirement(job) if self._policy else job.start_time

    def _offer(self, drone: Drone, offered: bool) -> None:
        if offered and drone in self._weights and self._matchmaker is not None:
            self._ranked.add(drone)
            self._timer.ask()
        elif not offered:
            self._ranked.remove(drone)

    def register_drone(self, drone: Drone) -> None:
        super().register_drone(drone)
        if self._matchmaker is not None and self._policy is not None:
            self._admit(drone, self._policy)
        if self._waiting:
            self._timer.ask()

    def unregister_drone(self, drone: Drone) -> None:
        self.pool_weight -= self._weights.pop(drone, 0.0)
        super().unregister_drone(drone)
        if self._defrag:
            self._defrag.stop(drone)

    def on_job_dequeued(self, job: Job) -> None:
        Schedds.on_job_dequeued(self, job)
        if self._preemption and job.state is STARTING:
            self._preemption.job_started(job, job.drone)
        if self._policy and self._policy.evicts and job.state is STARTING:
            self._policy.job_started(job)

    def on_drones_freed(self, job: Job) -> None:
        if self._preemption:
            self._preemption.job_left(job)
        if self._policy and self._policy.evicts:
            self._policy.job_left(job)
        if self._defrag:
            self._claims[job].reusable &= job.drone not in self._defrag.draining
            for drone in job.spanned or (job.drone,):
                self._defrag.job_left(drone)
        Schedds.on_drones_freed(self, job)

    def _room_given_back(self, drone: Drone) -> None:
        if self._defrag:
            self._defrag.job_left(drone)

    # Cycles

    def make_pass(self) -> None:
        if self._vacant:
            self._reuse_claims()
        if self._timer.begin_if_due():
            self._negotiate()

    def _negotiate(self) -> None:
        matchmaker, now, waiting = self._catch_up(), self._clock.time, len(self._waiting)
        accountant = self._accountant
        accountant.begin_cycle()
        for schedd in self._submitters.schedds.values():
            if schedd.next_ad <= now:
                schedd.advertise(now)
        queues = [each for each in self._submitters.queues if each.known_idle or each.known_demand]
        present = dict.fromkeys(queue.submitter for queue in queues) | accountant.active
        Negotiation(
            self, self.settings, accountant, lambda each: self.context.random.draw(each.name, now)
        ).run(queues, self._groups)
        slots, self._matched = self._matched, []
        for _, drone, _ in slots:
            self._ranked.add(drone)
        if self.settings.claim_leftovers:
            self._fill_leftovers(slots)
        self._submitters.sample(present)
        unknown = matchmaker.reads_clock or self._preemption or self._own_pass
        unknown = unknown or any(schedd.changed for schedd in self._submitters.schedds.values())
        if accountant.unchecked or (self._waiting and (unknown or len(self._waiting) != waiting)):
            self._timer.ask()

    def has_slots(self) -> bool:
        return bool(self._preemption) or self._own_match or not self._ranked.empty()

    def lightest_slot(self) -> float:
        """As the cycle found them. A partitionable slot that is used up weighs nothing."""
        least = inf
        for drone in self._weights:
            free, earlier = self._weight(drone, free_part(drone)), []
            for claim in [self._claims[job] for job in drone.jobs]:
                if claim.since < self._clock.time or claim.is_taken_over:
                    earlier.append(claim.weight)
                else:
                    free += claim.weight
            least = min([least, *earlier, *[free] * (drone.partitionable or not earlier)])
            if not least:
                break
        return least

    def serve(self, queue: SubmitterQueue, piece: Slice) -> None:
        """Match the queue's jobs, in their order, until its slice of the pie is used up."""
        ranked, running = self._ranked, queue.schedd.running
        by_rank = piece.by_rank and self._preemption is not None
        if running.is_used_up or (piece.is_used_up and not by_rank):
            return
        ranked.over_limit, hidden = False, self._dear_slots()
        most = self._bound(piece, hidden)
        for job, placement in self._matches(queue, piece):
            if placement is not None:
                self._match(queue, job, placement, piece, most)
            most = self._bound(piece, hidden)
            if (most < 0 and not by_rank) or running.used >= running.limit:
                break
        if piece.used and not self._preemption:
            self._accountant.charge(queue.submitter, piece.used)
        piece.exhausted |= ranked.over_limit
        ranked.core_limit = inf
        for drone in [drone for drone, weight in hidden.items() if weight is None]:
            ranked.add(drone)

    def _dear_slots(self) -> dict[Drone, float | None]:
        """Where weights are not cores, those of the slots on offer."""
        if self.settings.consumption_policy or self._weigh is None:
            return {}
        offered = (d for d in self._weights if d.free_cores and d in self._ranked)
        return {drone: self._weight(drone, free_part(drone)) for drone in offered}

    def _bound(self, piece: Slice, slots: dict[Drone, float | None]) -> float:
        """Keep the search to what a match may cost, and return that. Hidden slots get None."""
        most = piece.most(idle=True)
        self._ranked.core_limit = inf if slots or self.settings.consumption_policy else most
        for drone, weight in slots.items():
            if weight is not None and weight > most and drone.free_cores and drone in self._ranked:
                slots[drone], piece.exhausted = None, True
                self._ranked.remove(drone)
        return most

    def _match(
        self, queue: SubmitterQueue, job: Job, placement: Placement, piece: Slice, most: float
    ) -> None:
        """Start the job. Without a consumption policy, its whole slot is taken for the cycle."""
        drone = placement if isinstance(placement, Drone) else None
        size = self._cutter.size(job, drone) if drone else None
        is_whole = drone and drone.partitionable and not self.settings.consumption_policy
        whole = drone if is_whole else None
        if whole:
            cost = self._weigh(whole, free_part(whole)) if self._weigh else whole.free_cores
        else:
            cost = self._weight(drone, size) if drone and size else self._demand(job)
        if cost > most:
            piece.exhausted = True
            return
        piece.used += cost
        piece.idle_used += cost
        if self._preemption:  # whose expressions see each match; else the turn's are charged as one
            self._accountant.charge(queue.submitter, cost)
        self.start(job, placement, size)
        if whole is not None and whole.free_cores and whole in self._ranked:
            self._ranked.remove(whole)
            self._matched.append((queue, whole, self._limits_for_claim(job)))

    def _matches(
        self, queue: SubmitterQueue, piece: Slice
    ) -> Iterator[tuple[Job, Placement | None]]:
        """Each job that finds an idle place; or, with None, that has taken a claimed one."""
        if self.autocluster and not (self._own_match or self._preemption):
            return queue.jobs.matches(self._ranked)
        return self._one_by_one(queue, piece)

    def _one_by_one(
        self, queue: SubmitterQueue, piece: Slice
    ) -> Iterator[tuple[Job, Placement | None]]:
        if self._preemption:
            self._preemption.new_turn(queue.submitter)
        failed = set()
        for job, cluster in queue.jobs.in_order():
            if job.state is WAITING and cluster not in failed and not self._parts.blocking(job):
                placement = self._matched_by_hook(job, self._all_drones())
                if self._preempt_for(job, cluster, placement, piece):
                    yield job, None
                elif placement:
                    yield job, placement
                elif self.autocluster and not (self._own_match or self._ranked.depends_on_load):
                    failed.add(cluster)

    def _preempt_for(self, job: Job, cluster: Any, idle: Placement | None, piece: Slice) -> bool:
        """Take a claimed slot for the job, if there is one that is a better match than `idle`."""
        if self._preemption is None:
            return False
        most = piece.most(idle=False)
        victim, too_dear = self._preemption.victim(job, cluster, self._may_take, idle, most)
        piece.exhausted |= too_dear
        if victim is None:
            return False
        claim = self._claims[victim]
        claim.reusable = False
        claim.drone.evict(victim)
        self.start(job, claim.drone, claim.size)
        if job in self._claims:  # unless a monitor has ended it
            self._claims[job].is_taken_over = True
        self._accountant.charge(claim.queue.submitter, -claim.weight)
        self._accountant.charge(self._submitters.of(job).submitter, claim.weight)
        piece.used += claim.weight
        return True

    def _may_take(self, job: Job, slot: Drone) -> bool:
        if slot not in self._weights or (self._defrag and slot in self._defrag.draining):
            return False
        if job.nodes > 1 or not self.suits(job, slot):
            return False
        if job.conditions is not None and self._parts.spare(job, slot) < job.cores:
            return False
        return not self._own_match or self._matched_by_hook(job, [[[slot]]]) is slot

    # What others may ask

    def suits(self, job: Job, drone: Drone) -> bool:
        if not super().suits(job, drone):
            return False
        return drone in self._weights or self._policy is None or self._policy.is_seen(drone)

    def why_waiting(self, job: Job) -> str | None:
        if objection := super().why_waiting(job):
            return objection
        if self._recorder.running:
            return None
        queue = self._submitters.of(job)
        group = queue.submitter.group
        if len(self._weights) < len(self._drones) and not any(d.fits(job) for d in self._weights):
            return _UNSEEN
        if self._weights and self.pool_weight <= 0:
            return "the slots that count for the pool weigh nothing, so there is no share to be had"
        if not (queue.submitter.ceiling and queue.schedd.running.limit):
            return f"{queue.schedd.running.name if queue.submitter.ceiling else 'its ceiling'} is 0"
        if self._groups and not (self._groups.quota(group) or self._groups.regrouping):
            return f"its group {group or '<none>'} has no quota, and gets no surplus"
        return None

    def hindrance(self, job: Job, roomy: list[Drone]) -> Hindrance | None:
        self._catch_up()
        offered = [drone for drone in roomy if drone in self._ranked]
        if not offered:
            draining = Hindrance("the drones that had room were draining")
            seen = any(drone in self._weights for drone in roomy)
            return (draining if seen else Hindrance(_UNSEEN)) if roomy else None
        if found := super().hindrance(job, offered):
            return found
        queue = self._submitters.of(job)
        own, group = queue.submitter, queue.submitter.group
        if queue.schedd.running.is_used_up:
            return Hindrance(f"{queue.schedd.running.name} was used up")
        if not queue.known_idle and queue.schedd.next_ad > self.now:
            return Hindrance("there was room, but its schedd had not yet told the negotiator of it")
        if own.claimed >= own.ceiling:
            return Hindrance(f"{own.name} was at its ceiling")
        used = sum(each.claimed for each in self._submitters.all.values() if each.group == group)
        if self._groups and used + job.cores > (quota := self._groups.allowance(group)):
            cause = f"its group {group or '<none>'} was at its quota"
            return Hindrance(cause, f"the group held {used:g} of {quota:g} cores")
        rivals = [each.submitter for each in self._submitters.queues if each.idle]
        first = min(rivals, key=lambda each: each.effective_priority)
        detail = f"{first.name} had jobs waiting and the best fair-share priority"
        if first is own:
            detail = "its owner had other jobs waiting too" if queue.idle > 1 else ""
        return Hindrance(
            "there was room, but no negotiation cycle had given it to this job", detail
        )

    def finish_run(self, end: float) -> None:
        super().finish_run(end)
        for drone in list(self._defrag.draining) if self._defrag else ():
            self._defrag.stop(drone)  # type: ignore[union-attr]
        if self.settings.config:
            from lapis_sim.scheduling.condor.site_config import SiteConfig

            self._recorder.figures |= SiteConfig(self.settings.config).usage(
                self.settings, self._parts.limits.named, self.applies_recorded_policy()
            )
