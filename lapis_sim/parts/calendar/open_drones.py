"""The drones without reservations, and the most memory that they have for a kind of job."""

from math import inf

from lapis_sim.matching.matchmaker import JobView, Matchmaker
from lapis_sim.model.resources import Named
from lapis_sim.parts.drone_clusters import RankedAutoClusters
from lapis_sim.pools.drone import Drone

#: With more changes or answers than this, asking anew is cheaper than keeping them true.
_FEW_CHANGES, _FEW_ANSWERS = 16, 256


class OpenDrones(RankedAutoClusters):
    """The matchmaker may not rank drones, so that the last of a shelf has the most memory."""

    def __init__(self, matchmaker: Matchmaker) -> None:
        super().__init__(ranking=matchmaker)
        #: The answers of `most_memory`, each with the drone that has so much
        self._most: dict[tuple[int, Named, JobView], tuple[float, Drone | None]] = {}

    def most_memory(self, cores: int, named: Named, view: JobView) -> float:
        """That is free on an admitted drone beside these amounts; -inf if none has them."""
        if self.changed:
            self._refile()
        if (known := self._most.get((cores, named, view))) is not None:
            return known[0]
        most, holder = -inf, None
        for shelf in self._shelves.values():
            if shelf.cores >= cores and view.admits[shelf.kind] and shelf.has_named[named]:
                drone = shelf.last[-1]
                if drone.free_memory > most:
                    most, holder = drone.free_memory, drone
        self._most[cores, named, view] = most, holder
        return most

    def _refile(self) -> None:
        if len(self.changed) > _FEW_CHANGES or len(self._most) > _FEW_ANSWERS:
            self._most.clear()
        for drone in self.changed if self._most else ():
            free_cores = drone.free_cores if drone in self._kinds else 0
            memory, outdated = drone.free_memory, []
            for key, (most, holder) in self._most.items():
                if holder is drone or (memory > most and free_cores >= key[0]):
                    cores, named, view = key
                    suits = free_cores >= cores and (not named or drone.has_named(named))
                    if suits and memory >= most and view.admits[self._kinds[drone]]:
                        self._most[key] = memory, drone
                    elif holder is drone:
                        outdated.append(key)
            for key in outdated:
                del self._most[key]
        super()._refile()
