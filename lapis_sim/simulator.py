"""Builds the parts of a run from a scenario, and runs them on one clock."""

import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from inspect import iscoroutine
from itertools import chain
from math import inf
from pathlib import Path
from typing import Any

import msgspec

from lapis_sim.engine.clock import ARRIVAL, Process
from lapis_sim.engine.events import Event, repeat
from lapis_sim.engine.streams import RandomStreams
from lapis_sim.formats.trace_files import open_traces
from lapis_sim.formats.traces import TraceCache
from lapis_sim.model.assumptions import Assumptions
from lapis_sim.model.job import SUBMITTED, Job
from lapis_sim.parts.gates.think_time import ThinkTime
from lapis_sim.pools.building import read_machines
from lapis_sim.pools.drone import Drone
from lapis_sim.pools.fleet import Controller, Fleet
from lapis_sim.pools.group import PoolGroup
from lapis_sim.pools.pool import Pool, StaticPool
from lapis_sim.recording.collect import collect
from lapis_sim.recording.notes import count_unused_input, explain_unfinished
from lapis_sim.results.folder import check_target
from lapis_sim.results.result import Result
from lapis_sim.running.context import Context
from lapis_sim.running.monitor import Monitor
from lapis_sim.running.progress import INTERRUPT, LAST_JOB, Progress
from lapis_sim.scenario import Scenario
from lapis_sim.scheduling import registry
from lapis_sim.scheduling.base import JobScheduler
from lapis_sim.settings import plugins
from lapis_sim.settings.typed import Seconds, convert
from lapis_sim.support.errors import InputError, suggest
from lapis_sim.support.process_state import on_interrupt, rare_collections
from lapis_sim.workload.adding import add_job
from lapis_sim.workload.feeder import delivery, job_to_queue_scheduler, jobs_of, named_requests
from lapis_sim.workload.selection import load_trace

#: An `async def` that takes the simulator
ProcessFunction = Callable[["Simulator"], Process]


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a run. `result` has what was simulated, marked as partial."""

    def __init__(self, result: Result) -> None:
        super().__init__("the run was interrupted; this exception's `result` has its first part")
        self.result = result


class Simulator:
    """One run. Building it reads and checks all input, and `run` or `advance` simulates.

    :param scheduler: a class that takes the place of `scheduler.name`, or a ready scheduler
    :param traces: shared by several runs, so that they parse their files once
    """

    def __init__(
        self,
        scenario: Scenario,
        *,
        scheduler: registry.SchedulerFactory | JobScheduler | None = None,
        monitors: Iterable[Monitor] = (),
        processes: Iterable[ProcessFunction] = (),
        traces: TraceCache | None = None,
    ) -> None:
        self.scenario = scenario = Scenario.from_dict(scenario.to_dict())
        if not scenario.workload.files:
            raise InputError("there are no jobs: give --jobs FILE, or workload.files in a scenario")
        self.trace_files = files = open_traces(scenario.workload.files, scenario.workload.columns)
        #: What Python code added to the run, which `scenario.toml` therefore lacks
        self._added: list[str] = []
        self.scheduler = self._build_scheduler(scheduler, files[0].origin)
        assumptions = Assumptions()
        pools, self._data = dict(scenario.pools), scenario.data
        if hasattr(self.scheduler, "build_grid") != (scenario.grid is not None):
            raise InputError("a [grid] table and the scheduler `grid` go together")
        if scenario.grid is not None:
            from lapis_sim.grid.layout import lay_out

            random = RandomStreams(scenario.seed).stream("grid/topology")
            pools, self._data = lay_out(scenario.grid, pools, self._data, random)
        machines = read_machines(pools, assumptions)
        if scenario.procs is not None and not all(pools[name].dynamic for name in machines):
            raise InputError("the machine comes from `procs` or from static pools, not from both")
        with rare_collections():
            trace = load_trace(files, scenario.workload, RandomStreams(scenario.seed), traces)
        kill_over = tuple(name.lower() for name in scenario.workload.kill_over)
        self.context = Context(
            trace, scenario.seed, kill_over, scenario.monitor_interval, scenario.stall_horizon
        )
        self.context.recorder.assumptions.add(assumptions)
        self._think_time = None
        if scenario.workload.think_time:
            if scenario.grid is not None:
                raise InputError("workload.think_time moves submits, which a grid's deadlines fix")
            self._think_time = ThinkTime(self.context)
            self.context.recorder.listeners.append(self._think_time)
        self._connect()
        self.scheduler.attach(self.context)
        self._fleet = Fleet(self.scheduler)
        self.pools = self._fleet.pools
        if scenario.procs is not None:
            self._add_machine(scenario.procs)
        self._fleet.add_from_settings(pools, machines)
        self._processes = [plugins.load(name, "process") for name in scenario.processes]
        self._processes += processes
        self.context.recorder.listeners += [plugins.load(n, "monitor")() for n in scenario.monitors]
        self.context.recorder.listeners += monitors
        self._progress = Progress(self.context, scenario.until)
        #: The named resources that count, once all parts are there
        self._resources: list[str] | None = None
        #: What must be closed when the run is over; None before it has begun
        self._opened: ExitStack | None = None
        self._is_closed = self._is_advancing = False
        for event in scenario.events:
            self._add_scenario_event(event)

    def _connect(self) -> None:
        data = self._data
        if self.scenario.grid is not None:
            return
        if data.is_simulated:
            from lapis_sim.data.connection import Connection
            from lapis_sim.data.sites import Sites

            kills, sites = self.scenario.workload.overrun == "kill", Sites(data, self.context.clock)
            self.context.connection = Connection(
                self.context, sites, self.scenario.results.warmup, kills
            )
        elif keys := data.differing():
            raise InputError(f"data.{keys[0]} needs data.remote_throughput or data.links")

    def _add_scenario_event(self, event: Event) -> None:
        for name, value in event.set.items():
            if name not in (known := self.scheduler.parameters):
                raise InputError(f"events: the scheduler has no {name!r}; {suggest(name, known)}")
            tune = partial(self.scheduler.tune, name, value, "event")
            repeat(self.context.clock, event.at, event.every, tune)
        if event.call:
            self.add_event(plugins.load(event.call, "event"), event.at, event.every)

    def _build_scheduler(
        self, chosen: registry.SchedulerFactory | JobScheduler | None, origin: str
    ) -> JobScheduler:
        given = dict(self.scenario.scheduler)
        name = given.pop("name", "grid" if self.scenario.grid else registry.DEFAULTS[origin])
        if isinstance(chosen, JobScheduler):
            if given or hasattr(chosen, "context"):
                raise InputError("a ready scheduler serves one run, and takes no scenario settings")
            scheduler, settings, name = chosen, given, registry.name_of(type(chosen))
            self._added.append("the scheduler's settings")
        else:
            name = name if chosen is None else registry.name_of(chosen)
            factory = chosen or registry.find_scheduler(name)
            scheduler, settings = registry.build_scheduler(factory, given)
        filled_in = {*self.scenario.filled_in, *(settings.keys() - given.keys())} & settings.keys()
        self.scenario = msgspec.structs.replace(
            self.scenario, scheduler={"name": name, **settings}, filled_in=tuple(sorted(filled_in))
        )
        return scheduler

    def add_pool(
        self, pool: Pool | PoolGroup, controller: Controller = "queue", **settings: Any
    ) -> None:
        """Add a pool whose drones are made for `self.scheduler`.

        :param controller: for a dynamic pool, a name or a class; None leaves the demand to you
        :param settings: the controller's keyword arguments
        """
        self._refuse_if_begun("a pool")
        self._fleet.add(pool, controller, settings)
        self._added.append(f"the pool {pool.name}")

    def _add_machine(self, procs: int) -> None:
        ignored = named_requests(self.context.trace, ())
        whole = Drone(self.scheduler, {"cores": procs}, None, ignored, name="machine")
        self._fleet.add(StaticPool(lambda: whole, 1, name="machine"), None, {})

    def add_process(self, process: ProcessFunction) -> None:
        """Run `await process(simulator)` from the start, until it or the run ends."""
        self._refuse_if_begun("a process")
        self._processes.append(process)

    def _refuse_if_begun(self, what: str) -> None:
        if self._opened is not None:
            raise RuntimeError(f"{what} must be added before the run begins")

    def add_event(
        self, action: Callable[["Simulator"], object], at: float, every: float | None = None
    ) -> None:
        """Call `action(simulator)` at a time, and then again and again if `every` is given."""
        if not (at >= self.now and (every is None or every > 0)):
            raise InputError(f"an event cannot happen at {at} and every {every} seconds")

        def act() -> None:
            if iscoroutine(outcome := action(self)):
                self.context.clock.spawn(outcome)

        repeat(self.context.clock, float(at), every, act)

    def add_monitor(self, monitor: Monitor) -> None:
        """Have the monitor told of every event of the run."""
        self._refuse_if_begun("a monitor")
        self.context.recorder.listeners.append(monitor)

    @property
    def progress(self) -> tuple[int, int]:
        """The jobs that have ended, and all jobs. Another thread may read this."""
        jobs = len(self.context.trace)
        return jobs - self.context.recorder.open, jobs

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
            context, clock = self.context, self.context.clock
            time = clock.time if at is None else convert(at, Seconds, "at")
            if time < clock.time:
                raise InputError(f"a job cannot arrive at {time:g} s, since it is {clock.time:g} s")
            row = add_job(context.trace, fields, time, self.scenario.workload.overrun == "kill")
            context.recorder.add_job()
            context.last_submit = max(context.last_submit, time)
            self._resources = named_requests(context.trace, context.offer.named)
            self.scheduler.job_added(row)
            job, stream = (
                next(jobs_of(context.trace, self._resources, row)),
                self.scheduler.arrivals,
            )

            def arrive(_: object) -> None:
                if job.state is SUBMITTED:
                    (self.scheduler.enqueue if stream.closed else delivery(stream))(job)

            clock.call_at(time, ARRIVAL, arrive) if time > clock.time else arrive(None)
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
        if self._is_advancing:
            raise RuntimeError("a run cannot be advanced from within itself")
        resources = self.prepare()
        with self._entered(), rare_collections(), on_interrupt(self.interrupt):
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

    def prepare(self) -> list[str]:
        """Check what needs all parts, and return the named resources that count."""
        if self._resources is None:
            self._resources = self._prepare()
        return self._resources

    def _prepare(self) -> list[str]:
        trace, offer = self.context.trace, self.context.offer
        if not self.pools:
            procs = max((file.procs for file in self.trace_files if file.procs), default=None)
            if procs is None:
                raise InputError("there is no machine: give --pool FILE or --procs N")
            self._add_machine(procs)
        resources = named_requests(trace, offer.named)
        stated = sorted({"memory", "disk", "gpus"}.union(*(shape.total for shape in offer.counts)))
        for key, names in self._named_resources():
            for name in names:
                if name.lower() not in stated and f"request:{name.lower()}" not in trace.numbers:
                    raise InputError(
                        f"{key}: there is no resource {name!r}; {suggest(name, stated)}"
                    )
        self.scheduler.assemble_parts(self.scenario)
        moves_data = self._data.is_simulated or self.scenario.grid is not None
        count_unused_input(self.scheduler, resources, moves_data)
        if self._think_time:
            self.context.recorder.assumptions["jobs_with_dependencies_not_followed"] = 0
        if self.scenario.grid is not None:
            from lapis_sim.data.sites import Sites

            self.scheduler.build_grid(self.scenario.grid, Sites(self._data, self.context.clock))  # type: ignore[attr-defined]
        return resources

    def _named_resources(self) -> Iterable[tuple[str, Iterable[str]]]:
        yield "workload.kill_over", self.context.kill_over
        for name, pool in self.scenario.pools.items():
            yield f"pools.{name}.ignore_resources", pool.ignore_resources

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
        queue, thinking = self.scheduler.arrivals, self._think_time
        if thinking:
            jobs = thinking.independent(jobs, delivery(queue))
        clock.spawn(job_to_queue_scheduler(jobs, queue, close=not thinking))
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
        end = self._progress.settle(ended_by)
        self.scheduler.finish_run(end)
        if self._think_time:
            self._think_time.finish_run(end)
        if context.connection is not None:
            context.connection.finish_run(end)
        if recorder.open:
            explain_unfinished(context, self.scheduler, ended_by, end)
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
        settings = self.scenario.results
        return collect(
            context, self.pools, settings, end, resources, heading, self.scenario.to_toml()
        )


def run(
    scenario: Scenario | str | os.PathLike[str] | None = None,
    *,
    scheduler: str | registry.SchedulerFactory | None = None,
    monitors: Iterable[Monitor] = (),
    processes: Iterable[ProcessFunction] = (),
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    **flags: Any,
) -> Result:
    """`lapis-sim run`, from Python. The `flags` are those of `Scenario.build`."""
    name, factory = (scheduler, None) if isinstance(scheduler, str) else (None, scheduler)
    if factory is not None:
        name = registry.name_of(factory)
    built = Scenario.build(scenario, scheduler=name, **flags)
    simulator = Simulator(built, scheduler=factory, monitors=monitors, processes=processes)
    return simulator.run(out, overwrite)
