"""Which jobs are the parts of one heterogeneous job, and so start together."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from lapis_sim.model.job import EVICTED, WAITING, Job
from lapis_sim.model.trace import Trace
from lapis_sim.parts.limits import Allowance
from lapis_sim.running.listener import Listener


def sibling_rows(trace: Trace) -> dict[int, Sequence[int]]:
    """For the row of each part, those of all parts of its job, in order."""
    jobs: defaultdict[float, list[int]] = defaultdict(list)
    for row, number in enumerate(trace.numbers.get("heterogeneous", ())):
        if number >= 0:
            jobs[number].append(row)
    return {row: rows for rows in jobs.values() if len(rows) > 1 for row in rows}


class HeterogeneousJobs(Listener):
    def __init__(self, trace: Trace) -> None:
        self.rows = sibling_rows(trace)
        self._present: dict[int, Job] = {}

    def job_submitted(self, job: Job) -> None:
        if job.row in self.rows:
            self._present[job.row] = job

    def job_ended(self, job: Job) -> None:
        if job.state is not EVICTED:
            self._present.pop(job.row, None)

    def waiting_with(self, job: Job) -> list[Job]:
        """The parts that wait, this one among them; none unless there are several.

        Parts that together are over a cap can only run apart.
        """
        present = filter(None, map(self._present.get, self.rows.get(job.row, ())))
        parts = [part for part in present if part.state is WAITING]
        if len(parts) < 2 or job not in parts:
            return []
        needs: Counter[Allowance] = Counter()
        for part in parts:
            needs.update(dict(part.conditions.needs if part.conditions else ()))
        return parts if all(amount <= each.limit for each, amount in needs.items()) else []

    def count_apart(self, starts: Sequence[float]) -> int:
        """The parts that ran, and did not all start at one time."""
        return sum(
            starts[row] >= 0 and any(abs(starts[other] - starts[row]) > 0 for other in rows)
            for row, rows in self.rows.items()
        )
