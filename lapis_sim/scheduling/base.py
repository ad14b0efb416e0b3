"""The base class of all schedulers."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import usim

from lapis_sim.engine.clock import PROCESS
from lapis_sim.matching.wrapped import unwrapped, value_of
from lapis_sim.model.job import (
    STARTING,
    WAITING,
    Job,
)
from lapis_sim.model.resources import Resources
from lapis_sim.parts import limits
from lapis_sim.parts.assembly import Parts
from lapis_sim.parts.gates.gates import Gates
from lapis_sim.parts.placement.pieces import NoMatch, Placement, shares_of
from lapis_sim.parts.settings import PartSettings
from lapis_sim.pools.drone import Drone
from lapis_sim.running.arrivals import Arrivals
from lapis_sim.running.context import Context
from lapis_sim.scheduling import validation
from lapis_sim.scheduling.endings import Endings
from lapis_sim.scheduling.hooks import built_in, has_own, own_hooks
from lapis_sim.scheduling.own_match import REFUSALS, among_the_willing, match_by_hook
from lapis_sim.settings.functions import Function
from lapis_sim.settings.typed import Count, Number, Seconds
from lapis_sim.support.errors import InputError, PolicyError

if TYPE_CHECKING:
    from lapis_sim.matching.attributes import Attributes


class Hindrance(NamedTuple):
    """What keeps a job waiting. `explain` adds up the time for each cause."""

    cause: str
    detail: str = ""


@built_in
class JobScheduler(Endings):
    """Keeps the queue and the drones, and validates and carries out a policy's decisions.

    A policy overrides `schedule` or `make_pass`, and calls `start` for each job that should run.
    These may be overridden too, and are then called every time: `run`, `_collect_jobs`,
    `_schedule_jobs`, `_match_job`, `_execute_job`, `job_finished`, `queue_priority`, the `on_`
    methods, `register_drone`, `unregister_drone` and `update_drone`. Further keyword arguments of
    a subclass are its settings in a scenario.

    :param job_queue: the stream on which jobs arrive
    :param interval: the seconds between passes; with 0 there is one whenever something happened
    :param max_requeues: how often a lost or preempted job is queued again
    :param estimates: where `job.estimate` comes from: a name, a table of `name` and settings, or
        an `Estimator`
    :param score: a formula, preset or function that orders the queue; by default, arrival does
    :param score_parameters: named numbers for the formula
    :param resubmits: how often a killed job is queued again, within `max_requeues`
    """

    # With more than 30 attributes in its dictionary, every call on an object is slower.
    __slots__ = (
        "_ad_attributes",
        "_drones",
        "_own_execution",
        "_own_match",
        "_tied",
    )
    #: Whether jobs keep clear of the end of a drone's life, where that is known
    plans_for_lifetimes: ClassVar[bool] = False
    #: Whether the parts of a heterogeneous job start together; see `parts.heterogeneous`
    starts_parts_together: ClassVar[bool] = True
    #: The default of `workload.as_submitted`
    takes_submissions: ClassVar[bool] = False
    #: For `explain`: what the batch system itself calls each reason for a hold
    hold_names: ClassVar[Mapping[str, str]] = {}

    @classmethod
    def complete_settings(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Add to a scenario's settings, before the defaults fill in the rest."""
        return given

    def __init__(
        self,
        job_queue: usim.Queue[Job] | None = None,
        interval: Seconds = 0.0,
        max_requeues: Count = 10,
        estimates: Any = "requested",
        score: str | Function = "",
        score_parameters: dict[str, Number] | None = None,
        resubmits: Count | None = None,
    ) -> None:
        super().__init__(interval, estimates, score, score_parameters)
        self.max_requeues = max_requeues
        self._resubmits = resubmits or 0
        self._resubmitted = Counter()
        self.arrivals = job_queue if isinstance(job_queue, usim.Queue) else Arrivals()
        self._drones: dict[Drone, None] = {}
        self._ad_attributes: Attributes | None = None
        #: The rows of the jobs that start together with others
        self._tied: Collection[int] = ()
        self._handovers: dict[Any, tuple[int, Placement]] = {}

    # Joining a run

    def attach(self, context: Context) -> None:
        """Join a run. The simulator calls this before the pools are built."""
        self.context = context
        self._join_clock(context.clock)
        self._recorder, self._life = context.recorder, context.life
        self._own_execution = has_own(self, "_execute_job")
        self._own_finish = has_own(self, "job_finished") or self._resubmits > 0
        if self._own_finish:
            self._life.open_kills = {}
        self._own_match = False
        self._own_priority = has_own(self, "queue_priority")
        self._own_pass = has_own(self, "schedule", "_schedule_jobs", "make_pass")
        if has_own(self, "_match_job"):
            self._match_through(partial(match_by_hook, context))
        context.trace.ad_value = self._ad_value
        if isinstance(self.arrivals, Arrivals) and not has_own(self, "_collect_jobs"):
            self.arrivals.deliver = self.enqueue
        if self._own_pass:
            self.request_pass()
        if self._estimator is not None:
            self._estimator.attach(context)
        if self._score is not None:
            self._score.attach(context, self._waiting)

    def _match_through(self, wrapper: Callable[[Callable[..., Any]], Callable[..., Any]]) -> None:
        """Users' code has a say in each match, so no job and no cycle may be skipped."""
        self._match_job = wrapper(self._match_job)  # type: ignore[method-assign]
        self._own_match = self._own_pass = True

    def own_hooks_of(self, part: object) -> frozenset[str]:
        return own_hooks(type(part))

    def expect_late_starts(self) -> None:
        pass

    def _new_attributes(self) -> "Attributes":
        from lapis_sim.matching.attributes import Attributes, DroneAttributes, JobAttributes

        context = self.context
        return Attributes(JobAttributes(context, {}, False, None), DroneAttributes(context, {}))

    def _ads(self) -> "Attributes":
        """Those that users' code reads."""
        if self._ad_attributes is None:
            self._ad_attributes = self._new_attributes()
        return self._ad_attributes

    def _ad_value(self, item: Job | Drone, name: str) -> Any:
        return value_of(item, self._ads(), name)

    def assemble_parts(self, settings: PartSettings) -> None:
        """The simulator calls this once the pools are built."""
        if any(drone.own_hooks & REFUSALS for drone in self.context.offer.drones):
            self._match_through(among_the_willing)
        gates = Gates(self.context, self.release_job, self.remove_job, self.hold_job)
        self._parts.assemble(
            self.context, settings, gates, self.plans_for_lifetimes, self._reservations_changed
        )
        self._has_gates = gates.are_needed
        if self.starts_parts_together:
            self._tied = self._parts.heterogeneous.rows
        self.index_afresh()

    def job_added(self, row: int) -> None:
        """The trace has a new row, whose job is about to arrive."""
        self._has_gates = self._parts.gates.are_needed
        self._ad_attributes = None
        if self._parts.review_trace(row):
            self._impose_afresh()

    def _reservations_changed(self) -> None:
        for job in list(self._waiting):
            if refusal := self._parts.refusal(job):
                self.reject(job, refusal)
        self.on_room_changed()

    # Drones

    @property
    def drone_list(self) -> list[Drone]:
        """The registered drones, in order of registration."""
        return list(self._drones)

    def register_drone(self, drone: Drone) -> None:
        """A drone is ready for jobs."""
        if "run" in drone.own_hooks and not self._recorder.drones[drone].up >= 0:
            kind = type(drone).__name__
            raise PolicyError(f"{kind}.run registers its drone by `await super().run()`")
        self._drones[drone] = None
        self.request_pass()

    def unregister_drone(self, drone: Drone) -> None:
        """A drone takes no more jobs."""
        self._drones.pop(drone, None)

    def update_drone(self, drone: Drone) -> None:
        """A drone's free resources have changed."""

    def on_room_changed(self) -> None:
        """An advance reservation has begun or ended."""
        self.request_pass()

    # Passes and starts

    async def run(self) -> None:
        """Collect jobs, and make each pass that is due."""
        self._clock.start(self._collect_jobs())
        await self._make_passes()

    async def _collect_jobs(self) -> None:
        """Move each arriving job into the queue, until the trace ends."""
        async for job in self.arrivals:
            self.enqueue(job)

    def make_pass(self) -> None:
        """The policy, where it never waits. This one starts every job that finds a place."""
        drones = self.drone_list
        for job in self.queue_in_order():
            self.start_if_matched(job, drones)

    def start_if_matched(self, job: Job, candidates: Any) -> bool:
        """Start the job where `_match_job` says, unless it finds no place or is at a limit.

        A part of a heterogeneous job starts with the other parts, which may use any drone.
        """
        if job.state is not WAITING:
            return False
        if self._tied and (started := self._start_with_parts(job, candidates)) is not None:
            return started
        if (placement := self._place_of(job, candidates)) is not None:
            self.start(job, placement)
        return placement is not None

    def start_as_running(self, job: Job, drones: Iterable[Drone]) -> None:
        """At a busy start: put a job that was running on the first of these that can hold it."""
        if self._parts.blocking(job):
            return
        suitable, seen = (drone for drone in drones if self.suits(job, drone)), []
        for drone in suitable:
            if job.nodes < 2 and drone.fits(job):
                return self.start(job, drone, self._share_on(job, drone))
            seen.append(drone)
        if job.pieces > 1 and (placement := self._parts.spread(job, seen)):
            self.start(job, placement)

    def _share_on(self, job: Job, drone: Drone) -> Resources | None:
        return None

    def _place_of(self, job: Job, candidates: Any) -> Placement | None:
        try:
            return None if self._parts.blocking(job) else self._match_job(job, candidates)
        except NoMatch:
            return None

    def _start_with_parts(self, job: Job, candidates: Any) -> bool | None:
        """None for a job that is on its own, as parts are that not even idle drones hold."""
        if not (parts := self._parts.heterogeneous.waiting_with(job)):
            return None
        drones, candidates = self.drone_list, list(candidates)
        if self._start_all(parts, lambda p: self._place_of(p, candidates if p is job else drones)):
            return True
        return False if any(drone.jobs for drone in drones) else None

    def _start_all(self, jobs: list[Job], place: Callable[[Job], Placement | None]) -> bool:
        """Start all of the jobs, or none."""
        placements: dict[Job, Placement] = {}
        with ExitStack() as trial:
            for job in jobs:
                if (found := place(job)) is None:
                    return False
                placements[job] = found
                shares = {found: job} if isinstance(found, Drone) else shares_of(job, found)
                for drone, share in shares.items():
                    drone.set_aside(share, True)
                    trial.callback(drone.set_aside, share, False)
                if job.conditions is not None:
                    limits.count(job.conditions.needs, 1)
                    trial.callback(limits.count, job.conditions.needs, -1)
        for job, placement in placements.items():
            self.start(job, placement)
        return True

    def _match_job(self, job: Job, drones: Any) -> Placement | None:
        """The first drone that the job fits, else several if it may span; or raise `NoMatch`."""
        candidates: Iterable[Drone] = list(drones)
        for drone in candidates if job.nodes < 2 else ():
            if drone.fits(job):
                return drone
        if job.pieces > 1 and (placement := self._parts.spread(job, candidates)):
            return placement
        raise NoMatch

    def allowed_cores(self, job: Job, drone: Drone) -> float:
        """The most that the parts let a job with conditions have of the drone now."""
        return 0 if self._parts.blocking(job) else self._parts.spare(job, drone)

    def start(self, job: Job, drone: Placement, share: Resources | None = None) -> None:
        """Start a waiting job on a drone, or on several: `{drone: pieces, ...}`.

        For parts that are not equal, give `Resources` in place of each number of pieces.

        :param share: what the job holds on its one drone, if that is more than it requested
        :raises PolicyError: if the job does not wait, does not fit, or is not allowed there
        """
        self._book(job, drone, share)
        if self._own_execution:
            self.context.run_hook(self._hand_over, job, job.order, drone)
        else:
            job.drone.begin(job)

    async def _execute_job(self, job: Job, drone: Placement) -> None:
        """Run the job. While an override waits before calling this, the resources stay booked."""
        job, drone = unwrapped(job), unwrapped(drone)
        order, booked = self._handovers.get(self._clock.activity, (job.order, None))
        is_moved = booked is not None and drone is not booked
        if is_moved:
            await usim.instant  # until the pass is over, which has planned with the other drone
        if order != job.order:  # its drone was lost in the meantime
            return
        if job.state is STARTING and is_moved:
            job.drone.finish(job)
        if job.state is not STARTING:
            self._book(job, drone, None)
        job.drone.begin(job)

    async def _hand_over(self, job: Job, order: int, drone: Placement) -> None:
        activity = self._clock.activity
        self._handovers[activity] = order, drone
        await self._execute_job(job, drone)
        del self._handovers[activity]
        if job.state is STARTING and job._timer is None and job.order == order:
            self.start_declined(job)

    def start_declined(self, job: Job) -> None:
        self._clock.call_at(self._clock.time, PROCESS, partial(self._take_back, job), job.order)

    def _take_back(self, job: Job, order: int) -> None:
        """An override has declined. A pass in this instant would only ask it again."""
        if job.state is STARTING and job.order == order:
            due, self._pass_due = self._pass_due, True
            job.drone.finish(job)
            self._pass_due = due
            if self.interval:
                self.request_pass()

    def _book(self, job: Job, drone: Placement, share: Resources | None) -> None:
        if type(job) is not Job or job.state is not WAITING:
            self._refuse(job, "started", f"it is {getattr(job, 'state', 'no job')}, not waiting")
        if isinstance(drone, Drone):
            if share is None:
                share = job
            elif not share.covers(job):
                self._refuse(job, "started", "its share is less than it requested")
            if drone not in self._drones or not drone.has_room(share):
                self._check(job, validation.fault_of_room({drone: share}, self._drones))
            if job.conditions is not None:
                self._meet_conditions(job, {drone: job.cores})
            drone.book(job, share)
            self._life.book(job, drone)
        else:
            self._check(job, validation.fault_of_pieces(job, drone))
            shares = shares_of(job, drone)
            self._check(job, validation.fault_of_room(shares, self._drones))
            if job.conditions is not None:
                self._meet_conditions(job, {each: shares[each].cores for each in shares})
            for each, its_share in shares.items():
                each.book(job, its_share)
            self._life.book(job, next(iter(shares)), tuple(shares))
        self._take_out(job)

    def _meet_conditions(self, job: Job, cores: Mapping[Drone, int]) -> None:
        self._check(job, validation.fault_of_parts(job, cores, self._parts))
        limits.count(job.conditions.needs, 1)
        if job.nodes > 1 and len(cores) != job.nodes:
            self._recorder.assumptions["jobs_with_node_count_not_applied"] += 1

    def _check(self, job: Job, fault: str | None) -> None:
        if fault:
            self._refuse(job, "started", fault)

    def finish_run(self, end: float) -> None:
        """The run is over, at the time `end`: the place to add to `context.recorder`."""
        for kill in list((self._life.open_kills or {}).values()):
            self._life.confirm_kill(kill)
        if unjudged := len(self._parts.limits.unjudged):
            self._recorder.assumptions["jobs_with_concurrency_limits_not_applied"] = unjudged
        if self._tied:
            apart = self._parts.heterogeneous.count_apart(self._recorder.start)
            self._recorder.assumptions["heterogeneous_parts_run_apart"] = apart
        if self._score is not None:
            self._recorder.assumptions["scores_without_a_value"] = self._score.undefined

    # What others may ask

    @property
    def parameters(self) -> dict[str, float]:
        """What `tune` can change."""
        return {}

    def tune(self, parameter: str, value: float, cause: str = "") -> None:
        """Change a parameter from now on. The change is listed in `adaptations.csv`."""
        raise InputError(f"{type(self).__name__} has no parameter {parameter!r} to change")

    def applied_facts(self) -> Collection[str]:
        """The assumptions about the trace that do not hold, since the policy models the fact."""
        return ()

    def applies_recorded_policy(self) -> bool:
        """Whether the Requirements, Rank and START of real ads take part in matching."""
        return False

    @property
    def depends_on_time(self) -> bool:
        """Whether the answers of `suits` can change by time alone."""
        return "lifetimes" in self._parts.in_use

    def suits(self, job: Job, drone: Drone) -> bool:
        """Whether the policy would put the job on this idle drone. Controllers ask this."""
        if job.conditions is None:
            return True
        is_allowed = self._parts.zone(drone).meets[job.conditions.wish]
        return is_allowed and self._parts.lives_long_enough(job, drone)

    def why_waiting(self, job: Job) -> str | None:
        """What keeps a job from ever starting, if the policy can tell."""
        if not self._recorder.running and (limit := self._parts.blocking(job)):
            return f"it needs more of {limit.name} than there is"
        return None

    def hindrance(self, job: Job, roomy: list[Drone]) -> Hindrance | None:
        """For `explain`: why the policy does not start the job on the drones that have room now."""
        if roomy and self._tied and self._parts.heterogeneous.waiting_with(job):
            return Hindrance("there was room, but not for all parts of its job at once")
        if roomy and self.interval:
            return Hindrance("there was room, but the next scheduling cycle had not come")
        return None

    def standing(self, job: Job) -> str | None:
        """For `explain`: what the job's priority is made of, now or at its start."""
        return None

    def why_refused(self, job: Job) -> list[str]:
        """For `explain`: more than the reason says about a job that was just rejected."""
        return []


def parts_of(scheduler: JobScheduler) -> Parts:
    """Also where a subclass has a `parts` of its own."""
    return scheduler._parts
