"""The stream of jobs from the feeder to the scheduler."""

from collections.abc import Callable

import usim

from lapis_sim.model.job import Job


class Arrivals(usim.Queue[Job]):
    """A usim queue whose reader may also take each job at once, without a turn on the clock."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.hand_over: Callable[[Job], None] | None = None
