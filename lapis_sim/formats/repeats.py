"""Records that stand for a job which another record stands for too."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from lapis_sim.formats.job_records import JobRecords
from lapis_sim.model.trace import Trace

#: In SWF: a part of a job that goes on later, and the last part of one that completed or failed
_PARTS = (2, 3, 4)


class _Span(NamedTuple):
    first_row: int
    has_ids: bool
    sources: Sequence[str] | None


class Repeats:
    """Exports overlap. A requeued job's attempts, and ids that came round, have other submits."""

    def __init__(self) -> None:
        self._spans: list[_Span] = []

    def note(self, first_row: int, jobs: JobRecords) -> None:
        """These jobs, less the skipped ones, follow from that row of the trace on."""
        sources = jobs.sources
        if sources is not None and sources.count(sources[0]) == len(sources):
            sources = sources[:1]
        elif sources is not None:
            sources = [source for index, source in enumerate(sources) if index not in jobs.skips]
        self._spans.append(_Span(first_row, jobs.has_ids, sources))

    def drop(self, trace: Trace, origins: Sequence[str]) -> None:
        """`origins` has the format of each file."""
        if len(set(trace.ids)) == len(trace):
            return
        counts, submit, file = Counter(trace.ids), trace.column("submit"), trace.column("file")
        alike: defaultdict[tuple[str, float, str], list[int]] = defaultdict(list)
        for row, name in enumerate(trace.ids):
            if counts[name] > 1 and self._span(row).has_ids:
                alike[name, submit[row], trace.owners[row]].append(row)
        dropped: dict[int, str] = {}
        for rows in [rows for rows in alike.values() if len(rows) > 1]:
            if origins[int(file[rows[0]])] == "swf":
                # The lines of one job follow each other.
                for _, run in groupby(enumerate(rows), lambda at: (file[at[1]], at[1] - at[0])):
                    dropped |= _parts(trace, [row for _, row in run])
            kept: defaultdict[tuple[float, ...], list[int]] = defaultdict(list)
            for row in [row for row in rows if row not in dropped]:
                earlier = kept[self._run(trace, row)]
                if any(self._is_same_job(trace, other, row) for other in earlier[:8]):
                    dropped[row] = "it repeats an earlier record"
                else:
                    earlier.append(row)
        for row, reason in dropped.items():
            trace.skip([row], reason)
        if dropped:
            trace.take([row for row in range(len(trace)) if row not in dropped])

    def _span(self, row: int) -> _Span:
        return self._spans[bisect_right(self._spans, row, key=lambda span: span.first_row) - 1]

    def _source(self, row: int) -> str | None:
        first, _, sources = self._span(row)
        return None if sources is None else sources[min(row - first, len(sources) - 1)]

    def _is_same_job(self, trace: Trace, first: int, second: int) -> bool:
        one, other = self._source(first), self._source(second)
        if one is None or other is None:
            # One file may give a name to many jobs that are alike.
            return trace.numbers["file"][first] != trace.numbers["file"][second]
        waits = trace.numbers.get("recorded_wait")
        started_apart = waits is not None and abs(waits[first] - waits[second]) > 0
        return not started_apart and (one == other or not (one and other))

    @staticmethod
    def _run(trace: Trace, row: int) -> tuple[float, ...]:
        return trace.numbers["runtime"][row], trace.numbers["cores"][row]


def _parts(trace: Trace, rows: list[int]) -> dict[int, str]:
    """SWF gives a preempted job as its parts, and perhaps also as a whole."""
    status = trace.attribute("status") or ()
    parts = [row for row in rows if status[row] in _PARTS]
    if len(parts) < len(rows):
        return dict.fromkeys(parts, "a part of a job that has a line for the whole")
    runtime = trace.numbers["runtime"]
    runtime[parts[0]] = sum(runtime[row] for row in parts)
    return dict.fromkeys(parts[1:], "a part of a job, joined to its first part")
