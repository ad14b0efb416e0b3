"""What a step of the environment earns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lapis_sim.model.job import Job
from lapis_sim.recording.summary import SLOWDOWN_BOUND
from lapis_sim.running.context import Context
from lapis_sim.running.listener import Listener

Summary = dict[str, Any]


@dataclass(frozen=True)
class Step:
    """What happened from one decision to the next. A reward function is given this.

    :param seconds: the simulated time that passed
    :param waited: the seconds that all jobs together waited in it
    :param started: the jobs that started
    :param ended: the jobs that ended, in whatever way
    :param summary: the run's, after the last step; before that None
    """

    now: float
    seconds: float
    waited: float
    started: list[Job]
    ended: list[Job]
    summary: Summary | None


#: For each figure that can be the reward, what a second of a job's wait adds to its sum
FIGURES: dict[str, Callable[[Job], float]] = {
    "mean_bounded_slowdown": lambda job: 1 / max(job._runtime, SLOWDOWN_BOUND),
    "mean_waiting_time": lambda job: 1.0,
}


class Reward:
    """That of one episode. It is told of the queue, and adds up the weighted waits."""

    def __init__(self, context: Context, weight: Callable[[Job], float]) -> None:
        self._clock, self._weight = context.clock, weight
        self._weights: dict[Job, float] = {}
        self._rate = self._sum = self._until = 0.0

    def job_queued(self, job: Job) -> None:
        self._accrue()
        weight = self._weights[job] = self._weight(job)
        self._rate += weight

    def job_dequeued(self, job: Job) -> None:
        self._accrue()
        self._rate -= self._weights.pop(job)
        if not self._weights:
            self._rate = 0.0  # so that no rounding error is paid for

    def _accrue(self) -> None:
        now = self._clock.time
        self._sum += self._rate * (now - self._until)
        self._until = now

    def _take_waits(self) -> float:
        self._accrue()
        waits, self._sum = self._sum, 0.0
        return waits

    def earned(self, summary: Summary | None) -> float:
        """Since the last call."""
        raise NotImplementedError


class FigureReward(Reward):
    """Adds up to minus a figure of the summary. The last step settles what waits do not tell."""

    def __init__(self, context: Context, figure: str) -> None:
        super().__init__(context, FIGURES[figure])
        self._figure, self._jobs, self._paid = figure, len(context.trace), 0.0

    def earned(self, summary: Summary | None) -> float:
        if summary is not None and summary[self._figure] is not None:
            return float(self._paid - summary[self._figure])
        cost = self._take_waits() / self._jobs
        self._paid += cost
        return 0.0 - cost


class OwnReward(Reward, Listener):
    def __init__(self, context: Context, function: Callable[[Step], float]) -> None:
        super().__init__(context, FIGURES["mean_waiting_time"])
        self._function, self._last = function, 0.0
        self._started: list[Job] = []
        self._ended: list[Job] = []
        context.recorder.listeners.append(self)

    def job_started(self, job: Job) -> None:
        self._started.append(job)

    def job_ended(self, job: Job) -> None:
        self._ended.append(job)

    def earned(self, summary: Summary | None) -> float:
        now = self._clock.time
        step = Step(now, now - self._last, self._take_waits(), self._started, self._ended, summary)
        self._last, self._started, self._ended = now, [], []
        return float(self._function(step))
