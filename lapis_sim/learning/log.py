"""The jobs from which episodes are cut. They are read once."""

from array import array

import msgspec

from lapis_sim.engine.streams import RandomStreams
from lapis_sim.formats.trace_files import open_traces
from lapis_sim.formats.traces import TraceCache
from lapis_sim.model.trace import Trace
from lapis_sim.support.errors import InputError
from lapis_sim.workload.selection import make_ready, read_record, select
from lapis_sim.workload.settings import Workload
from lapis_sim.workload.span import cut_span

_WHOLE = {"anchor": 0, "count": None, "slices": 1, "slice": 1}


class Log:
    """Jobs are numbered as for `workload.anchor`: from 0, in order of submission.

    :param part: two shares of the jobs that the workload selects; episodes stay between them
    """

    def __init__(self, workload: Workload, part: tuple[float, float]) -> None:
        self.files = files = open_traces(workload.files, workload.columns)
        # The cache also keeps the attributes that episodes ask for.
        self._record = record = read_record(files, workload, TraceCache(), with_starts=False)
        if workload.before is not None:
            cut_span(record, None, workload.before)
        #: The records that are no jobs, each with its reason
        self.skipped = list(record.skipped)
        select(record, Workload())
        record.numbers["number"] = array("d", range(len(record)))
        select(record, workload)
        numbers = record.numbers.pop("number")
        self._first = int(numbers[0]) if numbers else 0
        start, end = (self._first + round(share * len(record)) for share in part)
        if start == end:
            raise InputError(f"no job is in the part {part} of {len(record):,} jobs")
        self.jobs = range(start, end)

    def trace_of(self, workload: Workload, seed: int) -> Trace:
        """The jobs that a run with this `anchor` and `count` would have."""
        start = workload.anchor - self._first
        trace = self._record.subset(range(start, start + (workload.count or 0)))
        return make_ready(trace, msgspec.structs.replace(workload, **_WHOLE), RandomStreams(seed))


def narrowed(workload: Workload, jobs: range) -> Workload:
    return msgspec.structs.replace(workload, **_WHOLE | {"anchor": jobs.start, "count": len(jobs)})
