"""What happened in a run, kept in columns with a row for each job of the trace."""

from array import array
from collections.abc import Sequence
from math import nan
from typing import Any, NamedTuple

import msgspec

from lapis_sim.engine.clock import Clock
from lapis_sim.model.assumptions import Assumptions
from lapis_sim.model.job import UNFINISHED
from lapis_sim.model.resources import Resources
from lapis_sim.model.trace import missing
from lapis_sim.running.listener import Listener

#: A table of results: columns of equal length, by name
Columns = dict[str, Sequence[Any]]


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
    share: Resources


class Hold(msgspec.Struct):
    row: int
    start: float
    end: float
    reason: str


class DroneLife(msgspec.Struct):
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
        self.listeners: list[Listener] = []
        self.start = missing(jobs)
        self.finish = missing(jobs)
        self.state: list[str] = [UNFINISHED] * jobs
        self.reason = [""] * jobs
        self.drone: list[Any] = [None] * jobs
        self.attempts: list[Attempt] = []
        self.holds: list[Hold] = []
        #: When each job was removed that was not running, by its row
        self.removals: dict[int, float] = {}
        self._fillers: dict[str, float] = {}
        self.allocations: list[Allocation] = []
        self.drones: dict[Any, DroneLife] = {}
        #: What parts of the model add to `jobs.csv`, the result folder and the summary
        self.job_columns: dict[str, array[float]] = {}
        self.tables: dict[str, Columns] = {}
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

    def add_column(self, name: str, filler: float = nan) -> "array[float]":
        """A column for `jobs.csv`."""
        self._fillers[name] = filler
        return self.job_columns.setdefault(name, array("d", [filler]) * len(self.state))

    def add_job(self) -> None:
        """The trace has gained a row."""
        self.open += 1
        self.start.append(nan)
        self.finish.append(nan)
        self.state.append(UNFINISHED)
        self.reason.append("")
        self.drone.append(None)
        for name, column in self.job_columns.items():
            column.append(self._fillers.get(name, nan))

    def drone_requested(self, drone: Any) -> None:
        self.drones[drone] = DroneLife(drone, self._clock.time)

    def drone_up(self, drone: Any) -> None:
        self.drones[drone].up = self._clock.time
        for listener in self.listeners:
            listener.drone_registered(drone)

    def drone_down(self, drone: Any, reason: str) -> None:
        life = self.drones[drone]
        life.down = self.last_shutdown = self._clock.time
        life.reason = reason
        for listener in self.listeners if life.up >= 0 else ():
            listener.drone_unregistered(drone)

    def parameter_changed(self, parameter: str, old: float, new: float, cause: str) -> None:
        change = {"parameter": parameter, "old": float(old), "new": float(new), "cause": cause}
        self.add_row("adaptations", time=self._clock.time, **change)
        for listener in self.listeners:
            listener.parameter_changed(parameter, new, cause)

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
