"""The part of the `slurm` scheduler that knows the site's files and the scenario's changes."""

from lapis_sim.running.context import Context
from lapis_sim.scheduling.base import JobScheduler
from lapis_sim.scheduling.slurm.site import Site


class Configured(JobScheduler):
    site: Site

    def attach(self, context: Context) -> None:
        super().attach(context)
        self.site = Site()
