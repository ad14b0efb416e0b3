"""Pools of drones."""

from collections import OrderedDict, deque
from collections.abc import Callable
from heapq import nsmallest
from inspect import isawaitable
from itertools import islice
from math import ceil, floor, inf, isnan
from typing import Any

import usim

from lapis_sim.engine.clock import PROCESS
from lapis_sim.pools.drone import Drone
from lapis_sim.pools.life import Lives
from lapis_sim.pools.load import PoolLoad
from lapis_sim.pools.settings import Terms
from lapis_sim.running.context import Context
from lapis_sim.settings.distributions import mean_of
from lapis_sim.support import bounds
from lapis_sim.support.errors import PolicyError

_SURPLUS = "retired"


class Pool:
    """Requests and retires drones so that their number follows `demand`.

    A subclass may override `run`, `_init_pool`, and the properties that controllers use.

    :param make_drone: returns a new drone
    :param capacity: the most drones at once, counting those that boot, drain or are in repair
    :param init: the demand at the start
    :param terms: how the drones come and go, and what they cost
    """

    context: Context
    #: An idle drone that is never started, to tell what the pool could run
    sample: Drone
    #: Whether it is meant to keep its size
    is_steady = False
    _has_begun = False

    def __init__(
        self,
        make_drone: Callable[[], Drone],
        *,
        capacity: float = inf,
        init: int = 0,
        name: str | None = None,
        terms: Terms | None = None,
    ) -> None:
        self.make_drone = make_drone
        self.capacity = capacity
        self.name = name or ""
        self.terms = terms or Terms()
        #: All that boot, are ready or drain
        self.drones: dict[Drone, None] = {}
        self.ready: dict[Drone, None] = {}
        #: The ready drones without a job, and since when
        self.idle: OrderedDict[Drone, float] = OrderedDict()
        self._booting: dict[Drone, None] = {}
        self._draining: dict[Drone, str] = {}
        #: Retired, but their own `shutdown` still waits
        self._leaving: set[Drone] = set()
        self._in_repair = 0
        self._demand: float = min(init, capacity)
        #: The demand in whole drones
        self._target = int(self._demand)
        #: Each time that the demand changed, and by how much
        self.demand_steps = [(0.0, self._demand)]
        #: Told when the demand or the drones that take jobs change
        self.listeners: list[Callable[[Pool], None]] = []
        #: Told when a job comes to a drone or leaves it
        self.load_listeners: list[Callable[[Pool], None]] = []
        #: Whether jobs wait that the pool could run
        self.is_wanted: Callable[[], bool] = lambda: False
        self._load: PoolLoad | None = None
        self._made = 0
        self._adjusting = True
        self._idle_check = -inf

    def attach(self, context: Context) -> None:
        """Join a run, and announce what the pool could offer."""
        self.context = context
        self.lives = Lives(self)
        self._announce()

    def _announce(self) -> None:
        self.sample = self._with_terms(self.make_drone())
        self.sample.is_sample = True
        self.sample.pool_name, self.sample.name = self.name, self.sample.name or self.name
        if self.terms.lifetime is not None:
            self.sample.expected_lifetime = mean_of(self.terms.lifetime)
        self.context.offer.add(self.sample, self.capacity)

    def _with_terms(self, drone: Drone) -> Drone:
        drone.announce_hooks()
        terms = self.terms
        drone.downtimes = tuple(each for each in terms.downtimes if each.announced)
        if isinstance(terms.lifetime, int | float) and not terms.soft_lifetime:
            drone.lifespan = terms.lifetime
        return drone

    def _make(self) -> Drone:
        drone = self._with_terms(self.make_drone())
        self._made += 1
        drone.pool_name = self.name
        drone.name = drone.name or f"{self.name}-{self._made}"
        return drone

    async def run(self) -> None:
        """Follow the demand. That takes callbacks only, so the pool has nothing to wait for."""
        async with usim.Scope() as scope:
            if isawaitable(waits := self._init_pool(scope, self._target)):
                await waits
            if not self._has_begun:  # an override has made drones of its own, or wants none
                Pool._init_pool(self, scope, 0)
            await usim.eternity

    def _init_pool(self, scope: usim.Scope, init: int = 0) -> Any:
        """Request the first `init` drones. What is started in `scope` lasts as long as the run."""
        self._has_begun = True
        if init != self._target:
            self._begin_with(init)
        self._adjust()

    def _begin_with(self, drones: int) -> None:
        self.demand = drones

    @property
    def demand(self) -> float:
        """The drones that are wanted. It stays between 0 and the capacity."""
        return self._demand

    @demand.setter
    def demand(self, value: float) -> None:
        if isnan(value) or min(value, self.capacity) > bounds.DRONES:
            raise PolicyError(f"the demand of pool {self.name} cannot be {value}")
        value = min(max(value, 0), self.capacity)
        # A fraction rounds away from the supply, or a factor such as 1.1 could never move a small
        # pool. A falling demand never raises the target, or the pool would flap.
        target = ceil(value - 1e-9) if value > len(self.ready) else floor(value + 1e-9)
        if value < self._demand:
            target = min(target, self._target)
        if value != self._demand:
            self.demand_steps.append((self.context.clock.time, value - self._demand))
            self._demand = value
            self._tell()
        if target != self._target:
            self._target = target
            self.adjust_soon()

    def allow(self, most: int) -> None:
        """Change the capacity. Drones beyond it go as soon as they have no job."""
        self.capacity = most
        if self._demand > most:
            self.demand = most
        self.adjust_soon()

    @property
    def whole_demand(self) -> int:
        """The demand as it was rounded."""
        return self._target

    @property
    def supply(self) -> float:
        """The drones that take jobs."""
        return len(self.ready)

    @property
    def allocation(self) -> float:
        """The mean over the drones that take jobs. With none: 1 if jobs wait for one, else 0."""
        return self._means()[0]

    @property
    def utilisation(self) -> float:
        """As `allocation`."""
        return self._means()[1]

    def _means(self) -> tuple[float, float]:
        if not self.ready:
            return (float(self.is_wanted()),) * 2
        if self._load is None:
            self._load = PoolLoad(self.ready)
            for drone in self.ready:
                drone.watcher = self._drone_changed
        return self._load.means()

    @property
    def busy(self) -> int:
        """The ready drones that have a job."""
        return len(self.ready) - len(self.idle)

    @property
    def spare(self) -> float:
        """How many drones could be free for new jobs, now or after their boot."""
        return (
            self.capacity - self.busy - len(self._draining) - len(self._leaving) - self._in_repair
        )

    @property
    def can_boot(self) -> bool:
        """False in a downtime, and from a failed boot until one succeeds."""
        return not (self.lives.backoff or self.lives.paused_until > self.context.clock.time)

    @property
    def core_price(self) -> float:
        return self.terms.price / self.sample.cores

    def _tell(self) -> None:
        for listener in self.listeners:
            listener(self)

    def adjust_soon(self, _: object = None) -> None:
        if not self._adjusting:
            self._adjusting = True
            self.context.clock.call_at(self.context.clock.time, PROCESS, self._adjust)

    def _adjust(self, _: object = None) -> None:
        self._adjusting = False
        # One that drains takes jobs again in place of one that has fallen idle sooner.
        while len(self.drones) - len(self._leaving) > self.capacity and (
            self._booting or self.idle
        ):
            if self._booting:
                self.lose(next(reversed(self._booting)), "boot called off")
            else:
                self.lose(next(iter(self.idle)), _SURPLUS)
        if len(self._booting) + len(self.ready) < self._target:
            self._grow()
        else:
            self._shrink(len(self._booting) + len(self.ready) - self._target)
        self._tell()

    def _grow(self) -> None:
        lacking = self._target - len(self._booting) - len(self.ready)
        surplus = (drone for drone, reason in self._draining.items() if reason == _SURPLUS)
        for drone in list(islice(surplus, lacking)):
            del self._draining[drone]
            lacking -= 1
            self._make_ready(drone)
            drone.take_jobs(True)
        if self.context.clock.time >= self.lives.paused_until:
            for _ in range(int(min(lacking, self.capacity - len(self.drones) - self._in_repair))):
                drone = self._make()
                self.drones[drone] = self._booting[drone] = None
                drone.owner = self
                drone.request()
                self.lives.boot(drone)

    def _shrink(self, surplus: int) -> None:
        """Boots are called off first, then idle drones go, and only then are busy ones drained."""
        while surplus and self._booting:
            surplus -= 1
            self.lose(next(reversed(self._booting)), "boot called off")
        busy = (drone for drone in self.ready if drone not in self.idle)
        for drone in nsmallest(max(surplus - len(self.idle), 0), busy, key=lambda d: len(d.jobs)):
            if surplus <= len(self.idle):  # an evicted job has left other drones too
                break
            surplus -= 1
            (self.lose if self.terms.drain == "forced" else self.drain)(drone, _SURPLUS)
        clock = self.context.clock
        for drone, since in list(islice(self.idle.items(), surplus)):
            due = since + self.terms.idle_timeout
            if due <= clock.time:
                self.lose(drone, _SURPLUS)
                continue
            if not clock.time < self._idle_check <= due:
                self._idle_check = due
                clock.call_at(due, PROCESS, self.adjust_soon)
            break

    def booted(self, drone: Drone) -> None:
        del self._booting[drone]
        self._make_ready(drone)
        drone.come_up()
        self._tell()

    def _make_ready(self, drone: Drone) -> None:
        self.ready[drone] = None
        if self._watches_drones():
            drone.watcher = self._drone_changed
            self._drone_changed(drone)

    def _watches_drones(self) -> bool:
        return True

    def _drone_changed(self, drone: Drone) -> None:
        if self._load is not None:
            self._load.changed[drone] = None
            for listener in self.load_listeners:
                listener(self)
        if drone not in self.ready:
            if not drone.jobs and drone in self._draining:
                self.context.clock.call_at(self.context.clock.time, PROCESS, self._drained, drone)
        elif drone.empty():
            if drone not in self.idle:
                self.idle[drone] = self.context.clock.time
                self.adjust_soon()
        elif drone in self.idle:
            del self.idle[drone]
            self._tell()

    def _drained(self, drone: Drone) -> None:
        if drone in self._draining and not drone.jobs:
            self.lose(drone, self._draining[drone])

    def _set_aside(self, drone: Drone) -> None:
        for group in self._booting, self.ready, self.idle, self._draining:
            group.pop(drone, None)
        if self._load is not None:
            self._load.changed[drone] = None
        self.adjust_soon()

    def drain(self, drone: Drone, reason: str) -> None:
        """The drone takes no more jobs, and shuts down when its last one has ended."""
        if not drone.jobs:
            self.lose(drone, reason)
        elif drone in self.drones:
            self._set_aside(drone)
            self._draining[drone] = reason
            drone.watcher = self._drone_changed
            drone.take_jobs(False)

    def lose(self, drone: Drone, reason: str, gap: float = 0.0) -> None:
        """The drone goes down now, with its jobs. Its place stays empty for `gap` seconds."""
        if drone not in self.drones:
            return
        if drone.shutdown_is_due and reason == _SURPLUS:
            return self._retire_by_hook(drone)
        del self.drones[drone]
        self._leaving.discard(drone)
        self._set_aside(drone)
        drone.go_down(reason)
        self._in_repair += 1
        clock = self.context.clock
        clock.call_at(clock.time + gap, PROCESS, self._repaired, drone)
        if drone.shutdown_is_due:
            drone.shutdown_is_due = False
            clock.start(drone.shutdown())

    def shut_down(self, drone: Drone) -> None:
        self.lose(drone, _SURPLUS if drone in self._leaving else "shut down")

    def _retire_by_hook(self, drone: Drone) -> None:
        """While its own `shutdown` waits, the drone takes no jobs and is still paid for."""

        async def retire() -> None:
            await drone.shutdown()
            self.shut_down(drone)

        drone.shutdown_is_due = False
        self._leaving.add(drone)
        self.context.clock.start(retire())
        if drone in self.drones:
            self._set_aside(drone)
            drone.take_jobs(False)

    def _repaired(self, drone: Drone) -> None:
        self._in_repair -= 1
        self.adjust_soon()


class StaticPool(Pool):
    """`capacity` drones from the start. One that fails or expires is replaced by its like."""

    is_steady = True

    def __init__(
        self,
        make_drone: Callable[[], Drone],
        capacity: int = 0,
        *,
        name: str | None = None,
        terms: Terms | None = None,
    ) -> None:
        super().__init__(make_drone, capacity=capacity, init=capacity, name=name, terms=terms)
        self._waiting: deque[Drone] = deque()

    def _announce(self) -> None:
        self._waiting.extend([Pool._make(self) for _ in range(self._target)])
        boot = mean_of(self.terms.boot_delay)
        for drone in self._waiting:
            drone.replacement = self.terms.drain_notice, boot + drone.scheduling_duration
            self.context.offer.add(drone)

    def _make(self) -> Drone:
        return self._waiting.popleft()

    def _watches_drones(self) -> bool:
        return self._load is not None

    def _shrink(self, surplus: int) -> None:
        pass

    def _begin_with(self, drones: int) -> None:
        if drones > self.capacity:
            raise PolicyError(f"pool {self.name} has {self.capacity:g} drones, and not {drones}")
        self.demand = self.capacity = drones

    def _repaired(self, drone: Drone) -> None:
        if self.context.recorder.drones[drone].reason == "shut down":
            self._lose_machine()
        else:
            self._waiting.append(drone.successor())
        super()._repaired(drone)

    def _lose_machine(self) -> None:
        self.capacity -= 1
        self.demand = self.capacity
