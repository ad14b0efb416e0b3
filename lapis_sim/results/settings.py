"""The `[results]` table of a scenario."""

from lapis_sim.core.settings import Period, Seconds, Settings


class ResultSettings(Settings, frozen=True, kw_only=True):
    warmup: Seconds = 0.0
    series_interval: Period | None = None
