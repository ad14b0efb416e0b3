"""A workload in columns, which stays small where a job object for each record would not."""

from array import array
from collections.abc import Callable, Iterable, Mapping, MutableSequence, Sequence
from copy import copy
from math import inf, isnan, nan
from pathlib import Path
from struct import pack
from sys import intern
from typing import Any, NamedTuple

from lapis_sim.model.assumptions import Assumptions
from lapis_sim.model.files import Inputs
from lapis_sim.model.flows import Flows, Member, Place, RecordedHold
from lapis_sim.support.values import Value


class Skipped(NamedTuple):
    """An input record that is not simulated."""

    file: str
    line: int
    job_id: str
    reason: str
    #: What the record says that it held
    core_hours: float = 0.0


class StatedUsage(NamedTuple):
    """A snapshot's output of condor_userprio or sshare."""

    path: Path
    #: The snapshot's Unix time, and its batch system
    time: float
    origin: str


#: The exports of one snapshot may lie so many seconds apart
ONE_MOMENT = 600.0
#: The scheduler that applies it takes this assumption back
USAGE_NOT_APPLIED = "snapshot_usage_not_applied"


def missing(length: int) -> "array[float]":
    """A column of numbers of which none is known."""
    return array("d", [nan]) * length


def _filler(name: str, length: int) -> "array[float]":
    is_request = name in ("memory", "disk", "assumed") or name.startswith("request:")
    return array("d", [0.0]) * length if is_request else missing(length)


class Trace:
    """Jobs in order of submission, one row each.

    `numbers` holds these columns, with NaN where a value is not known:

    - `submit`, `runtime`, `limit`, `cpu_time` and `recorded_wait`, in seconds
    - `cores`, `memory`, `disk` (bytes) and `request:NAME` for named resources, or else zero
    - `used:memory`, `used:disk` and `used:NAME`
    - `deadline`, in seconds after the submit
    - `output`: the bytes that the job writes
    - `pieces`: into how many equal parts the job may be split to span drones
    - `nodes`: on how many drones it must run
    - `begin`: for so many seconds after the submit it is held
    - `held_as_recorded`: the same, for a dependency on a job that is not in the run
    - `recorded_hold`: the same, where nothing in the record tells why it became eligible so late
    - `array`, `throttle`: a number that the tasks of an array share, and how many may wait or run
    - `heterogeneous`: a number that the parts of such a job share
    - `requeue_delay`: it is held for so long after the end of the attempt before it
    - `still_pending`: 1 if its `removal` is only the end of the record
    - `removal`, `recorded_end`: so many seconds after the submit it was removed, or left the queue
    - `last_hold`: from then on a removed job was held, as far as its own record shows
    - `holds`: how often it was held
    - `queued_before`: it had been in the queue for so long when it became free to start
    - `recorded_submit`: the Unix time, in a trace with workflows
    - `failed`: 1 if the record shows that
    - `hosts`: on how many slots a parallel job of HTCondor holds its request
    - `lost_time`: the seconds of recorded attempts that are not simulated
    - `first_start`, `first_end`: Unix times, with all but the last attempt taken as one
    - `suspended`: the seconds between its start and its end in which it did not run
    - `assumed`: a bit for each of `assumed_names` that holds for the job
    - `jobprio`, `clusterid` and the other numbers by which HTCondor orders jobs
    - `recorded_arrival`, `recorded_start`: Unix times, for a busy start
    - `open`: 1 if it had not ended when the record was written
    - `queued`: with `open`, the Unix time of the submit itself; `unmade`: 1 if a factory owes it
    - `waited_before`, `ran_before`: for how long, at a busy start; such a job's submit is negative
    - `copy`: which copy of its original it is, from 1; the label `copy_of` has that one's id
    - `file`, `record` and `line`: where the job came from
    """

    def __init__(self) -> None:
        self.ids: list[str] = []
        self.owners: list[str] = []
        self.inputs: list[Inputs] = []
        #: The rows of the jobs whose limit is only their run time, since they had none
        self.without_limit: set[int] = set()
        #: For each row whose limit was raised to its run time, the limit that it stated
        self.stated_limits: dict[int, float] = {}
        self.numbers: dict[str, array[float]] = {}
        #: Text where any job has it: `partition`, `features`, `group`, `reservation`, `after`
        #: for dependencies, Slurm's `raw_id`, `qos` and `submission`, and a DAG node's `workflow`
        self.labels: dict[str, list[str]] = {}
        #: The records of DAGs and job factories, skipped ones too, and the steps made of them
        self.members: dict[Place, Member] = {}
        self.flows: Flows | None = None
        self.holds: dict[Place, list[RecordedHold]] = {}
        self.files: list[Path] = []
        self.skipped: list[Skipped] = []
        self.assumed_names: list[str] = []
        self.assumptions = Assumptions()
        self.warnings: list[str] = []
        #: What the summary is to say of how the trace was changed
        self.figures: dict[str, Any] = {}
        #: The attributes that tell how a job turned out, and that expressions therefore lack
        self.outcomes: set[str] = set()
        #: Outcomes that expressions may see, and that get a warning once one of them does
        self.revealed: set[str] = set()
        #: While a predictor is asked: whether it must not see an attribute of an unended job
        self.hides: Callable[[str], bool] | None = None
        #: In a run: gives an attribute of a job or drone as the scheduler's expressions see it
        self.ad_value: Any = None
        #: The Unix time at which the clock reads zero
        self.epoch = 0.0
        #: The recorded Unix time that became `workload.start`, and the zone of dates without one
        self.origin = 0.0
        self.timezone: str | None = None
        #: The Unix time from which the first file counts its seconds
        self.own_zero = 0.0
        #: The Unix time of the snapshot, if there is one
        self.known_until = nan
        self.stated_usage: StatedUsage | None = None
        #: With a busy start, the `Past`; and the seconds up to `workload.before`
        self.past: Any = None
        self.span = inf
        #: Whether every file holds whole ClassAds, and not chosen columns
        self.real_ads = False
        #: The lower-case names of all columns and attributes in the files
        self.attribute_names: set[str] = set()
        #: Reads attributes from the files: only those that a run asks for are kept in memory
        self.read_attributes: Callable[[Trace, list[str]], dict[str, list[Value]]] | None = None
        #: The attributes of the jobs that were submitted during the run, by row
        self.added: dict[int, dict[str, Value]] = {}
        self._attributes: dict[str, list[Value]] = {}

    def __len__(self) -> int:
        return len(self.ids)

    def copy(self) -> "Trace":
        """One that a run may change without touching this."""
        twin = Trace()
        vars(twin).update({name: copy(value) for name, value in vars(self).items()})
        twin.numbers = {name: column[:] for name, column in self.numbers.items()}
        twin.labels = {name: column[:] for name, column in self.labels.items()}
        return twin

    def subset(self, rows: Sequence[int]) -> "Trace":
        """A copy with these rows alone, in this order, and with no skipped records."""
        twin = Trace()
        by_row = ("ids", "owners", "inputs", "numbers", "labels", "_attributes")
        for name, value in vars(self).items():
            if name != "skipped":
                setattr(twin, name, value if name in (*by_row, "past") else copy(value))
        twin.take(rows)
        return twin

    def column(self, name: str) -> "array[float]":
        return self.numbers[name] if name in self.numbers else _filler(name, len(self))

    def places(self) -> list[Place]:
        """Where each job's record is. That stays the same when rows are dropped or sorted."""
        files, records = (map(int, self.column(name)) for name in ("file", "record"))
        return list(zip(files, records, strict=True))

    def load_attributes(self, names: Iterable[str]) -> None:
        """Fetch several attributes in one reading of the files."""
        wanted = sorted(self.attribute_names.intersection(names).difference(self._attributes))
        if wanted and self.read_attributes:
            for name, column in self.read_attributes(self, wanted).items():
                self._attributes[name] = column
                for row, values in self.added.items():
                    column[row] = values.get(name)

    def add_attributes(self, row: int, values: dict[str, Value]) -> None:
        """For the last row, which no file has."""
        self.added[row] = values
        self.attribute_names.update(values)
        for name, column in self._attributes.items():
            column.append(values.get(name))

    def number(self, name: str, row: int) -> float:
        return self.numbers[name][row] if name in self.numbers else nan

    def attribute(self, name: str) -> list[Value] | None:
        """A column of the files, by its lower-case name, or None if no record has it."""
        if name not in self._attributes:
            self.load_attributes([name])
        return self._attributes.get(name)

    def extend(
        self,
        ids: Iterable[str],
        owners: Iterable[str],
        inputs: Iterable[Inputs],
        numbers: Mapping[str, Sequence[float]],
        labels: Mapping[str, Sequence[str]] = {},
    ) -> None:
        before = len(self)
        self.ids.extend(ids)
        self.owners.extend(owners)
        self.inputs.extend(inputs)
        for name, values in numbers.items():
            if name not in self.numbers:
                self.numbers[name] = _filler(name, before)
            self.numbers[name].frombytes(pack(f"{len(values)}d", *values))
        for name, column in self.numbers.items():
            column.extend(_filler(name, len(self) - len(column)))
        for name, texts in labels.items():
            if name in self.labels or any(texts):
                self.labels.setdefault(name, [""] * before).extend(map(intern, texts))
        for texts in self.labels.values():
            texts.extend([""] * (len(self) - len(texts)))

    def drop(self, rows: Iterable[int]) -> None:
        """Remove rows near the end, before any attribute is loaded."""
        columns: list[MutableSequence[Any]] = [
            self.ids,
            self.owners,
            self.inputs,
            *self.numbers.values(),
            *self.labels.values(),
        ]
        backward = sorted(rows, reverse=True)
        for column in columns:
            for row in backward:
                del column[row]

    def take(self, rows: Sequence[int]) -> None:
        """Keep these rows, in this order."""

        def picked(column: MutableSequence[Any]) -> list[Any]:
            return list(map(column.__getitem__, rows))

        self.ids, self.owners, self.inputs = (
            picked(self.ids),
            picked(self.owners),
            picked(self.inputs),
        )
        self.numbers = {name: array("d", picked(old)) for name, old in self.numbers.items()}
        self.labels = {name: picked(old) for name, old in self.labels.items()}
        self._attributes = {name: picked(old) for name, old in self._attributes.items()}

    def skip(self, rows: Iterable[int], reason: str) -> None:
        """Report these rows as not simulated; `take` removes them."""
        file, line = self.column("file"), self.column("line")
        paths = list(map(str, self.files))
        self.skipped.extend(
            Skipped(paths[int(file[row])], int(line[row]), self.ids[row], reason, self.work(row))
            for row in rows
        )

    def leave_out(self, reasons: Mapping[int, str]) -> None:
        """Report these rows as not simulated, and remove them."""
        for row, reason in sorted(reasons.items()):
            self.skip([row], reason)
        if reasons:
            self.take([row for row in range(len(self)) if row not in reasons])

    def enter(self, name: str, values: Mapping[int, float]) -> None:
        """Values by their rows. No column is made for nothing, so that its part costs nothing."""
        if name in self.numbers or not all(map(isnan, values.values())):
            column = self.numbers[name] = self.column(name)
            for row, value in values.items():
                column[row] = value

    def work(self, row: int) -> float:
        """In core-hours; 0 if the record does not say."""
        work = self.numbers["cores"][row] * self.numbers["runtime"][row] / 3600
        return work if 0 < work < inf else 0.0

    def marks(self, assumed: Mapping[str, Iterable[int]], length: int) -> list[float]:
        """The column `assumed`, from the places at which each assumption holds."""
        marks = [0] * length
        for name, places in assumed.items():
            bit = self._bit(name)
            for place in places:
                marks[place] |= bit
        return list(map(float, marks))

    def assume(self, name: str, rows: Iterable[int]) -> None:
        """Note that an assumption was made about these jobs."""
        marks = self.numbers["assumed"] = self.column("assumed")
        bit = self._bit(name)
        for row in rows:
            marks[row] = int(marks[row]) | bit

    def retract(self, name: str, rows: Iterable[int]) -> None:
        """The assumption does not hold for these jobs after all."""
        if name in self.assumed_names:
            marks, bit = self.numbers["assumed"], self._bit(name)
            for row in rows:
                marks[row] = int(marks[row]) & ~bit

    def _bit(self, name: str) -> int:
        if name not in self.assumed_names:
            self.assumed_names.append(name)
        return 1 << self.assumed_names.index(name)

    def assumed_sums(self, totals: Mapping[float, float]) -> Assumptions:
        """For each assumption the sum of the totals, which are by the values of `assumed`."""
        sums = Assumptions()
        for marks, total in totals.items():
            sums.add({name: total for name in self.assumed_names if int(marks) & self._bit(name)})
        return sums
