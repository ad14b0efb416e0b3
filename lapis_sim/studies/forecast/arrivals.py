"""The jobs that will come, drawn from those that came at the same time of an earlier week."""

from bisect import bisect_right
from collections.abc import Iterator
from math import ceil, nan
from random import Random

from lapis_sim.model.trace import Trace

_HOUR, _DAY, _WEEK = 3600.0, 86400.0, 7 * 86400.0
#: So many weeks, or days, are the recent past
_RECENT = 4
#: What tied a job to others, or to its own time
_TIES = "begin recorded_hold held_as_recorded requeue_delay array throttle heterogeneous removal"


class Arrivals:
    """:param known: the record up to the instant"""

    def __init__(self, known: Trace, instant: float) -> None:
        times, runs = known.numbers["recorded_arrival"], known.column("runtime")
        held = known.holds.keys()
        places = known.places() if held else ()
        usable = (
            row
            for row, time in enumerate(times)
            if time <= instant and runs[row] != 0 and not (held and places[row] in held)
        )
        self._rows = sorted(usable, key=times.__getitem__)
        self._times = [times[row] - instant for row in self._rows]
        history = -min(self._times, default=0.0)
        #: The rhythm that is kept. A shorter history is repeated, once an hour at most.
        periods = (each for each in (_WEEK, _DAY) if history >= each)
        self._period = next(periods, max(history + 1, _HOUR))
        self._periods = min(max(int(history / self._period), 1), _RECENT)

    def draw(self, horizon: float, random: Random) -> Iterator[tuple[float, int]]:
        """In order: in how many seconds a job comes, and the row of its like. A day comes whole."""
        length = min(self._period, _DAY)
        for number in range(ceil(horizon / length) if self._rows else 0):
            start = number * length
            source = start % self._period - random.randint(1, self._periods) * self._period
            first, last = (bisect_right(self._times, source + n * length) for n in (0, 1))
            for place in range(first, last):
                if (time := self._times[place] - source + start) > horizon:
                    return
                yield time, self._rows[place]


def untie(trace: Trace, rows: range, submits: list[float]) -> None:
    """Makes these copies new jobs."""
    for name in {
        *_TIES.split(),
        "waited_before",
        "ran_before",
        "recorded_wait",
    } & trace.numbers.keys():
        trace.enter(name, dict.fromkeys(rows, nan))
    trace.enter("submit", dict(zip(rows, submits, strict=True)))
    for row in rows:
        trace.ids[row] = f"drawn-{row}"
        for name in trace.labels.keys() & {"after", "hosts", "raw_id", "reservation"}:
            trace.labels[name][row] = ""
