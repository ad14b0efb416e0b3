"""Tuning a policy at monitor events, by rules and by users' code."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Mapping, Sequence
from math import inf, isnan
from numbers import Real
from typing import Any, Literal, Protocol

from lapis_sim.model.job import Job
from lapis_sim.parts.foresight import Blindfold
from lapis_sim.running.context import Context
from lapis_sim.running.monitor import Monitor
from lapis_sim.running.state import SystemState
from lapis_sim.settings.typed import Number, Period, Settings, convert
from lapis_sim.support.errors import InputError, PolicyError, excerpt


class Rule(Settings, frozen=True, kw_only=True):
    """While the observed value is in [low, high), set or add to a parameter, within its bounds."""

    parameter: str
    observe: Literal[
        "utilisation", "trend", "waiting_jobs", "waiting_cores", "running_jobs", "longest_wait"
    ] = "utilisation"
    span: Period = 600.0
    long_span: Period = 3600.0
    low: Number | None = None
    high: Number | None = None
    set: Number | None = None
    add: Number | None = None
    min: Number | None = None
    max: Number | None = None

    def __post_init__(self) -> None:
        if (self.set is None) == (self.add is None):
            raise InputError("a rule has either `set` or `add`")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise InputError("a rule's `min` lies above its `max`")

    def fires_at(self, observed: float) -> bool:
        return (self.low is None or self.low <= observed) and (
            self.high is None or observed < self.high
        )

    def applied_to(self, value: float) -> float:
        value = value + (self.add or 0) if self.set is None else self.set
        return min(
            max(value, -inf if self.min is None else self.min),
            inf if self.max is None else self.max,
        )


class AdaptationState(SystemState):
    """At a monitor event. `parameters` has the scheduler's, with infinity for no limit."""

    parameters: dict[str, float]
    _mean: Callable[[float], float]

    def mean_utilisation(self, span: float | str) -> float:
        """Over so much of the time just past, such as 600 or "1 h"."""
        return self._mean(convert(span, Period, "the span of mean_utilisation"))


class Tunable(Protocol):
    @property
    def parameters(self) -> dict[str, float]: ...

    def tune(self, parameter: str, value: float, cause: str = "") -> None: ...

    def choose_parameters(self, state: AdaptationState) -> Mapping[str, float] | None: ...


class Adaptation(Monitor):
    """:param has_code: whether a user's code chooses too, which may look back for any time"""

    def __init__(
        self, rules: Sequence[Rule], policy: Tunable, waiting: Collection[Job], has_code: bool
    ) -> None:
        self._rules, self._policy, self._waiting, self._has_code = rules, policy, waiting, has_code
        self._memory = inf if has_code else max(max(rule.span, rule.long_span) for rule in rules)
        #: (time, core-seconds held and up until then, cores held and up from then on)
        self._history = [(0.0, 0.0, 0.0, 0, 0)]
        self._running: set[Job] = set()

    def run_started(self, context: Context) -> None:
        self._context, self._clock = context, context.clock
        self._blindfold = Blindfold(context, "the adaptation")

    def job_started(self, job: Job) -> None:
        self._running.add(job)
        self._change(job.cores, 0)

    def job_ended(self, job: Job) -> None:
        if job in self._running:
            self._running.remove(job)
            self._change(-job.cores, 0)

    def drone_registered(self, drone: Any) -> None:
        self._change(0, drone.cores)

    def drone_unregistered(self, drone: Any) -> None:
        self._change(0, -drone.cores)

    def _change(self, held: int, up: int) -> None:
        now, last = self._clock.time, self._history[-1]
        self._history.append((now, *self._totals(now, last), last[3] + held, last[4] + up))

    @staticmethod
    def _totals(time: float, since: tuple[float, float, float, int, int]) -> tuple[float, float]:
        then, held_seconds, up_seconds, held, up = since
        return held_seconds + held * (time - then), up_seconds + up * (time - then)

    def _utilisation(self, span: float) -> float:
        now = self._clock.time
        start = max(now - span, 0.0)
        before = self._totals(start, self._history[bisect_right(self._history, (start, inf)) - 1])
        held, up = (
            a - b for a, b in zip(self._totals(now, self._history[-1]), before, strict=True)
        )
        # Rounded, so that a steady load has no trend that is only the error of floating point.
        return round(held / up, 9) if up else 0.0

    def _observed(self, rule: Rule, state: SystemState) -> float:
        if rule.observe == "utilisation":
            return self._utilisation(rule.span)
        if rule.observe == "trend":
            short, long = self._utilisation(rule.span), self._utilisation(rule.long_span)
            return (short > long) - (short < long)
        return float(getattr(state, rule.observe))

    def _ask_code(self, state: AdaptationState) -> None:
        state.parameters, state._mean = self._policy.parameters, self._utilisation
        chosen = self._blindfold.call(self._policy.choose_parameters, state)
        if chosen is None:
            return
        is_table = isinstance(chosen, Mapping)
        if not is_table or not all(isinstance(v, Real) and not isnan(v) for v in chosen.values()):
            raise PolicyError(
                "an adaptation must return None, or numbers by the names of parameters, "
                f"but at {state.now:g} s it gave {excerpt(chosen)}"
            )
        # Where window and window_permuted both change, the limit holds for the two together.
        for name in sorted(chosen, key=lambda name: chosen[name] > state.parameters.get(name, 0)):
            self._policy.tune(name, float(chosen[name]), "code")

    def tick(self) -> None:
        state = AdaptationState(self._context, self._waiting)
        for rule in self._rules:
            if rule.fires_at(observed := self._observed(rule, state)):
                value = rule.applied_to(self._policy.parameters[rule.parameter])
                shown = f"{observed:.3g}" if abs(observed) < 100 else f"{observed:.0f}"
                self._policy.tune(rule.parameter, value, f"{rule.observe} {shown}")
        if self._has_code:
            self._ask_code(state)
        forgotten = bisect_right(self._history, (self._clock.time - self._memory, inf)) - 1
        del self._history[: max(forgotten, 0)]
