"""A submitter: its jobs, and the priority that its past use of the pool gives it."""

from dataclasses import dataclass, field

from lapis_sim.parts.ledger import Account
from lapis_sim.scheduling.condor.job_clusters import JobClusters

BEST_PRIORITY = 0.5


@dataclass(slots=True, eq=False)
class Submitter(Account):
    """Its `usage` is the cores of its claims, and their `average` its real priority."""

    name: str
    #: The accounting group, or "" for none
    group: str
    factor: float
    jobs: JobClusters = field(default_factory=JobClusters)
    idle_cores: int = 0
    average: float = field(default=BEST_PRIORITY, kw_only=True)

    @property
    def effective_priority(self) -> float:
        """Lower is better."""
        return self.average * self.factor
