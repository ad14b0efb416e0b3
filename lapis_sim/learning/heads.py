"""The policy that the environment and its agents share: the head of the queue is chosen."""

from collections.abc import Collection, Generator, Iterable
from itertools import islice, takewhile
from typing import Any, ClassVar

import usim

from lapis_sim.model.job import Job
from lapis_sim.parts.calendar.core_calendar import Calendar, section_of
from lapis_sim.running.context import Context
from lapis_sim.scheduling.backfill.easy import EasyScheduler
from lapis_sim.scheduling.base import Hindrance
from lapis_sim.scheduling.hooks import built_in
from lapis_sim.settings.typed import PositiveCount
from lapis_sim.support.errors import InputError

#: An observation has a row for each
MOST_VISIBLE = 100_000
_ORDERS = "the agent chooses the order, so leave this out, or in Python set it to None"

#: A pass that yields the visible jobs whenever it needs a head, and is sent the chosen one
Questions = Generator[list[Job], Job, None]


@built_in
class ChosenHeads(EasyScheduler):
    """`fcfs` or `easy`, but with a head that was chosen. It stays the head until it starts."""

    unsupported: ClassVar[dict[str, str]] = {"scores": "the agent chooses the order"}

    def __init__(
        self,
        job_queue: usim.Queue[Job] | None = None,
        queue_size: PositiveCount = 128,
        backfill: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(job_queue, **settings)
        if queue_size > MOST_VISIBLE:
            raise InputError(f"queue_size is at most {MOST_VISIBLE:,}, not {queue_size:,}")
        if self._score is not None:
            raise InputError(f"scheduler.score: {_ORDERS}")
        self.queue_size, self.backfill = queue_size, backfill
        changed = [rule.parameter for rule in self._rules]
        changed += [name for name in ("window", "window_permuted") if settings.get(name, 1) != 1]
        changed += [
            name for name in ("depth", "window_started", "window_order") if settings.get(name)
        ]
        for name in changed:
            self._refuse_unused(name)
        #: By section; and with limits, the jobs that were ahead of each when it was chosen
        self._heads: dict[int, Job] = {}
        self._passed_over: dict[int, set[Job]] = {}
        #: What an observation has worked out about a job, for as long as that waits
        self.notes: dict[Job, Any] = {}

    def attach(self, context: Context) -> None:
        super().attach(context)
        context.recorder.figures["invalid_actions"] = 0

    def _refuse_unused(self, parameter: str) -> None:
        if parameter != "depth":
            raise InputError(f"scheduler.{parameter}: {_ORDERS}")
        if not self.backfill:
            raise InputError("scheduler.depth needs backfill = true")

    def tune(self, parameter: str, value: float, cause: str = "") -> None:
        self._refuse_unused(parameter)
        super().tune(parameter, value, cause)

    def index_afresh(self) -> None:
        super().index_afresh()
        # Sections may have joined, and then only the older head stays one.
        heads = sorted(self._heads.values(), key=lambda job: -job.order)
        self._heads = {section_of(job): job for job in heads}

    def on_job_queued(self, job: Job) -> bool:
        return EasyScheduler.on_job_queued(self, job) or section_of(job) not in self._heads

    def on_job_dequeued(self, job: Job) -> None:
        EasyScheduler.on_job_dequeued(self, job)
        self.notes.pop(job, None)
        if self._heads.get(section := section_of(job)) is job:
            del self._heads[section]

    def job_for(self, action: int, visible: list[Job]) -> Job:
        """An action that names no job counts as 0."""
        if action < len(visible):
            return visible[action]
        self._recorder.figures["invalid_actions"] += 1
        return visible[0]

    def questions(self) -> Questions:
        """One pass."""
        plan = self.prepare()
        lines: Iterable[tuple[int, Collection[Job]]] = self.lines.items()
        if len(self.lines) > 1 and self._parts.limits:
            lines = yield from self._start_oldest_heads(plan, dict(lines))
        for section, line in lines:
            while head := self._head_of(section, line) or (yield from self._ask(section, line)):
                if head.cores > plan.cores.steps[0] or not self.try_start(head, plan):
                    if self.backfill and len(line) > 1 and plan.cores.steps[0]:
                        self._backfill(plan, line, [head])
                    break

    @staticmethod
    def answer(questions: Questions, head: Job) -> list[Job] | None:
        """Go on with the pass, up to its next question or its end."""
        try:
            return questions.send(head)
        except StopIteration:
            return None

    def _start_oldest_heads(
        self, plan: Calendar, lines: dict[int, Collection[Job]]
    ) -> Generator[list[Job], Job, list[tuple[int, Collection[Job]]]]:
        """Where lines share limits. Returns those whose heads must wait, in that order."""
        blocked: list[tuple[int, Collection[Job]]] = []
        while True:
            heads = []
            for section, line in lines.items():
                heads.append(self._head_of(section, line) or (yield from self._ask(section, line)))
            head = min(filter(None, heads), key=lambda job: job.order, default=None)
            if head is None:
                return blocked
            if not self.try_start(head, plan):
                blocked.append((section_of(head), lines.pop(section_of(head))))

    def _head_of(self, section: int, line: Collection[Job]) -> Job | None:
        head = self._heads.get(section)
        if head is None or self._lines is None or self._still_leads(head, section, line):
            return head
        del self._heads[section]
        return None

    def _ask(self, section: int, line: Collection[Job]) -> Generator[list[Job], Job, Job | None]:
        if not (visible := list(islice(line, self.queue_size))):
            return None
        head = self._heads[section] = yield visible
        if self._lines is not None:
            self._passed_over[section] = set(visible[: visible.index(head)])
        return head

    def _still_leads(self, head: Job, section: int, line: Collection[Job]) -> bool:
        """Not if it has reached a limit, or an older job is no longer at one."""
        ahead = takewhile(lambda job: job is not head, line)
        passed_over = self._passed_over.get(section, set())
        return not self._parts.blocking(head) and passed_over.issuperset(ahead)

    def _first_of(self, job: Job, line: Collection[Job]) -> Job:
        return self._heads.get(section_of(job)) or next(iter(line))

    def _in_the_way(self, job: Job, head: Job) -> Hindrance:
        if self.backfill:
            return super()._in_the_way(job, head)
        return Hindrance("there was room, but the agent had chosen another job", head.described)
