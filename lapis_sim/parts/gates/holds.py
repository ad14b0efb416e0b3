"""Holds jobs when the record says."""

from collections.abc import Callable

from lapis_sim.engine.clock import PROCESS
from lapis_sim.model.flows import RecordedHold
from lapis_sim.model.job import FINAL_STATES, Job
from lapis_sim.running.context import Context


class RecordedHolds:
    """:param hold_until: holds a job up to a time, for a reason"""

    def __init__(self, context: Context, hold_until: Callable[[Job, float, str], None]) -> None:
        self._clock, self._hold_until, trace = context.clock, hold_until, context.trace
        #: On the clock. They stay there if the job's submit moves.
        self.by_row: dict[int, list[RecordedHold]] = {}
        for row, place in enumerate(trace.places() if trace.holds else ()):
            if holds := trace.holds.get(place):
                submit = trace.numbers["submit"][row]
                self.by_row[row] = [
                    RecordedHold(submit + start, submit + end, why) for start, end, why in holds
                ]

    def arrive(self, job: Job) -> RecordedHold | None:
        """Sets the timers of the job's holds, and returns the one that has begun already."""
        now, begun = self._clock.time, None
        for hold in self.by_row.pop(job.row, ()):
            if hold.start > now:
                self._clock.call_at(hold.start, PROCESS, self._begin, (job, hold))
            elif hold.end > now:
                begun = hold
        return begun

    def _begin(self, due: tuple[Job, RecordedHold]) -> None:
        job, hold = due
        if job.state not in FINAL_STATES:
            self._hold_until(job, hold.end, hold.reason)
