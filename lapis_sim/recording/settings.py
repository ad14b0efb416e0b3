"""The tables of a scenario that say what is recorded."""

import re
from typing import Literal

import msgspec

from lapis_sim.settings.typed import FilePath, Period, Scalar, Seconds, Settings
from lapis_sim.support.errors import InputError


class ResultSettings(Settings, frozen=True, kw_only=True):
    warmup: Seconds = 0.0
    series_interval: Period | None = None
    by: tuple[str, ...] = ()
    bins: dict[str, tuple[Scalar, ...]] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, edges in self.bins.items():
            if not edges:
                raise InputError(f"bins.{name} needs the upper end of at least one bin")

    @property
    def classes(self) -> list[str]:
        """Columns, and conditions such as `gpus>0`. One text may list several columns."""
        parts = ([t] if re.search("[<=>]", t) else t.strip("[] ").split(",") for t in self.by)
        named = [text.strip() for each in parts for text in each if text.strip()]
        known = set(map(str.lower, named))
        return [*dict.fromkeys(named), *(name for name in self.bins if name.lower() not in known)]


class Monitoring(Settings, frozen=True, kw_only=True):
    """The `[monitoring]` table: where LAPIS's records go."""

    file: Literal["-"] | FilePath | None = None
    tcp: str | None = None
    telegraf: str | None = None
    calendar_time: bool = False
