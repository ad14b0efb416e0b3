"""Builds the parts of a run from a scenario, and takes what Python code adds to them."""

import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any

import msgspec

from lapis_sim.engine.clock import Process
from lapis_sim.engine.events import Event
from lapis_sim.engine.streams import RandomStreams
from lapis_sim.formats.job_records import TraceFile
from lapis_sim.formats.pool_files import Configure
from lapis_sim.formats.trace_files import open_traces
from lapis_sim.formats.traces import TraceCache
from lapis_sim.model.assumptions import Assumptions
from lapis_sim.model.trace import Trace
from lapis_sim.parts.gates.following import follow_record
from lapis_sim.pools.building import read_machines
from lapis_sim.pools.drone import Drone
from lapis_sim.pools.fleet import Controller, Fleet
from lapis_sim.pools.group import PoolGroup
from lapis_sim.pools.pool import Pool, StaticPool
from lapis_sim.recording.collect import check_settings
from lapis_sim.recording.notes import count_unused_input
from lapis_sim.running.context import Context
from lapis_sim.running.monitor import Monitor
from lapis_sim.running.progress import Progress
from lapis_sim.scenario import FUNCTION_KEYS, Scenario, build_with_findings, normal_path
from lapis_sim.scheduling import registry
from lapis_sim.scheduling.base import JobScheduler
from lapis_sim.scheduling.busy_start import BusyStart
from lapis_sim.scheduling.hooks import own_hooks
from lapis_sim.scheduling.slurm import in_scenario
from lapis_sim.settings import plugins
from lapis_sim.settings.functions import Function, label_of
from lapis_sim.support.errors import InputError, suggest
from lapis_sim.support.process_state import rare_collections
from lapis_sim.workload.feeder import named_requests
from lapis_sim.workload.selection import load_trace
from lapis_sim.workload.settings import Workload

if TYPE_CHECKING:
    from lapis_sim.exports.findings import Findings
    from lapis_sim.running.events import Events, ScheduledEvent
    from lapis_sim.scheduling.slurm.site_files import SiteFiles

#: An `async def` that takes the simulator
ProcessFunction = Callable[[Any], Process]


def take_functions(flags: dict[str, Any]) -> dict[str, Function]:
    """Those among the `settings`, by their keys. A scenario holds only their labels."""
    given = flags.get("settings") or {}
    found = {k: v for k, v in given.items() if callable(v) and normal_path(k) in FUNCTION_KEYS}
    if found:
        flags["settings"] = {**given, **{key: label_of(each) for key, each in found.items()}}
    return {normal_path(key): function for key, function in found.items()}


class Setup:
    """A `Simulator` before it runs."""

    def __init__(
        self,
        scenario: Scenario | str | os.PathLike[str] | None = None,
        *,
        scheduler: str | registry.SchedulerFactory | JobScheduler | None = None,
        monitors: Iterable[Monitor] = (),
        processes: Iterable[ProcessFunction] = (),
        traces: TraceCache | None = None,
        findings: "Findings | None" = None,
        **flags: Any,
    ) -> None:
        if isinstance(scheduler, str):
            flags["scheduler"], scheduler = scheduler, None
        self._functions = take_functions(flags)
        if flags or not isinstance(scenario, Scenario):
            scenario, found = build_with_findings(scenario, **flags)
            findings = found or findings
        self.scenario = scenario = Scenario.from_dict(scenario.to_dict())
        self._findings = findings
        if not (scenario.workload.files or scenario.workload.snapshot):
            raise InputError("there are no jobs: give --jobs FILE, or workload.files in a scenario")
        self.trace_files = files = self._open_traces(scenario.workload)
        #: What Python code added to the run, which `scenario.toml` therefore lacks
        self._added: list[str] = []
        self._warnings: list[str] = []
        origin = self._take_snapshot() if scenario.workload.snapshot else ""
        self.scheduler = self._build_scheduler(scheduler, files[0].origin if files else origin)
        site_files: SiteFiles | None = getattr(self.scheduler, "site_files", None)
        configure = self._take_slurm_nodes(site_files)
        scenario, assumptions = self.scenario, Assumptions()
        pools, self._data = dict(scenario.pools), scenario.data
        if hasattr(self.scheduler, "build_grid") != (scenario.grid is not None):
            raise InputError("a [grid] table and the scheduler `grid` go together")
        if scenario.grid is None and any(each.is_of_data for each in scenario.reservations):
            raise InputError("reservations of storage or of a link need a [grid]")
        if scenario.grid is not None:
            from lapis_sim.grid.layout import lay_out

            random = RandomStreams(scenario.seed).stream("grid/topology")
            pools, self._data = lay_out(scenario.grid, pools, self._data, random)
        machines = read_machines(pools, assumptions, configure)
        if scenario.procs is not None and not all(pools[name].dynamic for name in machines):
            raise InputError("the machine comes from `procs` or from static pools, not from both")
        workload = scenario.workload
        if workload.as_submitted is None:
            as_submitted = self.scheduler.takes_submissions
            workload = msgspec.structs.replace(workload, as_submitted=as_submitted)
        with rare_collections():
            trace = self._load_trace(workload, traces)
        if site_files:
            site_files.read_date = in_scenario.date_reader(workload, trace)
        kill_over = tuple(name.lower() for name in scenario.workload.kill_over)
        self.context = Context(
            trace,
            scenario.seed,
            kill_over,
            scenario.monitor_interval,
            scenario.stall_horizon,
            tuple(name.lower() for name in scenario.workload.kill_overflow),
        )
        self.context.recorder.assumptions.add(assumptions)
        self.context.recorder.warnings += self._warnings
        self._late_submits = follow_record(
            self.context, scenario.workload, self.scheduler.remove_job, scenario.grid is not None
        )
        self._connect()
        self.scheduler.attach(self.context)
        if trace.past:
            if scenario.grid is not None:
                raise InputError(
                    "a grid reserves for each job when it comes, so it has no busy start"
                )
            BusyStart(self.scheduler)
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

    def _open_traces(self, workload: Workload) -> list[TraceFile]:
        return open_traces(workload.files, workload.columns)

    def _load_trace(self, workload: Workload, traces: TraceCache | None) -> Trace:
        return load_trace(self.trace_files, workload, RandomStreams(self.scenario.seed), traces)

    def _take_snapshot(self) -> str:
        """Its slots are the machine if nothing else is. Returns its batch system."""
        from lapis_sim.formats.snapshot_files import sort_snapshot

        scenario = self.scenario
        parts = sort_snapshot(scenario.workload.snapshot)
        if parts.slots and not (scenario.pools or scenario.procs or scenario.grid):
            self.scenario = Scenario.build(scenario, pool=parts.slots)
        return parts.origin

    def _connect(self) -> None:
        data = self._data
        if self.scenario.grid is not None:
            if data.connection:
                raise InputError("data.connection is not for a grid, which has grid.services")
            return
        if data.is_simulated:
            from lapis_sim.data.connection import Connection
            from lapis_sim.data.sites import Sites

            kills, sites = self.scenario.workload.overrun == "kill", Sites(data, self.context.clock)
            kind = Connection
            if data.connection:
                kind = plugins.load_subclass(
                    data.connection, "connection", kind, {}, "data.connection"
                )
                if own_hooks(kind, Connection) & {"cached_data", "site_attributes"}:
                    self.context.looks_up_by_hook = True
            self.context.connection = kind(self.context, sites, self.scenario.results.warmup, kills)
        elif keys := data.differing():
            raise InputError(f"data.{keys[0]} needs data.remote_throughput or data.links")

    def _add_scenario_event(self, event: Event) -> None:
        for name in event.set:
            if name not in (known := self.scheduler.parameters):
                raise InputError(f"events: the scheduler has no {name!r}; {suggest(name, known)}")
        call = plugins.load(event.call, "event") if event.call else lambda simulator: None

        @wraps(call)
        def act(simulator: Setup, /, *args: Any, **keywords: Any) -> object:
            for name, value in event.set.items():
                simulator.scheduler.tune(name, value, "event")
            return call(simulator, *args, **keywords)

        given = {key: getattr(event, key) for key in ("at", "every", "until", "priority", "name")}
        self.add_event(act, args=() if event.args is None else event.args, **given)

    def _build_scheduler(
        self, chosen: registry.SchedulerFactory | JobScheduler | None, origin: str
    ) -> JobScheduler:
        given = dict(self.scenario.scheduler)
        conf = None if given.get("config") else in_scenario.conf_among(self.scenario.pools.values())
        is_slurm = bool(in_scenario.slurm_files(given))
        usual = "slurm" if conf or is_slurm else registry.DEFAULTS[origin]
        name = given.pop("name", "grid" if self.scenario.grid else usual)
        of_machine: dict[str, Any] = {}
        if isinstance(chosen, JobScheduler):
            if given or hasattr(chosen, "context"):
                raise InputError("a ready scheduler serves one run, and takes no scenario settings")
            scheduler, settings, name = chosen, given, registry.name_of(type(chosen))
            self._added.append("the scheduler's settings")
        else:
            name = name if chosen is None else registry.name_of(chosen)
            factory = chosen or registry.find_scheduler(name)
            taken = registry.defaults_of(factory).keys()
            if taken >= set(in_scenario.LISTINGS):
                given |= {"config": (conf,)} if conf else {}
            elif is_slurm and (name in registry.BUILT_IN or "config" not in taken):
                of_machine["config"] = given.pop("config")
                given = {key: given[key] for key in given if key not in in_scenario.LISTINGS}
                self._warnings.append(f"`{name}` takes only the nodes from Slurm's configuration")
            lacking = set(self.scenario.filled_in) - taken
            given = {key: value for key, value in given.items() if key not in lacking}
            functions = {key.partition(".")[2]: each for key, each in self._functions.items()}
            scheduler, settings = registry.build_scheduler(factory, given | functions)
            settings |= {key: given[key] for key in functions}
            self._added += [f"the function scheduler.{k}" for k in functions if "<" in given[k]]
        unchosen = {*self.scenario.filled_in, *(settings.keys() - given.keys())}
        settings |= of_machine
        filled_in = {key for key in unchosen if settings.get(key) is not None}
        if "estimates" in given and len(complete := scheduler.estimator_settings) > 1:
            stated = given["estimates"] if isinstance(given["estimates"], dict) else {}
            settings["estimates"] = complete
            own = {f"estimates.{key}" for key in complete if key not in (*stated, "name")}
            filled_in |= own | {key for key in unchosen if key.startswith("estimates.")}
        self.scenario = msgspec.structs.replace(
            self.scenario, scheduler={"name": name, **settings}, filled_in=tuple(sorted(filled_in))
        )
        return scheduler

    def _take_slurm_nodes(self, site_files: "SiteFiles | None") -> Configure | None:
        """A Slurm configuration gives the machine if nothing else does, and bears on its nodes."""
        scenario = self.scenario
        if site_files:
            config = site_files.config
        elif paths := in_scenario.slurm_files(scenario.scheduler):
            config = in_scenario.read_files(paths)
        else:
            return None
        has_machine = scenario.pools or scenario.procs or scenario.grid
        if not has_machine and (file := in_scenario.node_file(config)):
            self.scenario = scenario.replace({"pools.slurm.file": file})
        return site_files.machine if site_files else config.with_nodes_of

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

    @cached_property
    def _events(self) -> "Events":
        from lapis_sim.running.events import Events

        return Events(self.context, lambda: self._progress.now, self)

    def add_event(
        self,
        action: Callable[..., object],
        at: float | str,
        every: float | str | None = None,
        *,
        until: float | str | None = None,
        priority: float = 0,
        args: Any = (),
        name: str = "",
    ) -> "ScheduledEvent":
        """Call `action(simulator, *args)` at a time, and again and again if `every` is given.

        :param until: after this time it happens no more
        :param priority: within an instant, the lowest goes first
        :param args: a list, or a dictionary of keywords
        :param name: by which `event` finds it
        """
        values = {"every": every, "until": until, "priority": priority, "args": args}
        return self._events.add(action, at, name, **values)

    def event(self, name: str) -> "ScheduledEvent":
        """The event of this name, from the scenario or from `add_event`."""
        return self._events.named(name)

    @property
    def events(self) -> "list[ScheduledEvent]":
        """Those that are still to come, in their order."""
        return self._events.coming()

    def add_monitor(self, monitor: Monitor) -> None:
        """Have the monitor told of every event of the run."""
        self._refuse_if_begun("a monitor")
        self.context.recorder.listeners.append(monitor)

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
        if self.scenario.workload.think_time:
            self.context.recorder.assumptions["jobs_with_dependencies_not_followed"] = 0
        if self.scenario.grid is not None:
            from lapis_sim.data.sites import Sites

            self.scheduler.build_grid(self.scenario.grid, Sites(self._data, self.context.clock))  # type: ignore[attr-defined]
        check_settings(self.context, self.scenario.results, resources)
        return resources

    def _named_resources(self) -> Iterable[tuple[str, Iterable[str]]]:
        yield "workload.kill_over", self.context.kill_over
        yield "workload.kill_overflow", self.scenario.workload.kill_overflow
        limits = self.scenario.limits
        for cap in (
            limits.per_user,
            limits.per_group,
            *limits.users.values(),
            *limits.groups.values(),
        ):
            yield "limits", cap.resources
        for name, pool in self.scenario.pools.items():
            yield f"pools.{name}.ignore_resources", pool.ignore_resources
