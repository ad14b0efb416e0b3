"""Runs a scenario on one clock: whole, or in steps between which it can be changed."""

import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from itertools import chain
from math import inf
from pathlib import Path
from typing import Any

from lapis_sim.building import ProcessFunction, Setup, take_functions
from lapis_sim.engine.clock import ARRIVAL
from lapis_sim.engine.events import repeat
from lapis_sim.model.job import Job
from lapis_sim.recording.collect import collect
from lapis_sim.recording.notes import explain_unfinished
from lapis_sim.results.folder import check_target
from lapis_sim.results.result import Result
from lapis_sim.running.monitor import Monitor
from lapis_sim.running.progress import INTERRUPT, LAST_JOB
from lapis_sim.running.state import SystemState
from lapis_sim.scenario import Scenario, build_with_findings
from lapis_sim.scheduling import registry
from lapis_sim.scheduling.base import JobScheduler
from lapis_sim.settings.typed import Seconds, convert
from lapis_sim.support.errors import InputError
from lapis_sim.support.process_state import on_interrupt, rare_collections
from lapis_sim.workload.adding import Intake
from lapis_sim.workload.feeder import delivery, jobs_of, named_requests
from lapis_sim.workload.span import count_from_start


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a run. `result` has what was simulated, marked as partial."""

    def __init__(self, result: Result) -> None:
        super().__init__("the run was interrupted; this exception's `result` has its first part")
        self.result = result


class Simulator(Setup):
    """One run. Building it reads and checks all input, and `run` or `advance` simulates.

    :param scheduler: a name or class in place of `scheduler.name`, or a ready scheduler
    :param flags: those of `Scenario.build`, such as `jobs` and `procs`
    :param traces: shared by several runs, so that they parse their files once
    :param findings: for the summary, what a folder's files were taken for
    """

    @property
    def progress(self) -> tuple[int, int]:
        """The jobs that have ended, and all jobs. Another thread may read this."""
        jobs = len(self.context.trace)
        return jobs - self.context.recorder.open, jobs

    @property
    def state(self) -> SystemState:
        """The queue and the machine. Another thread may read this."""
        state = SystemState(self.context, self.scheduler.job_queue.jobs)
        state.now = self.now
        return state

    def interrupt(self) -> None:
        """Stop after the present instant, as Ctrl-C does. Another thread may call this."""
        self._progress.interrupted = True
        self.context.clock.pause()

    @property
    def now(self) -> float:
        """How far the run has come, in seconds."""
        return self._progress.now

    def advance(self, until: float | str | None = None, *, to_decision: bool = False) -> bool:
        """Simulate up to and including a time, or to the end. Returns False if the run is over.

        :param until: in seconds, or as "2 h"
        :param to_decision: stop sooner, just before the next pass in which jobs wait
        """
        time = inf if until is None else convert(until, Seconds, "until")
        if time < self.now:
            raise InputError(f"the run cannot go back from {self.now:g} s to {time:g} s")
        ended_by = self._advance(time, to_decision)
        if ended_by == INTERRUPT:
            self._progress.interrupted = False
            raise KeyboardInterrupt
        return ended_by is None

    def submit(self, at: float | str | None = None, **fields: Any) -> Job:
        """Add a job that arrives now, or later. It needs a `runtime`.

        :param fields: by the names of `workload.columns`, such as `cores`, `limit` and `owner`
        """
        with self._changing():
            job, clock = self._intake.new_job(fields, at), self.context.clock
            if job.submit_time > clock.time:
                clock.call_at(job.submit_time, ARRIVAL, self._intake.deliver, job)
            else:
                self._intake.deliver(job)
        self._note_added("the jobs that were submitted or changed")
        return job

    def job(self, name: str | int) -> Job:
        """The job with this id that is held, waits or runs."""
        booked = (job for drone in self.context.recorder.drones for job in drone.jobs)
        for job in chain(self.scheduler.job_queue.jobs, self.context.life.held, booked):
            if job.name == str(name):
                return job
        raise InputError(f"no job {name!r} is held, waits or runs at {self.now:g} s")

    def remove(self, job: Job | str | int, reason: str = "removed") -> None:
        """End a job that has arrived, in whatever state it is. Give it, or its id."""
        self._change(job, partial(self.scheduler.remove_job, reason=reason))

    def fail(self, job: Job | str | int, reason: str = "failed") -> None:
        """End a running job now, as `killed`. Give it, or its id."""
        self._change(job, partial(self.scheduler.fail_job, reason=reason))

    def hold(self, job: Job | str | int, reason: str = "it was held") -> None:
        """Keep a job out of the queue until `release`. One that runs loses its attempt."""
        self._change(job, partial(self.scheduler.hold_job, reason=reason))

    def release(self, job: Job | str | int) -> None:
        """Put a held job at the back of the queue."""
        self._change(job, self.scheduler.release_job)

    def _change(self, job: Job | str | int, action: Callable[[Job], None]) -> None:
        with self._changing():
            job = job if isinstance(job, Job) else self.job(job)
            if job.submit_time > self.now:
                raise InputError(f"job {job.name} arrives only at {job.submit_time:g} s")
            action(job)
        self._note_added("the jobs that were submitted or changed")

    def _note_added(self, what: str) -> None:
        if what not in self._added and not self._is_advancing:
            self._added.append(what)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Between two steps, or from a process within one."""
        if self._is_advancing:
            yield
            return
        if self._opened is None:
            self._advance(0.0, to_decision=True)
        with self._entered():
            self._progress.catch_up()
            yield

    def run(self, out: str | os.PathLike[str] | None = None, overwrite: bool = False) -> Result:
        """Simulate to the end, and write the result folder if `out` is given.

        :raises Interrupted: after Ctrl-C, once the partial result is written
        """
        if out is not None:
            check_target(Path(out), overwrite, self.scenario.inputs)
        with rare_collections(), on_interrupt(self.interrupt):
            try:
                ended_by = self._advance(inf, overwrite=overwrite) or LAST_JOB
            finally:
                self.close()
            result = self._collect(ended_by)
            if out is not None:
                result.keep(Path(out), overwrite)
        if self._progress.interrupted:
            raise Interrupted(result)
        return result

    def close(self) -> None:
        """Give up a run that was stepped. `run` closes by itself."""
        if not self._is_closed and self._opened is not None:
            with self.context.clock.entered():
                self._is_closed = True
                self._opened.close()

    def _entered(self) -> AbstractContextManager[None]:
        if self._is_closed:
            raise RuntimeError("a Simulator runs once; build another from the same scenario")
        return self.context.clock.entered()

    def _advance(
        self, time: float, to_decision: bool = False, overwrite: bool = False
    ) -> str | None:
        with rare_collections(), on_interrupt(self.interrupt):
            return self._move_on(time, to_decision, overwrite)

    def _move_on(self, time: float, to_decision: bool, overwrite: bool = False) -> str | None:
        if self._is_advancing:
            raise RuntimeError("a run cannot be advanced from within itself")
        resources = self.prepare()
        with self._entered():
            self._is_advancing, self.scheduler.stops_at_decision = True, to_decision
            try:
                if self._opened is None:
                    self._begin(resources, overwrite)
                return self._progress.advance(time)
            except BaseException:
                self.close()
                raise
            finally:
                self._is_advancing = self.scheduler.stops_at_decision = False

    def _begin(self, resources: list[str], overwrite: bool) -> None:
        context, clock = self.context, self.context.clock
        stack = self._opened = ExitStack()
        # A run that is dropped half-way must not leave its coroutines to the garbage collector.
        stack.callback(weakref.finalize(self, clock.close))
        self._open_monitoring(overwrite, stack)
        for monitor in [each for each in context.recorder.listeners if isinstance(each, Monitor)]:
            monitor.run_started(context)
            stack.callback(monitor.run_ended)
            if context.monitor_interval and type(monitor).tick is not Monitor.tick:
                repeat(clock, context.monitor_interval, context.monitor_interval, monitor.tick)
        for pool in self.pools:
            clock.spawn(pool.run())
        jobs = jobs_of(context.trace, resources)
        queue, late = self.scheduler.arrivals, self._late_submits
        self._intake = Intake(self.scheduler, self.scenario.workload.overrun == "kill", not late)
        deliver = delivery(queue)
        if late:
            jobs = late.independent(jobs, deliver)
        clock.spawn(self._intake.feed(jobs, deliver))
        for process in self.scheduler.run(), *self._fleet.controllers():
            clock.spawn(process)
        for start in self._processes:
            clock.spawn(start(self))

    def _open_monitoring(self, overwrite: bool, stack: ExitStack) -> None:
        settings = self.scenario.monitoring
        if settings.file or settings.tcp or settings.telegraf:
            from lapis_sim.recording.lapis_records import LapisRecords
            from lapis_sim.recording.sinks import open_sinks

            sinks, waiting = (
                open_sinks(settings, overwrite, self.scenario.inputs, stack),
                self.scheduler.job_queue.__len__,
            )
            records = LapisRecords(sinks, self.pools, waiting, settings.calendar_time)
            self.context.recorder.listeners.append(records)

    def _collect(self, ended_by: str) -> Result:
        context, recorder, resources = self.context, self.context.recorder, self.prepare()
        if context.trace.added:
            resources = named_requests(context.trace, context.offer.named)
        end = self._progress.settle(ended_by)
        if context.trace.past:
            count_from_start(context.trace)
        self.scheduler.finish_run(end)
        if self._late_submits:
            self._late_submits.finish_run(end)
        if context.connection is not None:
            context.connection.finish_run(end)
        if recorder.open:
            explain_unfinished(context, self.scheduler, ended_by, end)
        first = self._events.first_missed() if "_events" in vars(self) else inf
        if first < inf and ended_by == LAST_JOB:
            recorder.warnings.append(f"the last job had ended before the event at {first:g} s")
        if self._added:
            recorder.warnings.append(
                f"scenario.toml lacks {', '.join(self._added)}, made in Python"
            )
        heading = {
            "partial": ended_by == INTERRUPT,
            "ended_by": ended_by,
            "scheduler": self.scenario.scheduler["name"],
            "epoch": context.trace.epoch,
        }
        if self._findings:
            heading["folder"] = self._findings.account(self.scenario.inputs)
        settings = self.scenario.results
        return collect(
            context, self.pools, settings, end, resources, heading, self.scenario.to_toml()
        )


def run(
    scenario: Scenario | str | os.PathLike[str] | None = None,
    *,
    scheduler: str | registry.SchedulerFactory | JobScheduler | None = None,
    monitors: Iterable[Monitor] = (),
    processes: Iterable[ProcessFunction] = (),
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    **flags: Any,
) -> Result:
    """`lapis-sim run`, from Python. The `flags` are those of `Scenario.build`."""
    name, factory = (scheduler, None) if isinstance(scheduler, str) else (None, scheduler)
    if factory is not None:
        name = registry.name_of(type(factory) if isinstance(factory, JobScheduler) else factory)
    flags_again: dict[str, Any] = {"settings": own} if (own := take_functions(flags)) else {}
    built, findings = build_with_findings(scenario, scheduler=name, **flags)
    simulator = Simulator(
        built,
        scheduler=factory,
        monitors=monitors,
        processes=processes,
        findings=findings,
        **flags_again,
    )
    return simulator.run(out, overwrite)
