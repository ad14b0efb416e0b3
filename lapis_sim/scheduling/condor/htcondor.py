"""`htcondor`: negotiation by fair share, with claims that outlast their jobs."""

from array import array
from collections.abc import Collection, Iterator
from contextlib import nullcontext
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import usim

from lapis_sim.matching.config import read_expression
from lapis_sim.matching.matchmaker import Matchmaker, Rank
from lapis_sim.model.job import COMPLETED, KILLED, REMOVED, STARTING, WAITING, Job
from lapis_sim.model.resources import Resources
from lapis_sim.parts.ledger import Ledger
from lapis_sim.parts.placement.pieces import NoMatch, Placement
from lapis_sim.pools.drone import Drone
from lapis_sim.running.context import Context
from lapis_sim.scheduling.base import Hindrance
from lapis_sim.scheduling.condor import site_config
from lapis_sim.scheduling.condor.accountant import BEST_PRIORITY, Submitter
from lapis_sim.scheduling.condor.claims import Claim, SlotCutter, seen_as_slot
from lapis_sim.scheduling.condor.classad import CondorClassadJobScheduler
from lapis_sim.scheduling.condor.cycles import CycleTimer
from lapis_sim.scheduling.condor.defrag import Defrag
from lapis_sim.scheduling.condor.groups import Groups
from lapis_sim.scheduling.condor.job_clusters import JobClusters
from lapis_sim.scheduling.condor.negotiation import Negotiation, Slice
from lapis_sim.scheduling.condor.settings import POST_JOB_RANK, PRE_JOB_RANK, NegotiatorSettings
from lapis_sim.scheduling.condor.submitters import PRIORITIES, Submitters
from lapis_sim.scheduling.hooks import built_in
from lapis_sim.settings.typed import convert

if TYPE_CHECKING:
    from lapis_sim.scheduling.condor.preemption import Preemption


def _single_precision(number: float) -> float:
    return array("f", [number])[0]


@built_in
class HTCondorScheduler(CondorClassadJobScheduler):
    """Takes the settings of `classad`, and those of `NegotiatorSettings`."""

    unsupported: ClassVar = {"scores": "it orders jobs by fair share; use classad for a score"}

    @classmethod
    def complete_settings(cls, given: dict[str, Any]) -> dict[str, Any]:
        if not given.get("config"):
            return given
        return site_config.with_knobs(given, site_config.read_knobs(Path(given["config"])))

    def __init__(
        self,
        job_queue: usim.Queue[Job] | None = None,
        **settings: Annotated[Any, NegotiatorSettings],
    ) -> None:
        own = {
            name: settings.pop(name)
            for name in NegotiatorSettings.__struct_fields__
            if name in settings
        }
        self.settings: NegotiatorSettings = convert(own, NegotiatorSettings, "scheduler")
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
        self._groups = Groups(
            self.settings.groups, self.settings.accept_surplus, self.settings.quota_oversubscription
        )
        self._cutter = SlotCutter(self.settings.memory_quantum, self.settings.disk_quantum)
        self._worklife = inf if self.settings.claim_worklife < 0 else self.settings.claim_worklife
        #: Of the running jobs, and those whose job has ended in this instant
        self._claims: dict[Job, Claim] = {}
        self._vacant: list[Claim] = []
        self._reused: Claim | None = None
        #: Drones that are out of the negotiator's sight until the cycle ends
        self._matched: list[tuple[Submitter, Drone]] = []
        self._pool_cores = 0
        self._unused_core_seconds = 0.0
        self._preemption: Preemption | None = None
        self._preempts = False

    def attach(self, context: Context) -> None:
        super().attach(context)
        settings = self.settings
        self._submitters = Submitters(context, settings, self._groups)
        self._ledger: Ledger[Submitter] = Ledger(
            context.clock, settings.priority_halflife, settings.interval, BEST_PRIORITY
        )
        self._timer = CycleTimer(
            context.clock, settings.interval, settings.cycle_delay, self.request_pass
        )
        self._defrag = None
        if "concurrencylimits" in context.trace.attribute_names:
            self._parts.limits.add_concurrency(settings.concurrency_limits)
        if settings.defrag.machines_per_hour:
            self._defrag = Defrag(
                settings.defrag, context, self._drones, self._retirement, self._offer
            )
        self._claimed_cores = context.recorder.add_column("claimed_cores")

    def job_added(self, row: int) -> None:
        super().job_added(row)
        if self._submitters.add(row):
            self._matchmaker = None

    def applied_facts(self) -> Collection[str]:
        has_priorities = any(name in self.context.trace.numbers for name in PRIORITIES)
        return ["priority"] * has_priorities + ["group"] * bool(self._groups)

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

    def _index_for(self, matchmaker: Matchmaker) -> None:
        for submitter in self._submitters.all.values():
            submitter.jobs = JobClusters()
        super()._index_for(matchmaker)
        for drone in self._defrag.draining if self._defrag else ():
            self._ranked.remove(drone)
        if self.settings.preemption or self._defrag:
            from lapis_sim.scheduling.condor.preemption import Preemption

            self._preemption = Preemption(
                self.context,
                self._new_attributes(),
                self._claims,
                self._ranks(),
                self._preemption_expressions[0],
                self._preemption_expressions[1],
                self.settings.retirement_time,
            )
            self._preempts = self.settings.preemption and self._preemption.is_possible
            for job, claim in self._claims.items():
                self._preemption.job_started(job, claim.drone)

    def _retirement(self, job: Job) -> float:
        return self._preemption.retirement(job) if self._preemption else job.start_time

    def _offer(self, drone: Drone, offered: bool) -> None:
        if offered and drone in self._drones and self._matchmaker is not None:
            self._ranked.add(drone)
            self._timer.ask()
        elif not offered:
            self._ranked.remove(drone)

    def register_drone(self, drone: Drone) -> None:
        super().register_drone(drone)
        self._pool_cores += drone.cores
        if self._waiting:
            self._timer.ask()

    def unregister_drone(self, drone: Drone) -> None:
        self._pool_cores -= drone.cores * (drone in self._drones)
        super().unregister_drone(drone)
        if self._defrag:
            self._defrag.stop(drone)

    def _file(self, job: Job, matchmaker: Matchmaker) -> None:
        place = self._submitters.places[job.row]
        self._submitters.of(job).jobs.add(job, matchmaker.view(job), place)

    def on_job_queued(self, job: Job) -> bool:
        super().on_job_queued(job)
        self._submitters.of(job).idle_cores += job.cores
        self._timer.ask(for_submit=job.drone is None)
        return False

    def on_job_dequeued(self, job: Job) -> None:
        submitter = self._submitters.of(job)
        submitter.idle_cores -= job.cores
        if self._matchmaker is not None:
            submitter.jobs.remove(job)
        if job.state is not STARTING:
            return
        claim, self._reused = self._reused, None
        if claim is None:
            size = job if job.spanned else job.drone.jobs[job]
            claim = Claim(submitter, job.drone, size, self._clock.time, not job.spanned)
            self._ledger.charge(submitter, size.cores)
        self._claims[job] = claim
        self._claimed_cores[job.row] = claim.size.cores
        if self._preempts and self._preemption:
            self._preemption.job_started(job, job.drone)

    def on_drones_freed(self, job: Job) -> None:
        claim, now = self._claims.pop(job), self._clock.time
        if claim.size.cores > job.cores and job.state is not STARTING:
            self._unused_core_seconds += (claim.size.cores - job.cores) * (now - job.start_time)
        if self._preemption:
            self._preemption.job_left(job)
        ended = job.state in (COMPLETED, KILLED, REMOVED)
        if self._defrag:
            claim.reusable &= claim.drone not in self._defrag.draining
            for drone in job.spanned or (claim.drone,):
                self._defrag.job_left(drone)
        if ended and claim.reusable and now - claim.since < self._worklife:
            self._vacant.append(claim)
            self.request_pass()
        else:
            self._release(claim)

    def _release(self, claim: Claim) -> None:
        self._ledger.charge(claim.submitter, -claim.size.cores)
        if self._waiting:
            self._timer.ask()

    def make_pass(self) -> None:
        if self._vacant:
            self._reuse_claims()
        if self._timer.begin_if_due():
            self._negotiate()

    def _reuse_claims(self) -> None:
        self.matchmaker.time_passed()
        claims, self._vacant = self._vacant, []
        for claim in claims:
            drone, job = claim.drone, None
            if claim.submitter.idle_cores and drone in self._ranked and drone.has_room(claim.size):
                job = self._next_job(claim.submitter, drone, claim)
            if job is None:
                self._release(claim)
            else:
                self._reused = claim
                self.start(job, drone, claim.size)
        # A limit that a job has left can let another submitter's job in.
        if self._parts.limits and self._waiting:
            self._timer.ask()

    def _next_job(
        self, submitter: Submitter, drone: Drone, claim: Claim | None = None
    ) -> Job | None:
        """The submitter's first job that can run in the claim, or else in what is free."""
        if claim is None:
            room = Resources(
                drone.free_cores,
                drone.free_memory,
                drone.free_disk,
                tuple(drone.free_named.items()),
            )
        else:
            room = claim.size
        kind = self.matchmaker.kind(drone)
        for job, view in submitter.jobs.within(room, every_job=self._own_match):
            if not view.admits[kind]:
                continue
            if job.conditions is not None and (job.nodes > 1 or self._parts.blocking(job)):
                continue
            if view.accepts is not None:
                with seen_as_slot(claim) if claim else nullcontext():
                    if not view.accepts(job, drone):
                        continue
            if not self._own_match or self._matched_by_hook(job, [[[drone]]]) is drone:
                return job
        return None

    def _matched_by_hook(self, job: Job, candidates: Any) -> Placement | None:
        try:
            return self._match_job(job, candidates)
        except NoMatch:
            return None

    def _negotiate(self) -> None:
        matchmaker, now, waiting = self._catch_up(), self._clock.time, len(self._waiting)
        self._ledger.update()
        known = self._submitters.all.values()
        present = [each for each in known if each.idle_cores or each in self._ledger.active]
        Negotiation(
            present,
            self._pool_cores,
            self._serve,
            lambda: self._preempts or self._own_match or not self._ranked.empty(),
            lambda submitter: self.context.random.draw(submitter.name, now),
        ).run(self._groups)
        self._fill_leftovers()
        self._submitters.sample(present)
        unknown = matchmaker.reads_clock or self._preempts or self._own_pass
        if self._waiting and (unknown or len(self._waiting) != waiting):
            self._timer.ask()

    def _serve(self, submitter: Submitter, piece: Slice) -> None:
        """Match the submitter's jobs, in their order, until its slice of the pie is used up."""
        ranked, consuming = self._ranked, self.settings.consumption_policy
        ranked.over_limit = False
        for job, placement in (
            self._matches(submitter, piece) if piece.most >= 1 or self._preempts else ()
        ):
            whole = (
                placement
                if isinstance(placement, Drone) and not (consuming and placement.partitionable)
                else None
            )
            cost = whole.free_cores if whole else job.cores
            if cost > piece.most:
                piece.exhausted = True
            else:
                piece.used += cost
                self._claim(submitter, job, placement, whole)
                ranked.core_limit = inf if consuming else piece.most
                if piece.most < 1 and not self._preempts:
                    break
        piece.exhausted |= ranked.over_limit or piece.most < 1
        ranked.core_limit = inf

    def _claim(
        self, submitter: Submitter, job: Job, placement: Placement, whole: Drone | None
    ) -> None:
        """Start the job. A `whole` slot is the submitter's until the cycle ends."""
        size = self._cutter.size(job, placement) if isinstance(placement, Drone) else None
        self.start(job, placement, size)
        if whole is not None and whole.free_cores and whole in self._ranked:
            self._ranked.remove(whole)
            self._matched.append((submitter, whole))

    def _fill_leftovers(self) -> None:
        """The schedd claims what is left of each matched slot, a job for each slot in turn."""
        slots, self._matched = self._matched, []
        for _, drone in slots:
            self._ranked.add(drone)
        while slots and self.settings.claim_leftovers:
            filling, slots = slots, []
            for submitter, drone in filling:
                if job := self._next_job(submitter, drone):
                    self.start(job, drone, self._cutter.size(job, drone))
                    if drone.free_cores:
                        slots.append((submitter, drone))

    def _matches(self, submitter: Submitter, piece: Slice) -> Iterator[tuple[Job, Placement]]:
        if self.autocluster and not (self._own_match or self._preempts):
            yield from submitter.jobs.matches(self._ranked)
            return
        if self._preemption:
            self._preemption.new_turn(submitter)
        for job, cluster in submitter.jobs.in_order():
            if job.state is WAITING and not self._parts.blocking(job):
                self._ranked.core_limit = inf if self.settings.consumption_policy else piece.most
                placement = self._matched_by_hook(job, self._all_drones())
                if not self._preempt_for(job, cluster, placement, piece) and placement:
                    yield job, placement

    def _preempt_for(self, job: Job, cluster: Any, idle: Placement | None, piece: Slice) -> bool:
        """Take a claimed slot for the job, if there is one that is a better match than `idle`."""
        if not self._preempts or self._preemption is None:
            return False
        victim, too_dear = self._preemption.victim(job, cluster, self._may_take, idle, piece.most)
        piece.exhausted |= too_dear
        if victim is None:
            return False
        claim = self._claims[victim]
        claim.reusable = False
        claim.drone.evict(victim)
        self.start(job, claim.drone, claim.size)
        piece.used += claim.size.cores
        return True

    def _may_take(self, job: Job, slot: Drone) -> bool:
        if slot not in self._drones or (self._defrag and slot in self._defrag.draining):
            return False
        if job.nodes > 1 or not self.suits(job, slot):
            return False
        if job.conditions is not None and self._parts.spare(job, slot) < job.cores:
            return False
        return not self._own_match or self._matched_by_hook(job, [[[slot]]]) is slot

    def why_waiting(self, job: Job) -> str | None:
        if objection := super().why_waiting(job):
            return objection
        if self._recorder.running:
            return None
        group = self._submitters.of(job).group
        if self._groups and not self._groups.quota(group):
            return f"its group {group or '<none>'} has no quota, and gets no surplus"
        return None

    def hindrance(self, job: Job, roomy: list[Drone]) -> Hindrance | None:
        offered = [drone for drone in roomy if drone in self._ranked]
        if not offered:
            return Hindrance("the drones that had room were draining") if roomy else None
        if found := super().hindrance(job, offered):
            return found
        group = self._submitters.of(job).group
        used = sum(each.usage for each in self._submitters.all.values() if each.group == group)
        if self._groups and used + job.cores > (quota := self._groups.allowance(group)):
            cause = f"its group {group or '<none>'} was at its quota"
            return Hindrance(cause, f"the group held {used:g} of {quota:g} cores")
        own = self._submitters.of(job)
        rivals = [each for each in self._submitters.all.values() if each.idle_cores]
        first = min(rivals, key=lambda each: each.effective_priority)
        detail = f"{first.name} had jobs waiting and the best fair-share priority"
        if first is own:
            detail = "its owner had other jobs waiting too" if len(own.jobs) > 1 else ""
        return Hindrance(
            "there was room, but no negotiation cycle had given it to this job", detail
        )

    def finish_run(self, end: float) -> None:
        super().finish_run(end)
        for job, claim in self._claims.items():
            if job.state is not STARTING:
                self._unused_core_seconds += (claim.size.cores - job.cores) * (end - job.start_time)
        if self._defrag:
            for drone in list(self._defrag.draining):
                self._defrag.stop(drone)
        present = list(self._ledger.active)
        self._ledger.update()
        self._submitters.sample(present, always=True)
        self._recorder.figures["claimed_unused_core_hours"] = self._unused_core_seconds / 3600
        if self.settings.config:
            knobs = site_config.read_knobs(Path(self.settings.config))
            self._recorder.figures |= site_config.usage(
                self.settings, knobs, self._parts.limits.named
            )
