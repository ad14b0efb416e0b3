"""The queue and the machine at one moment, for users' functions and the live view."""

from collections.abc import Collection
from functools import cached_property

from lapis_sim.model.job import Job
from lapis_sim.running.context import Context


class SystemState:
    """The run as it is `now`, with so many `waiting_jobs` and `running_jobs`.

    A value is worked out when it is first read, so read it before the run goes on.
    """

    def __init__(self, context: Context, waiting: Collection[Job]) -> None:
        self._context, self._waiting = context, waiting
        self.now = context.clock.time
        self.waiting_jobs = len(waiting)
        self.running_jobs = context.recorder.running

    def wait(self, job: Job) -> float:
        """For how long a waiting job has waited, as a formula's `w`."""
        return self.now - job.submit_time - job.not_waited

    @cached_property
    def waiting(self) -> list[Job]:
        """The waiting jobs, in order of arrival."""
        return list(self._waiting)

    @cached_property
    def waiting_cores(self) -> int:
        """What they ask for."""
        return sum(job.cores for job in self.waiting)

    @cached_property
    def longest_wait(self) -> float:
        """0 if no job waits."""
        return max(map(self.wait, self.waiting), default=0.0)

    @cached_property
    def shortest_estimate(self) -> float:
        """0 if no job waits."""
        return min((job.estimate for job in self.waiting), default=0.0)

    @property
    def cores(self) -> int:
        """Those of the drones that are up."""
        return self._cores[0]

    @property
    def used_cores(self) -> int:
        """Those that jobs hold."""
        return self._cores[1]

    @property
    def utilisation(self) -> float:
        """The second over the first, or 0."""
        return self.used_cores / self.cores if self.cores else 0.0

    @cached_property
    def _cores(self) -> tuple[int, int]:
        # Copies, since the live view reads from another thread.
        lives = list(self._context.recorder.drones.values())
        up = [life.drone for life in lives if life.up >= 0 and not life.down >= 0]
        shares = (share for drone in up for share in list(drone.jobs.values()))
        return sum(drone.cores for drone in up), sum(share.cores for share in shares)
