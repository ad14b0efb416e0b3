"""A `[pools.NAME]` table of a scenario."""

from datetime import date, datetime
from typing import Any, Literal

import msgspec

from lapis_sim.settings.distributions import Distribution, mean_of
from lapis_sim.settings.typed import (
    CodeName,
    Count,
    Factor,
    FilePath,
    Fraction,
    Mebibytes,
    Period,
    PositiveCount,
    Quantity,
    Scalar,
    Seconds,
    Settings,
)
from lapis_sim.support.errors import InputError


class Downtime(Settings, frozen=True, kw_only=True):
    start: Seconds
    duration: Period
    every: Period | None = None
    announced: bool = True

    def __post_init__(self) -> None:
        if self.every is not None and self.every <= self.duration:
            raise InputError("a downtime that repeats must be shorter than its period")


class Terms(Settings, frozen=True, kw_only=True):
    """How a pool's drones come and go, and what they cost."""

    boot_delay: Seconds | Distribution = 0.0
    boot_failure: Fraction = 0.0
    backoff: Period = 60.0
    max_backoff: Period = 3600.0
    lifetime: Period | Distribution | None = None
    soft_lifetime: bool = False
    drain: Literal["graceful", "forced"] = "graceful"
    drain_notice: Seconds = 0.0
    idle_timeout: Seconds = 60.0
    mtbf: Period | None = None
    repair_time: Seconds | Distribution = 0.0
    downtimes: tuple[Downtime, ...] = ()
    price: Quantity = 0.0
    idle_watts: Quantity = 0.0
    busy_watts: Quantity | None = None

    def __post_init__(self) -> None:
        if self.lifetime is not None and mean_of(self.lifetime) <= self.drain_notice:
            raise InputError("`lifetime` must be longer than `drain_notice`")
        if self.soft_lifetime and self.drain == "forced":
            raise InputError("`soft_lifetime` lets jobs finish, which a forced `drain` does not")


class Decorator(Settings, frozen=True, kw_only=True):
    """A decorator, and the keyword arguments for it."""

    name: CodeName
    settings: dict[str, Any] = msgspec.field(default_factory=dict)


class SupplyRow(Settings, frozen=True, kw_only=True):
    """The size of a pool from a time on."""

    time: float | str | datetime | date
    drones: Quantity | None = None
    cores: Quantity | None = None

    def __post_init__(self) -> None:
        if (self.drones is None) == (self.cores is None):
            raise InputError("a row has `time`, and either `drones` or `cores`")


class PoolSettings(Terms, frozen=True, kw_only=True):
    """Machines from a file, or described here. With a file, what is given here replaces its own."""

    file: FilePath | None = None
    count: Count | None = None
    cores: PositiveCount | None = None
    memory: Mebibytes | None = None
    disk: Mebibytes | None = None
    resources: dict[str, Count] = msgspec.field(default_factory=dict)
    site: str | None = None
    attributes: dict[str, Scalar] = msgspec.field(default_factory=dict)
    partitions: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    speed: Factor = 1.0
    partitionable: bool | None = None
    ignore_resources: tuple[str, ...] = ()
    drone_class: CodeName | None = None
    drone_settings: dict[str, Any] | None = None
    pool_class: CodeName | None = None
    pool_settings: dict[str, Any] | None = None
    supply: tuple[SupplyRow, ...] | FilePath = ()
    dynamic: bool = False
    init: Count = 0
    controller: CodeName = "queue"
    controller_settings: dict[str, Any] = msgspec.field(default_factory=dict)
    decorators: tuple[Decorator, ...] = ()
    members: tuple[str, ...] = ()

    @property
    def is_controlled(self) -> bool:
        """Whether any key that only a controller reads is set."""
        return self.controller != "queue" or bool(self.controller_settings or self.decorators)
