"""Predictions from the run times of like jobs (Tsafrir, Etsion and Feitelson, 2007)."""

from collections import deque
from collections.abc import Callable, Hashable
from functools import partial
from operator import attrgetter

from lapis_sim.model.job import Job
from lapis_sim.parts.estimates.estimator import Correction, Estimator
from lapis_sim.parts.foresight import require_attribute
from lapis_sim.running.context import Context
from lapis_sim.settings.typed import PositiveCount

_FIELDS = ("owner", "group", "cores", "limit")


def _text_of(name: str, job: Job) -> str:
    return "" if (value := job.attribute(name)) is None else str(value)


class LastTwo(Estimator):
    """The mean of the owner's two jobs that ended last, if that is below the requested time.

    :param jobs: how many jobs the mean is over
    :param by: what like jobs have in common: `owner`, `group`, `cores`, `limit`, or attributes
    """

    def __init__(
        self,
        jobs: PositiveCount = 2,
        by: tuple[str, ...] = ("owner",),
        correction: Correction = "limit",
    ) -> None:
        super().__init__(correction)
        self._jobs, self._by = jobs, by
        self._traits: list[Callable[[Job], Hashable]] = [
            attrgetter(name.lower()) if name.lower() in _FIELDS else partial(_text_of, name)
            for name in by
        ]
        self._runtimes: dict[Hashable, deque[float]] = {}

    def attach(self, context: Context) -> None:
        for name in self._by:
            if name.lower() not in _FIELDS:
                require_attribute(context.trace, name, "scheduler.estimates.by")

    def _kind(self, job: Job) -> tuple[Hashable, ...]:
        return tuple([trait(job) for trait in self._traits])

    def estimate(self, job: Job) -> float:
        runtimes = self._runtimes.get(self._kind(job), ())
        if len(runtimes) < self._jobs:
            return job.limit
        return min(sum(runtimes) / self._jobs, job.limit)

    def learn(self, job: Job, runtime: float) -> None:
        if runtime > 0 and "" not in (kind := self._kind(job)):
            if kind not in self._runtimes:
                self._runtimes[kind] = deque(maxlen=self._jobs)
            self._runtimes[kind].append(runtime)


class LastTwoStepped(LastTwo):
    """Corrects in steps, as Gaussier, Glesser, Reis and Trystram (SC15) do for EASY++."""

    def __init__(self, jobs: PositiveCount = 2, by: tuple[str, ...] = ("owner",)) -> None:
        super().__init__(jobs, by, "steps")
