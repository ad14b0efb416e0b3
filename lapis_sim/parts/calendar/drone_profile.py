"""What is free on one drone over time."""

from bisect import bisect_left, bisect_right
from itertools import accumulate
from math import inf

from lapis_sim.parts.calendar.packing import Demand
from lapis_sim.parts.calendar.profile import Profile


class DroneProfile(Profile):
    """Its amounts are packed, so it is searched by these methods and not by those of `Profile`."""

    __slots__ = ()
    steps: list[int]  # type: ignore[assignment]

    def room(self, demand: Demand, start: float, end: float, taken: int = 0) -> int:
        """How many pieces fit for the whole interval, beside what is `taken`."""
        steps, first = self.steps, bisect_right(self.times, start)
        level, room = sum(steps[1:first], steps[0]) - taken, demand.most
        for each in accumulate(steps[first : bisect_left(self.times, end)], initial=level):
            if (here := demand.room(each)) < room:
                if not here:
                    return 0
                room = here
        return room

    def first_fit(
        self, demand: Demand, duration: float, after: float, before: float, free_from: float = inf
    ) -> float:
        """The first start from `after` on with any room for the duration, or else `before`.

        Time from `free_from` on is taken to be free.
        """
        times, signs, first = self.times, demand.signs, bisect_right(self.times, after)
        level = sum(self.steps[:first]) - demand.smallest
        start, end = (after, min(after + duration, free_from)) if level & signs == signs else _NONE
        for time, step in zip(times[first:], self.steps[first:]):  # noqa: B905 - for speed
            if time >= end:
                break
            level += step
            if level & signs != signs:
                if time >= before:
                    return before
                start = end = inf
            elif start == inf:
                if time >= before:
                    return before
                start, end = time, min(time + duration, free_from)
        return start if start < before else before

    def rises(self, demand: Demand) -> list[tuple[float, int, int]]:
        """With running jobs alone: when the room rises, to what and by how much; last first."""
        steps, found = self.steps, []
        index, level = len(steps) - 1, sum(steps)
        room = demand.room(level)
        while room:
            level -= steps[index]
            less = demand.room(level) if index else 0
            if less < room:
                found.append((self.times[index], room, room - less))
            room, index = less, index - 1
        return found


_NONE = inf, inf
