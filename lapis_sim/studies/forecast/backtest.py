"""Forecasts at past instants, held to what came of them."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, count
from math import inf, isnan, nan

from lapis_sim.model.trace import Trace
from lapis_sim.studies.forecast.bands import Band, Outcome
from lapis_sim.studies.forecast.effort import OF_A_RECORD
from lapis_sim.studies.forecast.knowledge import known_at
from lapis_sim.studies.forecast.trials import Queue
from lapis_sim.workload.run_times import NoHistoryError
from lapis_sim.workload.span import recorded_times

#: The instants lie within so many seconds, and the jobs that they know within twice that
_WINDOW = 90 * 86400.0
#: Multiples of this spread evenly between 0 and 1, however many are taken
_GOLDEN = (5**0.5 - 1) / 2
_DRAWS = 9


class BackTest:
    """:param known: the record up to the forecast's instant
    :param queue: makes one of a record, for trials that last so many seconds at most
    """

    def __init__(self, known: Trace, queue: Callable[[Trace, float], Queue]) -> None:
        self._now, self._queue = known.known_until, queue
        self._known = known = known_at(known, self._now, self._now - 2 * _WINDOW)
        starts, _, left = recorded_times(known)
        self._fates = dict(zip(_names(known), zip(starts, left, strict=True), strict=True))
        self._instants = self._while_jobs_waited(starts)
        #: By instant
        self.outcomes: dict[float, list[Outcome]] = {}
        self.effort = 0.0

    def _while_jobs_waited(self, starts: Sequence[float]) -> Iterator[float]:
        """Each second counts once for each job that waited in it, and has started since."""
        arrivals = self._known.numbers["recorded_arrival"]
        # The first part is left out, since there a forecast has nothing to learn from.
        first = min(self._known.column("submit"), default=self._now)
        first = max(self._now - _WINDOW, first + (self._now - first) / 5)
        spans = [(max(time, first), end) for time, end in zip(arrivals, starts, strict=True)]
        spans = sorted(span for span in spans if span[1] > span[0])
        sums = list(accumulate(end - start for start, end in spans))
        for number in count(1) if spans else ():
            seconds = number * _GOLDEN % 1 * sums[-1]
            place = bisect_right(sums, seconds)
            yield spans[place][1] - (sums[place] - seconds)

    def add_instant(self, allowed: float, for_arrivals: float) -> bool:
        """False if no job ever waited, or if it would take more effort than is allowed."""
        if (instant := next(self._instants, None)) is None:
            return False
        horizon = self._now - instant
        queue = self._queue(known_at(self._known, instant), horizon)
        try:
            queue.run_to_limits()
            if self.effort + queue.effort * _DRAWS > allowed:
                return False
            draws = zip(*(queue.draw(n, for_arrivals) for n in range(_DRAWS)), strict=True)
        except NoHistoryError:  # no forecast could have been made so early
            self.effort += queue.effort + OF_A_RECORD * len(self._known)
            return True
        names, found = _names(queue.jobs), []
        for row, by_limits, starts in zip(queue.waiting, queue.by_limits, draws, strict=True):
            start, left = self._fates.get(names[row], (nan, 0.0))
            if isnan(start) and left < inf:  # it was removed, and so tells nothing
                continue
            # Of what lies beyond the forecast's own instant, only that much is known.
            band = Band.of([min(time, horizon) for time in starts])
            if not (isnan(start) and band.low == horizon):
                start = horizon if isnan(start) else start - instant
                found.append((band, start, min(by_limits, horizon)))
        self.outcomes[instant] = [Outcome(*each, 1 / len(found)) for each in found]
        self.effort += queue.effort + OF_A_RECORD * len(self._known)
        return True


def _names(trace: Trace) -> list[tuple[tuple[int, int], str]]:
    return list(zip(trace.places(), trace.ids, strict=True))
