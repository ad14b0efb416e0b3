"""The `[data]` table of a scenario."""

from typing import Literal

import msgspec

from lapis_sim.settings.typed import (
    CodeName,
    Factor,
    FilePath,
    Fraction,
    Gigabytes,
    PositiveCount,
    Seconds,
    Settings,
    Throughput,
)
from lapis_sim.support.errors import InputError


class LinkSettings(Settings, frozen=True, kw_only=True):
    sites: tuple[str, ...]
    bandwidth: Throughput
    latency: Seconds = 0.0

    def __post_init__(self) -> None:
        if len(self.sites) != 2 or self.sites[0] == self.sites[1]:
            raise InputError("a link joins two different `sites`")


class StorageSettings(Settings, frozen=True, kw_only=True):
    kind: Literal["cache", "origin"] = "cache"
    site: str | None = None
    size: Gigabytes | None = None
    read_speed: Throughput | None = None
    write_speed: Throughput | None = None
    access_time: Seconds = 0.0
    hitrate: Fraction | None = None
    #: For an origin: patterns of the names of its files
    holds: tuple[str, ...] = ("*",)


class Data(Settings, frozen=True, kw_only=True):
    remote_throughput: Throughput | None = None
    links: dict[str, LinkSettings] = msgspec.field(default_factory=dict)
    storage: FilePath | None = None
    content: FilePath | None = None
    storages: dict[str, StorageSettings] = msgspec.field(default_factory=dict)
    cache_size: Gigabytes | None = None
    cache_throughput: Throughput | None = None
    mode: Literal["files", "hitrate"] = "files"
    eviction: CodeName = "lru"
    connection: CodeName | None = None
    admit_after: PositiveCount = 1
    max_file_size: Gigabytes | None = None
    hitrate: Fraction | None = None
    staging: Literal["stream", "stage-in"] = "stream"
    compute_time: Literal["recorded", "cpu"] = "recorded"
    calculation_efficiency: Factor | None = None
    output_size: Gigabytes = 0.0

    @property
    def is_simulated(self) -> bool:
        return self.remote_throughput is not None or bool(self.links)
