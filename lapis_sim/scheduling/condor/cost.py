"""`condor`: each job goes where the least is left unallocated."""

from math import inf

from lapis_sim.matching.matchmaker import Matchmaker, Order
from lapis_sim.model.offer import Offer
from lapis_sim.pools.drone import Drone
from lapis_sim.scheduling.condor.matching import MatchingScheduler
from lapis_sim.scheduling.hooks import built_in


@built_in
class CondorJobScheduler(MatchingScheduler):
    """The cost of a drone is the sum, over resources, of `(free - requested) / largest`.

    `largest` is the most that any drone has of the resource. A resource that a drone ignores or
    does not state adds nothing. The lowest cost wins.
    """

    def _make_matchmaker(self) -> Matchmaker:
        return _LeastLeft(self.context.offer)


class _LeastLeft(Matchmaker):
    """The request lowers every drone's cost alike, so the free amounts alone give the order."""

    def __init__(self, offer: Offer) -> None:
        super().__init__()
        names = ["cores", "memory", "disk", *sorted(offer.named)]
        self._largest = {name: offer.largest(name) or 1 for name in names}

    def order(self, drone: Drone) -> Order:
        largest = self._largest
        return (sum([free / largest[name] for name, free in drone.free.items() if free < inf]),)

    def knows(self, drone: Drone) -> bool:
        stated = drone.total.items()
        return all(amount <= self._largest.get(name, -1) for name, amount in stated)
