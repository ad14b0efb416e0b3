"""Drones in order of preference, and the search for the best one that a job can use."""

from bisect import bisect_left, insort
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import partial
from heapq import merge
from itertools import groupby
from math import inf
from operator import itemgetter
from typing import Any, NamedTuple, Self

from lapis_sim.matching.matchmaker import JobView, Matchmaker, Order
from lapis_sim.matching.wrapped import WrappedClassAd, unwrapped
from lapis_sim.model.job import Job
from lapis_sim.model.resources import Named, Resources
from lapis_sim.parts.placement.pieces import Placement, spread
from lapis_sim.pools.drone import Drone
from lapis_sim.support.first_fit import Entry, FirstFitList
from lapis_sim.support.memo import Memo

# An entry is (*order, cores, memory, disk, index, shelf, -memory, -disk, drone).
_SHELF = -4


class RankedClusterKey(NamedTuple):
    """Where a drone stands; lower is better. `rank` goes before a job's own ranks, `key` after."""

    #: The negated ranks, so that the best sorts first
    rank: Order
    #: The free resources, in steps of the quantization
    key: tuple[float, ...]


class Cluster(list[Drone]):
    """Drones of one kind and rank, with about the same free resources."""


class Bucket(list[Cluster]):
    """The clusters of one rank."""


class _Shelf(FirstFitList):
    """Drones that only their rank, free memory and free disk tell apart."""

    __slots__ = ("company", "cores", "has_named", "key", "kind")

    def __init__(self, key: tuple[Any, ...], has_named: Mapping[Named, bool]) -> None:
        super().__init__()
        self.key = key
        self.kind, self.cores = key[:2]
        self.company = key[0], key[3]
        self.has_named = has_named


def _named_within(free: Named | None) -> Memo[Named, bool]:
    amounts = Resources(0, named=free or ())
    return Memo(lambda named: amounts.covers(Resources(0, named=named)), 1 << 12)


class RankedClusters:
    """Drones by rank, then fewest free cores, least free memory and disk, then age.

    A subclass overrides `_clustering_key`, or keeps the drones itself, with `add`, `remove`,
    `empty` and `cluster_groups`. Items are drones, or their `WrappedClassAd`.

    :param quantization: for each resource, the step within which `clusters` takes free amounts
        as equal. Matching uses the exact amounts, so this never changes a schedule.
    :param ranking: a `Matchmaker`, or a pre-job rank as a ClassAd expression
    """

    def __init__(
        self, quantization: Mapping[str, float] | None = None, ranking: Any = None
    ) -> None:
        self.quantization = dict(quantization or {"cores": 1, "memory": 1, "disk": 1})
        self._expression = None if isinstance(ranking, Matchmaker) else ranking
        self.matchmaker = ranking if isinstance(ranking, Matchmaker) else Matchmaker()
        #: After a search that found nothing: whether a drone's load alone stood in the way
        self.depends_on_load = False
        #: A search passes over drones with more free cores than this, and notes that it did
        self.core_limit = inf
        self.over_limit = False
        self._kinds: dict[Drone, Hashable] = {}
        self._wrappers: dict[Drone, WrappedClassAd] = {}
        #: Only drones with a free core have an entry
        self._entries: dict[Drone, Entry] = {}
        #: The drones to file anew before the next search
        self.changed: dict[Drone, None] = {}
        self._shelves: dict[Hashable, _Shelf] = {}
        #: By the named resources that are free, and then by those that a job asks for
        self._has_named: Memo[Named | None, Memo[Named, bool]] = Memo(_named_within, 1 << 12)
        #: The first entry of each shelf, in order
        self._heads: list[Entry] = []
        # A batch of equal jobs mostly fills one drone, which then need not be filed for each.
        self._last_need: Resources | None = None
        self._last_view: JobView | None = None
        self._last_best: Entry = ()

    def _company(self, drone: Drone) -> Hashable:
        """Drones share a shelf only if this is equal."""
        return drone

    def _clustering_key(self, item: Any) -> Any:
        """A `RankedClusterKey`. An override may give anything that sorts, as the rank."""
        drone = unwrapped(item)
        free = drone.free
        steps = (free.get(name, 0) / step for name, step in self.quantization.items())
        key = tuple(count if count == inf else int(count) for count in steps)
        return RankedClusterKey(self.matchmaker.order(drone)[: self.matchmaker.leading], key)

    def add(self, item: Any) -> None:
        """Take in a drone."""
        if type(item) is WrappedClassAd:
            self._wrappers[item.wrapped], item = item, item.wrapped
        if self._expression is not None:
            from lapis_sim.matching.classads import by_pre_job_rank

            self.matchmaker = by_pre_job_rank(item.context, str(self._expression))
            self._expression = None
        self._kinds[item], self._last_need = self.matchmaker.kind(item), None
        self.changed[item] = None

    def remove(self, item: Any) -> None:
        """Let go of a drone."""
        if self._wrappers or type(item) is WrappedClassAd:
            self._wrappers.pop(item := unwrapped(item), None)
        self._kinds.pop(item, None)
        self.changed[item] = None

    def update(self, item: Any) -> None:
        """File a drone anew that has changed."""
        self.remove(item)
        self.add(item)

    def lookup(self, job: Any) -> None:
        """Set each drone's `cached_data` for the job."""
        for drone in self._kinds:
            drone.cached_data_for(unwrapped(job))

    def among(self, drones: Iterable[Drone]) -> "RankedClusters":
        some = RankedAutoClusters(ranking=self.matchmaker)
        for drone in drones:
            some.add(drone)
        return some

    def time_passed(self) -> None:
        """Bring what depends on the clock up to date."""
        self._last_need = None
        self.matchmaker.time_passed()
        if self.matchmaker.reorders_with_time:
            self.changed.update(dict.fromkeys(self._entries))

    def __contains__(self, drone: Drone) -> bool:
        return drone in self._kinds

    def _refile(self) -> None:
        entries, heads, shelves = self._entries, self._heads, self._shelves
        matchmaker = self.matchmaker
        for drone in self.changed:
            entry = entries.pop(drone, None)
            if entry is not None:
                shelf = entry[_SHELF]
                was_head = shelf.head is entry
                shelf.remove(entry)
                if was_head:
                    del heads[bisect_left(heads, entry)]
                    if shelf.head is None:
                        del shelves[shelf.key]
                    else:
                        insort(heads, shelf.head)
            cores = drone.free_cores
            if not cores or drone not in self._kinds:
                continue
            named = tuple(drone.free_named.items()) if drone.free_named else None
            key = (self._kinds[drone], cores, named, self._company(drone))
            shelf = shelves.get(key)
            if shelf is None:
                shelf = shelves[key] = _Shelf(key, self._has_named[named])
            memory, disk = drone.free_memory, drone.free_disk
            entry = (cores, memory, disk, drone.index, shelf, -memory, -disk, drone)
            entry = entries[drone] = matchmaker.order(drone) + entry
            head = shelf.head
            shelf.add(entry)
            if shelf.head is entry:
                if head is not None:
                    del heads[bisect_left(heads, head)]
                insort(heads, entry)
        self.changed.clear()
        self._last_need = None

    def best(self, need: Job, view: JobView) -> Drone | None:
        """The most preferred drone that the job fits, and on which both sides' terms hold."""
        if self.changed:
            if need is self._last_need and view is self._last_view and self._still_best():
                same: Drone = self._last_best[-1]
                return same
            self._refile()
        self.depends_on_load = False
        if need.nodes > 1:
            return None
        cores, memory, disk, named = need.cores, -need.memory, -need.disk, need.named
        admits, accepts, order = view.admits, view.accepts, view.order
        best: Entry | None = None
        firsts: dict[Hashable, Entry] = {}
        for head in self._heads:
            shelf = head[_SHELF]
            if shelf.cores < cores:
                continue
            if order is None:
                if best is not None and best < head:
                    break
            # A job's own ranks are the same on all drones of one kind and variant.
            elif (found := firsts.get(shelf.company)) is not None and found < head:
                continue
            if not admits[shelf.kind] or (named and not shelf.has_named[named]):
                continue
            if shelf.cores > self.core_limit:
                self.over_limit = self.over_limit or shelf.first(memory, disk) is not None
                continue
            entry = head if head[-3] <= memory and head[-2] <= disk else shelf.first(memory, disk)
            while entry is not None and accepts is not None and not accepts(need, entry[-1]):
                self.depends_on_load = True
                # Drones with the same free amounts would be refused as well.
                entry = shelf.first(memory, disk, after=(*entry[:-5], inf))
            if entry is not None:
                if order is not None:
                    firsts[shelf.company] = min(entry, firsts.get(shelf.company, entry))
                    entry = order(need, entry[-1]) + entry[-8:]
                if best is None or entry < best:
                    best = entry
        if best is None:
            return None
        if accepts is None and order is None and self.core_limit == inf:
            self._last_need, self._last_view, self._last_best = need, view, best
        drone: Drone = best[-1]
        return drone

    def _still_best(self) -> bool:
        """Whether only the last search's drone has changed, and the same search would find it."""
        entry = self._last_best
        drone = entry[-1]
        if len(self.changed) > 1 or drone not in self.changed or drone not in self._kinds:
            return False
        if (
            drone.free_cores > self.core_limit
            or self._last_need is None
            or not drone.has_room(self._last_need)
        ):
            return False
        free = (drone.free_cores, drone.free_memory, drone.free_disk)
        return bool(self.matchmaker.order(drone) + free < entry)

    def in_order(self, job: Job, view: JobView, cores: int = 1) -> Iterator[Drone]:
        """The admitted drones with so many free cores, best first. None may change meanwhile."""
        self._refile()
        shelves = [s for s in self._shelves.values() if s.cores >= cores and view.admits[s.kind]]
        entries: Iterable[Entry] = merge(*shelves)
        if view.order is not None:
            entries = sorted(view.order(job, entry[-1]) + entry[-8:] for entry in entries)
        return (entry[-1] for entry in entries)

    def spread(self, job: Job, view: JobView) -> Placement | None:
        """Several drones that together hold the job, filled in order of preference."""
        self._refile()
        if sum(shelf.cores * len(shelf) for shelf in self._shelves.values()) < job.cores:
            return None
        self.depends_on_load = view.accepts is not None
        drones = self.in_order(job, view)
        if view.spread is not None:
            return view.spread(job, drones)  # type: ignore[no-any-return]
        return spread(job, filter(partial(view.accepts, job), drones) if view.accepts else drones)

    def most_cores(self) -> int:
        """The most free cores on one drone."""
        self._refile()
        return max([shelf.cores for shelf in self._shelves.values()], default=0)

    def ceiling(self, need: Resources, view: JobView) -> tuple[float, float]:
        """No job of this family and number of cores finds more memory or disk than this."""
        memory = disk = 1.0
        for shelf in self._shelves.values():
            if shelf.cores >= need.cores and view.admits[shelf.kind]:
                least_memory, least_disk = shelf.lower_bounds()
                memory, disk = min(memory, least_memory), min(disk, least_disk)
        return -memory, -disk

    def empty(self) -> bool:
        """Whether no drone has a free core."""
        return not self.most_cores()

    def copy(self) -> Self:
        clone = type(self)(self.quantization, self._expression or self.matchmaker)
        for drone in self._kinds:
            clone.add(self._wrappers.get(drone, drone))
        return clone

    def items(self) -> Iterator[tuple[RankedClusterKey, Cluster]]:
        """The drones that have a free core, best first."""
        self._refile()
        keyed: list[tuple[RankedClusterKey, _Shelf, Any]] = []
        for entry in sorted(self._entries.values()):
            item = self._wrappers.get(entry[-1], entry[-1])
            key = self._clustering_key(item)
            is_pair = isinstance(key, tuple) and len(key) == 2 and isinstance(key[1], tuple)
            if not isinstance(key, RankedClusterKey):
                key = RankedClusterKey(*key) if is_pair else RankedClusterKey(key, ())
            keyed.append((key, entry[_SHELF], item))
        keyed.sort(key=itemgetter(0))
        for (key, _), alike in groupby(keyed, itemgetter(0, 1)):
            yield key, Cluster(item for _, _, item in alike)

    def clusters(self) -> Iterator[Cluster]:
        return (cluster for _, cluster in self.items())

    def cluster_groups(self) -> Iterator[Bucket]:
        """The clusters, grouped by the ranks that go before a job's own."""
        for _, items in groupby(self.items(), lambda item: item[0].rank):
            yield Bucket(cluster for _, cluster in items)


class RankedAutoClusters(RankedClusters):
    """Drones that no expression tells apart are judged once."""

    def _company(self, drone: Drone) -> Hashable:
        return self.matchmaker.variant(drone)


class RankedNonClusters(RankedClusters):
    """Each drone is judged by itself."""
