"""What happened in a run, kept in columns with a row for each job of the trace."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from math import nan
from typing import Any, NamedTuple

from lapis_sim.engine.clock import Clock
from lapis_sim.model.assumptions import Assumptions
from lapis_sim.model.job import EVICTED, RUNNING, UNFINISHED, Job
from lapis_sim.model.trace import missing
from lapis_sim.running.monitor import Monitor

#: A table of results: columns of equal length, by name
Table = dict[str, Sequence[Any]]


class Attempt(NamedTuple):
    """A run of a job that was cut short, and that leaves the job's own row for the next."""

    row: int
    number: int
    start: float
    end: float
    drone: Any
    reason: str


class Allocation(NamedTuple):
    """The part of a spanning job that one drone held."""

    row: int
    attempt: int
    drone: Any
    pieces: int


@dataclass(slots=True)
class DroneLife:
    drone: Any
    requested: float
    up: float = nan
    down: float = nan
    reason: str = ""

    def paid_seconds(self, end: float) -> float:
        return max(min(end, self.down) - self.requested, 0.0)


class Recorder:
    def __init__(self, clock: Clock, jobs: int) -> None:
        self._clock = clock
        self.monitors: list[Monitor] = []
        self.start = missing(jobs)
        self.finish = missing(jobs)
        self.state: list[str] = [UNFINISHED] * jobs
        self.reason = [""] * jobs
        self.drone: list[Any] = [None] * jobs
        self.attempts: list[Attempt] = []
        self.allocations: list[Allocation] = []
        self.drones: dict[Any, DroneLife] = {}
        #: What parts of the model add to `jobs.csv`, the result folder and the summary
        self.job_columns: dict[str, array[float]] = {}
        self.tables: dict[str, Table] = {}
        self.figures: dict[str, Any] = {}
        self.assumptions = Assumptions()
        self.warnings: list[str] = []
        self.running = 0
        #: Jobs that were killed by what befell them, and not for their own recorded use
        self.lost = 0
        #: Jobs that have not reached a final state
        self.open = jobs
        #: When a job last arrived, started or ended
        self.last_activity = 0.0
        self.last_shutdown = 0.0

    def job_submitted(self, job: Job) -> None:
        self.last_activity = self._clock.time
        for monitor in self.monitors:
            monitor.job_submitted(job)

    def job_started(self, job: Job) -> None:
        job.state = RUNNING
        job.attempts += 1
        row = job.row
        job.start_time = self.start[row] = self.last_activity = self._clock.time
        self.drone[row] = job.drone
        self.running += 1
        for drone in job.spanned:
            pieces = drone.jobs[job].cores * job.pieces // job.cores
            self.allocations.append(Allocation(row, job.attempts, drone, pieces))
        for monitor in self.monitors:
            monitor.job_started(job)

    def job_ended(self, job: Job, state: str, reason: str = "") -> None:
        """The job stopped running, or will never run. Any state but EVICTED is final."""
        row, now = job.row, self._clock.time
        if job.state is RUNNING:
            self.running -= 1
            self.finish[row] = self.last_activity = now
        job.state = state
        if state is EVICTED:
            self.attempts.append(Attempt(row, job.attempts, job.start_time, now, job.drone, reason))
            self.start[row] = self.finish[row] = nan
            self.drone[row] = None
        else:
            self.state[row] = state
            self.reason[row] = reason
            self.open -= 1
            if not self.open:
                self._clock.pause()
        for monitor in self.monitors:
            monitor.job_ended(job)

    def drone_requested(self, drone: Any) -> None:
        self.drones[drone] = DroneLife(drone, self._clock.time)

    def drone_up(self, drone: Any) -> None:
        self.drones[drone].up = self._clock.time
        for monitor in self.monitors:
            monitor.drone_registered(drone)

    def drone_down(self, drone: Any, reason: str) -> None:
        life = self.drones[drone]
        life.down = self.last_shutdown = self._clock.time
        life.reason = reason
        for monitor in self.monitors if life.up >= 0 else ():
            monitor.drone_unregistered(drone)

    def parameter_changed(self, parameter: str, old: float, new: float, cause: str) -> None:
        change = {"parameter": parameter, "old": float(old), "new": float(new), "cause": cause}
        self.add_row("adaptations", time=self._clock.time, **change)
        for monitor in self.monitors:
            monitor.parameter_changed(parameter, new, cause)

    def add_row(self, table: str, **fields: Any) -> None:
        """Add a row to a table of your own, which becomes TABLE.csv in the result folder."""
        columns: Any = self.tables.get(table)
        if columns is None:
            if not table.isidentifier():
                raise ValueError(f"a table's name is letters, digits and _, not {table!r}")
            columns = self.tables[table] = {name: [] for name in fields}
        if columns.keys() != fields.keys():
            raise ValueError(f"rows of table {table!r} have the fields {', '.join(columns)}")
        for name, value in fields.items():
            columns[name].append(value)
