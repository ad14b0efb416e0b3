"""Rules that tune a policy at monitor events, by the utilisation of the time just past."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from math import inf
from typing import Any, Literal

from lapis_sim.model.job import Job
from lapis_sim.running.context import Context
from lapis_sim.running.monitor import Monitor
from lapis_sim.settings.typed import Number, Period, Settings
from lapis_sim.support.errors import InputError


class Rule(Settings, frozen=True, kw_only=True):
    """While the observed value is in [low, high), set or add to a parameter, within its bounds."""

    parameter: str
    observe: Literal["utilisation", "trend"] = "utilisation"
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


class Adaptation(Monitor):
    def __init__(
        self,
        rules: Sequence[Rule],
        value_of: Callable[[str], float],
        tune: Callable[[str, float, str], None],
    ) -> None:
        self._rules, self._value_of, self._tune = rules, value_of, tune
        self._memory = max(max(rule.span, rule.long_span) for rule in rules)
        #: (time, core-seconds held and up until then, cores held and up from then on)
        self._history = [(0.0, 0.0, 0.0, 0, 0)]
        self._running: set[Job] = set()

    def run_started(self, context: Context) -> None:
        self._clock = context.clock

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

    def tick(self) -> None:
        for rule in self._rules:
            observed = self._utilisation(rule.span)
            if rule.observe == "trend":
                longer = self._utilisation(rule.long_span)
                observed = (observed > longer) - (observed < longer)
            if rule.fires_at(observed):
                value = rule.applied_to(self._value_of(rule.parameter))
                self._tune(rule.parameter, value, f"{rule.observe} {observed:.3g}")
        forgotten = bisect_right(self._history, (self._clock.time - self._memory, inf)) - 1
        del self._history[: max(forgotten, 0)]
