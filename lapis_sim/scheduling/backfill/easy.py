"""`easy`: a job may pass the head of the queue if that does not delay the head."""

from collections.abc import Collection, Iterable
from itertools import islice
from math import inf
from typing import Any

from lapis_sim.model.job import WAITING, Job
from lapis_sim.parts.calendar.core_calendar import Calendar, section_of
from lapis_sim.parts.calendar.together import book_together
from lapis_sim.parts.priority.lines import ResortedLine, SortedLine
from lapis_sim.running.context import Context
from lapis_sim.scheduling.backfill.base import BackfillScheduler
from lapis_sim.scheduling.backfill.lanes import Gap, Lanes, batch_candidates
from lapis_sim.scheduling.base import Hindrance
from lapis_sim.scheduling.hooks import built_in

#: Beyond this many waiting jobs, an index finds the candidates faster than a look at each.
LONG_QUEUE = 100


@built_in
class EasyScheduler(BackfillScheduler):
    """A variant overrides `scan_key`, to try the jobs behind the head in another order."""

    def attach(self, context: Context) -> None:
        super().attach(context)
        self._reorders = type(self).scan_key is not EasyScheduler.scan_key
        self._is_rescored = self._score is not None and not self._score.is_static
        self._is_rescored &= not (self._own_priority or self._own_pass)
        #: An index for each section whose line is long
        self._lanes: dict[int, Lanes] = {}

    def scan_key(self, job: Job) -> Any:
        """Lower keys go first, equal ones in queue order. A key must stay while its job waits."""
        return 0

    def index_afresh(self) -> None:
        super().index_afresh()
        self._lanes = {}

    def on_job_queued(self, job: Job) -> bool:
        if self._lanes and (lanes := self._lanes.get(section_of(job))):
            lanes.add(job)
        return BackfillScheduler.on_job_queued(self, job)

    def on_job_dequeued(self, job: Job) -> None:
        if self._lanes and (lanes := self._lanes.get(section_of(job))):
            lanes.remove(job)
        BackfillScheduler.on_job_dequeued(self, job)

    def make_pass(self) -> None:
        plan = self.prepare(self._is_rescored)
        for line in (self._waiting,) if self._lines is None else self.lines_in_turn(plan):
            front = self.start_in_order(plan, line)
            if front and len(line) > 1 and plan.cores.steps[0]:
                self._backfill(plan, line, front)

    def _backfill(self, plan: Calendar, line: Collection[Job], front: list[Job]) -> None:
        head, now, speed = front[0], self._clock.time, plan.top_speed
        gap = Gap(now, plan.cores.steps[0], speed)
        candidates = self._candidates(line, front, gap)
        if not candidates:
            return
        tied = self._tied
        parts = tried = self._parts.heterogeneous.waiting_with(head) if tied else ()
        if parts and (start := book_together(plan, parts, now)) is not None:
            gap.shadow, gap.extra = shadow, extra = start, plan.cores.at(start)
        else:
            gap.shadow, gap.extra = shadow, extra = plan.protect(head)
        for listener in self._recorder.listeners:
            listener.job_reserved(head, shadow)
        for job in candidates:
            late = now + job.estimate / speed > shadow
            if (late and job.cores > extra) or job.cores > gap.free or job is head:
                continue
            if tied and job.row in tied:
                if job not in tried:
                    tried = [*tried, *self._backfill_parts(plan, job, gap)]
                    extra = gap.extra
            elif self.try_start(job, plan):
                gap.free -= job.cores
                gap.extra = extra = extra - job.cores if late else extra
                if not gap.free:
                    break
        plan.unprotect(head)
        if parts:
            self._rebook(parts, {})

    def _backfill_parts(self, plan: Calendar, job: Job, gap: Gap) -> list[Job]:
        """Returns those that it has tried."""
        parts = self._parts.heterogeneous.waiting_with(job) or [job]
        late = [part for part in parts if gap.now + part.estimate / gap.top_speed > gap.shadow]
        if sum(part.cores for part in late) <= gap.extra and self.try_start(job, plan):
            gap.free -= sum(part.cores for part in parts if part.state is not WAITING)
            gap.extra -= sum(part.cores for part in late if part.state is not WAITING)
        return parts

    def _candidates(self, line: Collection[Job], front: list[Job], gap: Gap) -> Iterable[Job]:
        """The jobs behind the head in the order of the scan, less some that cannot start."""
        behind: Iterable[Job] = line
        if len(front) > 1 or self.depth < inf:
            reach = None if self.depth == inf else int(self.depth + self.window)
            others = [*front[1:], *(job for job in islice(line, reach) if job not in front)]
            behind = others if self.depth == inf else others[: int(self.depth)]
        elif len(line) > LONG_QUEUE // 2 and (lanes := self._lanes_of(line, section_of(front[0]))):
            return lanes.candidates(gap)
        elif isinstance(line, ResortedLine) and len(line) > LONG_QUEUE and self._tries_batches():
            return batch_candidates(line, front[0], self.plan, gap)
        if self._lanes:
            self._lanes.pop(section_of(front[0]), None)
        free = gap.free
        jobs = [job for job in behind if job.cores <= free]
        if self._reorders and len(jobs) > 1:
            jobs.sort(key=self.scan_key)
        return jobs

    def _tries_batches(self) -> bool:
        """Whether jobs are tried in the line's order, and one's failure speaks for its likes."""
        return not (self._reorders or self._own_match or self._tied)

    def _in_the_way(self, job: Job, head: Job) -> Hindrance:
        booking = self.plan.earliest(head, self.now)
        return self._reserved_for(head, booking.start if booking else self.now)

    def _lanes_of(self, line: Collection[Job], section: int) -> Lanes | None:
        """The index needs places that stay, and may not hide jobs from a user's `_match_job`."""
        if section not in self._lanes:
            unfit = self._own_match or self.window > 1 or isinstance(line, ResortedLine)
            if unfit or len(line) <= LONG_QUEUE:
                return None
            places = line.places if isinstance(line, SortedLine) else None
            self._lanes[section] = Lanes(
                lambda job: (self.scan_key(job), job.order if places is None else places[job]),
                places or line,
                self.plan,
                self._tied,
            )
        return self._lanes[section]
