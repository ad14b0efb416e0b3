"""The base class of predictors, and the two sources of estimates that learn nothing."""

from typing import Literal

from lapis_sim.model.job import Job
from lapis_sim.running.context import Context
from lapis_sim.workload.removed import SHORTEST

Correction = Literal["limit", "steps", "doubling"]
#: By how many minutes an estimate exceeds the first one, after so many corrections in steps
_MINUTES = (0, 1, 5, 15, 30, 60, 120, 300, 600, 1200, 3000, 6000)


class Estimator:
    """The requested time. A predictor overrides `estimate` and `learn`, and perhaps `correct`.

    The keyword arguments of a subclass are its settings in a scenario. Until a job has ended,
    `job.attribute` does not tell how it turns out.

    :param correction: how an outlived estimate grows: to the limit, in steps, or by doubling
    """

    #: The time of the call; negative for the jobs before a busy start
    now = 0.0
    correction: Correction = "limit"

    def __init__(self, correction: Correction = "limit") -> None:
        self.correction = correction

    def attach(self, context: Context) -> None:
        """The run is about to begin: the place to check settings against `context.trace`."""

    def estimate(self, job: Job) -> float:
        """The run time to plan with; asked whenever the job joins the queue."""
        return job.limit

    def learn(self, job: Job, runtime: float) -> None:
        """A job has completed or was killed, after running so long."""

    def correct(self, job: Job) -> float:
        """A longer estimate, for a running job that has outlived `job.estimate`."""
        made = job.corrections
        if job.estimate >= job.limit:
            return 2 * job.estimate
        if self.correction == "doubling":
            return min(2 * job.estimate, job.limit)
        if self.correction == "steps" and made + 1 < len(_MINUTES):
            return min(job.estimate + 60 * (_MINUTES[made + 1] - _MINUTES[made]), job.limit)
        return job.limit

    def job_queued(self, job: Job) -> None:
        """A job joins the queue. Unlike `estimate`, it also comes for jobs before a busy start."""

    def job_started(self, job: Job) -> None:
        """A job began to run."""

    def job_ended(self, job: Job) -> None:
        """A job completed or was killed, removed, rejected or evicted: see `job.state`."""


class Requested(Estimator):
    def __init__(self) -> None:
        """It has no settings."""


class Exact(Requested):
    def estimate(self, job: Job) -> float:
        return min(job._runtime or SHORTEST, job.limit)
