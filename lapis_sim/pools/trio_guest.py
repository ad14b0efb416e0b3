"""trio as a guest of the simulated clock. No other module touches trio's internals.

Guest mode needs two additions. trio shuffles the tasks that are ready, so here each step of a task
is an event on our clock. And trio allows a thread one run, so a guest is the thread's run only
while it takes a step.
"""

import asyncio
import sys
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from math import inf
from typing import Any, NoReturn

import trio
from trio._core._run import GLOBAL_RUN_CONTEXT
from trio.lowlevel import Task

from lapis_sim.engine.clock import CONTROL, Clock
from lapis_sim.pools.asyncio_sleep import SleepOnlyLoop

#: After so many rounds of steps, tasks that ignore their cancellation are closed by force.
_ROUNDS_TO_STOP = 1000
#: trio's run, the hooks for async generators, and asyncio's running loop
_ThreadState = tuple[dict[str, Any], Any, Any]


class _RunQueue(deque[Task]):
    """Takes the place of trio's, and holds back each task until it is admitted."""

    def __init__(self) -> None:
        super().__init__()
        self.held: set[Task] = set()
        #: The tasks that became ready and have no event on the clock yet
        self.new: list[Task] = []
        self.admitted: Task | None = None

    def append(self, task: Task) -> None:
        if task is self.admitted:
            self.admitted = None
            super().append(task)
        else:
            self.held.add(task)
            self.new.append(task)

    def admit(self, task: Task | None) -> None:
        """Let the task run in the next tick, if it is ready or its deadline makes it so."""
        self.admitted = task
        if task is not None and task in self.held:
            self.held.remove(task)
            self.append(task)

    def take_new(self) -> list[Task]:
        new, self.new = self.new, []
        return _by_age(self.held.intersection(new)) if new else new


class TrioGuest(trio.abc.Clock):
    """One trio run, whose time is the simulated time.

    :param after_step: called when a task has run, and may raise to end the simulation
    """

    def __init__(self, clock: Clock, after_step: Callable[[Task], None]) -> None:
        self._clock, self._after_step = clock, after_step
        self._now = clock.time
        self._deadline = self._booked_deadline = inf
        self._queue = _RunQueue()
        self._stop = trio.Event()
        self._outcome: Any = None
        self._thread_state: _ThreadState = {}, sys.get_asyncgen_hooks(), SleepOnlyLoop()
        with self._entered():
            trio.lowlevel.start_guest_run(
                self._stop.wait,
                run_sync_soon_threadsafe=self._note_tick,
                done_callback=self._note_outcome,
                host_uses_signal_set_wakeup_fd=True,
                clock=self,
            )
            self._runner = GLOBAL_RUN_CONTEXT.runner
            self._runner.ki_manager.close()  # Ctrl-C is the simulator's
            for task in self._runner.runq:
                self._queue.append(task)
            self._runner.runq = self._queue
            self._trios_own = set(self._runner.tasks)
            # With its only token taken, a task that asks for a thread waits, and can be cancelled.
            threads = trio.to_thread.current_default_thread_limiter()
            threads.total_tokens = 1
            threads.acquire_on_behalf_of_nowait(self)

    def start_clock(self) -> None:
        pass

    def current_time(self) -> float:
        return self._now

    def deadline_to_sleep_time(self, deadline: float) -> float:
        self._deadline = deadline
        return 0

    def _note_tick(self, tick: Callable[[], object]) -> None:
        self._next_tick = tick

    def _note_outcome(self, outcome: Any) -> None:
        self._outcome = outcome

    @contextmanager
    def _entered(self) -> Iterator[None]:
        outside = _swap_thread_state(*self._thread_state)
        try:
            yield
        finally:
            self._thread_state = _swap_thread_state(*outside)

    def start(self, function: Callable[[], Awaitable[None]]) -> Task:
        """A task that is ready for its first `step`. It must let no error escape."""
        with self._entered():
            return trio.lowlevel.spawn_system_task(function)

    def step(self, task: Task | None) -> None:
        """Run the task until it next waits, if it is ready."""
        clock = self._clock
        self._now = clock.time
        with self._entered():
            stepped = self._tick(task)
        if self._outcome is not None:
            self._raise_failure()
        if task is not None and stepped:
            self._after_step(task)
            # Booked now, so that it keeps its place among the other controllers of that instant.
            if task._cancel_status is not None:
                self._book(task._cancel_status.effective_deadline(), task)
        for ready in self._queue.take_new():
            self._book(clock.time, ready)
        if self._deadline != self._booked_deadline:  # one that another task has moved
            self._book(self._deadline, None)

    def _book(self, when: float, task: Task | None) -> None:
        if when == self._deadline:
            self._booked_deadline = when
        if -inf < when < inf:
            self._clock.call_at(max(when, self._clock.time), CONTROL, self.step, task)

    def _tick(self, task: Task | None) -> bool:
        """One round of trio's loop, and whether the task ran in it."""
        self._queue.admit(task)
        self._next_tick()
        stepped, self._queue.admitted = self._queue.admitted is None, None
        return stepped

    def _raise_failure(self) -> None:
        try:
            self._outcome.unwrap()
        except trio.TrioInternalError as error:
            if isinstance(error.__cause__, KeyboardInterrupt):
                raise error.__cause__ from None
            raise

    def settle(self, task: Task) -> None:
        """Run the task until it waits for something."""
        while task in self._queue.held:
            self.step(task)

    def interrupt(self, task: Task, error: BaseException) -> None:
        """Raise the error in a task that waits, and run it."""

        def throw() -> NoReturn:
            raise error

        if task._abort_func is not None:
            with self._entered():
                task._attempt_abort(throw)
            self.step(task)

    def close(self) -> None:
        """Cancel all tasks, and let them clean up in a time that the simulation does not see."""
        with self._entered():
            if self._outcome is None:
                self._stop.set()
            if not self._run_out():
                for task in _by_age(self._runner.tasks - self._trios_own)[::-1]:
                    self._close_by_force(task)
                self._run_out()

    def _run_out(self) -> bool:
        """Go from deadline to deadline, and say whether the run has ended."""
        for _ in range(_ROUNDS_TO_STOP):
            if not self._queue.held and self._deadline < inf:
                self._now = max(self._now, self._deadline)
            for task in (*_by_age(self._queue.held), None):
                if self._outcome is not None:
                    return True
                self._tick(task)
        return self._outcome is not None

    def _close_by_force(self, task: Task) -> None:
        def close(_: object) -> NoReturn:
            with suppress(RuntimeError):
                task.coro.close()
            raise StopIteration  # to trio, the task has returned

        if task not in self._queue.held:
            self._runner.reschedule(task)
        task._next_send_fn = close
        self._tick(task)


def _by_age(tasks: Iterable[Task]) -> list[Task]:
    """Oldest first. trio itself wakes tasks in the order of their addresses."""
    return sorted(tasks, key=lambda task: task._counter)


def _swap_thread_state(run: dict[str, Any], hooks: Any, loop: Any) -> _ThreadState:
    """Put in place what is kept for each thread, and return what was there."""
    state = vars(GLOBAL_RUN_CONTEXT)
    before = state.copy(), sys.get_asyncgen_hooks(), asyncio._get_running_loop()
    state.clear()
    state.update(run)
    sys.set_asyncgen_hooks(*hooks)
    asyncio._set_running_loop(loop)
    return before
