"""What a plan aims at, and whether a run reaches it."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from lapis_sim.model.trace import Trace
from lapis_sim.results import figures
from lapis_sim.scenario import Scenario
from lapis_sim.settings.typed import Number, Seconds, convert
from lapis_sim.support.errors import InputError, excerpt, suggest
from lapis_sim.support.units import to_unit
from lapis_sim.workload.classes import ORDERINGS, Classifier, JobClass

#: Counts of jobs that must be 0, unless a goal names one of the figures that judge them
_NOT_RUN = {
    "jobs_rejected": {"jobs_rejected", "satisfiability"},
    "jobs_unfinished": {"jobs_unfinished"},
    "jobs_lost": {"jobs_lost"},
}


class Goal(NamedTuple):
    figure: str
    relation: str
    bound: float
    job_class: JobClass | None = None

    @classmethod
    def parse(cls, text: str, own: Mapping[str, figures.Look] = {}) -> "Goal":
        found = re.fullmatch(r"\s*(\w+)\s*(?:\[(.*)\])?\s*([<>]=?)\s*(.*?)\s*(%?)\s*", text)
        job_class = JobClass.parse(found[2]) if found and found[2] is not None else None
        if not found or (found[2] is not None and not job_class):
            examples = "'p95_waiting_time < 1 h' or 'p95_waiting_time[partition=gpu] < 1 h'"
            raise InputError(f"a goal reads like {examples}, not {excerpt(text)}")
        figure, _, relation, amount, percent = found[1].lower(), *found.groups()[1:]
        figure = next((name for name in own if name.lower() == figure), figure)
        if figure in own and job_class:
            raise InputError(f"{figure} is one of your own, so its function must choose the jobs")
        if figure in own and own[figure].unit != figures.SHARE:
            return cls(figure, relation, _own_bound(amount + percent, figure, own[figure].unit))
        if percent and not figures.is_share(figure, own):
            raise InputError(f"{figure} is no share, so its bound cannot be in %")
        bound: float = convert(
            amount, Seconds if figures.is_duration(figure, own) else Number, figure
        )
        if figures.is_share(figure, own) and not percent and bound > 1:
            raise InputError(f"{figure} is a share of 1; did you mean {amount}%?")
        name = figures.of_class(figure, str(job_class)) if job_class else figure
        return cls(name, relation, bound / 100 if percent else bound, job_class)

    def value_in(self, summary: Mapping[str, Any]) -> float | None:
        plain, job_class = figures.split(self.figure)
        if job_class and job_class not in summary["classes"]:
            raise InputError("; ".join(summary["warnings"]))
        own = summary["classes"][job_class] if job_class else summary
        known = [name for name, v in own.items() if v is None or type(v) in (int, float)]
        if plain not in known:
            holders = "classes" if job_class else "runs"
            raise InputError(f"{holders} have no figure {plain!r}; {suggest(plain, known)}")
        value: float | None = own[plain]
        return value

    def holds_for(self, value: float | None) -> bool:
        return value is not None and ORDERINGS[self.relation](value, self.bound)


def _own_bound(amount: str, figure: str, unit: str) -> float:
    """A number, with the figure's unit or one that converts to it."""
    with suppress(ValueError, StopIteration):  # the second if that is no time, size or rate
        return to_unit(amount.removeprefix("-"), unit) * (-1 if amount[0] == "-" else 1)
    return convert(amount.removesuffix(unit).strip(), Number, figure)


def not_run(goals: Iterable[Goal], summary: Mapping[str, Any]) -> int:
    """A run could otherwise meet its goals by dropping the jobs that would wait."""
    named = {goal.figure for goal in goals}
    return sum(summary[count] for count, judges in _NOT_RUN.items() if not judges & named)


def with_classes_of(goals: Iterable[Goal], scenario: Scenario) -> Scenario:
    """The scenario, with the figures of each class that a goal names."""
    by = [*scenario.results.by, *(str(goal.job_class) for goal in goals if goal.job_class)]
    return scenario.replace({"results.by": list(dict.fromkeys(by))})


def refuse_empty_classes(goals: Iterable[Goal], trace: Trace, scenario: Scenario) -> None:
    """Such a goal is never met. Columns that only a run has are left to the run."""
    sorter = Classifier(trace, "goal")
    bins = {name: edges for name, edges in scenario.results.bins.items() if sorter.knows(name)}
    sorter = Classifier(trace, "goal", bins)
    for chosen in filter(None, (goal.job_class for goal in goals)):
        if sorter.knows(chosen.by) and not sorter.rows(chosen):
            raise InputError(f"goal: {sorter.why_empty(chosen)}")
