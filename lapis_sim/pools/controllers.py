"""COBalD's controllers and decorators, and users' own, on the simulated clock."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from math import ceil
from types import FunctionType, SimpleNamespace
from typing import Any

from lapis_sim.engine.clock import CONTROL, PROCESS, Alarm, Process
from lapis_sim.pools.backlog import Backlog
from lapis_sim.pools.group import members_of
from lapis_sim.running.context import Context
from lapis_sim.settings import plugins
from lapis_sim.settings.typed import Fraction, Period
from lapis_sim.support.errors import InputError

CONTROLLERS = {
    "linear": "cobald.controller.linear:LinearController",
    "relative-supply": "cobald.controller.relative_supply:RelativeSupplyController",
    "cost": f"{__name__}:CostController",
}
DECORATORS = {
    "buffer": "cobald.decorator.buffer:Buffer",
    "standardiser": "cobald.decorator.standardiser:Standardiser",
    "limiter": "cobald.decorator.limiter:Limiter",
    "coarser": "cobald.decorator.coarser:Coarser",
    "logger": "cobald.decorator.logger:Logger",
}


class CostController:
    """Asks for one drone more than is in use, then two, and so on, while the drones are well used.

    Otherwise the demand falls to what is in use, and the step shrinks again.
    """

    def __init__(self, target: Any, utilisation: Fraction = 0.8, interval: Period = 60.0) -> None:
        self.target = target
        self.utilisation = utilisation
        self.interval = interval
        self.step = 1

    def regulate(self, interval: float) -> None:
        pool = self.target
        in_use = pool.allocation * pool.supply
        if pool.utilisation < self.utilisation:
            pool.demand = ceil(in_use - 1e-9)
            self.step = max(self.step - 1, 1)
        elif pool.supply >= pool.demand:  # the last step has arrived
            before, pool.demand = pool.demand, max(int(in_use) + self.step, pool.supply)
            self.step += pool.demand > before


def build(
    name: str | Callable[..., Any], what: str, target: Any, settings: Mapping[str, Any], key: str
) -> Any:
    """A controller or decorator around `target`."""
    known = CONTROLLERS if what == "controller" else DECORATORS
    factory = plugins.load(name, what, known) if isinstance(name, str) else name
    try:
        return factory(target, **plugins.settings_for(factory, settings, key))
    except (AssertionError, ValueError) as error:  # how COBalD refuses its arguments
        if isinstance(error, InputError):
            raise
        raise InputError(f"{key}: the {what} refuses these values ({error!r})") from None


class Control:
    """Runs the controller and the decorators of one pool or group.

    Stock parts depend on nothing but the pool and the queue. So when a turn of theirs has changed
    nothing, they rest until one of those changes, and go on in their old rhythm.
    """

    def __init__(self, context: Context, backlog: Backlog, pool: Any, parts: list[Any]) -> None:
        self._clock, self._backlog, self._pool, self._parts = context.clock, backlog, pool, parts
        self._may_rest = all(map(_is_stock, parts))
        self._resting: list[Alarm] = []
        self._after_the_turn = False
        backlog.listeners.append(self._wake)
        for member in members_of(pool):
            member.listeners.append(self._wake)
            member.load_listeners.append(self._wake)

    def processes(self) -> Iterator[Callable[[], Process]]:
        """`regulate(interval)` is called where there is one; else `run()` is the process."""
        for part in self._parts:
            if hasattr(part, "regulate"):
                yield partial(self._regulate, part)
            elif hasattr(part, "run"):
                yield partial(self._run, part)

    async def _regulate(self, controller: Any) -> None:
        pool, target = self._pool, controller.target
        while True:
            interval = getattr(controller, "interval", 1)
            before = target.demand, getattr(controller, "step", None)
            controller.regulate(interval)
            # Any multiple of no supply is none, so a relative controller needs a first drone.
            if not (pool.supply or target.demand) and _is_stock(controller) and pool.is_wanted():
                target.demand = 1
            steady = before == (target.demand, getattr(controller, "step", None))
            await self._sleep(controller, interval, steady)

    def _run(self, part: Any) -> Process:
        """`part.run()`, with the simulation's `sleep` in place of trio's and asyncio's."""

        def sleep(seconds: float) -> Process:
            return self._sleep(part, seconds, self._backlog.is_empty and not self._pool.drones)

        run, ours = type(part).run, SimpleNamespace(sleep=sleep)
        names = run.__globals__ | {"trio": ours, "asyncio": ours}
        twin = FunctionType(run.__code__, names, run.__name__, run.__defaults__, run.__closure__)
        process: Process = twin(part)
        return process

    async def _sleep(self, part: Any, seconds: float, steady: bool) -> None:
        if not seconds >= 1e-3:
            raise InputError(f"{type(part).__name__} cannot act every {seconds} seconds")
        clock, alarm = self._clock, Alarm(self._clock)
        start, periods = clock.time, 1
        if steady and self._may_rest:
            self._resting.append(alarm)
            await alarm
            # What a pass does comes after this instant's turn, so the next turn must be later.
            periods = max(ceil((clock.time - start) / seconds), 1)
            periods += self._after_the_turn and start + periods * seconds <= clock.time
        clock.call_at(max(start + periods * seconds, clock.time), CONTROL, alarm.ring)
        await alarm

    def _wake(self, _: object = None) -> None:
        if self._resting:
            self._after_the_turn = self._clock.phase > CONTROL
            while self._resting:
                self._clock.call_at(self._clock.time, PROCESS, self._resting.pop().ring)


def _is_stock(part: Any) -> bool:
    name = f"{type(part).__module__}:{type(part).__name__}"
    return name in CONTROLLERS.values() or name in DECORATORS.values()
