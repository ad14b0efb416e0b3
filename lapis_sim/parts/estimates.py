"""How long a scheduler expects jobs to run."""

from collections import deque

from lapis_sim.model.job import Job
from lapis_sim.model.past import Past
from lapis_sim.settings import plugins
from lapis_sim.workload.feeder import jobs_of, named_requests
from lapis_sim.workload.removed import SHORTEST

BUILT_IN = {
    "requested": f"{__name__}:Estimator",
    "exact": f"{__name__}:Exact",
    "last-two": f"{__name__}:LastTwo",
    "last-two-stepped": f"{__name__}:LastTwoStepped",
}


class Estimator:
    """The requested time. A predictor overrides `estimate` and `learn`, and perhaps `correct`."""

    def estimate(self, job: Job) -> float:
        """The run time to plan with; asked once, when the job is queued."""
        return job.limit

    def learn(self, job: Job, runtime: float) -> None:
        """A job has ended, after running so long."""

    def correct(self, job: Job) -> float:
        """A longer estimate, for a running job that has outlived `job.estimate`."""
        return job.limit if job.estimate < job.limit else 2 * job.estimate


class Exact(Estimator):
    def estimate(self, job: Job) -> float:
        return min(job._runtime or SHORTEST, job.limit)


class LastTwo(Estimator):
    """The mean of the owner's two jobs that ended last, if that is below the requested time."""

    def __init__(self) -> None:
        self._runtimes: dict[str, deque[float]] = {}

    def estimate(self, job: Job) -> float:
        runtimes = self._runtimes.get(job.owner, ())
        return min(sum(runtimes) / 2, job.limit) if len(runtimes) == 2 else job.limit

    def learn(self, job: Job, runtime: float) -> None:
        if job.owner and runtime > 0:
            self._runtimes.setdefault(job.owner, deque(maxlen=2)).append(runtime)


class LastTwoStepped(LastTwo):
    """Corrects in growing steps, as published for EASY++, and not at once to the requested time."""

    _MINUTES = (1, 5, 15, 30, 60, 120, 300, 600, 1200, 3000, 6000)

    def __init__(self) -> None:
        super().__init__()
        self._corrections: dict[Job, int] = {}

    def correct(self, job: Job) -> float:
        count = self._corrections[job] = self._corrections.get(job, -1) + 1
        if count >= len(self._MINUTES) or job.estimate >= job.limit:
            return super().correct(job)
        return min(job.estimate + 60 * self._MINUTES[count], job.limit)

    def learn(self, job: Job, runtime: float) -> None:
        super().learn(job, runtime)
        self._corrections.pop(job, None)


def estimate_rest(estimator: Estimator, job: Job) -> float:
    """For a job that has a part of its work behind it."""
    done = job.done
    job.keep_work(-done)
    job.estimate = estimator.estimate(job)
    while job.estimate <= done and (longer := estimator.correct(job)) > job.estimate:
        job.estimate = longer
    rest = max(job.estimate - done, 0.0) or SHORTEST
    job.keep_work(done)
    return rest


def learn_from(past: Past, estimator: Estimator) -> None:
    jobs = list(jobs_of(past.jobs, named_requests(past.jobs, ())))
    for job in map(jobs.__getitem__, past.ended()):
        estimator.learn(job, job._runtime)


def make_estimator(name: str) -> Estimator:
    return plugins.load_subclass(name, "estimator", Estimator, BUILT_IN, "scheduler.estimates")()
