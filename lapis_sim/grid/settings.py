"""The `[grid]` table of a scenario."""

from typing import Annotated, Literal

import msgspec

from lapis_sim.settings.typed import (
    CodeName,
    Factor,
    Gigabytes,
    Period,
    PositiveCount,
    Seconds,
    Settings,
    Throughput,
)
from lapis_sim.support.errors import InputError

_SiteCount = Annotated[int, msgspec.Meta(ge=1, le=10_000)]


class SiteSettings(Settings, frozen=True, kw_only=True):
    """Short for a pool of one drone and a storage, both named after the site."""

    cores: PositiveCount | None = None
    speed: Factor | None = None
    storage: Gigabytes | None = None
    algorithm: CodeName | None = None


class FileSettings(Settings, frozen=True, kw_only=True):
    size: Gigabytes
    sites: tuple[str, ...] = ()


class TransferSettings(Settings, frozen=True, kw_only=True):
    """A request for a copy of a file. Its times are those of the run's clock."""

    file: str
    to: str
    at: Seconds = 0.0
    deadline: Seconds | None = None
    name: str = ""

    def __post_init__(self) -> None:
        if self.deadline is not None and self.deadline < self.at:
            raise InputError("a transfer's `deadline` is a time of the run, so not before its `at`")


class TopologySettings(Settings, frozen=True, kw_only=True):
    """Lists give a value for each tier, or in a random grid values to draw from."""

    kind: Literal["tiered", "random"]
    branching: tuple[_SiteCount, ...] = (3, 3)
    sites: _SiteCount = 10
    degree: Annotated[int, msgspec.Meta(ge=2, le=100)] = 3
    cores: tuple[PositiveCount, ...] = (32,)
    speed: tuple[Factor, ...] = (1.0,)
    storage: tuple[Gigabytes, ...] = (1000.0,)
    bandwidth: tuple[Throughput, ...] = (1.0,)
    latency: tuple[Seconds, ...] = (0.01,)

    def __post_init__(self) -> None:
        if not all(
            (self.branching, self.cores, self.speed, self.storage, self.bandwidth, self.latency)
        ):
            raise InputError("a topology's lists cannot be empty")


class ServiceSettings(Settings, frozen=True, kw_only=True):
    """Users' subclasses, in place of the built-in services."""

    information: CodeName | None = None
    catalogue: CodeName | None = None
    scheduling: CodeName | None = None
    data_management: CodeName | None = None
    transfer: CodeName | None = None
    reservation: CodeName | None = None


class GridSettings(Settings, frozen=True, kw_only=True):
    model: Literal["central", "hierarchical", "distributed"] = "central"
    algorithm: CodeName = "mct"
    site_algorithm: CodeName | None = None
    transfer_algorithm: CodeName = "arrival"
    late_transfers: Literal["run", "refuse"] = "run"
    batch_interval: Seconds = 0.0
    message_delay: Seconds = 0.0
    information_interval: Seconds = 60.0
    offers: PositiveCount = 3
    dissemination: Literal["central", "hierarchical"] = "central"
    routing: Literal["hops", "delay", "earliest"] = "delay"
    bandwidth_share: Annotated[float, msgspec.Meta(ge=0.001, le=1)] = 1.0
    replication: CodeName = "pull"
    push_threshold: PositiveCount = 2
    push_interval: Period = 600.0
    push_files: PositiveCount = 10
    laxity: tuple[Factor, ...] = (3.0,)
    hold_time: Period | None = None
    clock_rate: Factor | None = None
    unlisted_files: Literal["refuse", "scatter"] | None = None
    transfers: tuple[TransferSettings, ...] = ()
    sites: dict[str, SiteSettings] = msgspec.field(default_factory=dict)
    files: dict[str, FileSettings] = msgspec.field(default_factory=dict)
    topology: TopologySettings | None = None
    services: ServiceSettings = msgspec.field(default_factory=ServiceSettings)

    def __post_init__(self) -> None:
        if len(self.laxity) not in (1, 2):
            raise InputError("`laxity` is a factor, or the two ends of a range")

    @property
    def site_algorithm_keys(self) -> list[str]:
        own = [f"grid.sites.{name}.algorithm" for name in self.sites if self.sites[name].algorithm]
        return ["grid.site_algorithm", *own] if self.site_algorithm else own

    @property
    def holds_for(self) -> float:
        """Unless it is stated, a hold outlasts the messages of its commit by a minute."""
        return self.hold_time or 60.0 + 2 * self.message_delay
