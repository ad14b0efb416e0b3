"""The `[workload.growth]` table of a scenario."""

from typing import Annotated

import msgspec

from lapis_sim.settings.typed import Settings


class GrowthRule(Settings, frozen=True, kw_only=True):
    """A factor on the core-hours of some users or classes; of all jobs, if it names none."""

    factor: Annotated[float, msgspec.Meta(ge=0, le=1000)] = 1.0
    users: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()


class Growth(GrowthRule, frozen=True, kw_only=True):
    """A job follows the first of the `rules` that chooses it, and else this one."""

    rules: dict[str, GrowthRule] = msgspec.field(default_factory=dict)
