"""A scheduler of your own: --scheduler examples/shortest_first.py:ShortestFirst"""

from lapis_sim import JobScheduler


class ShortestFirst(JobScheduler):
    """The shortest estimate goes first, unless a job has waited longer than `patience`."""

    def __init__(self, job_queue, patience: float = 4 * 3600, **settings):
        super().__init__(job_queue, **settings)
        self.patience = patience

    def urgency(self, job):
        return 0 if self.now - job.submit_time > self.patience else job.estimate

    async def schedule(self):
        for job in sorted(self.job_queue, key=self.urgency):
            if drones := [drone for drone in self.drone_list if drone.fits(job)]:
                self.start(job, min(drones, key=lambda drone: drone.free_cores))
