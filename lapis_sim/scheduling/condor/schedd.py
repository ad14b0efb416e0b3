"""The schedds' side of `htcondor`: submitters' queues, and claims that outlast their jobs."""

import re
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from math import inf
from typing import Any

from lapis_sim.engine.clock import PROCESS
from lapis_sim.matching.matchmaker import Matchmaker
from lapis_sim.model.job import COMPLETED, EVICTED, KILLED, REMOVED, STARTING, Job
from lapis_sim.model.resources import Capacity, Resources
from lapis_sim.parts.placement.pieces import NoMatch, Placement
from lapis_sim.pools.drone import Drone
from lapis_sim.running.context import Context
from lapis_sim.scheduling.condor.accountant import Accountant
from lapis_sim.scheduling.condor.claims import Claim, SlotCutter, seen_as_slot
from lapis_sim.scheduling.condor.classad import CondorClassadJobScheduler
from lapis_sim.scheduling.condor.cycles import CycleTimer
from lapis_sim.scheduling.condor.groups import Groups
from lapis_sim.scheduling.condor.job_clusters import JobClusters
from lapis_sim.scheduling.condor.queues import SubmitterQueue
from lapis_sim.scheduling.condor.settings import NegotiatorSettings
from lapis_sim.scheduling.condor.submitters import Submitters

#: The first major version whose claims take a further job with the same concurrency limits
_REUSES_LIMITS = 24


def free_part(drone: Capacity) -> Resources:
    named = tuple(drone.free_named.items())
    return Resources(drone.free_cores, drone.free_memory, drone.free_disk, named)


class Schedds(CondorClassadJobScheduler):
    __slots__ = (
        "_accountant",
        "_claims",
        "_has_limits",
        "_reused",
        "_submitters",
        "_timer",
        "_vacant",
        "_weigh",
        "_worklife",
    )
    settings: NegotiatorSettings

    def attach(self, context: Context) -> None:
        super().attach(context)
        settings, clock = self.settings, context.clock
        self._groups = Groups(
            settings.groups,
            settings.accept_surplus,
            settings.quota_oversubscription,
            settings.autoregroup,
        )
        self._submitters = Submitters(context, settings, self._groups)
        self._accountant = Accountant(clock, settings.priority_halflife, settings.interval)
        self._timer = CycleTimer(clock, settings.interval, settings.cycle_delay, self.request_pass)
        self._cutter = SlotCutter(settings.memory_quantum, settings.disk_quantum)
        self._worklife = inf if settings.claim_worklife < 0 else settings.claim_worklife
        #: Of the running jobs, and those that are to look for a job in this instant
        self._claims: dict[Job, Claim] = {}
        self._vacant: list[Claim] = []
        #: The jobs that are about to be requeued, and whether that is advertised at once
        self._evicted: dict[Job, bool] = {}
        #: The weight of a slot of some size on a drone; None if that is its cores
        self._weigh: Callable[[Drone, Resources], float] | None = None
        self._reused: Claim | None = None
        self._unused_core_seconds = 0.0
        self._has_limits = "concurrencylimits" in context.trace.attribute_names
        if self._has_limits:
            self._parts.limits.add_concurrency(settings.concurrency_limits)
        self._claimed_cores = context.recorder.add_column("claimed_cores")
        self._note_other_submits()

    def _note_other_submits(self) -> None:
        """DAGMan's own job and one that is submitted on hold wait for no slot, but call a cycle."""
        trace = self.context.trace
        times = [time for time, step in trace.flows.roots if not step.rows] if trace.flows else []
        if trace.holds:
            holds = map(trace.holds.get, trace.places())
            times += [
                submit
                for submit, own in zip(trace.column("submit"), holds, strict=True)
                if own and own[0].start < 0
            ]
        for time in sorted({time for time in times if time >= 0}):
            self._clock.call_at(time, PROCESS, self._call_cycle)

    def _call_cycle(self, _: object) -> None:
        now, schedds = self._clock.time, self._submitters.schedds.values()
        self._timer.submitted(min([schedd.submitted(now) for schedd in schedds], default=now))

    def job_added(self, row: int) -> None:
        super().job_added(row)
        if self._submitters.add(row):
            self._matchmaker = None

    def _weight(self, drone: Drone, size: Resources) -> float:
        return self._weigh(drone, size) if self._weigh else size.cores

    def _demand(self, job: Job) -> float:
        """A job that weighs nothing still wants a slot."""
        return max(self._weigh(self._usual_drone, job), 1e-3) if self._weigh else job.cores

    @cached_property
    def _usual_drone(self) -> Drone:
        """The one on which waiting jobs are weighed."""
        drones: list[Drone] = self.context.offer.drones
        return max(drones, key=lambda drone: self._weight(drone, Resources(1, 2.0**32, 2.0**32)))

    def _share_on(self, job: Job, drone: Drone) -> Resources | None:
        return self._cutter.size(job, drone)

    def _room_given_back(self, drone: Drone) -> None:
        """A claim that was kept idle has ended."""

    def _index_for(self, matchmaker: Matchmaker) -> None:
        for queue in self._submitters.queues:
            queue.jobs = JobClusters()
        super()._index_for(matchmaker)

    def _file(self, job: Job, matchmaker: Matchmaker) -> None:
        view = matchmaker.view(job)
        tag = self._limits_of(job) if self._has_limits else ""
        self._submitters.of(job).jobs.add(job, view, self._submitters.places[job.row], tag)

    def _limits_of(self, job: Job) -> str:
        return str(job.attribute("concurrencylimits") or "").lower()

    @cached_property
    def _limits_reuse_claims(self) -> bool:
        if self.settings.limits_reuse_claims is not None:
            return self.settings.limits_reuse_claims
        stated = set(map(str, self.context.trace.attribute("condorversion") or ()))
        majors = [int(found[1]) for text in stated if (found := re.search(r"(\d+)\.\d", text))]
        return max(majors, default=inf) >= _REUSES_LIMITS

    def _limits_for_claim(self, job: Job) -> str:
        return self._limits_of(job) if self._has_limits and self._limits_reuse_claims else ""

    def on_job_queued(self, job: Job) -> bool:
        if self._matchmaker is None:
            self._catch_up()
        else:
            self._file(job, self._matchmaker)
        queue = self._submitters.of(job)
        now = self._clock.time
        queue.change(now, 1, self._demand(job) if self._weigh else job.cores)
        # A release counts as a submit, but a job that was evicted waits for the next ad.
        if job in self._evicted:
            if self._evicted.pop(job):
                queue.schedd.next_ad = now
            self._timer.ask()
        else:
            self._timer.submitted(queue.schedd.submitted(now))
        if not queue.kept:
            return False
        self._vacant += [claim for claim in queue.kept if claim not in self._vacant]
        return True

    def on_job_dequeued(self, job: Job) -> None:
        queue = self._submitters.of(job)
        queue.change(self._clock.time, -1, -(self._demand(job) if self._weigh else job.cores))
        if self._matchmaker is not None:
            queue.jobs.remove(job)
        if job.state is not STARTING:
            return
        claim, self._reused = self._reused, None
        if claim is None:
            drone = job.drone
            size = job if job.spanned else drone.jobs[job]
            weight = self._weigh(drone, size) if self._weigh else size.cores
            limits = self._limits_for_claim(job) if self._has_limits else ""
            claim = Claim(queue, drone, size, weight, self._clock.time, limits, not job.spanned)
            if "keep_claim" in (numbers := self.context.trace.numbers):
                claim.patience = numbers["keep_claim"][job.row]
            self._accountant.claim(queue.submitter, weight)
            queue.demand += weight
        queue.schedd.running.used += 1
        self._claims[job] = claim
        self._claimed_cores[job.row] = claim.size.cores

    def on_drones_freed(self, job: Job) -> None:
        claim, now = self._claims.pop(job), self._clock.time
        claim.queue.schedd.running.used -= 1
        if job.state is STARTING or job.state is EVICTED:
            self._evicted[job] = job.state is STARTING or not job.drone.takes_jobs
        if claim.size.cores > job.cores and job.state is not STARTING:
            self._unused_core_seconds += (claim.size.cores - job.cores) * (now - job.start_time)
        is_held = job.state is EVICTED and self._recorder.attempts[-1].reason == "held"
        ended = is_held or job.state in (COMPLETED, KILLED, REMOVED)
        if ended and claim.reusable and now - claim.since < self._worklife:
            claim.kept_until = now + claim.patience
            self._vacant.append(claim)
            self.request_pass()
        else:
            self._release(claim)

    def _release(self, claim: Claim) -> None:
        self._accountant.claim(claim.queue.submitter, -claim.weight)
        claim.queue.change(self._clock.time, 0, -claim.weight)
        self._timer.ask()

    def _reuse_claims(self) -> None:
        self.matchmaker.time_passed()
        claims, self._vacant, now = self._vacant, [], self._clock.time
        for claim in claims:
            queue, drone, job = claim.queue, claim.drone, None
            if was_kept := claim in queue.kept:
                del queue.kept[claim]
                drone.set_aside(claim.size, False)
            usable = drone in self._ranked and drone.has_room(claim.size)
            if queue.idle and usable and now - claim.since < self._worklife:
                job = self._next_job(queue, drone, claim.limits, claim.size)
            if job is not None and not (self._has_just_followed(job) and not claim.patience > 0):
                self._reused = claim
                self.start(job, drone, claim.size)
            elif usable and now < claim.kept_until:
                queue.kept[claim] = None
                drone.set_aside(claim.size, True)
                if not was_kept:
                    self._clock.call_at(claim.kept_until, PROCESS, self._give_up, claim)
            else:
                self._release(claim)
                if was_kept:
                    self._room_given_back(drone)
        # A limit that a job has left can let another submitter's job in.
        if self._parts.limits and self._waiting:
            self._timer.ask()

    def _has_just_followed(self, job: Job) -> bool:
        """A job that materialises when another has left comes too late for that one's claim."""
        flows = self.context.trace.flows
        return flows is not None and job.submit_time == self._clock.time and job.row in flows.ends

    def _give_up(self, claim: Claim) -> None:
        is_due = claim in claim.queue.kept and claim.kept_until <= self._clock.time
        if is_due and claim not in self._vacant:
            self._vacant.append(claim)
            self.request_pass()

    def _fill_leftovers(self, slots: list[tuple[SubmitterQueue, Drone, str]]) -> None:
        """The schedd claims what is left of each matched slot, a job for each slot in turn."""
        while slots:
            filling, slots = slots, []
            for queue, drone, limits in filling:
                if job := self._next_job(queue, drone, limits):
                    self.start(job, drone, self._cutter.size(job, drone))
                    if drone.free_cores:
                        slots.append((queue, drone, limits))

    def _next_job(
        self, queue: SubmitterQueue, drone: Drone, limits: str, size: Resources | None = None
    ) -> Job | None:
        """The first job with these limits that can run in a claim's size, or in what is free."""
        if queue.schedd.running.is_used_up:
            return None
        kind = self.matchmaker.kind(drone)
        for job, view in queue.jobs.within(size or free_part(drone), every_job=self._own_match):
            if not view.admits[kind] or (self._has_limits and self._limits_of(job) != limits):
                continue
            if job.conditions is not None and (job.nodes > 1 or self._parts.blocking(job)):
                continue
            if view.accepts is not None:
                with seen_as_slot(drone, size) if size else nullcontext():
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

    def finish_run(self, end: float) -> None:
        super().finish_run(end)
        for job, claim in self._claims.items():
            if job.state is not STARTING:
                self._unused_core_seconds += (claim.size.cores - job.cores) * (end - job.start_time)
        self._recorder.figures["claimed_unused_core_hours"] = self._unused_core_seconds / 3600
        present = list(self._accountant.active)
        self._accountant.update()
        self._submitters.sample(present, always=True)
