"""The three kinds of service. Resources are passive; everything that acts is one of these."""

from math import ceil
from typing import Any

from lapis_sim.engine.clock import END, PASS, PROCESS, Alarm
from lapis_sim.grid.state import GridState


class GridWithServices(GridState):
    """The least that a service knows of its grid."""

    def outlast_jobs(self, until: float) -> None:
        """The run goes on after its last job, until `let_run_end` is called as often as this."""
        self.context.open_hooks += 1
        self.context.last_submit = max(self.context.last_submit, until)

    def let_run_end(self) -> None:
        context = self.context
        context.open_hooks -= 1
        context.recorder.last_activity = context.clock.time
        if context.finished:
            context.clock.pause()


class SynchronousService:
    """It does its work in a call."""

    def __init__(self, grid: GridWithServices) -> None:
        self.grid = grid
        self.clock = grid.context.clock


class AsynchronousService(SynchronousService):
    """A coroutine over a queue. It takes all that has come, at the end of an instant."""

    #: If not 0, it takes them only at multiples of this time
    interval = 0.0

    def __init__(self, grid: GridWithServices) -> None:
        super().__init__(grid)
        self._queue: list[Any] = []
        self._alarm = Alarm(self.clock)
        self._sleeping = False
        self.clock.call_at(self.clock.time, END, self._start)

    def _start(self, _: object) -> None:
        self.clock.spawn(self.run())

    def send(self, item: Any, delay: float) -> None:
        """Submit an item once a message has had its time to travel."""
        if delay:
            self.clock.call_at(self.clock.time + delay, PROCESS, self.submit, item)
        else:
            self.submit(item)

    def submit(self, item: Any) -> None:
        """Queue an item for `handle`."""
        self._queue.append(item)
        if self._sleeping:
            self._set_alarm()

    def _set_alarm(self) -> None:
        self._sleeping, now = False, self.clock.time
        when = max(ceil(now / self.interval) * self.interval, now) if self.interval else now
        self.clock.call_at(when, PASS, self._alarm.ring)

    async def run(self) -> None:
        """Call `handle` whenever items are due, for as long as the run lasts."""
        while True:
            self._sleeping = True
            if self._queue:
                self._set_alarm()
            await self._alarm
            items, self._queue = self._queue, []
            await self.handle(items)

    async def handle(self, items: list[Any]) -> None:
        """Deal with the items that have come since the last call."""
        raise NotImplementedError


class HybridService(AsynchronousService):
    """It works on each item as it comes, and only then queues it."""

    def submit(self, item: Any) -> None:
        """Queue an item, if `prepare` lets it through."""
        if self.prepare(item):
            super().submit(item)

    def prepare(self, item: Any) -> bool:
        """False keeps the item out of the queue."""
        raise NotImplementedError
