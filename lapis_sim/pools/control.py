"""Gives controllers and decorators their turns on the simulated clock."""

from collections.abc import Callable, Iterator
from functools import partial
from math import ceil, inf
from typing import Any

from lapis_sim.engine.clock import CONTROL, PROCESS, Alarm, Clock, Process
from lapis_sim.pools.backlog import Backlog
from lapis_sim.pools.controllers import is_stock
from lapis_sim.pools.rescue import Rescue
from lapis_sim.pools.steering import Steering
from lapis_sim.support.errors import InputError

#: When a part acts, and its rank among those that act in the same instant
_Turn = tuple[float, tuple[float, int]]


class Control:
    """Runs the controller and the decorators of one pool or group.

    Stock parts depend on nothing but the pool and the queue. So when a turn of theirs has changed
    nothing, they rest until one of those changes, and go on in their old rhythm. That takes a pool
    that `is_plain`: users' code may report other figures by time alone.
    """

    def __init__(
        self,
        clock: Clock,
        backlog: Backlog,
        rescue: Rescue,
        steering: Steering,
        parts: list[Any],
        is_plain: bool,
    ) -> None:
        self._clock, self._backlog, self._rescue = clock, backlog, rescue
        self._steering, self._parts = steering, parts
        self._may_rest = is_plain and all(is_stock(type(part)) for part in parts)
        self._resting: list[Alarm] = []
        self._after_the_turn = self._is_steered = False
        self._places = {id(part): place for place, part in enumerate(parts)}
        #: The turns that are on the clock
        self._turns: list[_Turn] = []
        self._last_turn: _Turn = -inf, (0, 0)
        backlog.listeners.append(self._wake)
        rescue.listeners.append(self._wake)
        for member in steering.members:
            member.listeners.append(self._wake)
            member.load_listeners.append(self._wake)
        for part in parts:
            # On the object, so that it also holds where a subclass's run() calls the rule.
            if is_stock(_author(part, "regulate")):
                part.regulate = partial(self._regulate_with_help, part.regulate)

    def processes(self, serve: Callable[[Any], Process]) -> Iterator[Callable[[], Process]]:
        """`serve` runs a part's own `run()`. COBalD's plain loops are run here, able to rest."""
        for part in self._parts:
            author = _author(part, "run")
            is_cobalds = author is not None and author.__module__.startswith("cobald.")
            if hasattr(part, "regulate") and (is_cobalds or not hasattr(part, "run")):
                yield partial(self._regulate, part)
            elif is_stock(author):
                yield partial(self._flush, part)
            elif hasattr(part, "run"):
                yield partial(serve, part)

    async def _regulate(self, controller: Any) -> None:
        target = controller.target
        while True:
            interval = getattr(controller, "interval", 1)
            before = target.demand, getattr(controller, "step", None)
            controller.regulate(interval)
            steady = before == (target.demand, getattr(controller, "step", None))
            await self._sleep(controller, interval, steady)

    async def _flush(self, buffer: Any) -> None:
        pool = self._steering.pool
        while True:
            if buffer.target.demand != buffer.demand:
                buffer.target.demand = buffer.demand
            await self._sleep(buffer, buffer.window, self._backlog.is_empty and not pool.drones)

    def _regulate_with_help(self, regulate: Callable[[float], None], interval: float) -> None:
        """A turn of a built-in rule, which cannot see the jobs that wait."""
        steering, pool, target = self._steering, self._steering.pool, self._steering.target
        before = target.demand
        regulate(interval)
        if target is not pool:
            steering.unwind()
        if len(steering.members) > 1:
            steering.stop_churn()
        if not self._is_steered:  # a subclass's run() may never come here
            self._is_steered = True
            self._rescue.add(steering)
        if steering.floors:
            self._rescue.drop_started()
            steering.hold()
        if self._backlog.is_empty or pool.busy:
            return
        if not (pool.supply or target.demand) and pool.is_wanted():
            target.demand = 1  # any multiple of no supply is none
        stuck = pool.supply > 0 or steering.yields_nothing(steady=target.demand == before)
        self._rescue.review(steering, stuck)

    async def _sleep(self, part: Any, seconds: float, steady: bool) -> None:
        if not seconds >= 1e-3:
            raise InputError(f"{type(part).__name__} cannot act every {seconds} seconds")
        clock, alarm = self._clock, Alarm(self._clock)
        start, periods = clock.time, 1
        # Of the parts that act in one instant, the one that fell asleep first goes first.
        rank = -seconds, self._places[id(part)]
        self._last_turn = start, rank
        if steady and self._may_rest:
            self._resting.append(alarm)
            await alarm
            periods = max(ceil((clock.time - start) / seconds), 1)
            # A change that came after the part's place in this instant is seen in the next turn.
            missed = self._after_the_turn or self._last_turn > (clock.time, rank)
            periods += missed and start + periods * seconds <= clock.time
        turn = max(start + periods * seconds, clock.time), rank
        self._turns.append(turn)
        while True:
            clock.call_at(turn[0], CONTROL, alarm.ring)
            await alarm
            if len(self._turns) == 1 or turn is min(self._turns):
                return self._turns.remove(turn)

    def _wake(self, _: object = None) -> None:
        if self._resting:
            self._after_the_turn = self._clock.phase > CONTROL
            while self._resting:
                self._clock.call_at(self._clock.time, PROCESS, self._resting.pop().ring)


def _author(part: Any, method: str) -> type | None:
    """The class from which the part has this method."""
    if method in getattr(part, "__dict__", ()):
        return None
    return next((kind for kind in type(part).__mro__ if method in vars(kind)), None)
