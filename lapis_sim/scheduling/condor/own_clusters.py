"""Matching in the order that a user's subclass of `RankedClusters` gives."""

from collections.abc import Iterable, Iterator
from functools import partial

from lapis_sim.matching.matchmaker import JobView, Matchmaker
from lapis_sim.matching.wrapped import unwrapped
from lapis_sim.model.job import Job
from lapis_sim.parts.drone_clusters import Bucket, RankedAutoClusters, RankedClusters
from lapis_sim.pools.drone import Drone


class OwnClusters(RankedAutoClusters):
    """Keeps the user's clusters up to date. They give the order, and this what a job can use."""

    def __init__(self, kind: type[RankedClusters], matchmaker: Matchmaker) -> None:
        super().__init__(ranking=matchmaker)
        self._own = kind(dict(self.quantization), matchmaker)

    def add(self, item: Drone) -> None:
        if item not in self:
            self._own.add(item)
        super().add(item)

    def remove(self, item: Drone) -> None:
        if item in self:
            self._own.remove(item)
        super().remove(item)

    def _refile(self) -> None:
        for drone in filter(self.__contains__, self.changed):
            self._own.update(drone)
        super()._refile()

    def lookup(self, job: Job) -> None:
        self._refile()
        self._own.lookup(job)

    def among(self, drones: Iterable[Drone]) -> RankedClusters:
        some = OwnClusters(type(self._own), self.matchmaker)
        for drone in drones:
            some.add(drone)
        return some

    def cluster_groups(self) -> Iterator[Bucket]:
        self._refile()
        return iter(() if self._own.empty() else self._own.cluster_groups())

    def in_order(self, job: Job, view: JobView, cores: int = 1) -> Iterator[Drone]:
        for bucket in self.cluster_groups():
            drones = [
                drone
                for cluster in bucket
                for drone in map(unwrapped, cluster)
                if drone in self and drone.free_cores >= cores and view.admits[self._kinds[drone]]
            ]
            yield from sorted(drones, key=partial(view.order, job)) if view.order else drones

    def best(self, need: Job, view: JobView) -> Drone | None:
        if super().best(need, view) is None:  # spares the user's code the jobs that fit nowhere
            return None
        for drone in self.in_order(need, view, need.cores):
            fits = drone.free_cores <= self.core_limit and drone.has_room(need)
            if fits and (view.accepts is None or view.accepts(need, drone)):
                return drone
        return None
