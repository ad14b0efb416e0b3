"""All that the pools could ever offer, to tell a job that must wait from one that can never run."""

from collections.abc import Hashable
from math import inf
from typing import Any

from lapis_sim.model.job import Job
from lapis_sim.model.resources import Capacity, describe


class Offer:
    def __init__(self) -> None:
        #: A drone of each sort, whether or not one is up, and how many there could be
        self.drones: list[Any] = []
        self.numbers: list[float] = []
        self._shapes: dict[Hashable, Capacity] = {}
        #: How many idle machines of each shape there could be
        self.counts: dict[Capacity, float] = {}
        # The shape that took the last job most likely takes the next.
        self._last_fit = Capacity({"cores": 1, "memory": 0, "disk": 0})
        self._last_fit.free_cores = 0

    def add(self, drone: Capacity, count: float = 1) -> None:
        """Announce `count` drones like this one."""
        if count:
            self.drones.append(drone)
            self.numbers.append(count)
            shape = self.shape_of(drone)
            self.counts[shape] = self.counts.get(shape, 0) + count

    def shape_of(self, drone: Capacity) -> Capacity:
        """An idle machine with the drone's resources."""
        key = (tuple(drone.total.items()), drone.ignored)
        if key not in self._shapes:
            self._shapes[key] = Capacity(drone.total, drone.ignored)
        return self._shapes[key]

    def largest(self, resource: str) -> float:
        """The most that one drone states of a resource."""
        return max((shape.total.get(resource, 0) for shape in self.counts), default=0)

    @property
    def named(self) -> set[str]:
        """The named resources that some drone states or ignores."""
        return {name for shape in self.counts for name in shape.free_named}

    def refusal(self, job: Job) -> str | None:
        """Why the job could not run even on idle pools, or None if it could."""
        if self._last_fit.has_room(job):
            return None
        for shape in self.counts:
            if shape.has_room(job):
                self._last_fit = shape
                return None
        if job.pieces == 1:
            return self._too_large(job)
        piece = job.piece
        rooms = ((shape.count_of(piece), count) for shape, count in self.counts.items())
        room = sum(each * count for each, count in rooms if each)
        if room >= job.pieces:
            return None
        return f"needs {job.cores} cores; the pools have room for {room * piece.cores:.0f} of them"

    def _too_large(self, job: Job) -> str:
        wanted = job.as_dict()
        most = {
            name: max((shape.free.get(name, 0) for shape in self.counts), default=0)
            for name in wanted
        }
        if short := [name for name in wanted if wanted[name] > most[name]]:
            return (
                f"needs {describe({name: wanted[name] for name in short})}; "
                f"no drone has more than {describe({name: most[name] for name in short})}"
            )
        counted = {name: amount for name, amount in wanted.items() if amount and most[name] < inf}
        return f"needs {describe(counted)}; no drone has all of that at once"
