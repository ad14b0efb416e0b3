"""When the negotiator runs."""

from collections.abc import Callable
from math import ceil, inf

from lapis_sim.engine.clock import PROCESS, Clock


class CycleTimer:
    """A cycle follows the last by the interval, or after a submit by no less than the delay.

    A cycle that nobody asks for is skipped, but keeps its place in the rhythm.
    """

    def __init__(
        self, clock: Clock, interval: float, delay: float, wake: Callable[[], None]
    ) -> None:
        self._clock, self._interval, self._delay, self._wake = clock, interval, delay, wake
        #: The last cycle that broke the rhythm, and how many periods after it the last one came
        self._anchor: float | None = None
        self._periods = 0
        self.next = self._heard = inf
        #: The last cycle that a submit has called, and that no later one can bring forward
        self._soonest = -inf

    def _beat(self) -> tuple[float, float]:
        """The first time of the rhythm whose cycle is still to come, and the time before that."""
        now, anchor = self._clock.time, self._anchor
        if anchor is None:
            return now, -inf
        periods = max(ceil((now - anchor) / self._interval) - 1, self._periods + 1)
        while (time := anchor + periods * self._interval) < now or time == self._clock.observed:
            periods += 1
        return time, anchor + (periods - 1) * self._interval

    @property
    def upcoming(self) -> float:
        """The instant of the cycle that will see, or has just seen, what happens now."""
        (beat, previous), clock = self._beat(), self._clock
        return clock.time if previous == clock.time != clock.observed else min(beat, self.next)

    def ask(self, for_submit: bool = False) -> None:
        if self.next < inf and (not for_submit or self.next == self._soonest):
            return
        when, previous = self._beat()
        if for_submit:
            when = min(when, max(self._clock.time, previous + self._delay))
            self._soonest = when
        if when < self.next:
            self.next = when
            self._clock.call_at(when, PROCESS, self._ring)

    def submitted(self, heard: float) -> None:
        """The negotiator hears of a submit at that time."""
        if heard == self._clock.time:
            self.ask(for_submit=True)
        elif heard != self._heard:
            self._heard = heard
            self._clock.call_at(heard, PROCESS, self.ask, True)

    def _ring(self, _: object) -> None:
        if self.next == self._clock.time:
            self._wake()

    def begin_if_due(self) -> bool:
        now = self._clock.time
        if self.next > now:
            return False
        if self._anchor is not None and self._beat()[0] == now:
            self._periods = round((now - self._anchor) / self._interval)
        else:
            self._anchor, self._periods = now, 0
        self.next, self._soonest = inf, -inf
        return True
