"""The tables of a scenario that say what is recorded."""

from typing import Literal

from lapis_sim.settings.typed import FilePath, Period, Seconds, Settings


class ResultSettings(Settings, frozen=True, kw_only=True):
    warmup: Seconds = 0.0
    series_interval: Period | None = None


class Monitoring(Settings, frozen=True, kw_only=True):
    """The `[monitoring]` table: where LAPIS's records go."""

    file: Literal["-"] | FilePath | None = None
    tcp: str | None = None
    telegraf: str | None = None
    calendar_time: bool = False
