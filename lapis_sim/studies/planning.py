"""Finding the least value of a key that meets a goal."""

import operator
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from math import ceil
from typing import Any, NamedTuple

from lapis_sim.formats.traces import TraceCache
from lapis_sim.results.figures import is_duration, is_share
from lapis_sim.results.result import Result
from lapis_sim.scenario import Scenario
from lapis_sim.scheduling.registry import SchedulerFactory
from lapis_sim.settings.typed import Number, Quantity, Seconds, convert
from lapis_sim.simulator import Simulator
from lapis_sim.support.errors import InputError, PoolTooSmall, excerpt, suggest

_RELATIONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
#: Without an upper end, the search stops after this many doublings
_DOUBLINGS = 16


class Goal(NamedTuple):
    figure: str
    relation: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> "Goal":
        found = re.fullmatch(r"\s*(\w+)\s*([<>]=?)\s*(.*?)\s*(%?)\s*", text)
        if not found:
            raise InputError(f"a goal reads like 'p95_waiting_time < 1 h', not {excerpt(text)}")
        figure = found[1].lower()
        if found[4] and not is_share(figure):
            raise InputError(f"{figure} is no share, so its bound cannot be in %")
        bound: float = convert(found[3], Seconds if is_duration(figure) else Number, figure)
        if is_share(figure) and not found[4] and bound > 1:
            raise InputError(f"{figure} is a share of 1; did you mean {found[3]}%?")
        return cls(figure, found[2], bound / 100 if found[4] else bound)

    def is_met(self, summary: Mapping[str, Any]) -> bool:
        known = [name for name, v in summary.items() if v is None or type(v) in (int, float)]
        if self.figure not in known:
            raise InputError(f"runs have no figure {self.figure!r}; {suggest(self.figure, known)}")
        value = summary[self.figure]
        return value is not None and _RELATIONS[self.relation](value, self.bound)


class Trial(NamedTuple):
    value: float
    #: The figures that the goals name
    figures: dict[str, float | None]
    #: Jobs that were rejected, left unfinished, or killed for want of a drone or of bandwidth
    not_run: int
    meets: bool


@dataclass
class Plan:
    key: str
    #: The least value that meets the goals, with its run; None if none in the range does
    value: float | None = None
    result: Result | None = None
    trials: list[Trial] = field(default_factory=list)


def plan(
    scenario: Scenario | str | os.PathLike[str],
    key: str,
    goal: str | Iterable[str],
    *,
    low: float | str = 1,
    high: float | str | None = None,
    step: float | str = 1,
    scheduler: SchedulerFactory | None = None,
    on_trial: Callable[[Trial], None] | None = None,
) -> Plan:
    """Bisect over `low`, `low + step` and so on. More of the key is taken never to do harm.

    Without `high`, the value doubles until it meets the goal.
    """
    base, found, traces = Scenario.build(scenario), Plan(key), TraceCache()
    goals = [Goal.parse(text) for text in ([goal] if isinstance(goal, str) else goal)]
    first, stride = (Decimal(str(_amount(base, key, each))) for each in (low, step))
    last = None if high is None else Decimal(str(_amount(base, key, high)))
    if not goals or stride <= 0 or (last is not None and last < first):
        raise InputError("a plan needs a goal, a positive step, and an end above its start")
    if base.monitoring.differing():
        raise InputError("[monitoring] follows a single run; remove it to plan")

    def meets(place: int) -> bool:
        exact = first + place * stride if last is None else min(first + place * stride, last)
        value = int(exact) if exact == int(exact) else float(exact)
        simulator = Simulator(base.replace({key: value}), scheduler=scheduler, traces=traces)
        try:
            result = simulator.run()
        except PoolTooSmall:
            if place == ends[-1]:
                raise
            return False
        summary = result.summary
        not_run = summary["jobs_rejected"] + summary["jobs_unfinished"] + summary["jobs_lost"]
        met = [each.is_met(summary) for each in goals]
        figures = {each.figure: summary[each.figure] for each in goals}
        found.trials.append(trial := Trial(value, figures, not_run, all(met) and not not_run))
        if trial.meets:
            found.value, found.result = value, result
        if on_trial:
            on_trial(trial)
        return trial.meets

    if last is None:
        size = max(first / stride, Decimal(1))
        ends = [ceil(size * (2**doublings - 1)) for doublings in range(_DOUBLINGS + 1)]
    else:
        ends = [ceil((last - first) / stride)]
    failing = -1
    for enough in ends:
        if meets(enough):
            break
        failing = enough
    while enough - failing > 1:
        middle = (enough + failing) // 2
        failing, enough = (failing, middle) if meets(middle) else (middle, enough)
    return found


def _amount(scenario: Scenario, key: str, given: float | str) -> float:
    """A number in the key's own unit."""
    try:
        return convert(given, Quantity, key)
    except InputError:
        value: Any = scenario.replace({key: given}).to_dict()
        for part in key.split("."):
            value = value.get(part, value.get(part.lower(), {}))
        return convert(value, Seconds, key)
