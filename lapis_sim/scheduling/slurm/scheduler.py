"""`slurm`: slurmctld's main pass and backfill pass, on their timers."""

from collections.abc import Collection, Iterable, Mapping
from math import inf
from typing import Any, ClassVar

from lapis_sim.engine.clock import PROCESS
from lapis_sim.model.job import COMPLETED, EVICTED, STARTING, SUBMITTED, Job
from lapis_sim.model.resources import Resources, total
from lapis_sim.model.submission import Submission
from lapis_sim.parts.gates import gates
from lapis_sim.parts.placement.pieces import NoMatch, Placement
from lapis_sim.parts.settings import PartSettings
from lapis_sim.pools.drone import Drone
from lapis_sim.running.context import Context
from lapis_sim.running.recorder import Allocation
from lapis_sim.scheduling.base import Hindrance
from lapis_sim.scheduling.hooks import built_in, has_own
from lapis_sim.scheduling.slurm import explaining
from lapis_sim.scheduling.slurm.allocator import Shares
from lapis_sim.scheduling.slurm.configured import Configured
from lapis_sim.scheduling.slurm.controller import Controller
from lapis_sim.scheduling.slurm.entries import Refused
from lapis_sim.scheduling.slurm.evictions import REQUEUED
from lapis_sim.scheduling.slurm.masks import mask_of
from lapis_sim.scheduling.slurm.nodes import Nodes
from lapis_sim.scheduling.slurm.pending import Entry
from lapis_sim.scheduling.slurm.runs import Run
from lapis_sim.scheduling.validation import fault_of_parts


@built_in
class SlurmScheduler(Configured):
    """Takes a site's files, and Slurm's parameters under their own names."""

    __slots__ = ("_alarm_at", "_nodes", "_slurm", "_trying")
    unsupported: ClassVar = {"scores": "override `site_factor` to add a term to the priority"}
    takes_submissions = True
    hold_names: ClassVar[Mapping[str, str]] = {
        gates.BEGIN: "BeginTime",
        gates.RECORDED: "BeginTime, Dependency or JobHeldUser",
        gates.DEPENDENCY: "Dependency",
        gates.THROTTLE: "JobArrayTaskLimit",
        gates.REQUEUE: "BeginTime",
        REQUEUED: "BeginTime",
    }

    def site_factor(self, job: Job) -> float:
        """Your own term of the job's priority; asked when it is queued, and in each period."""
        return 0.0

    def attach(self, context: Context) -> None:
        super().attach(context)
        self._nodes = Nodes(self.site.allocates)
        #: The entry whose job is being placed or started
        self._trying: Entry | None = None
        self._alarm_at = inf
        self._priorities = context.recorder.add_column("priority")
        self._backfilled = context.recorder.add_column("backfilled")

    def assemble_parts(self, settings: PartSettings) -> None:
        super().assemble_parts(settings)
        for drone in self.context.offer.drones:
            if not drone.is_sample:
                self._nodes.add(drone)
        self._slurm = Controller(
            self.site,
            self.context,
            self._parts,
            self._nodes,
            start=self._start_first,
            release=self.release_job,
            match=self._match_by_hook if self._own_match else None,
            site_factor=self.site_factor if has_own(self, "site_factor") else None,
            predicts=self._estimator is not None,
        )

    # Nodes

    def register_drone(self, drone: Drone) -> None:
        self._nodes.register(drone)
        super().register_drone(drone)
        if self._waiting:
            self.on_room_changed()

    def unregister_drone(self, drone: Drone) -> None:
        self._nodes.unregister(drone)
        super().unregister_drone(drone)

    def update_drone(self, drone: Drone) -> None:
        self._nodes.changed(drone)

    def on_room_changed(self) -> None:
        self._note_change(asks=True)
        super().on_room_changed()

    def _note_change(self, asks: bool, at_once: bool = False) -> None:
        timers, now = self._slurm.timers, self._clock.time
        timers.note_change(now, bool(self._waiting))
        if asks:
            timers.ask(now, at_once)

    # The queue

    def enqueue(self, job: Job) -> None:
        if job.state is SUBMITTED:
            self._slurm.demands.loosen(job)
        super().enqueue(job)

    def on_job_queued(self, job: Job) -> bool:
        slurm = self._slurm
        if reason := slurm.evictions.hold_reason(job):
            super().hold_job(job, reason)
            return False
        parts = tuple(self._parts.heterogeneous.rows.get(job.row, ()))
        if parts and (job.attempts or self.site.passes.bf_interval == inf):
            parts = ()
        try:
            bunch = slurm.entries.bunch_for(job, slurm.pending, parts)
        except Refused as refusal:
            was_cancelled = job.trace.number("removal", job.row) >= 0
            (self.remove_job if was_cancelled else self.reject)(job, str(refusal))
            return False
        entry = bunch.entries[0]
        if entry.rules.submits and (limit := slurm.submits.admit(job, entry.rules, parts)):
            super().hold_job(job, limit.name)
            return False
        slurm.add(job, bunch)
        self._note_change(asks=True)
        return True

    def on_job_dequeued(self, job: Job) -> None:
        slurm = self._slurm
        bunch = slurm.pending.bunches.get(job)
        if bunch is not None:
            slurm.pending.drop(job)
        if job.state is STARTING and bunch is not None:
            node = self._nodes.places[job.drone]
            entry = self._trying if self._trying and self._trying.bunch is bunch else None
            entry = entry or max(bunch.entries, key=lambda each: node in each.whole.nodes)
            self._begin(job, entry)
        self._note_change(asks=False)

    def _begin(self, job: Job, entry: Entry) -> None:
        slurm = self._slurm
        run = slurm.runs.begin(job, entry, self._time_left(job, entry))
        if job._runtime > job.limit:
            job.limit = slurm.time_out(run, max(entry.limit - job.done, 0.0))
        if not (job.done and job.attempts):  # to be resumed is no new start
            self._priorities[job.row] = entry.priority
            self._backfilled[job.row] = slurm.is_backfilling
        if self._estimator is not None:
            self._clock.call_at(max(run.end, self.now), PROCESS, self._extend, run)

    def _extend(self, run: Run) -> None:
        job = run.job
        if self._estimator and self._slurm.runs.get(job) is run and run.leaves == inf:
            job.estimate = max(self._estimator.correct(job), job.estimate + 1)
            self._nodes.move_end(run, max(run.start + job.estimate / job.speed, self.now + 1))
            self._clock.call_at(run.end, PROCESS, self._extend, run)

    def on_drones_freed(self, job: Job) -> object:
        self._slurm.runs.end(job)
        if job.state is EVICTED:
            self._slurm.evictions.note(job)
            if not job.spanned:  # its next attempt may have another size
                held = total([job])
                self._recorder.allocations.append(
                    Allocation(job.row, job.attempts, job.drone, held)
                )
        was_killed = job.state is not COMPLETED or job.row in job.trace.stated_limits
        self._note_change(asks=True, at_once=was_killed or self.site.has_epilog)
        if self._slurm.evictions.suspended:
            self.request_pass()
        return None

    def hold_job(self, job: Job, reason: str = "it was held") -> None:
        self._slurm.evictions.spared = job
        super().hold_job(job, reason)
        self._slurm.forget(job)

    def release_job(self, job: Job) -> None:
        self._slurm.forget(job)
        super().release_job(job)

    # Passes

    def make_pass(self) -> None:
        """Make the passes whose time has come."""
        slurm, now = self._slurm, self._clock.time
        while slurm.evictions.suspended and (due := slurm.evictions.resumable()):
            self._resume(due[0].run, Shares(due[0].shares))
        coming = slurm.make_passes() if self._waiting else inf
        if coming < self._alarm_at or self._alarm_at <= now:
            self._alarm_at = coming
            if coming < inf:
                self._clock.call_at(coming, PROCESS, self.request_pass)

    def _resume(self, run: Run, shares: Shares) -> None:
        job = run.job
        is_there = all(drone.takes_jobs for drone in shares)
        if is_there:
            self._slurm.evictions.resume(job)
        self.release_job(job)
        if is_there and (bunch := self._slurm.pending.bunches.get(job)):
            entry = max(bunch.entries, key=lambda each: each.partition is run.partition)
            self._go_on(job, entry, shares)

    def start_as_running(self, job: Job, drones: Iterable[Drone]) -> None:
        entry = self._slurm.pending.bunches[job].entries[0]
        mask = mask_of(map(self._nodes.places.__getitem__, drones)) & entry.demand.area.mask
        if shares := self._slurm.allocator.shares(entry, mask):
            self._go_on(job, entry, shares)

    def _go_on(self, job: Job, entry: Entry, shares: Shares) -> None:
        """One that would reach into a reservation of the scenario stays queued, with its work."""
        self._plan_with(job, entry)
        cores = {drone: share.cores for drone, share in shares.items()}
        if not (job.conditions and fault_of_parts(job, cores, self._parts)):
            self.start(job, shares)

    def _start_first(self, entry: Entry, placement: Placement) -> None:
        self._plan_with(entry.bunch.first, entry)
        self.start(entry.bunch.first, placement)

    def _plan_with(self, job: Job, entry: Entry) -> None:
        """The job is about to start."""
        self._trying = entry
        if self._estimator is None:
            job.estimate = self._time_left(job, entry)

    def _time_left(self, job: Job, entry: Entry) -> float:
        """A predictor has taken the work that is done into account."""
        return entry.estimate if self._estimator else max(entry.estimate - job.done, 1.0)

    def _book(self, job: Job, drone: Placement, share: Resources | None) -> None:
        if isinstance(drone, Shares):
            held = total(drone.values())
            if (held.cores, held.memory, held.named) != (job.cores, job.memory, job.named):
                self._life.resize(job, held)
            job.nodes = 0
            drone = drone if len(drone) > 1 else next(iter(drone))
        super()._book(job, drone, share)

    def _match_by_hook(self, entry: Entry, mask: int) -> Placement | None:
        self._trying = entry
        try:
            return self._match_job(entry.bunch.first, self._slurm.allocator.drones(mask))
        except NoMatch:
            return None

    def _match_job(self, job: Job, drones: Any) -> Placement | None:
        """Slurm's choice among these drones; or raise `NoMatch`."""
        bunch = self._slurm.pending.bunches[job]
        entry = self._trying if self._trying and self._trying.bunch is bunch else bunch.entries[0]
        mask = mask_of(map(self._nodes.places.__getitem__, drones))
        mask &= self._slurm.allocator.unreserved(entry, self.now)
        if shares := self._slurm.allocator.shares(entry, mask):
            return shares
        raise NoMatch

    def queue_in_order(self) -> list[Job]:
        """The waiting jobs as Slurm sorts them, less those that are at a limit."""
        allocator = self._slurm.allocator
        entries = (entry for entry in self._slurm.in_order() if not allocator.job_limit(entry))
        return list({job: None for entry in entries for job in entry.bunch.jobs})

    # What others may ask

    @property
    def next_pass(self) -> float:
        return min(self._slurm.timers.next_pass(self.now), self.now + 86400)

    def applied_facts(self) -> Collection[str]:
        trace, site = self.context.trace, self.site
        named = {name.lower() for name in trace.labels.get("reservation", ())} - {""}
        facts = ["priority", "node_count"] + ["reservation"] * (named <= self._slurm.closures.names)
        if "submission" in trace.labels:
            facts += ["named_nodes", "exclusive_use", "nice", "contiguous"]
            asked = map(Submission.from_text, filter(None, set(trace.labels["submission"])))
            licences = {name for each in asked for name, _ in each.licences}
            facts += ["licences"] * (licences <= site.licences.keys())
        return facts + ["partition"] * bool(site.partitions and "partitions" in self._parts.in_use)

    def hindrance(self, job: Job, roomy: list[Drone]) -> Hindrance | None:
        return explaining.hindrance(self._slurm, job)

    def standing(self, job: Job) -> str | None:
        return explaining.standing(self._slurm, job)

    def why_waiting(self, job: Job) -> str | None:
        return None if self._recorder.running else explaining.hindrance(self._slurm, job).cause

    def finish_run(self, end: float) -> None:
        super().finish_run(end)
        self._slurm.finish_run(end)
