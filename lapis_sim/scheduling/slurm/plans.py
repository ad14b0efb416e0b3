"""The nodes that one backfill pass has promised to waiting jobs, over time."""

from bisect import bisect_left, bisect_right
from functools import reduce
from math import inf
from operator import or_


class Plans:
    __slots__ = ("_freed", "_masks", "_releases", "_times")

    def __init__(self) -> None:
        #: From each time on, until the next, these nodes are planned
        self._times: list[float] = [-inf]
        self._masks = [0]
        #: The times at which nodes are given back and not planned again at once, and those nodes
        self._releases: list[float] = []
        self._freed: dict[float, int] = {}

    def copy(self) -> "Plans":
        twin = Plans()
        twin._times, twin._masks = self._times[:], self._masks[:]
        twin._releases, twin._freed = self._releases[:], dict(self._freed)
        return twin

    def taken(self, start: float, end: float) -> int:
        """The nodes with a plan at any time from `start` up to and including `end`."""
        times = self._times
        return reduce(or_, self._masks[bisect_right(times, start) - 1 : bisect_right(times, end)])

    def meet(self, mask: int, start: float, end: float) -> bool:
        first, times = bisect_right(self._times, start) - 1, self._times
        return any(map(mask.__and__, self._masks[first : bisect_left(times, end)]))

    def next_change(self, after: float) -> float:
        place = bisect_right(self._times, after)
        return self._times[place] if place < len(self._times) else inf

    def release(self, mask: int, after: float) -> float:
        """The next time at which one of these nodes is given back."""
        releases = self._releases
        for place in range(bisect_right(releases, after), len(releases)):
            if self._freed[releases[place]] & mask:
                return releases[place]
        return inf

    def add(self, mask: int, start: float, end: float) -> None:
        """The nodes must have no plan in that time."""
        first, last, masks = self._split(start), self._split(end), self._masks
        masks[first:last] = map(mask.__or__, masks[first:last])
        for place, time in (first, start), (last, end):
            if freed := masks[place - 1] & ~masks[place]:
                if time not in self._freed:
                    self._releases.insert(bisect_left(self._releases, time), time)
                self._freed[time] = freed
            elif self._freed.pop(time, 0):
                self._releases.remove(time)

    def _split(self, time: float) -> int:
        place = bisect_left(self._times, time)
        if place == len(self._times) or self._times[place] != time:
            self._times.insert(place, time)
            self._masks.insert(place, self._masks[place - 1])
        return place
