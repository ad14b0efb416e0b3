"""The jobs that a grid has admitted, from the decision to their end."""

from collections import Counter
from collections.abc import Callable

from lapis_sim.data.sites import Sites
from lapis_sim.grid.algorithms import GridAlgorithm
from lapis_sim.grid.replication import Replication
from lapis_sim.grid.reservable import Reservation
from lapis_sim.grid.settings import GridSettings
from lapis_sim.grid.site import Proposal
from lapis_sim.grid.transfers import GridWithTransfers
from lapis_sim.model.job import WAITING, Job
from lapis_sim.running.context import Context


class GridWithAdmission(GridWithTransfers):
    """`dispatch` is told of each job that is admitted, and `refuse` ends one that is not."""

    replication: Replication
    algorithm: GridAlgorithm

    def __init__(
        self,
        context: Context,
        settings: GridSettings,
        data: Sites,
        dispatch: Callable[[Job, Proposal], None],
        refuse: Callable[[Job, str], None],
    ) -> None:
        super().__init__(context, settings, data)
        self._dispatch, self._reject = dispatch, refuse
        self.admitted: dict[Job, tuple[Proposal, Reservation]] = {}
        self.refusals: Counter[str] = Counter()

    def is_undecided(self, job: Job) -> bool:
        """False once it is admitted or stops waiting, which it may while a message travels."""
        return job.state is WAITING and job not in self.admitted

    def admit(self, job: Job, proposal: Proposal) -> bool:
        """Reserve all of the proposal, order its transfers and dispatch the job; or do nothing."""
        if not self.is_undecided(job):
            return False
        reservation = self.reservations.create(proposal.parts, job.name)
        if reservation is None or not self.reservations.commit(reservation):
            return False
        for site, name, part in proposal.storing:
            self.transfers.lease(site, name, reservation, part)
        for move in proposal.moves:
            self.transfers.stage(move, proposal.site, reservation)
        for name in self.file_names(job):
            self.replication.requested(name, proposal.site)
        self.admitted[job] = proposal, reservation
        self._dispatch(job, proposal)
        return True

    def refuse(self, job: Job, cause: str) -> None:
        """End a waiting job. One that is admitted stays so, unless its drone was shut down."""
        if job.state is not WAITING:
            return
        if job in self.admitted and self.admitted[job][0].node.drone.takes_jobs:
            return
        self.refusals[cause] += 1
        self._reject(job, cause)

    def begin(self, job: Job) -> None:
        """An admitted job starts, and so uses its reservation and its files."""
        proposal, reservation = self.admitted[job]
        self.reservations.use(reservation)
        store, sizes = proposal.site.store, self.catalogue.sizes
        for name in self.file_names(job):
            store.use(store.files[name], self.context.clock.time)
        staged = sum(sizes[move.file] for move in proposal.moves)
        columns = self.context.recorder.job_columns
        columns["bytes_from_remote"][job.row] = staged
        columns["bytes_from_cache"][job.row] = (
            sum(sizes[name] for name in self.file_names(job)) - staged
        )

    def let_go(self, job: Job) -> None:
        """The job has ended, or will not run: the rest of its reservation is given back."""
        if job in self.admitted:
            proposal, reservation = self.admitted.pop(job)
            self.reservations.release(reservation, proposal.computing)
            for name in self.file_names(job):
                self.transfers.end_lease(proposal.site, name)
