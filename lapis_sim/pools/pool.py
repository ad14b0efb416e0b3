"""Pools of drones."""

from collections.abc import Callable
from math import inf

import usim

from lapis_sim.core.clock import END, PROCESS
from lapis_sim.core.context import Context
from lapis_sim.pools.drone import Drone


class Pool:
    """Requests and retires drones so that their number follows `demand`.

    :param make_drone: returns a new drone
    :param capacity: the most drones at once
    :param init: the drones to request at the start
    """

    context: Context

    def __init__(
        self,
        make_drone: Callable[[], Drone],
        *,
        capacity: float = inf,
        init: int = 0,
        name: str | None = None,
    ) -> None:
        self.make_drone = make_drone
        self.capacity = capacity
        self.name = name or ""
        #: Those that boot or are up
        self.drones: dict[Drone, None] = {}
        self._demand = float(init)
        self._made = 0
        self._prepared: list[Drone] = []
        self._running = self._adjusting = False

    def attach(self, context: Context) -> None:
        """Join a run, and announce what the pool could offer."""
        self.context = context
        self._prepared = [self._make()]
        context.offer.add(self._prepared[0], self.capacity)

    def _make(self) -> Drone:
        drone = self.make_drone()
        self._made += 1
        drone.pool_name = self.name
        drone.name = drone.name or f"{self.name}-{self._made}"
        return drone

    async def run(self) -> None:
        self._running = True
        self._adjust()
        await usim.eternity

    @property
    def demand(self) -> float:
        return self._demand

    @demand.setter
    def demand(self, value: float) -> None:
        self._demand = min(max(value, 0), self.capacity)
        self._adjust_soon()

    @property
    def supply(self) -> float:
        """The drones that are up."""
        return sum(drone.is_up for drone in self.drones)

    @property
    def allocation(self) -> float:
        return sum(drone.allocation for drone in self.drones) / (self.supply or 1)

    @property
    def utilisation(self) -> float:
        return sum(drone.utilisation for drone in self.drones) / (self.supply or 1)

    def _adjust_soon(self, _: object = None) -> None:
        if self._running and not self._adjusting:
            self._adjusting = True
            self.context.clock.call_at(self.context.clock.time, PROCESS, self._adjust)

    def _adjust(self, _: object = None) -> None:
        self._adjusting = False
        while len(self.drones) + 1 <= self._demand:
            self._launch(self._prepared.pop() if self._prepared else self._make())
        for drone in [drone for drone in self.drones if drone.empty()]:
            if len(self.drones) - 1 >= self._demand:
                del self.drones[drone]
                drone.go_down("retired")

    def _launch(self, drone: Drone) -> None:
        self.drones[drone] = None
        drone.request()
        if drone.scheduling_duration:
            clock = self.context.clock
            clock.call_at(clock.time + drone.scheduling_duration, END, Drone.come_up, drone)
        else:
            drone.come_up()
        if not isinstance(self, StaticPool):
            drone.watcher = self._adjust_soon


class StaticPool(Pool):
    """`capacity` drones, there from the start whatever the demand."""

    def __init__(
        self, make_drone: Callable[[], Drone], capacity: int = 0, *, name: str | None = None
    ) -> None:
        super().__init__(make_drone, capacity=capacity, init=capacity, name=name)

    def attach(self, context: Context) -> None:
        self.context = context
        self._prepared = [self._make() for _ in range(int(self.capacity))]
        for drone in self._prepared:
            context.offer.add(drone)
        self._prepared.reverse()

    def _adjust_soon(self, _: object = None) -> None:
        pass
