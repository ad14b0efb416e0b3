"""The tables of a scenario that set the parts."""

from typing import Protocol

import msgspec

from lapis_sim.settings.typed import (
    Count,
    Factor,
    Gigabytes,
    Mebibytes,
    Period,
    PositiveCount,
    Quantity,
    Seconds,
    Settings,
    Throughput,
)
from lapis_sim.support.errors import InputError


class Cap(Settings, frozen=True, kw_only=True):
    """The most that the running jobs of one user or group hold together."""

    jobs: Count | None = None
    cores: Count | None = None
    memory: Mebibytes | None = None
    resources: dict[str, Count] = msgspec.field(default_factory=dict)


class LimitSettings(Settings, frozen=True, kw_only=True):
    per_user: Cap = msgspec.field(default_factory=Cap)
    per_group: Cap = msgspec.field(default_factory=Cap)
    users: dict[str, Cap] = msgspec.field(default_factory=dict)
    groups: dict[str, Cap] = msgspec.field(default_factory=dict)
    concurrency: dict[str, Quantity] = msgspec.field(default_factory=dict)


class PlacementSettings(Settings, frozen=True, kw_only=True):
    partitions: bool = True
    features: bool = True
    node_counts: bool = True
    lifetimes: bool = True


class FairShareSettings(Settings, frozen=True, kw_only=True):
    halflife: Period = 7 * 86400.0
    shares: dict[str, Factor] = msgspec.field(default_factory=dict)


class AdvanceReservation(Settings, frozen=True, kw_only=True):
    name: str = ""
    start: Seconds
    duration: Period
    every: Period | None = None
    pool: str | None = None
    partition: str | None = None
    drones: tuple[str, ...] = ()
    count: PositiveCount | None = None
    cores: PositiveCount | None = None
    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    site: str | None = None
    storage: Gigabytes | None = None
    link: str | None = None
    bandwidth: Throughput | None = None

    @property
    def is_of_data(self) -> bool:
        return self.storage is not None or self.link is not None

    def __post_init__(self) -> None:
        if self.every is not None and self.every <= self.duration:
            raise InputError("a reservation that repeats must be shorter than its period")
        if self.count and self.cores:
            raise InputError("a reservation has a `count` of drones or `cores`, not both")
        if self.storage is not None and not (self.storage and self.site):
            raise InputError("a reservation of `storage` needs an amount and a `site`")
        if self.bandwidth is not None and self.link is None:
            raise InputError("a reservation of `bandwidth` needs a `link`")
        others = ["pool", "partition", "drones", "count", "cores", "users", "groups"]
        others += ["site", "storage"] if self.link is not None else []
        if self.is_of_data and (stated := [key for key in others if getattr(self, key)]):
            raise InputError(f"a reservation of storage or of a link has no `{stated[0]}`")


class PartSettings(Protocol):
    """A scenario, as the parts see it."""

    @property
    def limits(self) -> LimitSettings: ...
    @property
    def placement(self) -> PlacementSettings: ...
    @property
    def fair_share(self) -> FairShareSettings: ...
    @property
    def reservations(self) -> tuple[AdvanceReservation, ...]: ...
