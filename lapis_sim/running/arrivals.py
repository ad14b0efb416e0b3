"""The stream of jobs from the feeder to the scheduler."""

from collections import deque
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

import usim

from lapis_sim.engine.clock import Alarm, current_clock
from lapis_sim.model.job import Job


class Arrivals(usim.Queue[Job]):
    """A usim queue whose reader gets each job at once, without a turn on the clock."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._jobs: deque[Job] = deque()
        self._readers: deque[Alarm] = deque()
        #: What the feeder calls for each job. A reader that only passes jobs on may take its place.
        self.deliver: Callable[[Job], None] = self._append

    def _append(self, job: Job) -> None:
        self._jobs.append(job)
        self._wake()

    def _wake(self) -> None:
        while self._readers and (self._jobs or self.closed):
            self._readers.popleft().ring()

    async def put(self, item: Job) -> None:
        if self.closed:
            raise usim.StreamClosed(self)
        self.deliver(item)

    async def close(self) -> None:
        await super().close()  # type: ignore[no-untyped-call]
        self._wake()

    def __await__(self) -> Generator[Any, None, Job]:
        while not self._jobs:
            if self.closed:
                raise usim.StreamClosed(self)
            self._readers.append(alarm := Alarm(current_clock()))
            yield from alarm.__await__()
        return self._jobs.popleft()

    async def __aiter__(self) -> AsyncGenerator[Job, None]:
        while True:
            try:
                job = await self
            except usim.StreamClosed:
                return
            yield job
