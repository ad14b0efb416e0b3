"""What becomes of a job that is preempted, or whose node fails."""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

from lapis_sim.engine.clock import END, PROCESS, Timer
from lapis_sim.model.job import EVICTED, HELD, KILLED, SUSPENDED, Job
from lapis_sim.model.resources import Resources
from lapis_sim.parts import limits
from lapis_sim.pools.drone import Drone
from lapis_sim.running.context import Context
from lapis_sim.running.listener import Listener
from lapis_sim.scheduling.slurm.nodes import Nodes
from lapis_sim.scheduling.slurm.pending import Entry
from lapis_sim.scheduling.slurm.preemption import Preemption
from lapis_sim.scheduling.slurm.runs import Run, Runs

REQUEUED = "it had just been requeued"
#: Its old credential must have expired
_REQUEUE_DELAY = 121.0


class Suspension(NamedTuple):
    run: Run
    shares: dict[Drone, Resources]
    #: The seconds of work that it has done in this run
    done: float


class Evictions(Listener):
    """:param requeues: the site's JobRequeue
    :param release: queues a held job
    """

    def __init__(
        self,
        context: Context,
        nodes: Nodes,
        runs: Runs,
        preemption: Preemption,
        requeues: bool,
        release: Callable[[Job], None],
    ) -> None:
        self._context, self._nodes, self._runs = context, nodes, runs
        self._preemption, self._requeues, self._release = preemption, requeues, release
        self.suspended: dict[Job, Suspension] = {}
        #: One that is evicted in order to be held, and so has no delay
        self.spared: Job | None = None
        #: The jobs that were just evicted, and the timers of those that sit out their delay
        self._evicted: set[Job] = set()
        self._delayed: dict[Job, Timer] = {}

    def preempt(self, victims: list[Run]) -> bool:
        """Returns whether they are gone."""
        clock = self._context.clock
        for run in victims:
            if not (grace := self._preemption.grace_time(run)):
                self._put_off(run)
            elif run.leaves == inf:
                run.leaves = clock.time + grace
                self._nodes.move_end(run, min(run.end, run.leaves))
                clock.call_at(run.leaves, END, self._put_off, run)
        return all(self._runs.get(run.job) is not run for run in victims)

    def _put_off(self, run: Run) -> None:
        job, asked = run.job, run.entry.demand.submission
        if self._runs.get(job) is not run:
            return
        mode = self._preemption.mode(run)
        may_requeue = self._requeues if asked.requeue is None else asked.requeue
        if mode == "suspend":
            self._suspend(run)
        elif mode == "requeue" and may_requeue and not asked.is_interactive:
            job.drone.evict(job, "preempted")
        else:
            self._context.recorder.lost += 1
            job.drone.finish(job, KILLED, "preempted")

    def _suspend(self, run: Run) -> None:
        job = run.job
        shares = {self._nodes.drones[node]: share for node, share in run.shares.items()}
        done = (self._context.clock.time - job.start_time) * job.speed
        suspension = self.suspended[job] = Suspension(run, shares, done)
        job.drone.finish(job, EVICTED, SUSPENDED)
        self._keep(suspension, 1)

    def _keep(self, suspension: Suspension, sign: int) -> None:
        """A suspended job gives up its CPUs alone, and still counts towards limits."""
        for drone, share in suspension.shares.items():
            drone.set_aside(Resources(0, share.memory, share.disk, share.named), sign > 0)
        self._runs.count(suspension.run, sign)
        if conditions := suspension.run.job.conditions:
            limits.count(conditions.needs, sign)

    def resumable(self) -> list[Suspension]:
        """Those whose CPUs are free again. Ask anew after each that is resumed."""
        return [
            each
            for job, each in self.suspended.items()
            if job.state is HELD
            and all(d.free_cores >= share.cores for d, share in each.shares.items())
        ]

    def off_limits(self, entry: Entry) -> int:
        """The nodes of the suspended jobs that this one could not preempt."""
        gives_way, mask = entry.demand.offers.gives_way, 0
        for run, _, _ in self.suspended.values():
            mask |= 0 if gives_way and gives_way(run) else run.mask
        return mask

    def note(self, job: Job) -> None:
        if job is not self.spared:
            self._evicted.add(job)

    def resume(self, job: Job) -> None:
        self._keep(suspension := self.suspended.pop(job), -1)
        job.keep_work(suspension.done)

    def job_ended(self, job: Job) -> None:
        if job.state is not EVICTED:
            self.forget(job)

    def hold_reason(self, job: Job) -> str | None:
        """For a job that comes back to the queue. Its hold is then timed here."""
        if job not in self._evicted:
            return None
        self._evicted.remove(job)
        if job in self.suspended:
            return SUSPENDED
        context = self._context
        due = context.clock.time + _REQUEUE_DELAY
        context.last_submit = max(context.last_submit, due)
        self._delayed[job] = context.clock.call_at(due, PROCESS, self._release, job)
        return REQUEUED

    def forget(self, job: Job) -> None:
        """The job is released or has ended, or somebody else holds it."""
        self._evicted.discard(job)
        self.spared = None
        if job in self._delayed:
            self._context.clock.cancel(self._delayed.pop(job))
        if job in self.suspended:
            self._keep(self.suspended.pop(job), -1)
            job.keep_work(-job.done)
