"""Several pools under one controller."""

from collections.abc import Mapping, Sequence

from lapis_sim.pools.drone import Drone
from lapis_sim.pools.pool import Pool


class PoolGroup:
    """Looks like one pool. Its demand is shared evenly, as far as the capacities allow."""

    def __init__(self, members: Sequence[Pool], name: str = "group") -> None:
        self.members = list(members)
        self.name = name
        self.capacity = sum(pool.capacity for pool in members)
        self._floors: Mapping[Pool, int] = {}

    @property
    def drones(self) -> list[Drone]:
        return [drone for pool in self.members for drone in pool.drones]

    @property
    def demand(self) -> float:
        return sum(pool.demand for pool in self.members)

    @demand.setter
    def demand(self, value: float) -> None:
        left, first = max(value, 0), dict.fromkeys(self.members, 0.0)
        for pool, floor in self._floors.items():
            first[pool] = min(floor, left)
            left -= first[pool]
        for served, pool in enumerate(sorted(first, key=lambda pool: pool.capacity - first[pool])):
            share = left / (len(self.members) - served)
            # Fractions would be rounded up on top of the floors, and so beyond a cap.
            pool.demand = first[pool] + (int(share) if self._floors else share)
            left -= pool.demand - first[pool]

    def serve_first(self, floors: Mapping[Pool, int]) -> None:
        """Give members so many drones out of the demand, and share only the rest evenly."""
        self._floors = floors
        if floors:
            self.demand = self.demand

    @property
    def supply(self) -> float:
        return sum(pool.supply for pool in self.members)

    @property
    def busy(self) -> int:
        return sum(pool.busy for pool in self.members)

    @property
    def allocation(self) -> float:
        return self._mean([pool.allocation for pool in self.members])

    @property
    def utilisation(self) -> float:
        return self._mean([pool.utilisation for pool in self.members])

    def _mean(self, values: list[float]) -> float:
        weighted = (value * pool.supply for value, pool in zip(values, self.members, strict=True))
        return sum(weighted) / self.supply if self.supply else max(values)

    def is_wanted(self) -> bool:
        return any(pool.is_wanted() for pool in self.members)


def members_of(pool: Pool | PoolGroup) -> list[Pool]:
    return pool.members if isinstance(pool, PoolGroup) else [pool]
