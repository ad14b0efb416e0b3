"""Fair share, caps and backfilling: --scheduler examples/fair_backfill.py:FairBackfill"""

from lapis_sim import EasyScheduler


class FairBackfill(EasyScheduler):
    """Who has had least goes first, a long wait makes up for much, and nobody holds it all."""

    def __init__(self, job_queue, user_cores: int = 96, patience: float = 86400, **settings):
        super().__init__(job_queue, **settings)
        self.patience = patience
        self.parts.limits.cap_user(cores=user_cores)
        self.parts.keep_usage()

    def queue_priority(self, job):
        waited = self.now - job.submit_time - job.not_waited
        return self.parts.fair_share.factor(job.owner) + waited / self.patience
