"""From the draws of a start to its band, and how far a band must be widened to hold."""

from collections.abc import Sequence
from itertools import accumulate
from math import exp, floor, inf, log
from typing import NamedTuple

#: The share of starts that may lie below the band, and that above it
_TAIL = 0.1
#: Waits are compared by their ratios, with so many seconds added to each
_SOFTENING = 60.0


class Band(NamedTuple):
    low: float
    median: float
    high: float

    @classmethod
    def of(cls, draws: Sequence[float]) -> "Band":
        ordered = sorted(draws)
        return cls(*(_quantile(ordered, share) for share in (_TAIL, 0.5, 1 - _TAIL)))

    def holds(self, start: float) -> bool:
        return self.low - 1e-6 <= start <= self.high + 1e-6


def _quantile(ordered: Sequence[float], share: float) -> float:
    """A further draw falls below the k-th of n with the chance k / (n + 1)."""
    place = min(max(round(share * (len(ordered) + 1), 9) - 1, 0), len(ordered) - 1)
    below, part = ordered[floor(place)], place % 1
    return below + (ordered[floor(place) + 1] - below) * part if part and below < inf else below


class Outcome(NamedTuple):
    """How the forecast for one job turned out."""

    band: Band
    start: float
    by_limits: float
    weight: float


class Widening(NamedTuple):
    """The factors on the two ends of a band."""

    low: float = 1.0
    high: float = 1.0

    @classmethod
    def to_hold(cls, outcomes: Sequence[Outcome]) -> "Widening":
        early = [(_ratio(each.band.low, each.start), each.weight) for each in outcomes]
        late = [(_ratio(each.start, each.band.high), each.weight) for each in outcomes]
        return cls(exp(-_margin(early)), exp(_margin(late)))

    def at_least(self, other: "Widening") -> "Widening":
        return Widening(min(self.low, other.low), max(self.high, other.high))

    def of(self, band: Band) -> Band:
        low = band.low if self.low == 1 else (band.low + _SOFTENING) * self.low - _SOFTENING
        high = band.high if self.high == 1 else (band.high + _SOFTENING) * self.high - _SOFTENING
        return Band(max(low, 0.0), band.median, high)


#: For want of a back-test; docs/forecast.md has what real logs call for
USUAL_WIDENING = Widening(0.5, 2.0)


def _ratio(later: float, earlier: float) -> float:
    return log((later + _SOFTENING) / (earlier + _SOFTENING))


def _margin(misses: list[tuple[float, float]]) -> float:
    """The least that leaves no more than the tail outside."""
    misses.sort(reverse=True)
    allowed = _TAIL * sum(weight for _, weight in misses)
    sums = zip(misses, accumulate(weight for _, weight in misses), strict=True)
    return max(next((miss for (miss, _), outside in sums if outside > allowed), 0.0), 0.0)
