"""Amounts of all resources as fields of one whole number, so that one sum or test serves all."""

from collections.abc import Sequence
from math import inf
from typing import Any

from lapis_sim.model.job import Job
from lapis_sim.model.resources import Capacity, Resources
from lapis_sim.support.memo import Bounded, Memo

_BITS = 112
#: The top bit of a field of what is free. It is set unless the amount is negative.
_SIGN = 1 << _BITS - 1
#: More than all jobs could ask for
_UNLIMITED = _SIGN - 1


class Demand:
    """What a job asks of each of its drones. Jobs that ask the same share one.

    A *level* is what is free, packed.
    """

    __slots__ = ("_fields", "cores", "least", "most", "named", "piece", "signs", "smallest")

    def __init__(self, job: Job, shifts: dict[str, int]) -> None:
        self.piece = job.portion(1, job.pieces)
        #: The fewest and most pieces on a drone
        self.least, self.most = job.per_node if job.nodes > 1 else (1, job.pieces)
        amounts = self.piece.as_dict()
        self._fields = [
            (at, int(amounts[name])) for name, at in shifts.items() if amounts.get(name)
        ]
        #: The fewest pieces: their cores and named resources, and all of them packed
        self.cores = self.least * self.piece.cores
        self.named = job.portion(self.least, job.pieces).named
        self.smallest = self.least * sum([amount << at for at, amount in self._fields])
        #: They fit if `level - smallest` has all of these bits
        self.signs = sum([_SIGN << at for at, _ in self._fields])

    def room(self, level: int) -> int:
        """How many pieces it could use of that."""
        if (level - self.smallest) & self.signs != self.signs:
            return 0
        room = self.most
        if room > self.least:
            for at, amount in self._fields:
                if (count := (level >> at & _UNLIMITED) // amount) < room:
                    room = count
        return room


class Packing:
    """For these resources. Others are not counted."""

    def __init__(self, resources: Sequence[str]) -> None:
        self._shifts = {name: place * _BITS for place, name in enumerate(resources)}
        self._packed: Memo[tuple[Any, ...], int] = Memo(self._pack, 1 << 12)
        self._demands: Bounded[tuple[Any, ...], Demand] = Bounded(1 << 12)

    def idle(self, drone: Capacity) -> int:
        """The level of a drone without jobs."""
        free = Capacity(drone.total, drone.ignored).free
        return sum(
            _SIGN + int(min(free.get(name, 0), _UNLIMITED)) << at
            for name, at in self._shifts.items()
        )

    def pack(self, share: Resources) -> int:
        return self._packed[share.cores, share.memory, share.disk, share.named]

    def _pack(self, key: tuple[Any, ...]) -> int:
        amounts = Resources(*key).as_dict()
        return sum([int(amounts.get(name, 0)) << at for name, at in self._shifts.items()])

    def memory_beside(self, demand: Demand, level: int) -> float:
        """The memory that is free, if all else that the demand needs is; or else -inf."""
        at = self._shifts.get("memory")
        if at is None:
            return inf if demand.room(level) else -inf
        if not demand.room(level | _SIGN + _UNLIMITED << at):
            return -inf
        return level >> at & _UNLIMITED

    def demand(self, job: Job) -> Demand:
        key = job.cores, job.memory, job.disk, job.named, job.pieces, job.nodes, job.per_node
        return self._demands.get(key) or self._demands.remember(key, Demand(job, self._shifts))
