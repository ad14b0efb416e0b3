"""How many CPUs each node offers to one kind of job: now, and as running jobs end."""

from bisect import bisect_right
from collections.abc import Callable, Container, Sequence
from itertools import compress
from math import inf
from typing import Any, NamedTuple

from lapis_sim.model.resources import Named, Resources
from lapis_sim.model.submission import ALL_MEMORY
from lapis_sim.pools.drone import Drone
from lapis_sim.scheduling.slurm.masks import nodes_in
from lapis_sim.scheduling.slurm.nodes import END, Area, Holding, Nodes
from lapis_sim.scheduling.slurm.readiness import Readiness
from lapis_sim.scheduling.slurm.site import Partition


class NodeNeed(NamedTuple):
    """What a job needs of each of its nodes."""

    #: CPUs: the fewest, and those of one task
    least: int
    step: int
    memory_per_cpu: float
    memory: float
    disk: float
    gres: Named
    is_exclusive: bool
    #: The job's partition, if that may use only so many CPUs of a node
    capped: Partition | None


class Offers:
    """Both views follow the nodes' changes only when they are asked.

    :param gives_way: whether a running job counts as gone at once, since it can be preempted
    """

    __slots__ = ("_area", "_idle", "_nodes", "_seen", "cpus", "gives_way", "mask", "need", "ready")

    def __init__(
        self, nodes: Nodes, area: Area, need: NodeNeed, gives_way: Callable[[Any], bool] | None
    ) -> None:
        self._nodes, self._area, self.need, self.gives_way = nodes, area, need, gives_way
        #: As of the last `now()`: each node's offer, and the nodes that have one
        self.cpus: list[int] = []
        self.mask, self._seen = 0, -1
        #: When each node will have an offer
        self.ready = Readiness(nodes, area, self._ready_time)
        self._idle: tuple[int, int, list[int]] = -1, 0, []

    def offer(self, node: int, gone: Sequence[Holding] = ()) -> int:
        """The CPUs that the job could have of the node, if these shares were given back."""
        least, step, per_cpu, memory, disk, gres, is_exclusive, capped = self.need
        drone = self._nodes.drones[node]
        cpus, free_memory = drone.free_cores, drone.free_memory
        for _, share, _ in gone:
            cpus += share.cores
            free_memory += share.memory
        if memory == ALL_MEMORY:
            memory = drone.total.get("memory", 0.0)
        if free_memory < memory or (is_exclusive and cpus < drone.cores):
            return 0
        if (gres or disk) and not self._has_the_rest(node, gone):
            return 0
        unit = self._nodes.units[node]
        if capped:
            kept = (e for e in self._nodes.holdings[node] if e not in gone and cpus < drone.cores)
            held = sum(share.cores for _, share, job in kept if job.partition is capped)
            cpus = int(min(cpus, capped.max_cpus_per_node - held))
            cpus -= cpus % unit
        if per_cpu:
            if per_cpu * cpus > free_memory:
                cpus = int(free_memory / per_cpu) // unit * unit
            cpus -= cpus % step
        return cpus if cpus >= least else 0

    def idle(self) -> tuple[int, list[int]]:
        """The nodes that would have an offer if nothing ran, and those offers."""
        nodes = self._nodes
        if self._idle[0] != nodes.generation:
            cpus = [0] * len(nodes.drones)
            for node in self._area.nodes:
                cpus[node] = self.offer(node, [(inf, _taken(nodes.drones[node]), None)])
            self._idle = nodes.generation, sum(compress(nodes.bits, cpus)), cpus
        return self._idle[1], self._idle[2]

    def _has_the_rest(self, node: int, gone: Sequence[Holding]) -> bool:
        drone, disk = self._nodes.drones[node], self.need.disk
        for name, lacking in self.need.gres:
            lacking -= drone.free_named.get(name, 0)
            for _, share, _ in gone if lacking > 0 else ():
                for held, amount in share.named:
                    lacking -= amount * (held == name)
            if lacking > 0:
                return False
        return not disk or disk <= drone.free_disk + sum(share.disk for _, share, _ in gone)

    def share(self, node: int, cpus: int) -> Resources:
        """What the job holds of a node on which it has so many CPUs."""
        need, drone, unit = self.need, self._nodes.drones[node], self._nodes.units[node]
        cpus, gres = -(-cpus // unit) * unit, need.gres
        if need.is_exclusive:
            cpus = int(min(drone.cores, need.capped.max_cpus_per_node if need.capped else inf))
            gres = tuple((name, max(drone.total.get(name, 0), least)) for name, least in gres)
        memory = need.memory or need.memory_per_cpu * cpus
        if memory == ALL_MEMORY:
            memory = drone.total.get("memory", 0.0)
        return Resources(cpus, min(memory, drone.total.get("memory", inf)), need.disk, gres)

    def now(self) -> int:
        """The nodes that have an offer."""
        nodes = self._nodes
        if self._seen != nodes.version:
            changed, self._seen = nodes.changes_since(self._seen)
            cpus, drones, bits, least = self.cpus, nodes.drones, nodes.bits, self.need.least
            cpus += [0] * (len(drones) - len(cpus))
            mask = self.mask
            for node in self._area.nodes if changed is None else changed & self._area.nodes:
                offer = self.offer(node) if drones[node].free_cores >= least else 0
                if (not offer) is not (not cpus[node]):
                    mask ^= bits[node]
                cpus[node] = offer
            self.mask = mask
        return self.mask

    def after(self, time: float, staying: Container[Any], mask: int) -> tuple[tuple[int, int], ...]:
        """These nodes, each with its offer once the jobs that are due by then have gone."""
        holdings, offers = self._nodes.holdings, []
        for node in nodes_in(mask):
            gone = holdings[node][: bisect_right(holdings[node], time, key=END)]
            while gone and gone[-1][2] in staying:
                gone.pop()
            if self.gives_way:
                gone += [e for e in holdings[node][len(gone) :] if self.gives_way(e[2])]
            offers.append((node, self.offer(node, gone)))
        return tuple(offers)

    def _ready_time(self, node: int) -> float:
        holdings, least = self._nodes.holdings[node], self.need.least
        gone = [each for each in holdings if self.gives_way(each[2])] if self.gives_way else []
        cpus = self._nodes.drones[node].free_cores
        if gone:
            cpus += sum(share.cores for _, share, _ in gone)
            holdings = [each for each in holdings if each not in gone]
        if cpus >= least and self.offer(node, gone):
            return -inf
        for each in holdings:
            gone.append(each)
            cpus += each[1].cores
            if cpus >= least and self.offer(node, gone):
                return each[0]
        return inf


def _taken(drone: Drone) -> Resources:
    """All of it that is not free."""
    held = {name: drone.total[name] - free for name, free in drone.free.items() if free < inf}
    cores, memory, disk = (held.pop(name, 0) for name in ("cores", "memory", "disk"))
    return Resources(int(cores), memory, disk, tuple(held.items()))
