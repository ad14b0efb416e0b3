"""Between a scheduler and its predictor: what that is told, what it may see, and how it fares."""

from collections.abc import Callable
from math import inf, isnan
from typing import TypeVar

from lapis_sim.model.job import COMPLETED, RUNNING, WAITING, Job
from lapis_sim.model.past import Past
from lapis_sim.parts.estimates.estimator import Estimator
from lapis_sim.parts.foresight import Blindfold
from lapis_sim.running.context import Context
from lapis_sim.running.listener import Listener
from lapis_sim.workload.feeder import jobs_of, named_requests
from lapis_sim.workload.removed import SHORTEST

_T = TypeVar("_T")
#: Errors are rounded to so many digits, since the clock's own would count as under-estimates
_DIGITS = 4
_END, _ARRIVAL, _START, _END_AT_ONCE = range(4)


class Estimating(Listener):
    only_watches = True

    def __init__(self, predictor: Estimator) -> None:
        self._predictor = predictor

    def attach(self, context: Context) -> None:
        self._context, self._clock, recorder = context, context.clock, context.recorder
        self._hides = Blindfold(context, "the predictor").hides
        self._first = recorder.add_column("first_estimate")
        self._errors = recorder.add_column("estimate_error")
        self._corrections = recorder.add_column("corrections", 0.0)
        self._predictor.attach(context)
        self._overrides = {
            hook
            for hook in ("job_queued", "job_started", "job_ended")
            if getattr(type(self._predictor), hook) is not getattr(Estimator, hook)
        }
        if self._overrides - {"job_queued"}:
            recorder.listeners.append(self)
        if context.trace.past:
            self._learn_from(context.trace.past)

    def _ask(self, hook: Callable[..., _T], now: float, job: Job, *more: float) -> _T:
        self._predictor.now, trace = now, job._trace
        trace.hides = self._hides
        try:
            return hook(job, *more)
        finally:
            trace.hides = None

    def estimate(self, job: Job) -> float:
        """For a job that joins the queue: of the work that it has left."""
        predictor, now, done = self._predictor, self._clock.time, job.done
        if done:
            job.keep_work(-done)
        job.corrections = 0
        if "job_queued" in self._overrides:
            self._ask(predictor.job_queued, now, job)
        estimate = self._ask(predictor.estimate, now, job)
        try:
            estimate = float(estimate)
        except (TypeError, ValueError):
            return estimate  # which the scheduler refuses
        if isnan(self._first[job.row]):
            self._first[job.row] = estimate
        if done and 0 < estimate < inf:
            job.estimate = estimate
            while job.estimate <= done and self._lengthen(job):
                pass
            estimate = max(job.estimate - done, 0.0) or SHORTEST
            job.keep_work(done)
        return estimate

    def correct(self, job: Job) -> float:
        longer = self._ask(self._predictor.correct, self._clock.time, job)
        job.corrections += 1
        self._corrections[job.row] += 1
        return longer

    def _lengthen(self, job: Job) -> bool:
        longer = self.correct(job)
        grows = job.estimate < longer < inf
        job.estimate = longer if grows else job.estimate
        return grows

    def learn(self, job: Job) -> None:
        """The job has completed, or was killed."""
        now = self._clock.time
        ran = (now - job.start_time) * job.speed
        # A policy may put corrections off until it plans. Their count shall not depend on that.
        while job.estimate < ran and round(ran - job.estimate, _DIGITS) and self._lengthen(job):
            pass
        if done := job.done:
            job.keep_work(-done)
        error = self._first[job.row] - done - ran
        self._errors[job.row] = error if error.is_integer() else round(error, _DIGITS) + 0.0
        self._ask(self._predictor.learn, now, job, done + ran)

    def job_started(self, job: Job) -> None:
        self._ask(self._predictor.job_started, self._clock.time, job)

    def job_ended(self, job: Job) -> None:
        self._ask(self._predictor.job_ended, self._clock.time, job)

    def _learn_from(self, past: Past) -> None:
        """Tell of the jobs that had ended before a busy start, each thing at its recorded time."""
        predictor, numbers, rows = self._predictor, past.jobs.numbers, past.ended()
        jobs, events = list(jobs_of(past.jobs, named_requests(past.jobs, ()))), []
        for row in rows:
            job, start, end = jobs[row], numbers["start"][row], numbers["end"][row]
            job.submit_time = min(job.submit_time - self._context.trace.origin, start)
            if not job._runtime <= job.limit < inf:
                job.limit = job.estimate = job._runtime or SHORTEST
            events.append((end, _END if end > start else _END_AT_ONCE, row))
            if self._overrides:
                events += (job.submit_time, _ARRIVAL, row), (start, _START, row)
        for time, event, row in sorted(events):
            job = jobs[row]
            if event == _ARRIVAL:
                job.state = WAITING
                self._ask(predictor.job_queued, time, job)
            elif event == _START:
                job.state, job.start_time = RUNNING, time
                self._ask(predictor.job_started, time, job)
            else:
                job.state, job.start_time = COMPLETED, numbers["start"][row]
                self._ask(predictor.job_ended, time, job)
                self._ask(predictor.learn, time, job, job._runtime)
