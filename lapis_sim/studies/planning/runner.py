"""Running a plan's points on a sweep's workers, ahead of the search where some are idle."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from lapis_sim.scenario import Scenario
from lapis_sim.studies.planning.search import Point
from lapis_sim.studies.sweep.executors import Dask, Local, UnderWay
from lapis_sim.studies.sweep.identity import Identities
from lapis_sim.studies.sweep.own_figures import OwnFigure
from lapis_sim.studies.sweep.task import Outcome
from lapis_sim.support.errors import InputError, LapisError


class Runner:
    def __init__(
        self,
        scenario_at: Callable[[Point], Scenario],
        scheduler: Any,
        figures: Mapping[str, OwnFigure],
        executor: Local | Dask,
    ) -> None:
        self._scenario_at, self._scheduler, self._executor = scenario_at, scheduler, executor
        self._identities, self._under_way = Identities(figures), UnderWay(executor)
        self._keys: dict[Point, str] = {}
        self._outcomes: dict[str, Outcome] = {}

    def summary(self, point: Point, guesses: Iterable[Point]) -> dict[str, Any]:
        """Raises what the point's run raised. A guess that fails does no harm."""
        self._start(point)
        guesses = iter(guesses)
        while self._keys[point] not in self._outcomes:
            while len(self._under_way) < self._executor.slots and (guess := next(guesses, None)):
                with suppress(InputError):
                    self._start(guess)
            self._outcomes |= {task.key: outcome for task, outcome in self._under_way.ended()}
        outcome = self._outcomes[self._keys[point]]
        if outcome.error is not None:
            raise (outcome.error_class or LapisError)(
                outcome.error if outcome.error_class else outcome.trace or outcome.error
            )
        return outcome.summary

    def _start(self, point: Point) -> None:
        if point not in self._keys:
            settings = self._scenario_at(point).to_dict()
            task = self._identities.task(settings, self._scheduler, keep_tables=False)
            self._keys[point] = task.key
            self._under_way.add(task)
