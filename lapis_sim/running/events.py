"""Users' events: in order of priority within an instant, and open to change until they happen."""

from collections.abc import Callable, Mapping
from heapq import heappop, heappush
from inspect import iscoroutine, signature
from itertools import count
from math import inf
from typing import Any

from lapis_sim.engine.clock import PROCESS
from lapis_sim.running.context import Context
from lapis_sim.settings.typed import Number, Period, Seconds, convert
from lapis_sim.support.errors import InputError, excerpt, suggest

_KEEP: Any = object()


class ScheduledEvent:
    """What `Simulator.add_event` returns.

    `time` is when it happens next, or None. `name`, `every`, `until`, `priority` and `args` are as
    they were given. Treat all as read-only.
    """

    def __init__(self, events: "Events", action: Callable[..., object], name: str) -> None:
        self._events, self._action, self.name = events, action, name
        self.time: float | None = None
        self.every: float | None = None
        self.until: float | None = None
        self.priority = 0.0
        self.args: Any = ()
        #: Periods are counted from the first time, not summed, so that errors do not add up
        self._first, self._periods = 0.0, 0

    def __repr__(self) -> str:
        when = "not to come" if self.time is None else f"at {self.time:g} s"
        return f"<Event {self.name + ' ' if self.name else ''}{when}>"

    def cancel(self) -> None:
        """Let it happen no more, unless it is moved."""
        self._events.plan(self, None)

    def move(self, at: float | str) -> None:
        """Let it happen next at this time, from which its periods then count."""
        time: float = convert(at, Seconds, "an event's `at`")
        if time < (now := self._events.now()):
            raise InputError(f"an event cannot happen at {time:g} s, since it is {now:g} s")
        if self.until is not None and time > self.until:
            raise InputError(f"an event at {time:g} s lies after its `until`, {self.until:g} s")
        self._first, self._periods = time, 0
        self._events.plan(self, time)

    def change(
        self, *, every: Any = _KEEP, until: Any = _KEEP, priority: Any = _KEEP, args: Any = _KEEP
    ) -> None:
        """Give it other values. A new period counts from its next time."""
        if args is not _KEEP:
            self._check(args)
            self.args = args
        if every is not _KEEP:
            self.every = convert(every, Period | None, "an event's `every`")
            self._first, self._periods = self.time or 0.0, 0
        if until is not _KEEP:
            self.until = convert(until, Seconds | None, "an event's `until`")
        if priority is not _KEEP:
            self.priority = convert(priority, Number, "an event's `priority`")
        if self is not self._events.happening:
            self._events.plan(self, self._unless_over(self.time))

    def _unless_over(self, time: float | None) -> float | None:
        return None if time is None or (self.until is not None and time > self.until) else time

    def _following(self) -> float | None:
        self._periods += 1
        return self._unless_over(self._first + self._periods * self.every if self.every else None)

    def _check(self, args: Any) -> None:
        try:
            takes = signature(self._action)
        except ValueError:  # a built-in function may have none
            return
        except TypeError:
            raise InputError(f"an event calls a function, not {excerpt(self._action)}") from None
        try:
            _call(takes.bind, None, args)
        except TypeError as error:
            name = getattr(self._action, "__name__", "function")
            given = f" and the args {excerpt(args)}" if args != () else ""
            raise InputError(
                f"an event's {name} cannot take the simulator{given}: {error}"
            ) from None


def _call(function: Callable[..., object], first: object, args: Any) -> object:
    if isinstance(args, Mapping):
        return function(first, **args)
    return function(first, *args) if isinstance(args, list | tuple) else function(first, args)


class Events:
    """Each event has a timer, but a timer runs whichever event of its instant is first.

    So events of one priority keep their turns among the processes of that instant.

    :param subject: what each action is given first
    """

    def __init__(self, context: Context, now: Callable[[], float], subject: object) -> None:
        self._context, self._clock, self.now, self._subject = context, context.clock, now, subject
        self._turns = count()
        #: The turn of each event that is to come. Entries of the heaps with another are void.
        self._coming: dict[ScheduledEvent, int] = {}
        self._heaps: dict[float, list[tuple[float, int, ScheduledEvent]]] = {}
        self._named: dict[str, ScheduledEvent] = {}
        #: The one whose action runs, unless that has moved or cancelled it
        self.happening: ScheduledEvent | None = None
        self._last_single = 0.0

    def add(
        self, action: Callable[..., object], at: float | str, name: str, **values: Any
    ) -> ScheduledEvent:
        if name in self._named:
            raise InputError(f"two events have the name {name!r}")
        event = ScheduledEvent(self, action, name)
        event.change(**values)
        event.move(at)
        if name:
            self._named[name] = event
        return event

    def named(self, name: str) -> ScheduledEvent:
        if name not in self._named:
            raise InputError(f"there is no event {name!r}; {suggest(name, self._named)}")
        return self._named[name]

    def coming(self) -> list[ScheduledEvent]:
        turns = self._coming
        return sorted(turns, key=lambda event: (event.time, event.priority, turns[event]))

    def first_missed(self) -> float:
        """The earliest time of an event that has not come since it was added or moved."""
        return min((e._first for e in self._coming if not e._periods), default=inf)

    def plan(self, event: ScheduledEvent, time: float | None) -> None:
        was_last = event.time == self._context.last_event
        if event is self.happening:
            self.happening = None
        self._coming.pop(event, None)
        event.time = time
        if time is not None:
            turn = self._coming[event] = next(self._turns)
            heappush(self._heaps.setdefault(time, []), (event.priority, turn, event))
            self._clock.call_at(time, PROCESS, self._run_next)
        # A run does not stall before an event that comes once.
        singles = (e.time or 0.0 for e in (self._coming if was_last else [event]) if not e.every)
        before = self._last_single if was_last else self._context.last_event
        self._context.last_event = max([before, *singles])

    def _run_next(self, _: object) -> None:
        now = self._clock.time
        heap = self._heaps.get(now, [])
        while heap:
            _, turn, event = heappop(heap)
            if self._coming.get(event) == turn:
                self._run(event)
                break
        if not heap:
            self._heaps.pop(now, None)

    def _run(self, event: ScheduledEvent) -> None:
        del self._coming[event]
        self.happening = event
        if not event.every:
            self._last_single = self._clock.time
        if iscoroutine(outcome := _call(event._action, self._subject, event.args)):
            self._clock.start(outcome)
        if self.happening is event:
            self.happening = event.time = None
            if (following := event._following()) is not None:
                self.plan(event, following)
