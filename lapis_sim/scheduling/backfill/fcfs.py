"""`fcfs`: jobs start in order, and none passes a job that does not fit."""

from lapis_sim.running.context import Context
from lapis_sim.scheduling.backfill.base import BackfillScheduler
from lapis_sim.scheduling.hooks import built_in
from lapis_sim.support.errors import InputError

_NO_DEPTH = "fcfs does not backfill, so it has no depth; use easy"


@built_in
class FcfsScheduler(BackfillScheduler):
    """Strictly in the order of the queue."""

    def attach(self, context: Context) -> None:
        if 0 < self.depth < float("inf") or any(rule.parameter == "depth" for rule in self._rules):
            raise InputError(_NO_DEPTH)
        super().attach(context)

    def tune(self, parameter: str, value: float, cause: str = "") -> None:
        if parameter == "depth":
            raise InputError(_NO_DEPTH)
        super().tune(parameter, value, cause)

    def make_pass(self) -> None:
        plan = self.prepare()
        for line in self.lines_in_turn(plan):
            self.start_in_order(plan, line)
