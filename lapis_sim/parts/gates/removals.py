"""Removes jobs when the record says. What they needed is not known, so they run until then."""

from collections.abc import Callable
from functools import partial

from lapis_sim.engine.clock import END, Timer
from lapis_sim.model.job import EVICTED, RUNNING, Job
from lapis_sim.running.context import Context
from lapis_sim.running.listener import Listener
from lapis_sim.workload.removed import removed_rows

_REASON = "removed as recorded"
#: Seconds by which a job's own end lies after its removal, so that rounding cannot put it first
_MARGIN = 1.0


class Removals(Listener):
    """:param kills: whether a job that stated a limit is killed at it
    :param is_reserved: whether a job has its drone only up to its limit, as in a grid
    """

    def __init__(
        self, context: Context, remove: Callable[[Job, str], None], kills: bool, is_reserved: bool
    ) -> None:
        self._context, self._remove = context, remove
        self._kills, self._is_reserved = kills, is_reserved
        submits, removals = (context.trace.numbers[name] for name in ("submit", "removal"))
        self._times = {row: submits[row] + removals[row] for row in removed_rows(context.trace)}
        self._timers: dict[int, Timer] = {}

    def job_submitted(self, job: Job) -> None:
        if job.row in self._times:
            context, now = self._context, self._context.clock.time
            time = max(self._times[job.row], now)
            job._runtime = max(time - now, _MARGIN)
            context.last_submit = max(context.last_submit, time)
            self._timers[job.row] = context.clock.call_at(time, END, self._fall_due, job)

    def job_started(self, job: Job) -> None:
        if job.row not in self._times:
            return
        clock = self._context.clock
        job._runtime = (max(self._times[job.row] - clock.time, 0.0) + _MARGIN) * job.speed
        if self._is_reserved or job.label("submission"):
            if (end := clock.time + job.limit / job.speed) < self._times[job.row] + _MARGIN:
                clock.call_at(end, END, partial(self._give_up, job), job.attempts)
        elif not self._kills or job.row in self._context.trace.without_limit:
            job.limit = max(job.limit, job._runtime)

    def job_ended(self, job: Job) -> None:
        if job.row in self._timers and job.state is not EVICTED:
            self._context.clock.cancel(self._timers.pop(job.row))

    def _fall_due(self, job: Job) -> None:
        is_pending = job.trace.number("still_pending", job.row) > 0
        self._remove(job, "still pending when sacct ran" if is_pending else _REASON)

    def _give_up(self, job: Job, attempt: int) -> None:
        if job.state is RUNNING and job.attempts == attempt:
            bound = "reservation" if self._is_reserved else "time limit"
            self._remove(job, f"removed in the record, and its {bound} is over")
