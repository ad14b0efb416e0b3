"""Free capacity over time."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, cycle, islice
from math import inf

_ALREADY, _NEVER = -inf, inf


class Profile:
    """How much of one resource is free at each time. Intervals include their start, not their end.

    It is kept as steps, so a change costs two look-ups however long the interval is. Use whole
    amounts: then sums are exact, and a release leaves no trace of its reservation.
    """

    __slots__ = ("steps", "times")

    def __init__(self, capacity: float) -> None:
        self.times = [-inf]
        #: The first is what is free before any other
        self.steps = [capacity]

    def copy(self) -> "Profile":
        twin = Profile(0)
        twin.times, twin.steps = self.times.copy(), self.steps.copy()
        return twin

    def step(self, time: float, amount: float) -> None:
        """From `time` on, so much more is free."""
        times, steps = self.times, self.steps
        index = bisect_left(times, time)
        if index == len(times) or times[index] != time:
            times.insert(index, time)
            steps.insert(index, amount)
        elif index and steps[index] == -amount:
            del times[index], steps[index]
        else:
            steps[index] += amount

    def reserve(self, start: float, end: float, amount: float) -> None:
        """Take an amount, whether or not it is free. A start of -inf stands for "already"."""
        if start == _ALREADY:
            self.steps[0] -= amount
        else:
            self.step(start, -amount)
        if end < _NEVER:
            self.step(end, amount)

    def release(self, start: float, end: float, amount: float) -> None:
        self.reserve(start, end, -amount)

    def at(self, time: float) -> float:
        return sum(self.steps[: bisect_right(self.times, time)])

    def future(self, time: float) -> tuple[float, ...]:
        """Equal for two states of a profile that are equal from this time on."""
        first = bisect_right(self.times, time)
        return (*self.times[first:], *self.steps[first:])

    def first_with(self, amount: float) -> tuple[float, float]:
        """The first time at which the amount is free, and all that is free then."""
        level = 0.0
        for index, step in enumerate(self.steps):
            level += step
            if level >= amount:
                return self.times[index], level
        return inf, inf

    def lowest(self, start: float, end: float) -> float:
        """The most that can be reserved for the whole interval."""
        first, last = bisect_right(self.times, start), bisect_left(self.times, end)
        return min(accumulate(self.steps[first:last], initial=sum(self.steps[:first])))

    def highest(self, before: float) -> float:
        return max(accumulate(self.steps[: bisect_left(self.times, before)]))

    def earliest(self, amount: float, duration: float, after: float, before: float = inf) -> float:
        """The first start, from `after` on, at which the amount is free for the duration.

        Time from `before` on is taken to be free, so that is the answer if there is no earlier one.
        """
        steps = zip(self.times, self.steps)  # noqa: B905 - a keyword slows the call down
        start, level = after, next(steps)[1]
        if len(self.times) > 1 and self.times[1] <= after:
            passed = bisect_right(self.times, after)
            level = sum(self.steps[:passed])
            next(islice(steps, passed - 2, None))
        while start < before:
            if level >= amount:
                end = start + duration
                if end > before:
                    end = before
                for time, step in steps:
                    if time >= end:
                        return start
                    level += step
                    if level < amount:
                        break
                else:
                    return start
            for start, step in steps:  # noqa: B007
                level += step
                if level >= amount:
                    break
            else:
                break
        return before


def earliest_in_all(needs: Sequence[tuple[Profile, float]], duration: float, after: float) -> float:
    """As `Profile.earliest`, for amounts of several profiles at once."""
    agreed = 0
    for profile, amount in cycle(needs):
        start = profile.earliest(amount, duration, after)
        agreed, after = agreed + 1 if start == after else 1, start
        if agreed == len(needs) or after == inf:
            break
    return after
