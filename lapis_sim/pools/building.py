"""From a scenario's pool settings to pools."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from inspect import signature
from itertools import count, cycle
from math import inf
from pathlib import Path
from typing import Any

from lapis_sim.formats.pool_files import Configure, Machines, read_pool, without_repeats
from lapis_sim.model.assumptions import Assumptions
from lapis_sim.model.resources import MIB
from lapis_sim.pools.drone import Drone
from lapis_sim.pools.pool import Pool, StaticPool
from lapis_sim.pools.settings import PoolSettings
from lapis_sim.pools.supply import SuppliedPool, Supply
from lapis_sim.running.context import Scheduling
from lapis_sim.settings import plugins
from lapis_sim.settings.typed import convert_table
from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError

_OF_GROUPS = ("members", "controller", "controller_settings", "decorators", "dynamic")


def read_machines(
    pools: Mapping[str, PoolSettings], assumptions: Assumptions, configure: Configure | None = None
) -> dict[str, list[Machines]]:
    machines = {}
    slots: dict[str, Machines] = {}
    # A file that serves two pools is meant to count twice, and so is a slot that is given a count.
    files: set[str | None] = set()
    for name, settings in pools.items():
        if not settings.members:
            rows = _machines(name, settings, assumptions, configure)
            if not settings.dynamic and settings.file not in files and settings.count is None:
                rows = without_repeats(rows, slots, assumptions)
                files.add(settings.file)
            machines[name] = rows
        elif settings != PoolSettings(**{key: getattr(settings, key) for key in _OF_GROUPS}):
            raise InputError(f"pools.{name} is a group, so it has only {', '.join(_OF_GROUPS)}")
    static = [name for name in machines if not pools[name].dynamic]
    for name in static:
        if pools[name].is_controlled or pools[name].init:
            raise InputError(f"pools.{name} has a controller or `init`, so it needs dynamic = true")
        if any(row.count == inf for row in machines[name]):
            cause = "a missing Count is unlimited, as only a dynamic pool can be"
            raise InputError.at(str(pools[name].file), None, cause)
    at_start = sum(row.count for name in static for row in machines[name])
    if (
        at_start + sum(pools[name].init * len(rows) for name, rows in machines.items())
        > bounds.DRONES
    ):
        raise InputError(f"the pools have more than {bounds.DRONES:,} drones")
    return machines


def _machines(
    name: str, settings: PoolSettings, assumptions: Assumptions, configure: Configure | None
) -> list[Machines]:
    if settings.file is not None:
        rows = read_pool(Path(settings.file), assumptions, configure)
    elif settings.cores is not None:
        rows = [Machines(inf if settings.dynamic else 1, {})]
    else:
        raise InputError(f"pools.{name} needs a `file`, or `cores`")
    if settings.count is not None and len(rows) > 1:
        raise InputError(
            f"pools.{name}.count needs one kind of machine, but {settings.file} has {len(rows)}"
        )
    resources: dict[str, float] = {key.lower(): n for key, n in settings.resources.items()}
    for resource, amount, unit in (
        ("cores", settings.cores, 1.0),
        ("memory", settings.memory, MIB),
        ("disk", settings.disk, MIB),
    ):
        if amount is not None:
            resources[resource] = amount * unit
    attributes = {key.lower(): value for key, value in settings.attributes.items()}
    for name, listed in ("partition", settings.partitions), ("features", settings.features):
        attributes |= {name: ",".join(listed)} if listed else {}
    return [
        replace(
            row,
            count=row.count if settings.count is None else settings.count,
            resources=row.resources | resources,
            site=settings.site or row.site,
            partitionable=row.partitionable
            if settings.partitionable is None
            else settings.partitionable,
            attributes=row.attributes
            | attributes
            | {"sitename": settings.site or row.site or None},
        )
        for row in rows
    ]


def _maker(
    pool: str, what: str, base: type, usual: type, name: str | None, given: Mapping[str, Any] | None
) -> Callable[..., Any]:
    """The class that the scenario names, with its settings; else the usual one."""
    key = f"pools.{pool}.{what}"
    if name is None:
        if given:
            raise InputError(f"{key}_settings needs a {what}_class")
        return usual
    kind: type = plugins.load_subclass(name, what, base, {}, f"{key}_class")
    if usual is Pool and issubclass(kind, StaticPool):
        raise InputError(f"{key}_class: {name} is a StaticPool, but the pool is dynamic")
    supplied = plugins.parameters(base, 0)
    own = {n: p for n, p in plugins.parameters(kind, 1).items() if n not in supplied}
    settings = convert_table(given or {}, {n: p.kind for n, p in own.items()}, f"{key}_settings")
    if not issubclass(kind, usual):  # so one subclass serves pools of every sort
        kind = type(kind.__name__, (kind, usual), {})

    def make(*arguments: Any, **more: Any) -> Any:
        try:
            signature(kind).bind(*arguments, **more, **settings)
        except TypeError as error:
            hint = "its __init__ takes `*args, **kwargs` for the base class, and its own settings"
            raise InputError(f"{key}_class: {error}; {hint}") from None
        return kind(*arguments, **more, **settings)

    return make


def build_pools(
    name: str,
    settings: PoolSettings,
    rows: list[Machines],
    supply: Supply | None,
    scheduler: Scheduling,
    names: set[str],
) -> list[Pool]:
    """One static pool, a dynamic one for each row, or with a supply one for each kind.

    `names` holds the drones' names so far.
    """

    usual = Pool if settings.dynamic else SuppliedPool if supply else StaticPool
    make_pool = _maker(name, "pool", Pool, usual, settings.pool_class, settings.pool_settings)
    make_drone = _maker(name, "drone", Drone, Drone, settings.drone_class, settings.drone_settings)

    def drones(rows: Iterable[Machines], prefix: str) -> Iterator[Drone]:
        # A dynamic pool's first drone is its sample, which never runs.
        numbers = count(0 if settings.dynamic else 1)
        for row in rows:
            attributes = row.attributes_at(scheduler.context.trace.epoch)
            for copy in count() if settings.dynamic else range(1, int(row.count) + 1):
                number, single = next(numbers), row.count == 1 and not settings.dynamic
                unique = (
                    (row.name if single else f"{row.name}-{copy}")
                    if row.name
                    else f"{prefix}-{number}"
                )
                while unique in names:
                    unique = f"{unique}#{len(names) + 1}"
                names.add(unique)
                yield make_drone(
                    scheduler,
                    row.resources,
                    ignore_resources=settings.ignore_resources,
                    sitename=row.site or None,
                    name=unique,
                    speed=settings.speed,
                    attributes=attributes,
                    partitionable=row.partitionable,
                    real_ad=row.real_ad,
                )

    if not (settings.dynamic or supply):
        total = int(sum(row.count for row in rows))
        # A subclass may ask for more drones than the pool has.
        endless = drones(cycle([row for row in rows if row.count]), name)
        return [make_pool(endless.__next__, capacity=total, name=name, terms=settings)]
    kinds = supply.kinds if supply else [[row] for row in rows]
    labels = [name] if len(kinds) == 1 else [f"{name}.{n}" for n in range(1, len(kinds) + 1)]
    sizes = list(map(len, supply.places)) if supply else [row.count for row in rows]
    return [
        make_pool(
            drones(kind, label).__next__,
            capacity=size,
            init=settings.init,
            name=label,
            terms=settings,
        )
        if settings.dynamic
        else make_pool(
            drones(cycle(kind), label).__next__, capacity=int(size), name=label, terms=settings
        )
        for kind, size, label in zip(kinds, sizes, labels, strict=True)
    ]
