"""The drones as Slurm's nodes: in their order, with what runs on them and until when."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterable
from itertools import compress, count
from math import inf
from operator import itemgetter
from typing import Any, Protocol

from lapis_sim.model.resources import Resources
from lapis_sim.pools.drone import Drone
from lapis_sim.support.errors import InputError


class Holder(Protocol):
    """A running job."""

    #: When its limit is over
    end: float
    mask: int
    shares: dict[int, Resources]


#: A running job's end, its share of one node, and the job
Holding = tuple[float, Resources, Any]
_END = itemgetter(0)


class Area:
    """The nodes that meet a condition, whether they are up or not."""

    __slots__ = ("_admits", "mask", "nodes", "slowest")

    def __init__(self, admits: Callable[[Drone], bool]) -> None:
        self._admits = admits
        self.mask = 0
        self.nodes: set[int] = set()
        self.slowest = inf

    def review(self, node: int, drone: Drone) -> None:
        if self._admits(drone):
            self.mask |= 1 << node
            self.nodes.add(node)
            self.slowest = min(self.slowest, drone.speed)
        elif node in self.nodes:
            self.mask ^= 1 << node
            self.nodes.remove(node)


class Nodes:
    """:param allocates: what jobs get whole, as `Site.allocates` has it"""

    def __init__(self, allocates: str) -> None:
        self._unit_name = f"cpus_per_{allocates}"
        self.drones: list[Drone] = []
        self.places: dict[Drone, int] = {}
        self.bits: list[int] = []
        #: For each node, its CPUs, and how many of them go together
        self.sizes: list[int] = []
        self.units: list[int] = []
        #: For each node, in order of their ends
        self.holdings: list[list[Holding]] = []
        self.up = 0
        #: The nodes of each weight, the lightest first
        self.tiers: list[int] = []
        #: Rises whenever a node gets another drone
        self.generation = 0
        self._weights: dict[float, int] = {}
        self._areas: list[Area] = []
        self.by_name: dict[str, int] = {}
        self._vacant: dict[int, None] = {}
        #: The nodes that changed, in turn, and how many earlier changes were forgotten
        self._changes: list[int] = []
        self._forgotten = 0
        #: The number of all changes
        self.version = 0
        #: The running jobs' ends in order, their nodes, and they themselves
        self.ends: list[float] = []
        self._masks: list[int] = []
        self._holders: list[Holder] = []

    def area(self, admits: Callable[[Drone], bool]) -> Area:
        self._areas.append(area := Area(admits))
        for node, drone in enumerate(self.drones):
            area.review(node, drone)
        return area

    def add(self, drone: Drone) -> int:
        """A drone that was booted again is the node that it was."""
        if drone in self.places:
            return self.places[drone]
        known = [self.by_name[drone.machine]] if drone.machine in self.by_name else []
        free = (n for n in (*known, *self._vacant) if not (self.holdings[n] or self.up >> n & 1))
        if (node := next(free, None)) is None:
            node = len(self.drones)
            self.drones.append(drone)
            self.bits.append(1 << node)
            self.sizes.append(0)
            self.units.append(1)
            self.holdings.append([])
        else:
            self._vacant.pop(node, None)
            self.by_name.pop(self.drones[node].machine, None)
            del self.places[self.drones[node]]
        self.drones[node], self.places[drone], self.by_name[drone.machine] = drone, node, node
        self.sizes[node] = drone.cores
        self.units[node] = max(int(_number(drone, self._unit_name)), 1)
        self._weigh(node, _number(drone, "weight"))
        for area in self._areas:
            area.review(node, drone)
        self.generation += 1
        self.changed(drone)
        return node

    def _weigh(self, node: int, weight: float) -> None:
        bit = self.bits[node]
        self._weights = {each: mask & ~bit for each, mask in self._weights.items()}
        self._weights[weight] = self._weights.get(weight, 0) | bit
        self.tiers = [mask for _, mask in sorted(self._weights.items()) if mask]

    def register(self, drone: Drone) -> None:
        node = self.add(drone)
        self._vacant.pop(node, None)
        self.up |= 1 << node
        self.changed(drone)

    def unregister(self, drone: Drone) -> None:
        node = self.places[drone]
        self.up &= ~(1 << node)
        if drone.replacement is None:
            self._vacant[node] = None

    def changed(self, drone: Drone) -> None:
        self._changes.append(self.places[drone])
        self.version += 1

    def changes_since(self, version: int) -> tuple[set[int] | None, int]:
        """The nodes that changed, or None if any may have; and the present version."""
        changes, first = self._changes, version - self._forgotten
        changed = set(changes[first:]) if first >= 0 else None
        if len(changes) > (kept := 4 * len(self.drones)) + 10_000:
            self._forgotten = self.version - kept
            del changes[:-kept]
        return changed, self.version

    def occupy(self, holder: Holder) -> None:
        for node, share in holder.shares.items():
            insort(self.holdings[node], (holder.end, share, holder), key=_END)
        place = bisect_right(self.ends, holder.end)
        self.ends.insert(place, holder.end)
        self._masks.insert(place, holder.mask)
        self._holders.insert(place, holder)

    def vacate(self, holder: Holder) -> None:
        for node, share in holder.shares.items():
            self.holdings[node].remove((holder.end, share, holder))
        place = self._holders.index(holder, bisect_left(self.ends, holder.end))
        del self.ends[place], self._masks[place], self._holders[place]

    def move_end(self, holder: Holder, end: float) -> None:
        self.vacate(holder)
        holder.end = end
        self.occupy(holder)
        for node in holder.shares:
            self.changed(self.drones[node])

    def next_on(self, mask: int, first: int) -> int | None:
        """The place in `ends` of the first job on these nodes, from that place on."""
        return self._first_on(mask, range(first, len(self.ends)))

    def tied_after(self, place: int) -> list[Holder]:
        return self._holders[place + 1 : bisect_right(self.ends, self.ends[place], place)]

    def last_end(self, node: int) -> float:
        holdings = self.holdings[node]
        return holdings[-1][0] if holdings else -inf

    def last_on(self, mask: int) -> int | None:
        return self._first_on(mask, range(len(self.ends) - 1, -1, -1))

    def _first_on(self, mask: int, places: range) -> int | None:
        return next(compress(places, map(mask.__and__, map(self._masks.__getitem__, places))), None)

    def busy(self) -> int:
        return sum(compress(self.bits, self.holdings))

    def holders(self, nodes: Iterable[int]) -> list[Any]:
        return list({holder: None for node in nodes for _, _, holder in self.holdings[node]})

    def where(self, holds: Callable[[Any], bool]) -> int:
        """The nodes that have such a job."""
        busy = compress(count(), self.holdings)
        return sum(self.bits[n] for n in busy if any(holds(each[2]) for each in self.holdings[n]))


def _number(drone: Drone, attribute: str) -> float:
    value = drone.attributes.get(attribute)
    if value is not None and not isinstance(value, int | float):
        raise InputError(f"drone {drone.name}: the {attribute} {value!r} is not a number")
    return 1 if value is None else value
