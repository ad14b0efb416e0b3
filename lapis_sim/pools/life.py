"""What happens to drones without anyone asking: boots, failures, old age and downtime."""

from collections.abc import Callable
from math import ceil, inf
from typing import TYPE_CHECKING, Protocol

import usim

from lapis_sim.engine.clock import END, PROCESS
from lapis_sim.pools.drone import Drone
from lapis_sim.pools.settings import Downtime, Terms
from lapis_sim.running.context import Context
from lapis_sim.settings.distributions import draw
from lapis_sim.support.errors import PolicyError

if TYPE_CHECKING:
    from random import Random


class Keeper(Protocol):
    """The pool, as the lives of its drones see it."""

    context: Context
    name: str
    terms: Terms
    drones: dict[Drone, None]

    def booted(self, drone: Drone) -> None: ...

    def drain(self, drone: Drone, reason: str) -> None: ...

    def lose(self, drone: Drone, reason: str, gap: float = 0.0) -> None: ...

    def adjust_soon(self, _: object = None) -> None: ...


class Lives:
    """The timers of one pool's drones. They ring after the ends of jobs at the same instant."""

    def __init__(self, pool: Keeper) -> None:
        self._pool, self._terms, self._clock = pool, pool.terms, pool.context.clock
        #: No drone is requested before this time, after a failed boot or in a downtime
        self.paused_until = 0.0
        #: The present back-off; 0 if the last boot succeeded
        self.backoff = 0.0
        #: The drones whose own `run` has not yet come to the boot
        self._unbooted: set[Drone] = set()
        for downtime in self._terms.downtimes:
            self._plan(downtime, downtime.start)

    def _random(self, purpose: str) -> "Random":
        return self._pool.context.random.stream(f"pools/{self._pool.name}/{purpose}")

    def _at(self, time: float, action: Callable[[], None]) -> None:
        self._clock.call_at(max(time, self._clock.time), PROCESS, lambda _: action())

    def _pause(self, until: float) -> None:
        self.paused_until = max(self.paused_until, until)
        self._clock.call_at(until, PROCESS, self._pool.adjust_soon)

    def boot(self, drone: Drone) -> None:
        if "run" in drone.own_hooks:
            self._unbooted.add(drone)
            self._clock.start(self._run_by_hook(drone))
        else:
            self._begin_boot(drone)

    async def _run_by_hook(self, drone: Drone) -> None:
        await drone.run()
        if drone in self._unbooted and drone in self._pool.drones:
            raise PolicyError(f"{type(drone).__name__}.run ended without `await super().run()`")
        self._unbooted.discard(drone)

    async def await_boot(self, drone: Drone) -> None:
        if drone in self._unbooted and drone in self._pool.drones:
            self._unbooted.remove(drone)
            if delay := self._begin_boot(drone):
                await (usim.time + delay)

    def _begin_boot(self, drone: Drone) -> float:
        """Returns how long it takes."""
        delay = self._terms.boot_delay
        delay = drone.scheduling_duration + (draw(delay, self._random("boot")) if delay else 0.0)
        # At a busy start the pool has long been up.
        if delay and (self._clock.time or not self._pool.context.trace.past):
            if not self.backoff:
                self._pool.context.expect_room(self._clock.time + delay)
            self._clock.call_at(self._clock.time + delay, END, self._end_boot, drone)
            return delay
        self._end_boot(drone)
        return 0.0

    def _end_boot(self, drone: Drone) -> None:
        pool, terms, now = self._pool, self._terms, self._clock.time
        if drone not in pool.drones:
            return
        if terms.boot_failure and self._random("boot_failure").random() < terms.boot_failure:
            # Boots that fail while the pool backs off were requested together, and count once.
            if self.paused_until <= now:
                self.backoff = min(2 * self.backoff or terms.backoff, terms.max_backoff)
                self._pause(now + self.backoff)
            pool.lose(drone, "boot failed")
            return
        self.backoff = 0.0
        if terms.lifetime is not None:
            end = now + max(draw(terms.lifetime, self._random("lifetime")), 1e-3)
            self._at(end - terms.drain_notice, lambda: pool.drain(drone, "expired"))
            if not terms.soft_lifetime:
                self._at(end, lambda: pool.lose(drone, "expired"))
            drone.retire_time = end
        drone.retire_time = min([drone.retire_time, *map(self._next_start, terms.downtimes)])
        if terms.mtbf is not None:
            random = self._random("failure")
            failure, repair = (
                now + random.expovariate(1 / terms.mtbf),
                draw(terms.repair_time, random),
            )
            self._at(failure, lambda: self._fail(drone, repair))
        pool.booted(drone)

    def _fail(self, drone: Drone, repair: float) -> None:
        if drone in self._pool.drones:
            self._pool.context.expect_room(self._clock.time + repair)
            self._pool.lose(drone, "failed", repair)

    def _next_start(self, downtime: Downtime) -> float:
        late = self._clock.time - downtime.start
        if late <= 0:
            return downtime.start
        return (
            downtime.start + ceil(late / downtime.every) * downtime.every if downtime.every else inf
        )

    def _plan(self, downtime: Downtime, start: float) -> None:
        pool = self._pool

        def give_notice() -> None:
            self._pause(start + downtime.duration)
            pool.context.expect_room(start + downtime.duration)
            for drone in list(pool.drones):
                pool.drain(drone, "downtime")
            pool.adjust_soon()

        def begin() -> None:
            for drone in list(pool.drones):
                pool.lose(drone, "downtime")
            if downtime.every:
                self._plan(downtime, start + downtime.every)

        self._at(start - self._terms.drain_notice, give_notice)
        self._at(start, begin)
