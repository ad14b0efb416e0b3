"""From the draws of a start to its band, and how far a band must be widened to hold."""

from collections.abc import Sequence
from itertools import accumulate
from math import floor, fsum, inf
from typing import NamedTuple

#: The share of starts that may lie below the band, and that above it
_TAIL = 0.1
#: Waits are compared by their ratios, with one of these added to each. A small one makes the
#: widening a factor, and a large one a fixed time.
_BASES = tuple(10.0 * 4**power for power in range(9))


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
    """The factors on the two ends of a band, and the seconds that are added to the later."""

    low: float = 1.0
    high: float = 1.0
    added: float = 0.0

    @classmethod
    def to_hold(cls, outcomes: Sequence[Outcome]) -> "Widening":
        """Of the ways to leave no more than the tails outside, that with the narrowest bands."""
        early = [(each.band.low / (each.start or 1e-9), each.weight) for each in outcomes]
        low, ways = 1 / _factor(early), []
        for base in _BASES:
            late = [((o.start + base) / (o.band.high + base), o.weight) for o in outcomes]
            ways.append(cls(low, high := _factor(late), base * (high - 1)))
        return min(ways, key=lambda way: fsum(way.of(o.band).high * o.weight for o in outcomes))

    def at_least(self, other: "Widening") -> "Widening":
        return Widening(min(self.low, other.low), *map(max, self[1:], other[1:]))

    def of(self, band: Band) -> Band:
        return Band(band.low * self.low, band.median, band.high * self.high + self.added)


#: For want of a back-test
USUAL_WIDENING = Widening(0.5, 2.0)


def _factor(ratios: list[tuple[float, float]]) -> float:
    """The least, from 1 on, that no more than the tail of the weighted ratios exceed."""
    ratios.sort(reverse=True)
    allowed = _TAIL * sum(weight for _, weight in ratios)
    sums = zip(ratios, accumulate(weight for _, weight in ratios), strict=True)
    return max(next((ratio for (ratio, _), outside in sums if outside > allowed), 1.0), 1.0)
