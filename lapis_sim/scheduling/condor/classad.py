"""`classad`: matching by ClassAds at each cycle, as in LAPIS."""

from typing import Any

import usim

from lapis_sim.matching.attributes import Attributes, DroneAttributes, JobAttributes, refuse_amounts
from lapis_sim.matching.config import read_ad, read_expression
from lapis_sim.matching.matchmaker import Matchmaker, Rank
from lapis_sim.matching.text import simulated
from lapis_sim.matching.wrapped import WrappedClassAd, wrap
from lapis_sim.model.job import Job
from lapis_sim.pools.drone import Drone
from lapis_sim.scheduling.condor.matching import MatchingScheduler
from lapis_sim.scheduling.hooks import built_in
from lapis_sim.settings.typed import Seconds


@built_in
class CondorClassadJobScheduler(MatchingScheduler):
    """A job goes to the drone with the highest pre-job rank, then job `Rank`, then post-job rank.

    The request must fit, and the `Requirements` of both sides must hold.

    :param machine_ad: lines of `Name = expression`, added to every drone
    :param job_ad: the same, added to every job
    :param pre_job_rank: an expression in which MY is the drone and TARGET the job
    :param post_job_rank: the same, for breaking the ties of the job's `Rank`
    :param autocluster: judge equal jobs and drones once; it changes no result
    """

    def __init__(
        self,
        job_queue: usim.Queue[Job] | None = None,
        machine_ad: str = "",
        job_ad: str = "",
        pre_job_rank: str = "",
        interval: Seconds = 60.0,
        autocluster: bool = True,
        post_job_rank: str = "",
        **settings: Any,
    ) -> None:
        super().__init__(job_queue, interval, autocluster, **settings)
        self.machine_ad = read_ad(machine_ad, "scheduler.machine_ad")
        self.job_ad = read_ad(job_ad, "scheduler.job_ad")
        self.pre_job_rank = read_expression(pre_job_rank, "scheduler.pre_job_rank")
        self.post_job_rank = read_expression(post_job_rank, "scheduler.post_job_rank")
        refuse_amounts(self.machine_ad, "scheduler.machine_ad", "", "pool")
        refuse_amounts(self.job_ad, "scheduler.job_ad", "request", "trace")

    def classad(self, item: Job | Drone) -> WrappedClassAd:
        """The job or drone as expressions see it now."""
        return wrap(item, self._ads())

    def applies_recorded_policy(self) -> bool:
        context = self.context
        return context.trace.real_ads and any(drone.real_ad for drone in context.offer.drones)

    def _cycle_length(self) -> float | None:
        return self.interval or None

    def _new_attributes(self) -> Attributes:
        recorded = self.applies_recorded_policy()
        return Attributes(
            JobAttributes(self.context, self.job_ad, recorded, self._cycle_length()),
            DroneAttributes(self.context, self.machine_ad),
        )

    def _ranks(self) -> list[Rank]:
        pre, post = self.pre_job_rank, self.post_job_rank
        return [
            *([Rank("scheduler.pre_job_rank", simulated(pre), False)] if pre else []),
            Rank("the jobs' Rank", "MY.Rank", True, 0.0),
            *([Rank("scheduler.post_job_rank", simulated(post), False)] if post else []),
        ]

    def _make_matchmaker(self) -> Matchmaker:
        ranks = self._ranks()
        if not (self.job_ad or self.machine_ad or ranks[1:] or self.applies_recorded_policy()):
            return Matchmaker()
        from lapis_sim.matching.classads import ClassAdMatchmaker

        return ClassAdMatchmaker(self.context, self._new_attributes(), self.job_ad, ranks)
