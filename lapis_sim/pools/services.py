"""Runs the `run()` of users' controllers and decorators, whichever library they wait with."""

import types
from collections.abc import Generator
from contextvars import ContextVar
from functools import partial
from inspect import iscoroutinefunction, unwrap
from typing import Any
from weakref import WeakKeyDictionary

import trio
from trio.lowlevel import Task

from lapis_sim.engine.clock import Alarm, Clock, Process
from lapis_sim.pools.asyncio_sleep import lacking_feature
from lapis_sim.pools.trio_guest import TrioGuest
from lapis_sim.support.errors import InputError, LapisError

#: A task that takes more steps in one simulated second would keep the clock from moving on.
_STEPS_A_SECOND = 10_000
_REAL_WORLD = {
    unwrap(trio.to_thread.run_sync).__code__: "a thread (trio.to_thread)",
    unwrap(trio.lowlevel.wait_readable).__code__: "trio's I/O",
    unwrap(trio.lowlevel.wait_writable).__code__: "trio's I/O",
}
#: Inherited by the tasks that a part starts
_NAME: ContextVar[str] = ContextVar("name")


class Services:
    """All such parts of one simulation. They share a trio run, which ends when they do."""

    def __init__(self, clock: Clock, warnings: list[str]) -> None:
        self._clock, self._warnings = clock, warnings
        self._closing = False
        self._guest: TrioGuest | None = None
        self._coroutines: dict[Task, Process] = {}
        #: For each task, when its count of steps began, and the count
        self._steps: WeakKeyDictionary[Task, tuple[float, int]] = WeakKeyDictionary()
        self._failure: BaseException | None = None

    async def run(self, part: Any) -> None:
        """The part's process. usim takes it for the part, and so it passes usim's signals on."""
        if not (iscoroutinefunction(part.run) or iscoroutinefunction(unwrap(part.run))):
            raise _refusal(type(part).__name__, "a run() that is no `async def`")
        guest = self._guest = self._guest or TrioGuest(self._clock, self._check)
        try:
            task = guest.start(partial(self._serve, part, self._clock.activity))
            guest.step(task)
            while True:
                try:
                    await Alarm(self._clock)
                except GeneratorExit:
                    raise
                except BaseException as signal:
                    guest.settle(task)
                    if signal:  # the task may have revoked it by now
                        guest.interrupt(task, signal)
        finally:
            self._closing = True
            guest.close()

    async def _serve(self, part: Any, process: Any) -> None:
        _NAME.set(name := type(part).__name__)
        try:
            coroutine = self._coroutines[trio.lowlevel.current_task()] = part.run()
            await self._translate(coroutine, process)
        except BaseException as error:
            if not self._closing:
                self._failure = _explained(error, name)
            elif isinstance(error, Exception):
                self._warnings.append(f"{name} failed as the run ended: {error!r}")

    @types.coroutine
    def _translate(self, coroutine: Process, process: Any) -> Generator[Any, Any, None]:
        """Await the coroutine, and turn what is meant for usim's or asyncio's loop into trio's."""
        clock, resume = self._clock, partial(coroutine.send, None)
        while True:
            activity, clock.activity = clock.activity, process
            try:
                message = resume()
            except StopIteration:
                return
            finally:
                clock.activity = activity
            try:
                reply = None
                if message is None:  # asyncio.sleep(0)
                    yield from trio.lowlevel.checkpoint().__await__()
                elif type(message).__module__.startswith("usim."):
                    yield from trio.sleep_forever().__await__()
                else:
                    reply = yield message
                resume = partial(coroutine.send, reply)
            except BaseException as error:
                resume = partial(coroutine.throw, error)

    def _check(self, task: Task) -> None:
        if self._failure is not None:
            raise self._failure
        if (name := task.context.get(_NAME)) is None:
            return
        since, steps = self._steps.get(task, (self._clock.time, 0))
        if steps > _STEPS_A_SECOND:
            raise InputError(f"{name} cannot act over {_STEPS_A_SECOND:,} times in a second")
        self._steps[task] = (
            (since, steps + 1) if self._clock.time < since + 1 else (self._clock.time, 0)
        )
        awaited: Any = self._coroutines.get(task, task.coro)
        while code := getattr(awaited, "cr_code", None):
            if code in _REAL_WORLD:
                raise _refusal(name, _REAL_WORLD[code])
            awaited = awaited.cr_await


def _refusal(name: str, what: str) -> InputError:
    return InputError(
        f"{name} uses {what}, which cannot follow the simulated clock; "
        "wait with trio.sleep or asyncio.sleep in an `async def run()`"
    )


def _explained(error: BaseException, name: str) -> BaseException:
    """The error of a part, as a refusal if it is one, also from within a nursery."""
    first = error
    while isinstance(first, BaseExceptionGroup):
        first = first.exceptions[0]
    if feature := lacking_feature(first):
        return _refusal(name, feature)
    if isinstance(first, TypeError) and "unrecognized yield" in str(first):
        return _refusal(name, "another library's await inside trio")
    return first if isinstance(first, LapisError | KeyboardInterrupt) else error
