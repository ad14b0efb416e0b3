"""Monitor events, and events that a scenario defines."""

from collections.abc import Callable
from itertools import count
from typing import Any

import msgspec

from lapis_sim.engine.clock import PROCESS, Clock
from lapis_sim.settings.typed import CodeName, Number, Period, Seconds, Settings
from lapis_sim.support.errors import InputError


class Event(Settings, frozen=True, kw_only=True):
    """At a time, or again and again: call a function, or set parameters of the scheduler."""

    at: Seconds = 0.0
    every: Period | None = None
    until: Seconds | None = None
    priority: Number = 0.0
    name: str = ""
    call: CodeName | None = None
    #: For `call`: a list, a table of keywords, or one value
    args: Any = None
    set: dict[str, Number] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (self.call or self.set):
            raise InputError("an event needs `call` or `set`")
        if self.args is not None and not self.call:
            raise InputError("an event's `args` are for its `call`")


def repeat(clock: Clock, at: float, every: float | None, action: Callable[[], object]) -> None:
    """Act at `at` and at each period after it: after the ends and arrivals, before the pass."""
    periods = count(1)

    def act(_: object) -> None:
        action()
        if every:
            clock.call_at(at + next(periods) * every, PROCESS, act)

    clock.call_at(at, PROCESS, act)
