"""Queue length and utilisation over time, as exact means over equal intervals."""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate
from math import ceil, nan, trunc
from operator import mul, neg, sub, truediv

from lapis_sim.model.job import REJECTED
from lapis_sim.recording.tables import floats
from lapis_sim.running.context import Context
from lapis_sim.running.recorder import Columns
from lapis_sim.support import bounds

_ROWS = 1000
_ROUND_INTERVALS = (1, 5, 10, 30, 60, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400)


class Intervals:
    """Equal intervals from 0 to the end of the run; the last may be shorter."""

    def __init__(self, end: float, width: float | None = None) -> None:
        days = ceil(end / _ROWS / 86400) * 86400
        self.width = width or next((w for w in _ROUND_INTERVALS if w * _ROWS >= end), days)
        # A result is worth more than the resolution that was asked for.
        self.width = max(self.width, end / bounds.SERIES_ROWS)
        self.end = end
        self.starts = [index * self.width for index in range(ceil(end / self.width))]
        width = self.width
        self.lengths = [end - start if end - start < width else width for start in self.starts]


class Level:
    """A quantity that steps up and down, and its integral over each interval."""

    def __init__(self, intervals: Intervals) -> None:
        self._intervals = intervals
        self._steps = [0.0] * (len(intervals.starts) + 1)
        self._moments = [0.0] * (len(intervals.starts) + 1)
        self._integrals: list[float] | None = None

    def step(self, times: Iterable[float], sizes: Iterable[float], sign: int = 1) -> "Level":
        """Steps at no time (NaN) or from the end on are left out."""
        steps, moments, self._integrals = self._steps, self._moments, None
        width, end = self._intervals.width, self._intervals.end
        for time, size in zip(times, sizes if sign > 0 else map(neg, sizes), strict=False):
            if time < end:
                index = trunc(time / width)
                steps[index] += size
                moments[index] += size * time
        return self

    def count(self, times: Iterable[float], sign: int = 1) -> "Level":
        """Steps of one."""
        intervals, first, self._integrals = self._intervals, 0, None
        ordered = sorted(filter(float(intervals.end).__gt__, times))
        for index, end in enumerate([*intervals.starts[1:], intervals.end] if ordered else ()):
            if (last := bisect_left(ordered, end, first)) > first:
                self._steps[index] += sign * (last - first)
                self._moments[index] += sign * sum(ordered[first:last])
                first = last
        return self

    def integrals(self) -> list[float]:
        if self._integrals is None:
            intervals, steps = self._intervals, self._steps
            whole = map(mul, accumulate(steps), intervals.lengths)
            before_the_steps = map(sub, self._moments, map(mul, steps, intervals.starts))
            self._integrals = [0.0 if x < 0 else x for x in map(sub, whole, before_the_steps)]
        return self._integrals.copy()

    def means(self) -> list[float]:
        return list(map(truediv, self.integrals(), self._intervals.lengths))


class Load:
    """The waiting jobs, the cores that jobs hold, and the cores that are up."""

    def __init__(self, context: Context, intervals: Intervals) -> None:
        recorder, cores = context.recorder, context.trace.column("cores")
        self.intervals = intervals
        submits: Iterable[float] = context.trace.column("submit")
        if REJECTED in recorder.state:
            states = zip(submits, recorder.state, strict=True)
            submits = [time for time, state in states if state != REJECTED]
        self.waiting = Level(intervals).count(submits)
        self.waiting.count(recorder.start, -1)
        self.held = Level(intervals).step(recorder.start, cores).step(recorder.finish, cores, -1)
        if attempts := recorder.attempts:
            starts, ends = [each.start for each in attempts], [each.end for each in attempts]
            sizes = [cores[each.row] for each in attempts]
            self.waiting.count(starts, -1).count(ends)
            self.held.step(starts, sizes).step(ends, sizes, -1)
        if holds := recorder.holds:
            self.waiting.count([hold.start for hold in holds], -1)
            self.waiting.count([hold.end for hold in holds])
        self.waiting.count(recorder.removals.values(), -1)
        lives = [life for life in recorder.drones.values() if life.up >= 0]
        sizes = [life.drone.cores for life in lives]
        self.up = Level(intervals).step([life.up for life in lives], sizes)
        self.up.step([life.down for life in lives], sizes, -1)

    def table(self) -> Columns:
        held, up = self.held.means(), self.up.means()
        return {
            "time": floats(self.intervals.starts),
            "duration": floats(self.intervals.lengths),
            "queue_length": floats(self.waiting.means()),
            "used_cores": floats(held),
            "cores": floats(up),
            "utilisation": floats(a / b if b else nan for a, b in zip(held, up, strict=True)),
        }
