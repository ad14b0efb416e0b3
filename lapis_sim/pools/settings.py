"""A `[pools.NAME]` table of a scenario."""

import msgspec

from lapis_sim.core.settings import Count, FilePath, Mebibytes, PositiveCount, Scalar, Settings


class PoolSettings(Settings, frozen=True, kw_only=True):
    """Machines from a file, or described here. With a file, what is given here replaces its own."""

    file: FilePath | None = None
    count: Count | None = None
    cores: PositiveCount | None = None
    memory: Mebibytes | None = None
    disk: Mebibytes | None = None
    resources: dict[str, Count] = msgspec.field(default_factory=dict)
    site: str | None = None
    attributes: dict[str, Scalar] = msgspec.field(default_factory=dict)
    partitionable: bool | None = None
    ignore_resources: tuple[str, ...] = ()
