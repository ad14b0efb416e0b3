"""The nodes that one backfill pass has promised to waiting jobs, over time."""

from bisect import bisect_left, bisect_right
from functools import reduce
from math import inf
from operator import or_


class Plans:
    __slots__ = ("_masks", "_times")

    def __init__(self) -> None:
        #: From each time on, until the next, these nodes are planned
        self._times: list[float] = [-inf]
        self._masks = [0]

    def copy(self) -> "Plans":
        twin = Plans()
        twin._times, twin._masks = self._times[:], self._masks[:]
        return twin

    def taken(self, start: float, end: float) -> int:
        """The nodes with a plan at any time from `start` up to and including `end`."""
        first, times = bisect_right(self._times, start) - 1, self._times
        return reduce(or_, self._masks[first : bisect_right(times, end)])

    def meet(self, mask: int, start: float, end: float) -> bool:
        first, times = bisect_right(self._times, start) - 1, self._times
        return any(map(mask.__and__, self._masks[first : bisect_left(times, end)]))

    def release(self, mask: int, after: float) -> float:
        """The next time at which one of these nodes is given back."""
        masks = self._masks
        for place in range(bisect_right(self._times, after), len(masks)):
            if masks[place - 1] & mask & ~masks[place]:
                return self._times[place]
        return inf

    def add(self, mask: int, start: float, end: float) -> None:
        first, last = self._split(start), self._split(end)
        self._masks[first:last] = map(mask.__or__, self._masks[first:last])

    def _split(self, time: float) -> int:
        place = bisect_left(self._times, time)
        if place == len(self._times) or self._times[place] != time:
            self._times.insert(place, time)
            self._masks.insert(place, self._masks[place - 1])
        return place
