"""The sites and services of one grid, and the jobs that it has admitted."""

from array import array
from collections import Counter
from collections.abc import Callable, Hashable
from math import inf
from typing import Any

from lapis_sim.data.cache import Cache
from lapis_sim.data.eviction import Eviction
from lapis_sim.data.settings import StorageSettings
from lapis_sim.data.sites import Sites
from lapis_sim.data.statistics import TrafficSeries
from lapis_sim.grid import algorithms, brokers, replication
from lapis_sim.grid.catalogue import ReplicaCatalogue
from lapis_sim.grid.data_management import DataManagement
from lapis_sim.grid.information import InformationService
from lapis_sim.grid.reservations import Reservation, ReservationService, Resource
from lapis_sim.grid.services import AsynchronousService
from lapis_sim.grid.settings import GridSettings
from lapis_sim.grid.site import Node, Proposal, Site
from lapis_sim.grid.transfers import TransferService
from lapis_sim.model.description import describe_job
from lapis_sim.model.job import COMPLETED, Job
from lapis_sim.running.context import Context
from lapis_sim.settings import plugins
from lapis_sim.support.errors import InputError
from lapis_sim.support.memo import Bounded


class Grid:
    """`dispatch` is told of each job that is admitted, and `refuse` ends one that is not."""

    def __init__(
        self,
        context: Context,
        settings: GridSettings,
        data: Sites,
        dispatch: Callable[[Job, Proposal], None],
        refuse: Callable[[Job, str], None],
    ) -> None:
        self.context, self.settings = context, settings
        self._dispatch, self._reject = dispatch, refuse
        self.network, self.topology = data.network, data.topology
        self.bandwidths = {c: Resource("bandwidth", c.name, c.bandwidth) for c in data.channels}
        self.series = TrafficSeries(context, data)
        self.sites = _sites(context, data)
        self.computing = [site for site in self.sites.values() if site.nodes]
        self.origins = [
            site for site in self.sites.values() if site.store.settings.kind == "origin"
        ]
        self.deadlines = context.recorder.job_columns["deadline"] = self._deadlines()
        self.asynchronous: list[AsynchronousService] = []
        self.admitted: dict[Job, tuple[Proposal, Reservation]] = {}
        self.refusals: Counter[str] = Counter()
        #: Narrows the nodes of a site, for a user's `_match_job`
        self.narrow: Callable[[Job, list[Node]], list[Node]] | None = None
        self._suitable: Bounded[Hashable, dict[Site, list[Node]]] = Bounded()
        self._restricted = bool(
            context.trace.attribute_names & {"candidatehosts", "operatingsystem", "cpuarchitecture"}
        )
        self._last: tuple[Job | None, dict[Site, list[Node]], list[str]] = None, {}, []
        names = settings.services
        self.reservations: ReservationService = self._service(names.reservation, ReservationService)
        self.catalogue: ReplicaCatalogue = self._service(names.catalogue, ReplicaCatalogue)
        self.information: InformationService = self._service(names.information, InformationService)
        self.data: DataManagement = self._service(names.data_management, DataManagement)
        self.transfers: TransferService = self._service(names.transfer, TransferService)
        self.replication: replication.Replication = plugins.load_subclass(
            settings.replication, "replication", replication.Replication, replication.BUILT_IN
        )(self)
        self.algorithm: algorithms.GridAlgorithm = plugins.load_subclass(
            settings.algorithm, "algorithm", algorithms.GridAlgorithm, algorithms.BUILT_IN
        )()
        model = names.scheduling or settings.model
        self.broker: brokers.Broker = plugins.load_subclass(
            model, "service", brokers.Broker, brokers.BUILT_IN
        )(self)

    def _service(self, name: str | None, usual: type) -> Any:
        return (usual if name is None else plugins.load_subclass(name, "service", usual, {}))(self)

    def _deadlines(self) -> "array[float]":
        trace, laxity = self.context.trace, self.settings.laxity
        random = self.context.random.stream("grid/laxity")
        columns = zip(
            trace.column("submit"), trace.column("deadline"), trace.column("limit"), strict=True
        )
        return array(
            "d",
            [
                submit + (stated if stated >= 0 else limit * random.uniform(laxity[0], laxity[-1]))
                for submit, stated, limit in columns
            ],
        )

    def _about(self, job: Job) -> tuple[Job | None, dict[Site, list[Node]], list[str]]:
        if self._last[0] is not job:
            wishes = describe_job(job).restrictions if self._restricted else None
            key = (job.cores, job.memory, job.disk, job.named, wishes)
            nodes = self._suitable.get(key)
            if nodes is None:
                found = {
                    site: [
                        n
                        for n in site.nodes
                        if n.idle.fits(job) and (wishes is None or wishes.allow(n.drone))
                    ]
                    for site in self.computing
                }
                nodes = self._suitable.remember(
                    key, {site: each for site, each in found.items() if each}
                )
            if self.narrow is not None:
                nodes = {site: kept for site in nodes if (kept := self.narrow(job, nodes[site]))}
            self._last = job, nodes, list(dict.fromkeys([file.name for file in job.inputs]))
        return self._last

    def candidates(self, job: Job) -> list[Site]:
        """The sites that could run the job if they were idle."""
        return list(self._about(job)[1])

    def nodes_for(self, job: Job, site: Site) -> list[Node]:
        return self._about(job)[1].get(site, [])

    def file_names(self, job: Job) -> list[str]:
        return self._about(job)[2]

    def admit(self, job: Job, proposal: Proposal) -> bool:
        """Reserve all of the proposal, order its transfers and dispatch the job; or do nothing."""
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
        self.refusals[cause] += 1
        self._reject(job, cause)

    def begin(self, job: Job) -> None:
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

    def finish(self, end: float) -> None:
        recorder = self.context.recorder
        self.reservations.finish(end)
        self.series.finish(end)
        ended = [
            (f <= d and s is COMPLETED, f > d)
            for f, d, s in zip(recorder.finish, self.deadlines, recorder.state, strict=True)
        ]
        masters = sum(map(len, self.catalogue.masters.values()))
        recorder.figures |= {
            "satisfiability": sum(met for met, _ in ended) / len(ended) if ended else None,
            "deadline_misses": sum(late for _, late in ended),
            "refusals": dict(self.refusals.most_common()),
            "bytes_staged": self.transfers.staged,
            "bytes_pushed": self.transfers.pushed,
            "replicas_made": self.transfers.copies,
            "replicas_at_end": sum(len(site.store.files) for site in self.sites.values()) - masters,
        }
        for site in self.sites.values():
            recorder.add_row(
                "sites",
                site=site.name,
                cores=sum(node.drone.cores for node in site.nodes),
                storage_gb=site.store.size / 1e9 if site.store.size < inf else None,
                used_gb=site.store.used / 1e9,
                files=len(site.store.files),
                evictions=site.store.evictions,
            )


def _sites(context: Context, data: Sites) -> dict[str, Site]:
    """A site with cores and no stated storage has room without limit; a mere junction has none."""
    sites: dict[str, Site] = {}
    for store in [*data.origins, *data.caches.values()]:
        if store.site in sites:
            raise InputError(f"a grid's site has one storage, but {store.site!r} has several")
        sites[store.site] = Site(store.site, store)
    for drone in context.offer.drones:
        name = drone.sitename or ""
        if name not in sites:
            sites[name] = Site(name, Cache(name, StorageSettings(site=name), Eviction()))
        sites[name].nodes.append(Node(drone))
    return sites
