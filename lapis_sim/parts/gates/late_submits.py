"""Jobs whose submit is an outcome of the run."""

from collections.abc import Callable, Container, Iterable, Iterator
from math import inf, nextafter

from lapis_sim.engine.clock import ARRIVAL
from lapis_sim.model.job import Job
from lapis_sim.running.context import Context
from lapis_sim.running.listener import Listener


class LateSubmits(Listener):
    """Keeps jobs from the feeder, and enters the real submit of each in the trace."""

    #: The rows of those jobs
    _followers: Container[int]

    def __init__(self, context: Context) -> None:
        self._context = context
        self._kept: dict[int, Job] = {}
        self._due: dict[float, list[Job]] = {}

    def independent(self, jobs: Iterable[Job], deliver: Callable[[Job], None]) -> Iterator[Job]:
        """The jobs that keep their recorded submits. `deliver` gets the others in time."""
        self._deliver = deliver
        free = []
        for job in jobs:
            if job.row in self._followers:
                self._kept[job.row] = job
            else:
                free.append(job)
        return iter(free)

    def _submit(self, row: int, time: float) -> None:
        context, job = self._context, self._kept.pop(row)
        if deadlines := context.recorder.job_columns.get("deadline"):
            deadlines[row] += time - job.submit_time
        job.submit_time = context.trace.numbers["submit"][row] = time
        context.last_submit = max(context.last_submit, time)
        if time not in self._due:
            context.clock.call_at(time, ARRIVAL, self._arrive, time)
        self._due.setdefault(time, []).append(job)

    def _arrive(self, time: float) -> None:
        for job in sorted(self._due.pop(time), key=lambda job: job.row):
            self._deliver(job)

    def finish_run(self, end: float) -> None:
        """A job that is still kept back was not submitted within the run."""
        submit = self._context.trace.numbers["submit"]
        for row in self._kept:
            submit[row] = max(submit[row], nextafter(end, inf))
