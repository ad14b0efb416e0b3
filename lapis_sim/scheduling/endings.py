"""What a scheduler does when a job leaves its drones: let it end, requeue it or resubmit it."""

from collections import Counter

from lapis_sim.model.job import COMPLETED, EVICTED, KILLED, STARTING, UNFINISHED, Job
from lapis_sim.parts import limits
from lapis_sim.running.life_cycle import OpenKill
from lapis_sim.scheduling.queueing import Queueing


class Endings(Queueing):
    __slots__ = ("_own_finish", "_resubmits", "_resubmitted")
    #: Whether ends go through `job_finished`
    _own_finish: bool
    _resubmits: int
    #: By row, how often the setting has queued a killed job again
    _resubmitted: Counter[int]

    def on_drones_freed(self, job: Job) -> object:
        """For policies that plan: the job holds no resources any more."""
        return None

    def job_left(self, job: Job) -> None:
        """A drone has let go of the job."""
        if job.conditions is not None:
            limits.count(job.conditions.needs, -1)
        self.on_drones_freed(job)
        if self._estimator is not None and job.state in (COMPLETED, KILLED):
            self._estimator.learn(job)
        if job.state is STARTING:
            self._add(job)
        elif self._own_finish:
            kill = self._open_kill(job)
            self.context.run_hook(self._finish_by_hook, job, kill)
            if kill is not None:
                self._life.await_verdict(kill)
        elif job.state is EVICTED:
            self.enqueue(job)
        if self._waiting or self._own_pass:
            self.request_pass()

    async def job_finished(self, job: Job) -> None:
        """A job completed, or was killed, removed or evicted. This requeues an evicted one.

        A killed job is queued again too, as often as `resubmits` says.
        """
        if job.state is EVICTED:
            self.enqueue(job)
        elif self._open_kill(job) and self._resubmitted[job.row] < self._resubmits:
            self._resubmitted[job.row] += 1
            self.enqueue(job)

    async def _finish_by_hook(self, job: Job, kill: OpenKill | None) -> None:
        order = job.order
        await self.job_finished(job)
        if kill is not None and kill is self._open_kill(job):
            self._life.confirm_kill(kill)
            (self._life.open_kills or {}).pop(job)
        if job.state is EVICTED and job.order == order:
            self._life.end(job, UNFINISHED, "evicted; job_finished did not requeue it")
