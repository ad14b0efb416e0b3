"""How many CPUs each node offers to one kind of job: now, and as running jobs end."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from math import inf
from operator import or_
from typing import Any, NamedTuple

from lapis_sim.model.resources import Named, Resources
from lapis_sim.model.submission import ALL_MEMORY
from lapis_sim.scheduling.slurm.masks import nodes_in
from lapis_sim.scheduling.slurm.nodes import Area, Holding, Nodes
from lapis_sim.scheduling.slurm.site import Partition


class NodeNeed(NamedTuple):
    """What a job needs of each of its nodes."""

    #: CPUs: the fewest, the most, and those of one task
    least: int
    most: float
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

    __slots__ = (
        "_area",
        "_by_readiness",
        "_foreseen",
        "_nodes",
        "_ready",
        "_seen",
        "_times",
        "_until",
        "cpus",
        "gives_way",
        "mask",
        "need",
    )

    def __init__(
        self, nodes: Nodes, area: Area, need: NodeNeed, gives_way: Callable[[Any], bool] | None
    ) -> None:
        self._nodes, self._area, self.need, self.gives_way = nodes, area, need, gives_way
        #: As of the last `now()`: each node's offer, and the nodes that have one
        self.cpus: list[int] = []
        self.mask = 0
        self._seen = self._foreseen = -1
        #: From when each node has an offer; the nodes in that order, with their times
        self._ready: dict[int, float] = {}
        self._by_readiness: list[int] = []
        self._times: list[float] = []
        #: For each place in that order, the nodes up to it
        self._until: list[int] = []

    def offer(self, node: int, gone: Sequence[Holding] = ()) -> int:
        """The CPUs that the job could have of the node, if these shares were given back."""
        least, most, step, per_cpu, memory, disk, gres, is_exclusive, capped = self.need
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
            kept = (each for each in self._nodes.holdings[node] if each not in gone)
            held = sum(share.cores for _, share, job in kept if job.partition is capped)
            cpus = int(min(cpus, capped.max_cpus_per_node - held))
        if per_cpu * cpus > free_memory:
            cpus = int(free_memory / per_cpu)
        cpus = cpus // unit * unit // step * step
        return 0 if cpus < least else cpus if cpus <= most else int(most)

    def idle(self, node: int) -> int:
        drone = self._nodes.drones[node]
        aside = drone.total.get("memory", inf) - drone.free_memory
        held = self._nodes.holdings[node]
        # Suspended jobs keep their memory, and are no holdings.
        aside = aside - sum(share.memory for _, share, _ in held) if aside > 0 else 0
        return self.offer(node, [*held, (inf, Resources(0, aside), None)])

    def _has_the_rest(self, node: int, gone: Sequence[Holding]) -> bool:
        drone = self._nodes.drones[node]
        free, disk = dict(drone.free_named), drone.free_disk
        for _, share, _ in gone:
            disk += share.disk
            for name, amount in share.named:
                free[name] += amount
        return disk >= self.need.disk and all(free.get(n, 0) >= a for n, a in self.need.gres)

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

    def soonest(self, mask: int, count: int) -> float:
        """From when so many of these nodes have an offer; minus infinity if they need no end."""
        self._foresee()
        place = bisect_left(self._until, count, key=lambda nodes: (nodes & mask).bit_count())
        return self._times[place] if place < len(self._times) else inf

    def at(self, time: float, mask: int) -> tuple[int, list[int]]:
        """Those of the nodes that have an offer once all jobs due by then are gone; the offers."""
        self._foresee()
        place = bisect_right(self._times, time)
        mask &= self._until[place - 1] if place else 0
        cpus, holdings = [0] * len(self._nodes.drones), self._nodes.holdings
        for node in nodes_in(mask):
            gone = [each for each in holdings[node] if each[0] <= time]
            if self.gives_way:
                gone += [e for e in holdings[node][len(gone) :] if self.gives_way(e[2])]
            cpus[node] = self.offer(node, gone)
        return mask, cpus

    def _foresee(self) -> None:
        nodes, area, ready = self._nodes, self._area.nodes, self._ready
        if self._foreseen == nodes.version:
            return
        changed, self._foreseen = nodes.changes_since(self._foreseen)
        changed = area if changed is None else changed & area
        if not changed:
            return
        for node in changed:
            if node not in ready:
                self._by_readiness.append(node)
            ready[node] = self._ready_time(node)
        self._by_readiness.sort(key=ready.__getitem__)
        self._times = list(map(ready.__getitem__, self._by_readiness))
        self._until = list(accumulate(map(nodes.bits.__getitem__, self._by_readiness), or_))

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
