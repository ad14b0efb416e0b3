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
        self._last: float | None = None
        self.next = inf

    def ask(self, for_submit: bool = False) -> None:
        now = when = self._clock.time
        if self.next < inf and not for_submit:
            return
        if self._last is not None:
            periods = max(ceil((now - self._last) / self._interval), 1)
            when = max(self._last + periods * self._interval, now)
            if for_submit:
                previous = self._last + (periods - 1) * self._interval
                when = min(when, max(now, previous + self._delay))
        if when < self.next:
            self.next = when
            self._clock.call_at(when, PROCESS, self._ring)

    def _ring(self, _: object) -> None:
        if self.next == self._clock.time:
            self._wake()

    def begin_if_due(self) -> bool:
        if self.next > self._clock.time:
            return False
        self._last, self.next = self._clock.time, inf
        return True
