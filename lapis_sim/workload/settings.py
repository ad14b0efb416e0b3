"""The `[workload]` table of a scenario."""

from typing import Literal

import msgspec

from lapis_sim.settings.typed import (
    Count,
    Factor,
    FilePath,
    PositiveCount,
    Scalar,
    Seconds,
    Settings,
)
from lapis_sim.support.errors import InputError
from lapis_sim.workload.access import Access
from lapis_sim.workload.growth.settings import Growth


class Workload(Settings, frozen=True, kw_only=True):
    files: tuple[FilePath, ...] = ()
    columns: dict[str, str] = msgspec.field(default_factory=dict)
    snapshot: tuple[FilePath, ...] = ()
    timezone: str | None = None
    since: float | str | None = None
    before: float | str | None = None
    anchor: Count = 0
    count: PositiveCount | None = None
    slices: PositiveCount = 1
    slice: PositiveCount = 1
    density: Factor = 1.0
    growth: Growth | None = None
    start: Seconds = 0.0
    start_date: str | None = None
    where: dict[str, tuple[Scalar, ...]] = msgspec.field(default_factory=dict)
    access: Access | None = None
    event_log: tuple[FilePath, ...] = ()
    dependencies: bool = True
    removals: bool = True
    heterogeneous: bool = True
    as_submitted: bool | None = None
    setup_times: bool | None = None
    think_time: bool = False
    overrun: Literal["extend", "kill"] = "extend"
    kill_over: tuple[str, ...] = ()
    kill_overflow: tuple[str, ...] = ()
    foresee: tuple[str, ...] = ()
    bad_records: Literal["error", "skip"] = "error"

    def __post_init__(self) -> None:
        if (self.since is not None or self.snapshot) and (
            self.anchor or self.start or self.slices > 1
        ):
            raise InputError(
                f"`{'snapshot' if self.since is None else 'since'}` says where the run begins, "
                "and so do anchor, start and slices"
            )
