"""When a scheduler makes its passes."""

from math import ceil

from lapis_sim.engine.clock import PASS, Alarm, Clock


class Passes:
    """A pass comes at the end of an instant in which it was asked for, or at the next cycle.

    Cycles that nobody asks for are skipped, and nothing can tell that they were.
    """

    __slots__ = (
        "_alarm",
        "_clock",
        "_next_cycle",
        "_own_pass",
        "_pass_due",
        "_sleeping",
        "interval",
        "stops_at_decision",
    )

    def __init__(self, interval: float) -> None:
        self.interval = interval
        #: Whether a stepped run stops before the next pass that has jobs to decide on
        self.stops_at_decision = False
        #: Whether a user's code is in the pass, so that it may wait, and no cycle may be skipped
        self._own_pass = False
        self._pass_due = self._sleeping = False
        self._next_cycle = 0

    def _join_clock(self, clock: Clock) -> None:
        self._clock, self._alarm = clock, Alarm(clock)

    @property
    def now(self) -> float:
        """The time, in seconds."""
        return self._clock.time

    def request_pass(self, _: object = None) -> None:
        """Have a pass at the end of this instant or, with an interval, at the next cycle."""
        if not self._pass_due:
            self._pass_due = True
            if self._sleeping:
                when = self._clock.time
                if self.interval:
                    cycle = max(self._cycle_from_now(), self._next_cycle)
                    when, self._next_cycle = cycle * self.interval, cycle + 1
                self._clock.call_at(when, PASS, self._begin_pass)

    def _cycle_from_now(self) -> int:
        # Cycles are counted, not summed, so that skipping some leaves the others in place.
        now = self._clock.time
        cycle = max(ceil(now / self.interval) - 1, 0)
        while cycle * self.interval < now:
            cycle += 1
        return cycle + (cycle * self.interval == self._clock.observed)

    @property
    def next_pass(self) -> float:
        """The instant of the pass that will see, or has just seen, what happens now."""
        return self._cycle_from_now() * self.interval if self.interval else self._clock.time

    async def _make_passes(self) -> None:
        while True:
            self._sleeping, due, self._pass_due = True, self._pass_due, False
            if due:
                self.request_pass()
            await self._alarm
            self._sleeping, self._pass_due = False, bool(self.interval)
            await self._schedule_jobs()

    def _begin_pass(self, has_stopped: bool | None) -> None:
        if self.stops_at_decision and not has_stopped and self._has_choice():
            self._clock.stop_before(self._begin_pass)
        if self._own_pass:
            self._alarm.ring()
        else:
            # The hooks would only lead here, and this spares waking a coroutine.
            self._pass_due = False
            self.make_pass()

    def _has_choice(self) -> bool:
        raise NotImplementedError

    async def _schedule_jobs(self) -> None:
        """Make one pass."""
        await self.schedule()

    async def schedule(self) -> None:
        """The policy: call `start` for each job that should run now. It may wait on the clock."""
        self.make_pass()

    def make_pass(self) -> None:
        """The policy, where it never waits. The built-in ones override this."""
        raise NotImplementedError
