"""The way from a controller through the decorators to a pool or group."""

from collections.abc import Sequence
from math import ceil, inf, lcm
from typing import Any

from lapis_sim.pools.backlog import SLACK
from lapis_sim.pools.group import PoolGroup, members_of
from lapis_sim.pools.pool import Pool


class Steering:
    """Sets and corrects the demand for a built-in controller, as far as the decorators let it."""

    def __init__(self, pool: Pool | PoolGroup, decorators: Sequence[Any] = ()) -> None:
        self.pool, self.members = pool, members_of(pool)
        #: What takes the demand
        self.target: Any = decorators[-1] if decorators else pool
        #: The drones that each member is to have at least
        self.floors: dict[Pool, int] = {}
        #: How many drones the decorators allowed, if that was fewer than the floors ask for
        self.granted = inf
        #: The index of the newest drone when the group fell out of use
        self._newest_unused = inf
        self.maximum, self.granularity = inf, 1
        if decorators:
            from cobald.decorator.standardiser import Standardiser  # type: ignore[import-untyped]

            for each in reversed(decorators):
                if isinstance(each, Standardiser):
                    if self.maximum < inf:
                        self.maximum -= self.maximum % each.granularity
                    self.maximum = min(self.maximum, each.maximum)
                    self.granularity = lcm(self.granularity, each.granularity)
        self.maximum = min(self.maximum, pool.capacity)
        self._ceiling = self._enough_for(pool.capacity) if pool.capacity < inf else inf

    def withholds(self, demand: float) -> bool:
        """Whether the decorators pass on less than the `demand` that they were just given."""
        passed = min(self.target.demand, self.maximum)
        rounded = self.granularity > 1 and demand % self.granularity > 0
        return rounded or passed < min(demand, self.pool.capacity)

    def _enough_for(self, drones: float) -> float:
        """The demand that comes to so many drones after the decorators' rounding."""
        return ceil(drones / self.granularity) * self.granularity

    def unwind(self) -> None:
        """A buffer stores any demand, and one far out of range would take as long to come back."""
        demand = self.target.demand
        if demand <= -self.granularity:
            self.target.demand = 0.0
        elif demand >= self._ceiling + self.granularity:
            self.target.demand = self._ceiling

    def yields_nothing(self, steady: bool) -> bool:
        """Whether rounding keeps a pool without supply from getting the drone that is asked for."""
        rounded_away = 0 < self.target.demand < self.granularity > 1
        if any(pool.drones for pool in self.members):
            return rounded_away  # their boots are about to be called off
        asked = rounded_away or self.pool.demand > 0
        return steady and asked and any(pool.can_boot for pool in self.members)

    def stop_churn(self) -> None:
        """Empty an unused group that boots or keeps drones although it is to shrink.

        Each member rounds its share of the demand up, which can renew the supply for ever.
        """
        if self.pool.busy or self.pool.is_wanted():
            self._newest_unused = inf
        elif max(self.target.demand, 0) < self.pool.supply:
            newest = max(next(reversed(p.drones)).index for p in self.members if p.drones)
            self._newest_unused = min(self._newest_unused, newest)
            has_arrived = abs(self.target.demand - self.pool.demand) < SLACK
            keeps_all = has_arrived and all(p.whole_demand >= p.supply for p in self.members)
            if keeps_all or newest > self._newest_unused:
                self._newest_unused, self.target.demand = -1, 0

    def set_floors(self, floors: dict[Pool, int]) -> None:
        if floors != self.floors:
            self.floors, self.granted = floors, inf
            if isinstance(self.pool, PoolGroup):
                self.pool.serve_first(floors)

    def ask(self, demand: float) -> None:
        """Set the demand, but not below the floors."""
        if not self.floors:
            self.target.demand = demand
            return
        floor = sum(self.floors.values())
        self.target.demand = max(demand, self._enough_for(floor))
        passed = self.target.demand
        self.granted = passed - passed % self.granularity if passed < floor else inf

    def hold(self) -> None:
        """Raise the demand to the floors."""
        if self.floors:
            self.ask(self.target.demand)
