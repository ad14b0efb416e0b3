"""`easy`: a job may pass the head of the queue if that does not delay the head."""

from collections.abc import Iterable
from itertools import islice
from math import inf
from typing import Any

from lapis_sim.model.job import Job
from lapis_sim.scheduling.backfill.base import BackfillScheduler
from lapis_sim.scheduling.backfill.lanes import Gap, Lanes
from lapis_sim.scheduling.base import Hindrance

#: Beyond this many waiting jobs, an index finds the candidates faster than a look at each.
LONG_QUEUE = 100


class EasyScheduler(BackfillScheduler):
    """A variant overrides `scan_key`, to try the jobs behind the head in another order."""

    def scan_key(self, job: Job) -> Any:
        """Lower keys go first, equal ones in queue order. A key must stay while its job waits."""
        return 0

    def _decide(self) -> None:
        plan = self.prepare()
        front = self.start_in_order(plan)
        if len(self._waiting) < 2 or not plan.cores.steps[0]:
            return
        head, now = front[0], self._clock.time
        gap = Gap(now, plan.cores.steps[0])
        candidates = self._candidates(front, gap)
        if not candidates:
            return
        gap.shadow, gap.extra = shadow, extra = plan.protect(head)
        for monitor in self._recorder.monitors:
            monitor.job_reserved(head, shadow)
        for job in candidates:
            late = now + job.estimate > shadow
            if (late and job.cores > extra) or job.cores > gap.free or job is head:
                continue
            if self.try_start(job, plan):
                gap.free -= job.cores
                gap.extra = extra = extra - job.cores if late else extra
                if not gap.free:
                    break
        plan.unprotect(head)

    def _candidates(self, front: list[Job], gap: Gap) -> Iterable[Job]:
        """The jobs behind the head in the order of the scan, less some that cannot start."""
        behind = self.line
        if len(front) > 1 or self.depth < inf:
            behind = [
                *front[1:],
                *(job for job in islice(behind, self._reach()) if job not in front),
            ]
            behind = behind if self.depth == inf else behind[: int(self.depth)]
        elif len(self._waiting) > (LONG_QUEUE // 2 if self._lanes else LONG_QUEUE):
            self._lanes = self._lanes or self._open_lanes()
            if self._lanes is not None:
                return self._lanes.candidates(gap)
        self._lanes, free = None, gap.free
        jobs = [job for job in behind if job.cores <= free]
        if len(jobs) > 1 and type(self).scan_key is not EasyScheduler.scan_key:
            jobs.sort(key=self.scan_key)
        return jobs

    def _in_the_way(self, job: Job, head: Job) -> Hindrance:
        head = head if self.window == 1 else self._ordered_window(self.plan)[0]
        booking = self.plan.earliest(head, self.now)
        return self._reserved_for(head, booking.start if booking else self.now)

    def _reach(self) -> int | None:
        return None if self.depth == inf else int(self.depth + self.window)

    def _open_lanes(self) -> Lanes | None:
        """The index needs places that stay, and may not hide jobs from a user's `_match_job`."""
        order = self._order
        if self._hooks_match or self.window > 1 or (order is not None and order.places is None):
            return None
        return Lanes(
            lambda job: (self.scan_key(job), order.places[job] if order else job.order),
            self._waiting,
            self.plan.tells_drones_apart,
        )
