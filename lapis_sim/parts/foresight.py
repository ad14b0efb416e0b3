"""Keeps how jobs turn out from the formulas and code that decide about them."""

from collections.abc import Callable
from typing import Any, TypeVar

from lapis_sim.matching.outcomes import foresight_warning
from lapis_sim.model.job import USED_RESOURCES
from lapis_sim.model.trace import Trace
from lapis_sim.running.context import Context
from lapis_sim.support.errors import InputError, suggest

_T = TypeVar("_T")


def require_attribute(trace: Trace, name: str, key: str) -> None:
    """Refuse a setting that names a column which is not there, or not to be seen."""
    if name.lower() not in trace.attribute_names:
        hint = suggest(name, sorted(trace.attribute_names - trace.outcomes))
        raise InputError(f"{key}: the trace has no column {name!r}; {hint}")
    if name.lower() in trace.outcomes:
        raise InputError(
            f"{key}: {name} tells how a job turned out; to use it anyway, "
            "list it in workload.foresee"
        )
    _warn_of_foresight(trace, name.lower())


def _warn_of_foresight(trace: Trace, name: str) -> None:
    if name in trace.revealed:
        trace.revealed.remove(name)
        trace.warnings.append(foresight_warning([name]))


class Blindfold:
    """While it calls a function, jobs that have not ended show no outcomes.

    :param who: what the warning calls that function
    """

    def __init__(self, context: Context, who: str) -> None:
        self._context, self._trace, self._who = context, context.trace, who
        #: The outcomes that were asked for in vain
        self._refused: set[str] = set()

    def call(self, function: Callable[..., _T], *arguments: Any) -> _T:
        trace = self._trace
        outer, trace.hides = trace.hides, self.hides
        try:
            return function(*arguments)
        finally:
            trace.hides = outer

    def hides(self, name: str) -> bool:
        trace = self._trace
        _warn_of_foresight(trace, name)
        is_outcome = bool(trace.outcomes) if name == USED_RESOURCES else name in trace.outcomes
        if is_outcome and name not in self._refused:
            self._refused.add(name)
            self._context.recorder.warnings.append(
                f"{self._who} got no {name} of jobs that had not ended, since that tells how "
                "they turn out; see workload.foresee"
            )
        return is_outcome
