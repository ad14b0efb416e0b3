"""SWF's feedback: a user submits a job some time after the preceding one has ended."""

from collections import defaultdict
from typing import Any

from lapis_sim.model.job import EVICTED, Job
from lapis_sim.parts.gates.late_submits import LateSubmits
from lapis_sim.running.context import Context
from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError


class ThinkTime(LateSubmits):
    """Holds back each job that has a preceding one."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        trace = context.trace
        if "precedingjob" not in trace.attribute_names:
            raise InputError("workload.think_time needs a trace with PrecedingJob, such as SWF")
        trace.load_attributes(["precedingjob", "thinktime"])
        before, pauses = (
            trace.attribute(name) or [None] * len(trace) for name in ("precedingjob", "thinktime")
        )
        #: By a job's row: its think time, and the rows of the jobs that it precedes
        self._pauses: dict[int, float] = {}
        self._next: defaultdict[int, list[int]] = defaultdict(list)
        rows: dict[tuple[float, str], int] = {}
        for row, file in enumerate(trace.column("file")):
            pause: Any = pauses[row]
            if (file, str(before[row])) in rows:
                usable = type(pause) in (int, float) and 0 <= pause <= bounds.TIME
                self._pauses[row] = float(pause) if usable else 0.0
                self._next[rows[file, str(before[row])]].append(row)
            elif before[row]:
                context.recorder.assumptions["jobs_without_their_preceding_job"] += 1
            rows[file, trace.ids[row]] = row
        self._followers = self._pauses
        if not self._pauses:
            context.recorder.warnings.append("workload.think_time: no job has a preceding job")

    def job_ended(self, job: Job) -> None:
        for row in self._next.pop(job.row, ()) if job.state is not EVICTED else ():
            self._submit(row, self._context.clock.time + self._pauses[row])
