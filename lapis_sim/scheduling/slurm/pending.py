"""The waiting jobs, in the order in which Slurm tries them."""

from bisect import insort
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cmp_to_key
from operator import attrgetter

from lapis_sim.model.job import Job
from lapis_sim.parts.limits import Needs
from lapis_sim.scheduling.slurm.demands import Demand
from lapis_sim.scheduling.slurm.fair_share import Branch
from lapis_sim.scheduling.slurm.limits import Rules
from lapis_sim.scheduling.slurm.nodes import Area
from lapis_sim.scheduling.slurm.site import Partition, Qos

_KEY = attrgetter("key")


@dataclass(slots=True, eq=False)
class Bunch:
    """Jobs that are alike and next to each other in every order: an array, or a loop of sbatch.

    What the first of them cannot do, none can.
    """

    #: All that they have in common
    likeness: Hashable
    #: One of them, which may have started
    sample: Job
    submit: float
    #: From when their age counts
    since: float
    #: The first job's, and the last one's
    row: int
    last_row: int
    is_array: bool
    #: The reservation that they name, if the site has it
    reservation: str
    #: For a part of a heterogeneous job, the rows of all its parts
    parts: tuple[int, ...]
    jobs: OrderedDict[Job, None] = field(default_factory=OrderedDict)
    entries: list["Entry"] = field(default_factory=list)
    #: Whether it is settled that the parts start together, or else apart
    is_judged: bool = False

    @property
    def first(self) -> Job:
        return next(iter(self.jobs))


@dataclass(slots=True, eq=False)
class Entry:
    """A bunch in one of its partitions."""

    bunch: Bunch
    partition: Partition
    #: All nodes of the partition
    whole: Area
    demand: Demand
    branch: Branch
    qos: Qos
    rules: Rules
    #: The time limit, and the time that is planned with
    limit: float
    estimate: float
    #: What must be left for a start: of the limits on TRES, and of licences
    needs: Needs = ()
    licences: Needs = ()
    #: Whether its nodes are closed to other users
    keeps_others_off: bool = False
    priority: int = 0
    key: tuple[bool, int, int, float, int] = (False, 0, 0, 0.0, 0)
    #: The terms of the priority that do not move, and whether whole nodes count in them
    fixed: float | None = None
    was_tried: bool = False

    @property
    def duration(self) -> float:
        """Of a plan: on the slowest node that it could get."""
        return self.estimate / self.demand.area.slowest


class Pending:
    """:param priority: of an entry, as of a calculation
    :param precedes: where jobs preempt, whether the first may preempt the second
    :param is_to_come: whether the job of a row has neither started nor ended
    """

    def __init__(
        self,
        priority: Callable[[Entry, int], int],
        precedes: Callable[[Entry, Entry], bool] | None,
        is_to_come: Callable[[int], bool],
    ) -> None:
        self._priority, self._precedes, self._is_to_come = priority, precedes, is_to_come
        self.bunches: dict[Job, Bunch] = {}
        #: How many entries have each
        self.demands: dict[Demand, int] = {}
        #: The parts of heterogeneous jobs, by their rows
        self.parts: dict[int, Bunch] = {}
        self._open: dict[Hashable, Bunch] = {}
        self._ordered: list[Entry] = []
        self._new: list[Entry] = []
        self._number: int | None = None
        self._has_empty = False

    def like(self, job: Job, likeness: Hashable) -> Bunch | None:
        """The bunch that the job can join."""
        bunch = self._open.get(likeness)
        follows = bunch and (
            job.row > bunch.last_row if bunch.is_array else job.row == bunch.last_row + 1
        )
        return bunch if follows else None

    def add(self, job: Job, bunch: Bunch) -> None:
        if not bunch.jobs:
            self._open[bunch.likeness] = bunch
            self._new += bunch.entries
            for entry in bunch.entries:
                self.demands[entry.demand] = self.demands.get(entry.demand, 0) + 1
            if bunch.parts:
                self.parts[job.row] = bunch
        bunch.jobs[job], bunch.last_row, self.bunches[job] = None, job.row, bunch

    def drop(self, job: Job) -> None:
        bunch = self.bunches.pop(job)
        del bunch.jobs[job]
        if bunch.jobs:
            return
        self._has_empty = True
        self.parts.pop(job.row, None)
        if self._open.get(bunch.likeness) is bunch:
            del self._open[bunch.likeness]
        for entry in bunch.entries:
            self.demands[entry.demand] -= 1
            if not self.demands[entry.demand]:
                del self.demands[entry.demand]

    def all_parts(self, bunch: Bunch) -> list[Entry]:
        """Of a heterogeneous job, once all wait that will ever do so."""
        waiting = [self.parts[row].entries[0] for row in bunch.parts if row in self.parts]
        return waiting if len(waiting) == sum(map(self._is_to_come, bunch.parts)) else []

    def in_order(self, number: int) -> list[Entry]:
        """With the priorities of that calculation. Starts leave the list as it is."""
        if self._has_empty:
            self._ordered = [entry for entry in self._ordered if entry.bunch.jobs]
            self._has_empty = False
        if number == self._number and not self._new:
            return self._ordered
        new, self._new = [entry for entry in self._new if entry.bunch.jobs], []
        ordered = self._ordered[:]
        for entry in new if number == self._number else ordered + new:
            bunch, entry.priority = entry.bunch, self._priority(entry, number)
            rank = not bunch.reservation, -entry.partition.tier, -entry.priority
            entry.key = (*rank, bunch.submit, bunch.row)
        if number == self._number and not self._precedes:
            for entry in new:
                insort(ordered, entry, key=_KEY)
        else:
            ordered = sorted(ordered + new, key=_KEY)
        if precedes := self._precedes:
            ordered = _preemptors_first(ordered, precedes)
        self._ordered, self._number = ordered, number
        return ordered


def _preemptors_first(
    entries: list[Entry], precedes: Callable[[Entry, Entry], bool]
) -> list[Entry]:
    def compare(one: Entry, other: Entry) -> int:
        by_key = (one.key > other.key) - (one.key < other.key)
        return precedes(other, one) - precedes(one, other) or by_key

    return sorted(entries, key=cmp_to_key(compare))
