"""`grid`: the scheduler that starts admitted jobs at their reserved times."""

from array import array
from typing import Any

import usim

from lapis_sim.core.clock import PROCESS
from lapis_sim.core.job import STARTING, WAITING, Job
from lapis_sim.core.settings import Count
from lapis_sim.data.sites import Sites
from lapis_sim.grid.grid import Grid
from lapis_sim.grid.settings import GridSettings
from lapis_sim.grid.site import Node, Proposal
from lapis_sim.scheduling.base import JobScheduler
from lapis_sim.scheduling.placement import NoMatch


class GridScheduler(JobScheduler):
    """The grid's services decide; this passes jobs to them, and carries out what they reserved."""

    grid: Grid

    def __init__(self, job_queue: usim.Queue[Job] | None = None, max_requeues: Count = 10) -> None:
        super().__init__(job_queue, max_requeues=max_requeues)
        self._due: list[Job] = []

    def build_grid(self, settings: GridSettings, data: Sites) -> None:
        """The simulator calls this once the pools are there."""
        for name in "bytes_from_cache", "bytes_from_remote":
            self._recorder.job_columns[name] = array("d", [0.0]) * len(self.context.trace)
        self.grid = Grid(self.context, settings, data, self._dispatch, self.reject)
        if self._hooks_match:
            self.grid.narrow = self._narrow

    def _narrow(self, job: Job, nodes: list[Node]) -> list[Node]:
        try:
            chosen = self._match_job(job, [node.drone for node in nodes])
        except NoMatch:
            return []
        return [node for node in nodes if node.drone is chosen]

    def _match_job(self, job: Job, drones: Any) -> Any:
        """An override is asked for each site, and picks one of its drones that are large enough."""
        return next(iter(drones), None)

    async def run(self) -> None:
        for service in self.grid.asynchronous:
            self._clock.spawn(service.run())
        await super().run()

    def _job_queued(self, job: Job) -> bool:
        self.grid.broker.arrive(job)
        return False

    def _dispatch(self, job: Job, proposal: Proposal) -> None:
        self._clock.call_at(proposal.start, PROCESS, self._fall_due, job)

    def _fall_due(self, job: Job) -> None:
        self._due.append(job)
        self.request_pass()

    def _decide(self) -> None:
        due, self._due = self._due, []
        for job in due:
            if job.state is not WAITING or job not in self.grid.admitted:
                continue
            drone = self.grid.admitted[job][0].node.drone
            if not drone.takes_jobs:
                self.grid.refuse(job, "its drone was shut down")
            elif drone.fits(job):
                self.grid.begin(job)
                self.start(job, drone)
            else:  # only if a user's hook has delayed another job
                self._due.append(job)

    def _job_dequeued(self, job: Job) -> None:
        if job.state is not STARTING:
            self.grid.let_go(job)

    def _job_released(self, job: Job) -> None:
        self.grid.let_go(job)

    def finish_run(self, end: float) -> None:
        self.grid.finish(end)
