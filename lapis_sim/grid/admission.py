"""The jobs that a grid has admitted, from the decision to their end."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from math import inf
from typing import Protocol

from lapis_sim.data.sites import Sites
from lapis_sim.engine.clock import CONTROL, PROCESS, Timer
from lapis_sim.grid.algorithms import GridAlgorithm
from lapis_sim.grid.replication import Replication
from lapis_sim.grid.reservable import Part, Reservation
from lapis_sim.grid.settings import GridSettings
from lapis_sim.grid.site import Node, Proposal
from lapis_sim.grid.transfers import GridWithTransfers
from lapis_sim.model.job import COMPLETED, RUNNING, STARTING, WAITING, Job
from lapis_sim.parts.assembly import Parts
from lapis_sim.pools.drone import Drone
from lapis_sim.running.context import Context

NOT_COMMITTED = "its reservation was refused"
EXPIRED = "its hold expired before the commit came"


class Carrier(Protocol):
    """The scheduler, which carries out what the grid decides."""

    context: Context

    def dispatch(self, job: Job, proposal: Proposal) -> None: ...

    def reject(self, job: Job, reason: str) -> None: ...

    def on_job_queued(self, job: Job) -> bool: ...


class GridWithAdmission(GridWithTransfers):
    """The layers up to the admission of jobs."""

    replication: Replication
    algorithm: GridAlgorithm

    def __init__(self, carrier: Carrier, settings: GridSettings, data: Sites, parts: Parts) -> None:
        super().__init__(carrier.context, settings, data, parts)
        self._carrier, self._clock = carrier, carrier.context.clock
        #: With those whose reservation is only held
        self.admitted: dict[Job, tuple[Proposal, Reservation]] = {}
        #: The jobs whose commit is on its way, and those that wait for a drone to come
        self._committing: dict[Job, Timer] = {}
        self.deferred: dict[Job, Timer] = {}
        self.refusals: Counter[str] = Counter()
        #: The rows of the jobs that lost their reservation, once for each time
        self.displaced: list[int] = []
        self.written = 0.0
        self._with_output: set[Job] = set()

    # Decisions

    def is_undecided(self, job: Job) -> bool:
        """False once it is admitted or stops waiting, which it may while a message travels."""
        return job.state is WAITING and job not in self.admitted and job not in self._committing

    def admit(
        self,
        job: Job,
        proposal: Proposal,
        delay: float = 0.0,
        failed: Callable[[str], None] | None = None,
    ) -> bool:
        """Hold all of the proposal, or nothing. The commit follows after `delay`.

        If that fails, `failed` is told why; without it, the job is refused.
        """
        if not self.is_undecided(job) or proposal.node in self.absent:
            return False
        reservation = self.reservations.create(proposal.parts, job.name)
        if reservation is None or not (delay or self.commit_or_cancel(reservation)):
            return False
        self._stop_deferring(job)
        self.admitted[job] = proposal, reservation
        reservation.on_withdrawal = partial(self._withdrawn, job)
        if delay:
            commit = partial(self._commit, job, reservation)
            self._committing[job] = self._clock.call_at(
                self._clock.time + delay, PROCESS, commit, failed or partial(self.refuse, job)
            )
        # The files are leased with the hold, or they could be gone by the commit.
        for site, name, part in proposal.storing:
            self.transfers.lease(site, name, reservation, part)
        for move in proposal.moves:
            self.transfers.stage(move, proposal.site, reservation)
        if proposal.reading is not None:
            self.transfers.carry(proposal.reading, "read", reservation)
        if not delay:
            self._dispatch(job, proposal)
        return True

    def _commit(self, job: Job, reservation: Reservation, failed: Callable[[str], None]) -> None:
        del self._committing[job]
        cause = EXPIRED if reservation.state == "expired" else NOT_COMMITTED
        if self.commit_or_cancel(reservation) and job in self.admitted:
            self._dispatch(job, self.admitted[job][0])
        else:
            failed(cause)

    def _dispatch(self, job: Job, proposal: Proposal) -> None:
        for name in self.file_names(job):
            self.replication.requested(name, proposal.site)
        self._carrier.dispatch(job, proposal)

    def refuse(self, job: Job, cause: str, detail: str = "") -> None:
        """End a waiting job. One that is admitted stays so."""
        if self.is_undecided(job):
            self.refusals[cause] += 1
            self._carrier.reject(job, cause + detail)

    def defer_or_refuse(self, job: Job, cause: str) -> None:
        """As `refuse`, but not while a drone may still come that could end the job in time."""
        speeds = [node.drone.speed for node in self.absent_for(job) if self.may_come(node)]
        last = self.deadlines[job.row] - job.limit / max(speeds) if speeds else -inf
        if last <= self._clock.time:
            self.refuse(job, cause)
        elif self.is_undecided(job) and job not in self.deferred:
            self.context.expect_room(last)
            self.deferred[job] = self._clock.call_at(
                last, CONTROL, partial(self.refuse, job), cause
            )

    def _stop_deferring(self, job: Job) -> None:
        if job in self.deferred:
            self._clock.cancel(self.deferred.pop(job))

    # Drones that come and go

    def drone_came(self, drone: Drone) -> None:
        node = self.open_node(drone)
        # A new life ends at another time than the plans took it to.
        for job, proposal in self._planned_on(node) if drone.lifespan < inf else ():
            if not node.stays_up(proposal.start, proposal.end):
                self.reservations.cancel(self.admitted[job][1])
        for job in [job for job in self.deferred if node.idle.has_room(job)]:
            self._stop_deferring(job)
            self._carrier.on_job_queued(job)

    def drone_left(self, drone: Drone) -> None:
        """Plans count on a return that was announced."""
        node = self.nodes.get(drone.machine)
        if node is not None and node.drone is drone and self._parts.return_of(drone) == inf:
            self.lose_node(node)

    def lose_node(self, node: Node) -> None:
        """The jobs that were to start there are planned anew."""
        self.close_node(node)
        for job, _ in self._planned_on(node):
            self.reservations.cancel(self.admitted[job][1])

    def _planned_on(self, node: Node) -> list[tuple[Job, Proposal]]:
        return [
            (job, proposal)
            for job, (proposal, _) in self.admitted.items()
            if proposal.node is node and job.state is WAITING
        ]

    def _withdrawn(self, job: Job) -> None:
        reservation = self.admitted[job][1]
        self.reservations.hand_on(reservation)
        if job.state is RUNNING:
            job.drone.evict(job, "its reservation was cancelled")
        elif job.state is STARTING:
            job.drone.finish(job)
        else:
            self._give_back(job)
            if reservation.state != "held":  # else its commit will find out
                self.displaced.append(job.row)
                self._carrier.on_job_queued(job)

    # Starts and ends

    def reservation_of(self, job: Job) -> Reservation | None:
        """That of an admitted job. If it is cancelled, the job is planned anew."""
        return self.admitted[job][1] if job in self.admitted else None

    def begin(self, job: Job) -> None:
        """An admitted job starts, and so uses its reservation and its files."""
        proposal, reservation = self.admitted[job]
        self.reservations.use(reservation)
        store, sizes = proposal.site.store, self.catalogue.sizes
        for name in self.file_names(job):
            store.use(store.files[name], self.context.clock.time)
        if proposal.output is not None:
            proposal.site.occupy(proposal.output.amount)
            self._with_output.add(job)
        staged = sum(sizes[move.file] for move in proposal.moves)
        columns = self.context.recorder.job_columns
        columns["bytes_from_remote"][job.row] = staged
        columns["bytes_from_cache"][job.row] = (
            sum(sizes[name] for name in self.file_names(job)) - staged
        )

    def let_go(self, job: Job) -> None:
        """The job has ended, or will not run: the rest of its reservation is given back."""
        self._stop_deferring(job)
        if job in self._committing:
            self._clock.cancel(self._committing.pop(job))
            if job in self.admitted:
                self.reservations.cancel(self.admitted[job][1])
        elif job in self.admitted:
            self._give_back(job)

    def _give_back(self, job: Job) -> None:
        proposal, reservation = self.admitted.pop(job)
        reservation.on_withdrawal = None
        reservation = reservation.heir or reservation
        if proposal.reading is not None:
            self.transfers.call_off(proposal.reading)
        if proposal.output is not None:
            self._end_output(job, proposal, reservation)
        self.reservations.release(reservation, proposal.computing)
        for name in self.file_names(job):
            self.transfers.end_lease(proposal.site, name)

    def _end_output(self, job: Job, proposal: Proposal, reservation: Reservation) -> None:
        """Its room is free again once the output is written, or the job has failed."""
        room, writing, has_begun = proposal.output, proposal.writing, job in self._with_output
        assert room is not None
        self._with_output.discard(job)

        def vacate(*unused: Part) -> None:
            proposal.site.occupy(-room.amount * has_begun)
            self.written += room.amount * (job.state is COMPLETED)
            self.reservations.release(reservation, [room, *unused])

        def written() -> None:
            vacate()
            self.let_run_end()

        if writing is not None and job.state is COMPLETED:
            self.outlast_jobs(writing.end)
            self.transfers.carry(writing, "write", reservation, written)
        else:
            vacate(*(writing.parts if writing else ()))
