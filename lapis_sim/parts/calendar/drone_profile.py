"""What is free on one drone over time."""

from bisect import bisect_left, bisect_right
from math import inf

from lapis_sim.parts.calendar.packing import Demand


class DroneProfile:
    """The packed level from each time on. Intervals include their start, not their end.

    A drone has few bookings and is read far more often than changed, so this keeps levels where
    `Profile` keeps steps.
    """

    __slots__ = ("levels", "times")

    def __init__(self, idle: int) -> None:
        self.times, self.levels = [-inf, inf], [idle, idle]

    def reserve(self, start: float, end: float, amount: int) -> None:
        """Take an amount, whether or not it is free. A start of -inf stands for "already"."""
        times, levels = self.times, self.levels
        if times[first := bisect_left(times, start)] != start:
            times.insert(first, start)
            levels.insert(first, levels[first - 1])
        if times[last := bisect_left(times, end)] != end:
            times.insert(last, end)
            levels.insert(last, levels[last - 1])
        for index in range(first, last):
            levels[index] -= amount
        if levels[last] == levels[last - 1] and end < inf:
            del times[last], levels[last]
        if 0 < first < last and levels[first] == levels[first - 1]:
            del times[first], levels[first]

    def at(self, time: float) -> int:
        return self.levels[bisect_right(self.times, time) - 1]

    def just_before(self, time: float) -> int:
        return self.levels[bisect_left(self.times, time) - 1]

    def room(self, demand: Demand, start: float, end: float, taken: int = 0) -> int:
        """How many pieces fit for the whole interval, beside what is `taken`."""
        first, room = bisect_right(self.times, start), demand.most
        for level in self.levels[first - 1 : bisect_left(self.times, end, first)]:
            if (here := demand.room(level - taken)) < room:
                if not here:
                    return 0
                room = here
        return room

    def first_fit(
        self, demand: Demand, duration: float, start: float, before: float, free_from: float = inf
    ) -> float:
        """The first start from this one on with any room for the duration, or else `before`.

        Time from `free_from` on is taken to be free.
        """
        times, levels, smallest, signs = self.times, self.levels, demand.smallest, demand.signs
        unseen = bisect_right(times, start) - 1
        while start < before:
            end = start + duration
            beyond = bisect_left(times, end if end < free_from else free_from, unseen)
            # From the end backwards, since the last lack of room rules out all starts up to it.
            index = beyond - 1 if end > start else max(beyond - 1, unseen)
            while index >= unseen and (levels[index] - smallest) & signs == signs:
                index -= 1
            if index < unseen:
                return start
            start, unseen = times[index + 1], beyond
        return before

    def rises(self, demand: Demand) -> list[tuple[float, int, int]]:
        """With running jobs alone: when the room rises, to what and by how much; last first."""
        levels, found = self.levels, []
        index = len(levels) - 2
        room = demand.room(levels[index])
        while room:
            less = demand.room(levels[index - 1]) if index else 0
            if less < room:
                found.append((self.times[index], room, room - less))
            room, index = less, index - 1
        return found
