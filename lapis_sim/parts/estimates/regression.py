"""The online regression of Gaussier, Glesser, Reis and Trystram (SC15)."""

from collections import defaultdict
from collections.abc import Callable
from math import log, sqrt
from typing import Literal

import numpy
from numpy.typing import NDArray

from lapis_sim.model.job import COMPLETED, KILLED, Job
from lapis_sim.parts.estimates.estimator import Correction, Estimator
from lapis_sim.parts.estimates.features import FEATURES, Owner
from lapis_sim.running.context import Context
from lapis_sim.settings.typed import Factor, Quantity

Vector = NDArray[numpy.float64]
Loss = Literal["square", "linear"]
#: By the jobs that count most; of the run time and the cores
_WEIGHTS: dict[str, Callable[[float, float], float]] = {
    "equal": lambda time, cores: 1.0,
    "large": lambda time, cores: 1 + log(time * cores),
    "small": lambda time, cores: 11 - log(time * cores),
    "long": lambda time, cores: 5 + log(time / cores),
    "wide": lambda time, cores: 5 + log(cores / time),
}
#: With 1 as the first feature, the products of these pairs are all terms up to the second degree
_FIRST, _SECOND = numpy.triu_indices(FEATURES + 1)
#: Stands for 0 below a fraction's line, where there is 0 above it too
_TINY = 1e-150


class Descent:
    """A linear model that learns by NAG (Ross, Mineiro and Langford, 2013).

    That is gradient descent in which the scale of a term does not matter.
    """

    def __init__(self, terms: int, rate: float, ridge: float) -> None:
        self.weights = numpy.zeros(terms)
        self._rate, self._ridge = rate, ridge
        self._scales, self._squares = numpy.full(terms, _TINY), numpy.full(terms, _TINY**2)
        self._steps, self._norms = 0, 0.0

    def step(self, terms: Vector, slope_at: Callable[[float], float]) -> None:
        """:param slope_at: the derivative of the loss, for a prediction"""
        weights = self.weights
        scales = numpy.maximum(self._scales, numpy.abs(terms))
        weights *= self._scales / scales
        self._scales = scales
        scaled = terms / scales
        self._steps += 1
        self._norms += float(scaled.dot(scaled))
        gradient = slope_at(float(weights.dot(terms))) * terms + self._ridge * weights
        self._squares += gradient * gradient
        pace = self._rate * sqrt(self._steps / self._norms)
        weights -= pace * gradient / (numpy.sqrt(self._squares) * scales)


class Regression(Estimator):
    """A polynomial of the second degree in the job's request and its owner's other jobs.

    :param over: the loss for a prediction that is too long
    :param under: the loss for one that is too short
    :param weight: which jobs count most
    :param rate: the learning rate
    :param ridge: the penalty on the squares of the coefficients
    """

    def __init__(
        self,
        over: Loss = "square",
        under: Loss = "linear",
        weight: Literal["large", "small", "long", "wide", "equal"] = "large",
        rate: Factor = 5000.0,
        ridge: Quantity = 4e9,
        correction: Correction = "steps",
    ) -> None:
        super().__init__(correction)
        self._over, self._under, self._weight = over, under, _WEIGHTS[weight]
        self._descent = Descent(len(_FIRST), rate, ridge)
        self._owners: defaultdict[str, Owner] = defaultdict(Owner)
        #: As of when each job was last queued
        self._features: dict[Job, Vector] = {}
        self._epoch, self._has_learnt = 0.0, False

    def attach(self, context: Context) -> None:
        self._epoch = context.trace.epoch

    def job_queued(self, job: Job) -> None:
        features = self._owners[job.owner].features(job, self.now, self._epoch)
        self._features[job] = numpy.array([1.0, *features])

    def job_started(self, job: Job) -> None:
        self._owners[job.owner].started(job, self.now - job.done)

    def job_ended(self, job: Job) -> None:
        self._owners[job.owner].stopped(job)
        if job.state not in (COMPLETED, KILLED):
            self._features.pop(job, None)

    def estimate(self, job: Job) -> float:
        if not self._has_learnt:
            return job.limit
        predicted = float(self._descent.weights.dot(_terms(self._features[job])))
        # The authors' program, too, takes the size of a negative prediction.
        return min(max(abs(predicted), 1.0), job.limit)

    def learn(self, job: Job, runtime: float) -> None:
        features = self._features.pop(job, None)
        if not runtime > 0:
            return
        self._owners[job.owner].ended(job, runtime, self.now)
        if features is not None:
            weight = max(self._weight(max(runtime, 1.0), max(job.cores, 1)), 0.0)
            self._descent.step(
                _terms(features), lambda guess: weight * self._slope(guess - runtime)
            )
            self._has_learnt = True

    def _slope(self, error: float) -> float:
        loss = self._over if error > 0 else self._under
        return 2 * error if loss == "square" else (error > 0) - (error < 0)


def _terms(features: Vector) -> Vector:
    return features[_FIRST] * features[_SECOND]
