"""What the backfill policies share: the plan, the order of the queue, and starting its head."""

from collections.abc import Collection, Iterable, Mapping
from functools import partial
from heapq import heappop, heappush
from itertools import islice
from math import inf
from typing import Any

import usim

from lapis_sim.model.job import STARTING, WAITING, Job
from lapis_sim.parts.calendar.core_calendar import Booking, Calendar
from lapis_sim.parts.calendar.together import book_together, can_start_together
from lapis_sim.parts.placement.pieces import NoMatch, Placement
from lapis_sim.pools.drone import Drone
from lapis_sim.running.context import Context
from lapis_sim.scheduling.backfill import tuning
from lapis_sim.scheduling.backfill.adaptation import Adaptation, AdaptationState, Rule
from lapis_sim.scheduling.backfill.window import OwnOrder, WindowSearch
from lapis_sim.scheduling.base import Hindrance, JobScheduler
from lapis_sim.scheduling.hooks import built_in, has_own
from lapis_sim.settings.functions import Function, function_for
from lapis_sim.settings.typed import CodeName, Count, Number, PositiveCount
from lapis_sim.support.errors import InputError, PolicyError, suggest
from lapis_sim.support.units import moment

_ZONES = "zones of drones"


class _AllDrones(list[Drone]):
    """What `_match_job` is given, unless an override narrows it."""


@built_in
class BackfillScheduler(JobScheduler):
    """Keeps `plan`, the calendar, true to the running jobs' estimates.

    :param depth: how many jobs behind the head are considered; all, if it is not given
    :param window: how many jobs at the front of the queue are planned together
    :param window_permuted: how many of those may change places; by default all
    :param window_started: after how many starts the window is ordered anew; by default all
    :param adapt: rules that change the depth, the window or the score's parameters
    :param window_order: a function of the jobs that may change places and the state, in place of
        the search for their best order
    :param adapt_with: a function of the state, which does what `choose_parameters` does
    """

    plans_for_lifetimes = True
    # Set only where they are in use, since each attribute of its own slows a scheduler down.
    _own_order: OwnOrder | None = None
    _adapt_with: Function | None = None

    def __init__(
        self,
        job_queue: usim.Queue[Job] | None = None,
        depth: Count | None = None,
        score: str | Function = "",
        score_parameters: dict[str, Number] | None = None,
        window: PositiveCount = 1,
        window_permuted: PositiveCount | None = None,
        window_started: PositiveCount | None = None,
        adapt: tuple[Rule, ...] = (),
        window_order: CodeName | Function | None = None,
        adapt_with: CodeName | Function | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(job_queue, score=score, score_parameters=score_parameters, **settings)
        self.depth = inf if depth is None else depth
        self.window: float = window
        self.window_permuted = window_permuted or inf
        self.window_started = window_started or inf
        self._rules = adapt
        if window_order or has_own(self, "order_window"):
            self._own_order = OwnOrder(window_order, self.order_window)
        if adapt_with:
            key = "scheduler.adapt_with"
            self._adapt_with = function_for(key, adapt_with, "adaptation", "state")
        tuning.check_window(self.parameters, adapt, not self._own_order)
        #: The waiting jobs in the policy's order, by the section of the pools that they may use
        self.lines: Mapping[int, Collection[Job]] = {0: self._waiting}
        self._plan: Calendar | None = None
        self._planned_for = 0
        #: By machine: the drones whose likes are known to come, and when. Plans count on them.
        self._awaited: dict[str, tuple[Drone, float]] = {}
        #: Running jobs that may outlive their estimates: (planned end, order, start, job)
        self._due: list[tuple[float, int, float, Job]] = []

    def attach(self, context: Context) -> None:
        super().attach(context)
        self._may_overrun = self._estimator is not None or self._own_execution
        self._any_arrival_counts = self._may_overrun or not self._in_arrival_order()
        has_code = bool(self._adapt_with) or has_own(self, "choose_parameters")
        if adapts := bool(self._rules) or has_code:
            if not context.monitor_interval:
                raise InputError("the scheduler adapts, which needs a monitor_interval above 0")
            adaptation = Adaptation(self._rules, self, self._waiting, has_code)
            context.recorder.listeners.append(adaptation)
        if self._own_order:
            self._own_order.attach(context, self._waiting, adapts or self.window > 1)

    def choose_parameters(self, state: AdaptationState) -> Mapping[str, float] | None:
        """At each monitor event, after the rules of `adapt`: new values by their names, if any."""
        return self._adapt_with(state) if self._adapt_with else None

    def expect_late_starts(self) -> None:
        self._may_overrun = self._any_arrival_counts = True

    def _in_arrival_order(self) -> bool:
        """Whether a new job always goes behind the others, and leaves their chances as they are."""
        return not (self._score or self._own_priority) and self.window == 1 and self.depth == inf

    @property
    def parameters(self) -> dict[str, float]:
        counts = {name: getattr(self, name) for name in tuning.COUNTS}
        return counts | (self._score.parameters if self._score else {})

    def tune(self, parameter: str, value: float, cause: str = "") -> None:
        old = self.parameters
        if parameter not in old:
            raise InputError(f"there is no parameter {parameter!r}; {suggest(parameter, old)}")
        value = tuning.settled(parameter, value)
        if value == old[parameter]:
            return
        tuning.check_window(old | {parameter: value}, (), not self._own_order)
        if self._score and parameter in self._score.parameters:
            self._score.parameters[parameter] = value
            self.index_afresh()
        else:
            setattr(self, parameter, value)
        self._any_arrival_counts = True
        self._recorder.parameter_changed(parameter, old[parameter], value, cause)
        self.request_pass()

    def _needs_lines(self) -> bool:
        return not self._parts.in_use.isdisjoint(("limits", "partitions"))

    def index_afresh(self) -> None:
        super().index_afresh()
        self.lines = {0: self._waiting} if self._lines is None else self._lines

    def job_added(self, row: int) -> None:
        super().job_added(row)
        if self._plan is not None and self._needs(slice(row, None)) - self._needed:
            self._plan = None
            self.index_afresh()

    def _needs(self, rows: slice = slice(None)) -> set[str]:
        """What a calendar for these jobs must count beside the cores of all drones."""
        offer, numbers = self.context.offer, self.context.trace.numbers
        needs = {
            name
            for name in ("memory", "disk", *offer.named)
            if any(shape.free.get(name, 0) < inf for shape in offer.counts)
            and any(
                numbers.get(name if name in ("memory", "disk") else f"request:{name}", ())[rows]
            )
        }
        several = sum(offer.counts.values()) > 1
        if several and numbers.get("pieces", ())[rows] != numbers.get("cores", ())[rows]:
            needs.add("cores")
        if self._parts.in_use - {"limits"} or any(drone.speed != 1 for drone in offer.drones):
            needs.add(_ZONES)
        return needs

    def _make_plan(self) -> Calendar:
        self._needed = needs = self._needs()
        if not needs:
            return Calendar(self._clock)
        from lapis_sim.parts.calendar.drone_calendar import DroneCalendar

        resources = ["cores", *sorted(needs - {"cores", _ZONES})]
        speeds = {drone.speed for drone in self.context.offer.drones}
        uniform = speeds == {1} and not self._parts.has_closures
        return DroneCalendar(
            self._clock, resources, self._parts if _ZONES in needs else None, uniform
        )

    @property
    def plan(self) -> Calendar:
        """Made when it is first needed, and again if drones or jobs come that it cannot hold."""
        if self._plan is None:
            self._plan = plan = self._make_plan()
            self._any_arrival_counts |= plan.tells_drones_apart
            self._planned_for = len(self.context.offer.drones)
            for drone in self._drones:
                plan.add_drone(drone)
            for drone, back in self._awaited.values():
                plan.add_drone(drone)
                plan.close_until(drone, back)
            for job in dict.fromkeys(job for drone in plan.drones for job in drone.jobs):
                self._hold(plan, job, job.start_time if job.state is not STARTING else self.now)
            self._plan_broken()
        return self._plan

    def _plan_broken(self) -> None:
        """For policies that keep reservations: there is less room than they were made for."""

    def register_drone(self, drone: Drone) -> None:
        super().register_drone(drone)
        if self._awaited and drone.machine in self._awaited:
            self._drop(self._awaited.pop(drone.machine)[0])
        if self._planned_for != len(self.context.offer.drones):
            self._plan = None
        elif self._plan is not None:
            self._plan.add_drone(drone)
            self._hold_again(drone.jobs)

    def unregister_drone(self, drone: Drone) -> None:
        super().unregister_drone(drone)
        if (back := self._parts.return_of(drone)) == inf:
            return self._drop(drone)
        self._awaited[drone.machine] = drone, back
        if self._plan is not None and drone in self._plan.drones:
            self._plan_broken()
            self._plan.close_until(drone, back)
            self.request_pass()

    def _drop(self, drone: Drone) -> None:
        if self._plan is not None and drone in self._plan.drones:
            self._plan_broken()
            held = {job: self._plan.cancel(job) for job in drone.jobs if job in self._plan.bookings}
            self._plan.remove_drone(drone)
            for job, booking in held.items():
                self._plan.hold(job, booking.end)
            self.request_pass()

    def _hold_again(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            if job in self.plan.bookings:
                self.plan.hold(job, self.plan.cancel(job).end)

    def update_drone(self, drone: Drone) -> None:
        if self._plan is not None:
            self._plan.open.changed[drone] = None

    def on_job_queued(self, job: Job) -> bool:
        return (
            self._plan is None or self._any_arrival_counts or job.cores <= self._plan.cores.steps[0]
        )

    def on_job_dequeued(self, job: Job) -> None:
        plan = self._plan
        if plan is not None:
            if job in plan.bookings:
                plan.cancel(job)
            if job.state is STARTING:
                self._hold(plan, job, self._clock.time)

    def _hold(self, plan: Calendar, job: Job, start: float) -> None:
        end = start + job.estimate / job.speed
        plan.hold(job, end)
        if self._may_overrun or job.drone.connection is not None:
            self._any_arrival_counts = True
            heappush(self._due, (end, job.order, start, job))

    def on_drones_freed(self, job: Job) -> Booking | None:
        plan = self._plan
        return plan.cancel(job) if plan is not None and job in plan.bookings else None

    def prepare(self, only_to_start: bool = False) -> Calendar:
        """Bring the plan and the order of the queue up to date. A pass begins with this.

        :param only_to_start: the order does not matter unless some job has enough cores free
        """
        plan = self._plan or self.plan
        if self._due and self._due[0][0] <= self._clock.time:
            self._correct_estimates(plan)
        lines = self._lines
        if lines is not None and (not only_to_start or lines.has_job_within(plan.cores.steps[0])):
            lines.refresh(self._clock.time)
        if self.interval and self._any_arrival_counts and self._waiting:
            self.request_pass()  # by the next cycle, time alone may have changed the choice
        return plan

    def _correct_estimates(self, plan: Calendar) -> None:
        while self._due and self._due[0][0] <= self._clock.time:
            end, order, start, job = heappop(self._due)
            booking = plan.bookings.get(job)
            if booking is None or booking.start > -inf or (booking.end, job.order) != (end, order):
                continue
            corrected = (self._estimator or self.estimator).correct(job)
            if not job.estimate < corrected < inf:
                name = type(self.estimator).__name__
                raise PolicyError(
                    f"{name} corrected job {job.name} to {corrected}, which is no longer"
                )
            job.estimate = corrected
            self._plan_broken()
            plan.cancel(job)
            self._hold(plan, job, start)

    def lines_in_turn(self, plan: Calendar) -> Iterable[Collection[Job]]:
        """The lines, for a pass to go through.

        Where they share limits, their heads first start in one order, and the best head leads.
        """
        lines = self._lines
        if lines is None or len(lines) < 2 or not self._parts.limits:
            return self.lines.values()
        open_lines, blocked = list(lines.values()), []
        while heads := [head for line in open_lines for head in islice(line, 1)]:
            head = min(heads, key=lines.place)
            if self.window > 1 or not self.try_start(head, plan):
                blocked.append(lines.of(head))
                open_lines = [line for line in open_lines if line is not blocked[-1]]
        return blocked

    def start_in_order(self, plan: Calendar, line: Collection[Job]) -> list[Job]:
        """Start jobs from the front of a line while they fit.

        Returns the head that does not, and the rest of its window; or nothing, if no job is left.
        """
        while (head := next(iter(line), None)) is not None:
            if self.window == 1:
                if head.cores > plan.cores.steps[0] or not self.try_start(head, plan):
                    return [head]
                continue
            front = self._ordered_window(plan, line)
            for started, job in enumerate(front):
                if started == self.window_started or self._parts.blocking(job):
                    break
                if not self.try_start(job, plan):
                    return front[started:]
        return []

    def _ordered_window(self, plan: Calendar, line: Collection[Job]) -> list[Job]:
        jobs, free = list(islice(line, int(self.window))), plan.cores.steps[0]
        # If no job can start, the order does not matter.
        if not jobs[1:] or not any(job.cores <= free for job in self._waiting):
            return jobs
        return self.order_window(jobs) if self._own_order is None else self._own_order.ask(jobs)

    def order_window(self, jobs: list[Job]) -> list[Job]:
        """The jobs of the window, in the order in which they are to start."""
        permuted = int(min(self.window_permuted, len(jobs)))
        if self._own_order is not None:
            if self._own_order.function:
                return self._own_order.by_function(jobs[:permuted]) + jobs[permuted:]
            tuning.check_window({"window": len(jobs), "window_permuted": permuted})
        return WindowSearch(self._plan or self.plan, jobs, permuted).best(self._clock.time) or jobs

    def try_start(self, job: Job, plan: Calendar) -> bool:
        """Start the job if it is within its limits, and the plan has a place for it now."""
        if self._tied and job.row in self._tied:
            if job.state is not WAITING:
                return True  # with another part, in this pass
            if not self._own_match and (started := self._start_with_parts(job, ())) is not None:
                return started
        if self._own_match:
            return self.start_if_matched(job, _AllDrones(self._drones))
        if job.conditions is not None and self._parts.blocking(job):
            return False
        placement = plan.place_now(job)
        if placement is None:
            return False
        self.start(job, placement)
        return True

    def _start_with_parts(self, job: Job, candidates: Any) -> bool | None:
        if not (parts := self._parts.heterogeneous.waiting_with(job)):
            return None
        plan, now = self.plan, self._clock.time
        place = partial(self._place_of, candidates=_AllDrones(self._drones))
        if all(plan.starts.get(part) == now for part in parts):
            return self._start_all(parts, place)
        old = {part: plan.cancel(part) for part in parts if part in plan.bookings}
        fits_now = book_together(plan, parts, now, latest=now) is not None
        if fits_now and self._start_all(parts, place):
            return True
        can_wait = fits_now or can_start_together(plan, parts, now)
        self._rebook(parts, old)
        return False if can_wait else None

    def _rebook(self, jobs: Iterable[Job], bookings: Mapping[Job, Booking]) -> None:
        """In place of those that the jobs have."""
        for job in filter(self.plan.bookings.__contains__, jobs):
            self.plan.cancel(job)
        for job, booking in bookings.items():
            self.plan.book(job, booking)

    def _match_job(self, job: Job, drones: Any) -> Placement:
        """The tightest fit among the drones that no reservation forbids; or raise `NoMatch`."""
        self._correct_estimates(self.plan)
        whole = isinstance(drones, _AllDrones) and len(drones) == len(self._drones)
        placement = self.plan.place_now(job, None if whole else drones)
        if placement is None:
            raise NoMatch
        return placement

    def hindrance(self, job: Job, roomy: list[Drone]) -> Hindrance | None:
        if not roomy:
            return None
        line = self._line_of(job)
        head = self._first_of(job, line)
        if self.depth < inf and job not in islice(line, int(self.depth + self.window)):
            return Hindrance("there was room, but it lay beyond the backfill depth")
        if self.window > 1:
            head = self._ordered_window(self.plan, line)[0]
        if head is job or head in self._parts.heterogeneous.waiting_with(job):
            return super().hindrance(job, roomy)
        return self._in_the_way(job, head)

    def _first_of(self, job: Job, line: Collection[Job]) -> Job:
        """The head of the job's line."""
        return next(iter(line))

    def _line_of(self, job: Job) -> Collection[Job]:
        return self._waiting if self._lines is None else self._lines.of(job)

    def _in_the_way(self, job: Job, head: Job) -> Hindrance:
        cause = "there was room, but it may not pass the jobs ahead of it"
        return Hindrance(cause, f"the first was {head.described}")

    def _reserved_for(self, other: Job, start: float) -> Hindrance:
        cause = "there was room, but starting it would have delayed a reservation"
        return Hindrance(cause, f"that of {other.described} for {moment(start)}")
