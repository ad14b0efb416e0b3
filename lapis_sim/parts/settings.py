"""The tables of a scenario that set the parts."""

from typing import Protocol

import msgspec

from lapis_sim.settings.typed import (
    Count,
    Factor,
    Mebibytes,
    Period,
    PositiveCount,
    Quantity,
    Seconds,
    Settings,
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

    def __post_init__(self) -> None:
        if self.every is not None and self.every <= self.duration:
            raise InputError("a reservation that repeats must be shorter than its period")
        if self.count and self.cores:
            raise InputError("a reservation has a `count` of drones or `cores`, not both")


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
