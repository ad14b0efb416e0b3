"""Durations that are fixed, or drawn from a distribution."""

from math import log, sqrt
from typing import TYPE_CHECKING, Literal

from lapis_sim.settings.typed import Period, Seconds, Settings
from lapis_sim.support.errors import InputError

if TYPE_CHECKING:
    from random import Random

_TAKES = {
    "exponential": {"mean"},
    "uniform": {"low", "high"},
    "normal": {"mean", "sd"},
    "lognormal": {"mean", "sd"},
}


class Distribution(Settings, frozen=True, kw_only=True):
    distribution: Literal["exponential", "uniform", "normal", "lognormal"]
    mean: Period | None = None
    sd: Seconds | None = None
    low: Seconds | None = None
    high: Seconds | None = None

    def __post_init__(self) -> None:
        given = {name for name in ("mean", "sd", "low", "high") if getattr(self, name) is not None}
        if given != (takes := _TAKES[self.distribution]):
            raise InputError(
                f"a {self.distribution} distribution takes {' and '.join(sorted(takes))}"
            )


def draw(duration: float | Distribution, random: "Random") -> float:
    """A normal draw below zero counts as zero."""
    if not isinstance(duration, Distribution):
        return duration
    mean, sd = duration.mean or 1.0, duration.sd or 0.0
    match duration.distribution:
        case "exponential":
            return random.expovariate(1 / mean)
        case "uniform":
            return random.uniform(duration.low or 0.0, duration.high or 0.0)
        case "normal":
            return max(random.normalvariate(mean, sd), 0.0)
    variance = log(1 + (sd / mean) ** 2)
    return random.lognormvariate(log(mean) - variance / 2, sqrt(variance))


def mean_of(duration: float | Distribution) -> float:
    if not isinstance(duration, Distribution):
        return duration
    return duration.mean or ((duration.low or 0.0) + (duration.high or 0.0)) / 2
