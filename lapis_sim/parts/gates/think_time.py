"""SWF's feedback: a user submits a job some time after the preceding one has ended."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from math import inf, nextafter
from typing import Any

from lapis_sim.engine.clock import ARRIVAL
from lapis_sim.model.job import EVICTED, Job
from lapis_sim.running.context import Context
from lapis_sim.running.listener import Listener
from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError


class ThinkTime(Listener):
    """Holds back each job that has a preceding one, and enters its real submit in the trace."""

    def __init__(self, context: Context) -> None:
        self._context, trace = context, context.trace
        if "precedingjob" not in trace.attribute_names:
            raise InputError("workload.think_time needs a trace with PrecedingJob, such as SWF")
        trace.load_attributes(["precedingjob", "thinktime"])
        before, pauses = (
            trace.attribute(name) or [None] * len(trace) for name in ("precedingjob", "thinktime")
        )
        #: For a job's row, that of the preceding job and the think time
        self._after: dict[int, tuple[int, float]] = {}
        rows: dict[tuple[float, str], int] = {}
        for row, file in enumerate(trace.column("file")):
            pause: Any = pauses[row]
            if (file, str(before[row])) in rows:
                usable = type(pause) in (int, float) and 0 <= pause <= bounds.TIME
                self._after[row] = rows[file, str(before[row])], float(pause) if usable else 0.0
            elif before[row]:
                context.recorder.assumptions["jobs_without_their_preceding_job"] += 1
            rows[file, trace.ids[row]] = row
        self._held: defaultdict[int, list[Job]] = defaultdict(list)
        if not self._after:
            context.recorder.warnings.append("workload.think_time: no job has a preceding job")

    def independent(self, jobs: Iterable[Job], deliver: Callable[[Job], None]) -> Iterator[Job]:
        """The jobs that keep their recorded submits. `deliver` gets the others in time."""
        self._deliver = deliver
        free: list[Job] = []
        for job in jobs:
            (self._held[self._after[job.row][0]] if job.row in self._after else free).append(job)
        return iter(free)

    def job_ended(self, job: Job) -> None:
        context = self._context
        for follower in self._held.pop(job.row, ()) if job.state is not EVICTED else ():
            time = follower.submit_time = context.clock.time + self._after[follower.row][1]
            context.trace.numbers["submit"][follower.row] = time
            context.last_submit = max(context.last_submit, time)
            context.clock.call_at(time, ARRIVAL, self._deliver, follower)

    def finish_run(self, end: float) -> None:
        """A job that is still held back was not submitted within the run."""
        submit = self._context.trace.numbers["submit"]
        for job in (job for jobs in self._held.values() for job in jobs):
            submit[job.row] = max(submit[job.row], nextafter(end, inf))
