"""`easy-sjbf`: EASY that backfills the shortest job first."""

from lapis_sim.model.job import Job
from lapis_sim.scheduling.backfill.easy import EasyScheduler
from lapis_sim.scheduling.hooks import built_in


@built_in
class SjbfScheduler(EasyScheduler):
    """EASY that tries the jobs behind the head by ascending estimate."""

    def scan_key(self, job: Job) -> float:
        return job.estimate
