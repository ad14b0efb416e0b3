"""From a scenario's pool settings to pools."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import inf
from pathlib import Path

from lapis_sim.core import limits
from lapis_sim.core.assumptions import Assumptions
from lapis_sim.core.context import Scheduling
from lapis_sim.core.errors import InputError
from lapis_sim.core.resources import MIB
from lapis_sim.formats.pool_files import Machines, read_pool
from lapis_sim.pools.drone import Drone
from lapis_sim.pools.pool import Pool, StaticPool
from lapis_sim.pools.settings import PoolSettings


def read_machines(
    pools: Mapping[str, PoolSettings], assumptions: Assumptions
) -> dict[str, list[Machines]]:
    machines = {name: _machines(name, settings, assumptions) for name, settings in pools.items()}
    for name, rows in machines.items():
        if any(row.count == inf for row in rows):
            source = pools[name].file
            raise InputError(
                f"{source}: a Count of None is unlimited, which a static pool cannot be"
            )
    if sum(row.count for rows in machines.values() for row in rows) > limits.DRONES:
        raise InputError(f"the pools have more than {limits.DRONES:,} drones")
    return machines


def _machines(name: str, settings: PoolSettings, assumptions: Assumptions) -> list[Machines]:
    if settings.file is not None:
        rows = read_pool(Path(settings.file), assumptions)
    elif settings.cores is not None:
        rows = [Machines(1, {})]
    else:
        raise InputError(f"pools.{name} needs a `file`, or `cores`")
    if settings.count is not None and len(rows) > 1:
        raise InputError(
            f"pools.{name}.count needs one kind of machine, but {settings.file} has {len(rows)}"
        )
    resources: dict[str, float] = {key.lower(): count for key, count in settings.resources.items()}
    for resource, amount, unit in (
        ("cores", settings.cores, 1.0),
        ("memory", settings.memory, MIB),
        ("disk", settings.disk, MIB),
    ):
        if amount is not None:
            resources[resource] = amount * unit
    attributes = {key.lower(): value for key, value in settings.attributes.items()}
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


def build_pool(
    name: str, settings: PoolSettings, rows: list[Machines], scheduler: Scheduling, names: set[str]
) -> Pool:
    """`names` holds the drones' names so far, which stay unique across pools."""

    def drones() -> Iterator[Drone]:
        number = 0
        for row in rows:
            attributes = row.attributes_at(scheduler.context.trace.epoch)
            for copy in range(1, int(row.count) + 1):
                number += 1
                own = row.name and (row.name if row.count == 1 else f"{row.name}-{copy}")
                unique = own or f"{name}-{number}"
                while unique in names:
                    unique = f"{unique}#{len(names) + 1}"
                names.add(unique)
                yield Drone(
                    scheduler,
                    row.resources,
                    ignore_resources=settings.ignore_resources,
                    sitename=row.site or None,
                    name=unique,
                    attributes=attributes,
                    partitionable=row.partitionable,
                    real_ad=row.real_ad,
                )

    return StaticPool(drones().__next__, int(sum(row.count for row in rows)), name=name)
