"""All pools of a run, and their controllers."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from lapis_sim.engine.clock import Process
from lapis_sim.formats.pool_files import Machines
from lapis_sim.pools import controllers
from lapis_sim.pools.backlog import Backlog
from lapis_sim.pools.building import build_pools
from lapis_sim.pools.control import Control
from lapis_sim.pools.group import PoolGroup, members_of
from lapis_sim.pools.pool import Pool, StaticPool
from lapis_sim.pools.provisioner import Provisioner
from lapis_sim.pools.rescue import Rescue
from lapis_sim.pools.settings import Decorator, PoolSettings
from lapis_sim.pools.steering import Steering
from lapis_sim.pools.supply import Supply
from lapis_sim.running.context import Scheduling
from lapis_sim.support.errors import InputError, suggest

Controller = str | Callable[..., Any] | None
_FIGURES = frozenset({"demand", "supply", "allocation", "utilisation"})


class Fleet:
    def __init__(self, scheduler: Scheduling) -> None:
        self._scheduler, self._context = scheduler, scheduler.context
        self.pools: list[Pool] = []
        self._backlog = Backlog(scheduler)
        self._rescue = Rescue(scheduler, self._backlog, self.pools)
        self._provisioner: Provisioner | None = None
        self._run_service: Callable[[Any], Process] | None = None
        self._processes: list[Callable[[], Process]] = []

    def add_from_settings(
        self, settings: Mapping[str, PoolSettings], machines: Mapping[str, list[Machines]]
    ) -> None:
        names: set[str] = set()
        supplies = {
            name: Supply(name, settings[name], rows, self._context)
            for name, rows in machines.items()
            if settings[name].supply
        }
        built = {
            name: build_pools(
                name, settings[name], rows, supplies.get(name), self._scheduler, names
            )
            for name, rows in machines.items()
        }
        for pool in (pool for pools in built.values() for pool in pools):
            self._attach(pool)
        targets: dict[str, list[Any]] = {n: list(built[n]) for n in built if settings[n].dynamic}
        for name, own in settings.items():
            if own.members:
                targets[name] = [PoolGroup(list(_take_members(name, settings, targets)), name)]
        for name, pools in targets.items():
            own = settings[name]
            for pool in pools:
                self._control(pool, own.controller, own.controller_settings, own.decorators, name)
        # Last, so that groups and controllers know the most that a pool can ever have.
        for name, supply in supplies.items():
            supply.drive(built[name])

    def add(
        self, pool: Pool | PoolGroup, controller: Controller, settings: Mapping[str, Any]
    ) -> None:
        for member in members_of(pool):
            self._attach(member)
        if not isinstance(pool, StaticPool) and controller is not None:
            self._control(pool, controller, settings, (), pool.name)

    def _attach(self, pool: Pool) -> None:
        pool.name = pool.name or f"pool{len(self.pools) + 1}"
        if any(pool.name == other.name for other in self.pools):
            raise InputError(f"there are two pools called {pool.name}")
        pool.attach(self._context)
        self.pools.append(pool)
        pool.listeners.append(self._rescue.pool_changed)
        if not isinstance(pool, StaticPool):
            if not self._backlog.pools:
                self._context.recorder.listeners.append(self._backlog)
            self._backlog.add(pool)

    def _control(
        self,
        pool: Pool | PoolGroup,
        controller: str | Callable[..., Any],
        settings: Mapping[str, Any],
        decorators: Iterable[Decorator],
        name: str,
    ) -> None:
        key = f"pools.{name}"
        parts: list[Any] = [pool]
        for decorator in decorators:
            own = decorator.settings
            parts.append(
                controllers.build(decorator.name, "decorator", parts[-1], own, f"{key}.decorators")
            )
        steering = Steering(pool, parts[1:])
        if controller != "queue":
            key += ".controller_settings"
            parts.append(controllers.build(controller, "controller", parts[-1], settings, key))
        elif settings or (isinstance(pool, PoolGroup) and parts[1:]):
            raise InputError(
                f"{key}: the queue controller has no settings, nor decorators on a group"
            )
        else:
            self._provisioner = self._provisioner or Provisioner(
                self._scheduler, self._backlog, self._rescue
            )
            for member in members_of(pool):
                self._provisioner.add(steering if member is pool else Steering(member))
        if parts[1:]:
            clock = self._context.clock
            seen = (
                pool,
                *members_of(pool),
                *(each.sample for each in members_of(pool) if not isinstance(each, StaticPool)),
            )
            is_plain = not any(self._scheduler.own_hooks_of(each) & _FIGURES for each in seen)
            control = Control(clock, self._backlog, self._rescue, steering, parts[1:], is_plain)
            self._processes += control.processes(self._serve)

    def _serve(self, part: Any) -> Process:
        if self._run_service is None:
            from lapis_sim.pools.services import Services

            self._run_service = Services(self._context.clock, self._context.recorder.warnings).run
        return self._run_service(part)

    def controllers(self) -> Iterator[Process]:
        return (start() for start in self._processes)


def _take_members(
    name: str, settings: Mapping[str, PoolSettings], free: dict[str, list[Any]]
) -> Iterator[Pool]:
    for member in settings[name].members:
        if member not in free or settings[member].members:
            choices = [other for other in free if not settings[other].members]
            raise InputError(
                f"pools.{name}.members: {member!r} is no dynamic pool, or is in a group already; "
                + suggest(member, choices)
            )
        if settings[member].is_controlled:
            raise InputError(f"pools.{member} is in the group {name}, which has the controller")
        yield from free.pop(member)
