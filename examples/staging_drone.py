"""A drone that fetches an owner's container before that owner's first job on it."""

import usim

from lapis_sim import Drone


class Staging(Drone):
    def __init__(self, *args, fetch: float = 60, **kwargs):
        super().__init__(*args, **kwargs)
        self.fetch = fetch

    async def run(self):
        self.ready_at = {}
        await super().run()

    async def _run_job(self, job, kill):
        await (usim.time >= self.ready_at.setdefault(job.owner, usim.time.now + self.fetch))
        await super()._run_job(job, kill)
