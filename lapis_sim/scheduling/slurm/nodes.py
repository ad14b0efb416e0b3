"""The drones as Slurm's nodes: in their order, with what runs on them and until when."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterable
from itertools import accumulate, compress, count
from math import inf
from operator import itemgetter, or_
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
END = itemgetter(0)


class Area:
    """The nodes that meet a condition, whether they are up or not."""

    __slots__ = ("_admits", "ends", "mask", "nodes", "slowest")

    def __init__(self, admits: Callable[[Drone], bool]) -> None:
        self._admits = admits
        self.mask = 0
        self.nodes: set[int] = set()
        self.slowest = inf
        self.ends: Ends | None = None

    def review(self, node: int, drone: Drone) -> None:
        if self._admits(drone):
            self.mask |= 1 << node
            self.nodes.add(node)
            self.slowest = min(self.slowest, drone.speed)
        elif node in self.nodes:
            self.mask ^= 1 << node
            self.nodes.remove(node)


class Ends:
    """The running jobs of an area, in order of their ends. A node changes areas only when idle."""

    __slots__ = ("_area", "_until", "holders", "masks", "times")

    def __init__(self, area: Area) -> None:
        self._area = area
        self.holders: list[Holder] = []
        self.masks: list[int] = []
        self.times: list[float] = []
        #: The nodes of the first 0, 1, 2 ... jobs, as far as that has been asked
        self._until = [0]

    def add(self, holder: Holder) -> None:
        if holder.mask & self._area.mask:
            place = bisect_right(self.times, holder.end)
            self.times.insert(place, holder.end)
            self.masks.insert(place, holder.mask)
            self.holders.insert(place, holder)
            del self._until[place + 1 :]

    def remove(self, holder: Holder) -> None:
        if holder.mask & self._area.mask:
            place = self.holders.index(holder, bisect_left(self.times, holder.end))
            del self.times[place], self.masks[place], self.holders[place], self._until[place + 1 :]

    def after(self, holder: Holder) -> float:
        """The end of the next job."""
        place = self.holders.index(holder, bisect_left(self.times, holder.end)) + 1
        return self.times[place] if place < len(self.times) else inf

    def first_on(self, mask: int) -> int:
        """The place of the first job on these nodes; else that past the end."""
        until = self._until
        while not until[-1] & mask and (known := len(until) - 1) < len(self.masks):
            until[known:] = accumulate(self.masks[known : 2 * known + 8], or_, initial=until[-1])
        return bisect_left(until, 1, key=mask.__and__) - 1

    def next_on(self, mask: int, place: int) -> int:
        """The same from that place on."""
        masks = self.masks
        for found in range(place, len(masks)):
            if masks[found] & mask:
                return found
        return len(masks)

    def last_on(self, mask: int, place: int) -> int:
        """The same backwards; else -1."""
        masks = self.masks
        for found in range(place, -1, -1):
            if masks[found] & mask:
                return found
        return -1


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
        self._ends: list[Ends] = []
        self.everywhere = self.area(lambda _: True)
        self.ends = self.ends_in(self.everywhere)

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
            insort(self.holdings[node], (holder.end, share, holder), key=END)
        for ends in self._ends:
            ends.add(holder)

    def vacate(self, holder: Holder) -> None:
        for node, share in holder.shares.items():
            self.holdings[node].remove((holder.end, share, holder))
        for ends in self._ends:
            ends.remove(holder)

    def move_end(self, holder: Holder, end: float) -> None:
        self.vacate(holder)
        holder.end = end
        self.occupy(holder)
        for node in holder.shares:
            self.changed(self.drones[node])

    def ends_in(self, area: Area) -> Ends:
        """Those of all nodes will do for an area that has most of them."""
        if area.ends is None and self._ends and 2 * len(area.nodes) > len(self.drones):
            area.ends = self._ends[0]
        elif area.ends is None:
            self._ends.append(ends := Ends(area))
            area.ends = ends
            for holder in self._ends[0].holders[:]:
                ends.add(holder)
        return area.ends

    def last_end(self, node: int) -> float:
        holdings = self.holdings[node]
        return holdings[-1][0] if holdings else -inf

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
