"""MaxSubmit and GrpSubmit. A trace has no refused submission, so its user is taken to try again."""

from collections import defaultdict, deque
from collections.abc import Callable
from operator import attrgetter

from lapis_sim.engine.clock import PROCESS, Clock
from lapis_sim.model.job import EVICTED, HELD, Job
from lapis_sim.parts import limits
from lapis_sim.parts.limits import Allowance, Needs
from lapis_sim.running.listener import Listener
from lapis_sim.scheduling.slurm.limits import Rules


class SubmitLimits(Listener):
    """:param release: queues a held job"""

    def __init__(self, clock: Clock, release: Callable[[Job], None]) -> None:
        self._clock, self._release = clock, release
        self._counted: dict[Job, Needs] = {}
        self._behind: defaultdict[Allowance, deque[Job]] = defaultdict(deque)
        #: The jobs that are held here, and the rows of all that ever were
        self.held: set[Job] = set()
        self.delayed: set[int] = set()
        #: The rows of the heterogeneous jobs of which a part is in
        self._awaited: set[int] = set()

    def admit(self, job: Job, rules: Rules, parts: tuple[int, ...]) -> Allowance | None:
        """Count the job, or return the limit for which it must be held.

        :param parts: the rows of its heterogeneous job, which comes in as a whole
        """
        if job in self._counted:
            return None
        needs = tuple((rule.allowance, 1) for rule in rules.submits if rule.binds)
        if job.row not in self._awaited and (full := limits.blocking(needs)):
            self._behind[full].append(job)
            self.held.add(job)
            self.delayed.add(job.row)
            return full
        self._counted[job] = tuple((rule.allowance, 1) for rule in rules.submits)
        limits.count(self._counted[job], 1)
        self._awaited.update(parts)
        for part in sorted(self.held, key=attrgetter("row")) if parts else ():
            if part.row in parts:
                self._clock.call_at(self._clock.time, PROCESS, self._wake, part)
        return None

    def job_ended(self, job: Job) -> None:
        if job.state is not EVICTED and job in self._counted:
            limits.count(needs := self._counted.pop(job), -1)
            for allowance, _ in needs:
                self._clock.call_at(self._clock.time, PROCESS, self._let_in, allowance)

    def _let_in(self, allowance: Allowance) -> None:
        behind = self._behind[allowance]
        while behind and allowance.used + 1 <= allowance.limit:
            self._wake(behind.popleft())

    def _wake(self, job: Job) -> None:
        if job in self.held and job.state is HELD:
            self._release(job)
