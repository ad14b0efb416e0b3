"""The start window: of the orders of the first few jobs, the one whose last job ends first."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from math import inf
from typing import Any

from lapis_sim.model.job import Job
from lapis_sim.parts.calendar.core_calendar import Calendar
from lapis_sim.parts.foresight import Blindfold
from lapis_sim.running.context import Context
from lapis_sim.running.state import SystemState
from lapis_sim.settings.functions import Function, function_for
from lapis_sim.support.errors import PolicyError, excerpt

#: There are 40,320 orders of 8 jobs, and each pass may have to try many of them.
MOST_PERMUTED = 8
MOST_JOBS = 100


class WindowSearch:
    """Tries orders depth first. A job starts as early as it can, but not before the last one.

    Orders come in dictionary order of the jobs' places in the queue; the first of the best wins.

    :param latest: the time by which each job must start, where there is one
    """

    def __init__(
        self, plan: Calendar, jobs: Sequence[Job], permuted: int, latest: Mapping[Job, float] = {}
    ) -> None:
        self._plan = plan
        self._jobs = list(jobs)
        self._fixed = max(len(jobs) - permuted, 0)
        self._latest = latest
        self._half = sum(plan.cores.steps) / 2
        self._seen: set[Hashable] = set()
        self._best: list[Job] | None = None
        self._best_end = inf

    def best(self, now: float, to_beat: float = inf) -> list[Job] | None:
        """None if no order ends before `to_beat`."""
        self._best_end = to_beat
        self._extend([], self._jobs, now, now)
        return self._best

    def _extend(self, placed: list[Job], left: list[Job], after: float, end: float) -> None:
        plan = self._plan
        if len(placed) > 1 and len(left) > 2 and not plan.tells_drones_apart:
            # Many orders leave the same jobs facing the same future, and the first of them wins.
            state = (after, end, plan.cores.future(after), *left)
            if state in self._seen:
                return
            self._seen.add(state)
        # More bookings only delay a job, so where each could go now bounds every order from here.
        bookings, bound = [], end
        for job in left:
            booking = plan.earliest(job, after)
            if booking is None or booking.end >= self._best_end:
                return
            if booking.start > self._latest.get(job, inf):
                return
            bookings.append(booking)
            if booking.end > bound:
                bound = booking.end
        if len(left) == 1:
            self._best, self._best_end = placed + left, bound
            return
        # Jobs that each need more than half of the machine run one after the other.
        if len(wide := [each for each in bookings if each.cores > self._half]) > 1:
            in_turn = min([each.start for each in wide]) + sum([e.end - e.start for e in wide])
            bound = max(bound, in_turn)
        tried = set()
        for index in range(max(len(left) - self._fixed, 1)):
            job, booking = left[index], bookings[index]
            shape = (
                job.cores,
                job.estimate,
                job.memory,
                job.disk,
                job.named,
                job.pieces,
                job.conditions,
                self._latest.get(job),
            )
            if bound >= self._best_end:
                return
            if shape not in tried:
                tried.add(shape)
                plan.book(job, booking)
                others = left[:index] + left[index + 1 :]
                self._extend([*placed, job], others, booking.start, max(end, booking.end))
                plan.cancel(job)


class OwnOrder:
    """Asks a user's code for the window's order, and checks the answer.

    :param method: the scheduler's `order_window`, which in the base class calls `by_function`
    """

    def __init__(self, given: str | Function | None, method: Function) -> None:
        key, self._method = "scheduler.window_order", method
        self.function = function_for(key, given, "window_order", "jobs", "state") if given else None

    def attach(self, context: Context, waiting: Collection[Job], has_window: bool) -> None:
        self._context, self._waiting = context, waiting
        self._blindfold = Blindfold(context, "the window's order")
        if self.function and not has_window:
            warning = "scheduler.window_order has no effect while scheduler.window is 1"
            context.recorder.warnings.append(warning)

    def ask(self, jobs: list[Job]) -> list[Job]:
        return self._blindfold.call(self._checked, "order_window", self._method, jobs)

    def by_function(self, jobs: list[Job]) -> list[Job]:
        state = SystemState(self._context, self._waiting)
        return self._checked("scheduler.window_order", self.function, jobs, state)

    def _checked(self, who: str, code: Any, jobs: list[Job], *more: object) -> list[Job]:
        order = code(list(jobs), *more)
        order = list(order) if isinstance(order, Iterable) else order
        if not isinstance(order, list) or sorted(map(id, order)) != sorted(map(id, jobs)):
            raise PolicyError(
                f"{who} must return each of its {len(jobs)} jobs once, but at "
                f"{self._context.clock.time:g} s it gave {excerpt(order)}"
            )
        return order
