"""From a question to its plan."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from typing import Any

from lapis_sim.formats.traces import TraceCache
from lapis_sim.scenario import Scenario
from lapis_sim.scheduling.registry import SchedulerFactory
from lapis_sim.settings.typed import Count, convert
from lapis_sim.simulator import Simulator
from lapis_sim.studies.planning.answer import Plan, Trial
from lapis_sim.studies.planning.goals import Goal, not_run, refuse_empty_classes, with_classes_of
from lapis_sim.studies.planning.mixes import Mixes
from lapis_sim.studies.planning.offers import Offers, read_offers
from lapis_sim.studies.planning.one_key import OneKey
from lapis_sim.studies.planning.runner import Runner
from lapis_sim.studies.planning.search import Point, Search, Verdict
from lapis_sim.studies.sweep.executors import check_workers, open_executor
from lapis_sim.studies.sweep.own_figures import looks_of, read_figures
from lapis_sim.support.errors import InputError, PoolTooSmall

#: So many checks follow a search over offers, unless the user says otherwise
_CHECKS = 100
#: `plan.csv` has these beside the goals' figures
_USUAL = ("mean_waiting_time", "p95_waiting_time", "utilisation")


def plan(
    scenario: Scenario | str | os.PathLike[str] | None = None,
    key: str | None = None,
    goal: str | Iterable[str] = (),
    *,
    offers: Offers | None = None,
    figures: Any = (),
    low: float | str | None = None,
    high: float | str | None = None,
    step: float | str | None = None,
    neighbours: int = 2,
    checks: int | None = None,
    workers: int | None = None,
    dask: Any = None,
    scheduler: str | SchedulerFactory | None = None,
    on_trial: Callable[[Trial], None] | None = None,
    **flags: Any,
) -> Plan:
    """`lapis-sim plan`, from Python: the least value of `key`, or the cheapest mix of `offers`.

    :param offers: tables by name, or a file of them
    :param figures: your own, as for `sweep`, which goals can then name
    :param low: with `high` and `step`, the key's values. By default 1, 2, 3 and so on
    :param neighbours: so many steps to each side of the answer are tried too
    :param checks: the most runs to spend on what could still be cheaper; 100 for offers, else 0
    :param dask: a client, or a scheduler's address
    :param flags: those of `Scenario.build`, such as `jobs` and `pool`
    """
    name, factory = (scheduler, None) if isinstance(scheduler, str) else (None, scheduler)
    own = read_figures(figures)
    looks = looks_of(own)
    goals = [Goal.parse(text, looks) for text in ([goal] if isinstance(goal, str) else goal)]
    if not goals or (key is None) == (offers is None):
        raise InputError("a plan needs a goal, and either a key to vary or offers")
    if key is None and (low, high, step) != (None, None, None):
        raise InputError("a range belongs to a key; give each offer its own `most` and `step`")
    check_workers(workers, dask)
    reach: int = convert(neighbours, Count, "neighbours")
    runs: int = convert(_CHECKS * (key is None) if checks is None else checks, Count, "checks")
    base, traces = (
        with_classes_of(goals, Scenario.build(scenario, scheduler=name, **flags)),
        TraceCache(),
    )
    if base.monitoring.differing():
        raise InputError("[monitoring] follows a single run; remove it to plan")

    def built(scenario: Scenario) -> Simulator:
        return Simulator(scenario, scheduler=factory, traces=traces)

    space: OneKey | Mixes
    if key is None:
        space = Mixes(base, read_offers({} if offers is None else offers), built(base))
        built(space.scenario((1,) * len(space.axes)))  # an offer that does not fit stops it now
    else:
        space = OneKey(base, key, 1 if low is None else low, high, 1 if step is None else step)
    if any(each.job_class for each in goals):
        sample = built(space.scenario((1,) * len(space.axes)))
        refuse_empty_classes(goals, sample.context.trace, base)
    with ExitStack() as stack:
        runner = Runner(space.scenario, factory, own, open_executor(workers, dask, stack))
        planner = _Planner(Plan(key, goals, own_figures=looks), space, runner, on_trial)
        best = planner.find(reach, runs)
    if best is not None:
        planner.found.result = built(space.scenario(best)).run()
    return planner.found


class _Planner:
    def __init__(
        self,
        found: Plan,
        space: OneKey | Mixes,
        runner: Runner,
        on_trial: Callable[[Trial], None] | None,
    ) -> None:
        self.found, self._space, self._runner, self._on_trial = found, space, runner, on_trial
        self._search = Search(space.axes, self._judge, space.has_running_cost)
        self._trials: dict[Point, Trial] = {}
        self._stage = "search"
        self._top = tuple(axis.most for axis in space.axes)
        found.least, found.most = space.value((0,) * len(self._top)), space.value(self._top)

    def find(self, reach: int, runs: int) -> Point | None:
        found, search, space = self.found, self._search, self._space
        space.explore(search)
        found.first_value = None if search.best is None else space.value(search.best)
        self._stage = "neighbour"
        search.check_neighbours(reach)
        self._stage = "check"
        search.check_cheaper(runs)
        self._stage = "neighbour"
        search.check_neighbours(reach)
        found.untried = search.untried()
        if (best := search.best) is not None:
            found.value, found.cost = self._trials[best].value, self._trials[best].cost
            found.neighbours = [
                self._trials[p] for p in search.neighbours(reach) if p in self._trials
            ]
            if isinstance(space, Mixes):
                found.purchase_price = space.purchase_price(best)
        return best

    def _judge(self, point: Point, guesses: Iterable[Point]) -> Verdict:
        try:
            summary = self._runner.summary(point, guesses)
        except PoolTooSmall:
            if point == self._top and self._search.best is None:
                raise
            return Verdict(meets=False)
        found, space = self.found, self._space
        figures = {goal.figure: goal.value_in(summary) for goal in found.goals}
        dropped = not_run(found.goals, summary)
        meets = not dropped and all(goal.holds_for(figures[goal.figure]) for goal in found.goals)
        running, cost = 0.0, None
        if isinstance(space, Mixes):
            running = space.running_cost(summary)
            cost = self._search.price(point) + running
        trial = self._trials[point] = Trial(space.value(point), figures, dropped, meets, cost)
        (found.trials if self._stage == "search" else found.checks).append(trial)
        found.rows.append(self._row(point, trial, running, summary))
        if self._on_trial:
            self._on_trial(trial)
        return Verdict(meets, running)

    def _row(
        self, point: Point, trial: Trial, running: float, summary: Mapping[str, Any]
    ) -> dict[str, Any]:
        row: dict[str, Any]
        if isinstance(self._space, Mixes):
            row = {f"offers.{name}": count for name, count in self._space.value(point).items()}
            row |= {"yearly_cost": trial.cost, "yearly_cloud_cost": running}
            row["purchase_price"] = self._space.purchase_price(point)
        else:
            row = {str(self.found.key): trial.value, "cost": summary["cost"]}
        row |= trial.figures | {name: summary[name] for name in (*self.found.own_figures, *_USUAL)}
        verdict = {"jobs_not_run": trial.not_run, "meets": str(trial.meets).lower()}
        return row | verdict | {"stage": self._stage}
