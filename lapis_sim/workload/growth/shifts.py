"""Where in time a copy goes, so that the trace keeps its rhythms and its span."""

from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo

_HOUR, _DAY, _WEEK = 3600.0, 86400.0, 7 * 86400.0
_PERIODS = {"week": _WEEK, "day": _DAY, "hour": _HOUR}
_SATURDAY = 5


class Shifts:
    """For a trace from one Unix time to another."""

    def __init__(self, start: float, end: float, zone: tzinfo | None) -> None:
        self._start, self._end, self._zone = start, end, zone or UTC
        #: The longest period that the trace has twice
        self.period = next((n for n, each in _PERIODS.items() if end - start >= 2 * each), "hour")
        self._length = _PERIODS[self.period]

    def period_of(self, time: float) -> int:
        return int((time - self._start) // self._length)

    def shift(self, first: float, last: float, draw: float) -> float:
        """The seconds by which to move jobs that came from `first` to `last`.

        Jobs with the same `draw`, from 0 to 1, move alike, and what would pass the end comes round.
        """
        own, length = self.period_of(first), self._length
        if self.period == "hour":
            begin = self._start + own * length
            room = min(length, self._end - begin) - (last - first)
            offset = first - begin
            return (offset + int(draw * room)) % room - offset if offset < room else 0.0
        places: Sequence[int] = range(own + 1 + int((self._end - last) // length))
        if self.period == "day":
            is_weekend = self._is_weekend(first)
            places = [n for n in places if self._is_weekend(first + (n - own) * _DAY) == is_weekend]
        steps = 1 + int(draw * (min(len(places), self.period_of(self._end)) - 1))
        return (places[(places.index(own) + steps) % len(places)] - own) * length

    def _is_weekend(self, time: float) -> bool:
        return datetime.fromtimestamp(time, self._zone).weekday() >= _SATURDAY
