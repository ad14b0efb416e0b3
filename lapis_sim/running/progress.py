"""Moving a run's clock on, up to a time or to the run's end."""

from math import inf

from lapis_sim.running.context import Context

#: What can end a run
LAST_JOB, STALL, UNTIL, INTERRUPT = "last job", "stall", "until", "interrupt"


class Progress:
    """However a run is cut into steps, the same events happen.

    So once it is over, the clock stays behind the time that was asked for, until `catch_up`.
    """

    def __init__(self, context: Context, until: float | None) -> None:
        self._context, self._clock = context, context.clock
        self._until = inf if until is None else until
        self.interrupted = False
        #: The furthest time that a step was asked to reach, and that of the last event
        self._asked = self._last_event = 0.0
        self._begun = False

    @property
    def now(self) -> float:
        return max(self._asked, self._clock.time)

    def advance(self, time: float = inf) -> str | None:
        """Returns what has ended the run; None if it stopped at the time, or before an event."""
        clock = self._clock
        while (ended_by := self._ended_by() if self._begun else None) is None:
            horizon = min(self._context.stall_time, self._until, time) if self._begun else 0.0
            if self._begun and clock.next_event > time:
                break
            self._begun, is_whole = True, clock.advance(horizon)
            self._last_event = clock.time
            if not is_whole:
                return None
        if time < inf and ended_by != INTERRUPT:
            self._asked = max(self._asked, min(time, self._until))
            self._close_gap()
        return None if ended_by == UNTIL and time < self._until else ended_by

    def _ended_by(self) -> str | None:
        context, coming = self._context, self._clock.next_event
        if coming == self._clock.time:  # an instant is always brought to its end
            return None
        if context.finished:
            return LAST_JOB
        if self.interrupted:
            return INTERRUPT
        if coming == inf or self._until >= coming > context.stall_time:
            return STALL if context.recorder.open else LAST_JOB
        if coming > self._until:
            return UNTIL if context.recorder.open else LAST_JOB
        return None

    def end_now(self) -> None:
        """The present instant is the run's last."""
        self._until = self._clock.time
        self._clock.pause()

    def _close_gap(self) -> None:
        if self._clock.next_event > self._asked >= self._clock.time:
            self._clock.time = self._clock.observed = self._asked

    def catch_up(self) -> None:
        """Something is about to change, so the run is not over after all."""
        while self._clock.time < self._asked >= self._clock.next_event:
            self._clock.advance(self._asked)
        self._close_gap()

    def settle(self, ended_by: str) -> float:
        """The time at which the run has ended."""
        recorder = self._context.recorder
        ends = {
            UNTIL: self._until,
            INTERRUPT: self._clock.time,
            STALL: max(recorder.last_activity, recorder.last_shutdown),
        }
        end = ends.get(ended_by, recorder.last_activity)
        self._clock.time = max(end, self._last_event)
        return end
