"""The simulated clock. No other module touches usim's internals.

usim's own loop runs the events of one instant in the order in which they were scheduled, and each
event is a coroutine. `Clock` is that loop with two additions: the events of an instant run by
phase, and an event can be a plain callback, which costs a fraction of a task.
"""

from collections.abc import Callable, Coroutine, Generator
from contextlib import suppress
from heapq import heappop, heappush
from inspect import CORO_CREATED, getcoroutinestate
from itertools import chain, count
from math import inf
from typing import Any, Final, NoReturn

import usim
from usim._core.handler import __USIM_STATE__
from usim._core.loop import __HIBERNATE__, Loop
from usim._primitives.task import Task

# The phases of an instant. Whatever awaits a usim primitive resumes in PROCESS.
END: Final = 0
ARRIVAL: Final = 1
PROCESS: Final = 2
CONTROL: Final = 3
PASS: Final = 4
OBSERVE: Final = 5

_TURNS = 1e15

Process = Coroutine[Any, Any, Any]
#: An event on the clock: its turn, a callback and its argument
Timer = list[Any]


class _Stopped(Exception):
    pass


def _do_nothing(_: object) -> None:
    pass


class Clock(Loop):
    """A usim event loop with phases and callbacks. `time` is the present, in seconds."""

    __slots__ = (
        "_horizon",
        "_instants",
        "_root",
        "_scope",
        "_started",
        "_times",
        "_turn",
        "_turns",
        "observed",
    )
    time: float
    activity: Any

    def __init__(self) -> None:
        super().__init__(start=0.0)
        #: A heap of the times that have events, and for each of them a heap of its events
        self._times: list[float] = []
        self._instants: dict[float, list[Timer]] = {}
        self._turns = [count(phase * _TURNS, 1.0) for phase in range(OBSERVE + 1)]
        self._turn = 0.0
        self._horizon = inf
        self._scope = _RootScope()
        self._root: Process | None = None
        #: The coroutines that `start` began and that have not ended, each with its runner
        self._started: dict[Process, Process] = {}
        #: The last instant whose time for a pass is over
        self.observed = -inf

    def __repr__(self) -> str:
        return f"<Clock at {self.time}>"

    def call_at(
        self, when: float, phase: int, callback: Callable[[Any], object], argument: Any = None
    ) -> Timer:
        """Call `callback(argument)` at `when`, which must not lie in the past."""
        timer = [next(self._turns[phase]), callback, argument]
        events = self._instants.get(when)
        if events is None:
            self._instants[when] = [timer]
            heappush(self._times, when)
        else:
            heappush(events, timer)
        return timer

    @staticmethod
    def cancel(timer: Timer) -> None:
        timer[1:] = _do_nothing, None

    def observe_at(self, when: float, action: Callable[[], object]) -> None:
        """Act after that instant's pass. Whatever follows from it waits for the next cycle."""

        def observe(_: object) -> None:
            self.observed = self.time
            action()

        self.call_at(when, OBSERVE, observe)

    def spawn(self, process: Process) -> "Task[Any]":
        """Run a coroutine beside the others, until it or the run ends."""
        return self._scope.do(process, volatile=True)

    def start(self, process: Process) -> None:
        """As `spawn`, but up to its first wait it runs at once, as a plain call would."""
        runner = self._started[process] = self._run_started(process)
        self.resume(runner)

    async def _run_started(self, process: Process) -> None:
        await process
        del self._started[process]

    def resume(self, coroutine: Process) -> None:
        outer, self.activity = self.activity, coroutine
        try:
            coroutine.send(None)
        except StopIteration:
            pass
        finally:
            self.activity = outer

    @property
    def phase(self) -> int:
        """That of the event which is running."""
        return int(self._turn // _TURNS)

    @property
    def next_event(self) -> float:
        return self._times[0] if self._times else inf

    def advance(self, horizon: float) -> bool:
        """Run every event up to and including the time `horizon`. False if one stops the clock."""
        self._horizon = horizon
        times, instants = self._times, self._instants
        try:
            while times and times[0] <= self._horizon:
                self.time = now = heappop(times)
                events = instants[now]
                while events:
                    self._turn, callback, argument = heappop(events)
                    callback(argument)
                del instants[now]
        except _Stopped:
            heappush(times, self.time)
            return False
        return True

    def pause(self) -> None:
        """Make `advance` return once the present instant is over."""
        self._horizon = self.time

    def stop_before(self, callback: Callable[[Any], object]) -> NoReturn:
        """Make `advance` return at once. In the running event's turn comes `callback(True)`."""
        heappush(self._instants[self.time], [self._turn, callback, True])
        raise _Stopped

    def entered(self) -> "_Entered":
        """Be usim's current loop. That may be left and entered again, until `close`."""
        return _Entered(self)

    def close(self) -> None:
        """Close every coroutine, and forget all events."""
        with __USIM_STATE__.assign(self):
            while self._started:
                self._started.popitem()[1].close()
            if self._root is not None:
                self._root.close()
            self._close_unstarted()

    async def _hold_scope(self) -> None:
        async with self._scope:
            await usim.eternity

    def _close_unstarted(self) -> None:
        # A closed task that never ran needs one turn to close its coroutine without a warning.
        for _, callback, argument in list(chain.from_iterable(self._instants.values())):
            if callback == self._activate and getcoroutinestate(argument[0]) == CORO_CREATED:
                with suppress(StopIteration):
                    argument[0].send(None)
        self._instants.clear()
        self._times.clear()

    def schedule(
        self, target: Any, signal: Any = None, *, delay: Any = None, at: Any = None
    ) -> None:
        """usim's primitives call this to resume a coroutine."""
        when = self.time + (delay or 0) if at is None else at
        if not when >= self.time:
            raise ValueError(f"cannot wait until {when}: the clock is at {self.time}")
        if signal is not None:
            signal.scheduled = True
        self.call_at(float(when), PROCESS, self._activate, (target, signal))

    def _activate(self, activation: tuple[Any, Any]) -> None:
        target, signal = activation
        if signal is None or signal:  # a revoked signal is false
            self.activity = target
            self._run_coroutine(target, signal)  # type: ignore[arg-type]


class _Entered:
    """No generator, since a run that is stepped by decisions enters its clock for each."""

    __slots__ = ("_clock", "_outer")

    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    def __enter__(self) -> None:
        clock = self._clock
        self._outer, __USIM_STATE__.loop = __USIM_STATE__.loop, clock
        if clock._root is None:
            clock._root = clock._hold_scope()
            clock.resume(clock._root)

    def __exit__(self, kind: object, cause: BaseException | None, traceback: object) -> None:
        __USIM_STATE__.loop = self._outer
        if cause is not None and isinstance(cause, usim.Concurrent):
            while isinstance(cause, usim.Concurrent):
                cause = cause.children[0]
            raise cause from cause.__cause__


class Alarm:
    """One coroutine sleeps on it, and a callback on the clock rings it."""

    __slots__ = ("_clock", "_sleeper")

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._sleeper: Any = None

    def __await__(self) -> Generator[Any, None, None]:
        self._sleeper = self._clock.activity
        try:
            yield __HIBERNATE__
        finally:
            self._sleeper = None

    def ring(self, _: object = None) -> None:
        """Resume the sleeper, if there is one."""
        if self._sleeper is not None:
            self._clock.resume(self._sleeper)


def current_clock() -> Clock:
    """The clock of the run in which the caller is running."""
    loop: object = __USIM_STATE__.loop
    if not isinstance(loop, Clock):
        raise RuntimeError("this runs inside a simulation only: use Simulator(...).run()")
    return loop


class _Tasks(dict[Any, None]):
    """The part of `list` that a scope uses for its tasks, with removal in constant time."""

    append = dict.setdefault
    remove = dict.pop


class _RootScope(usim.Scope):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._volatile_children = _Tasks()  # type: ignore[assignment]


def _mend_unstarted_tasks() -> None:
    """usim 0.4.4 knows an unstarted task by `f_lasti == -1`, which Python 3.11 no longer gives."""
    usim_status, usim_close = vars(Task)["status"].fget, vars(Task)["__close__"]

    def unstarted(task: Any) -> bool:
        return task._result is None and getcoroutinestate(task.__runner__) == CORO_CREATED

    def status(task: Any) -> Any:
        return usim.TaskState.CREATED if unstarted(task) else usim_status(task)

    def close(task: Any, reason: BaseException | None = None) -> None:
        reason = reason or usim.TaskClosed("activity closed")
        if unstarted(task):
            task._result = None, reason
            task._done.__set_done__()
        else:
            usim_close(task, reason)

    Task.status = property(status)  # type: ignore[assignment,method-assign]
    Task.__close__ = close  # type: ignore[method-assign]


_mend_unstarted_tasks()
