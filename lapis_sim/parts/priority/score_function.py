"""A user's function for ordering the queue."""

import inspect
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from math import inf, isnan
from typing import Any

from lapis_sim.model.job import Job
from lapis_sim.parts.assembly import Parts
from lapis_sim.parts.foresight import Blindfold
from lapis_sim.running.context import Context
from lapis_sim.running.state import SystemState
from lapis_sim.settings.functions import Function, function_for, label_of
from lapis_sim.support.errors import InputError, PolicyError, excerpt

_OFFERED = ("state", "fair_share")


class ScoreFunction:
    """Serves as a `Score` does. It gets the job, and by their names what else it asks for."""

    #: Nothing is known of what it reads
    inputs = None

    def __init__(
        self, given: str | Function, parameters: Mapping[str, float], parts: Parts
    ) -> None:
        self._function = function_for("scheduler.score", given, "score")
        self._name = given if isinstance(given, str) else label_of(given)
        self.parameters, self.undefined, self._parts = dict(parameters), 0, parts
        try:
            takes = inspect.signature(self._function)
            self._asks = [name for name in _OFFERED if name in takes.parameters]
            takes.bind("job", **dict.fromkeys(self._asks), **parameters)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"scheduler.score: {self._name} must take the job, all of score_parameters, and "
                f"may take {' and '.join(_OFFERED)} by these names: {error}"
            ) from None
        self.is_static = not self._asks
        if "fair_share" in self._asks:
            parts.keep_usage()

    def attach(self, context: Context, waiting: Collection[Job]) -> None:
        self._context, self._waiting = context, waiting
        self._blindfold = Blindfold(context, "the score")

    def __call__(self, jobs: Sequence[Job], now: float) -> list[float]:
        keywords: dict[str, Any] = dict(self.parameters)
        if "state" in self._asks:
            keywords["state"] = SystemState(self._context, self._waiting)
        if "fair_share" in self._asks:
            keywords["fair_share"] = self._parts.fair_share
        scores: list[Any] = self._blindfold.call(
            list, map(partial(self._function, **keywords), jobs)
        )
        try:
            if not any(map(isnan, scores)):
                return list(map(float, scores))
        except (TypeError, OverflowError):
            pass
        return list(map(self._checked, jobs, scores))

    def _checked(self, job: Job, score: Any) -> float:
        """A job whose score has no value goes last."""
        try:
            if score is not None and not isnan(score):
                return float(score)
        except (TypeError, OverflowError):
            raise PolicyError(
                f"the score {self._name} gave job {job.name} {excerpt(score)}, which is no number"
            ) from None
        self.undefined += 1
        return -inf
