"""The passive state of a grid: its sites and links, and where and by when jobs may run."""

from array import array
from collections.abc import Callable, Hashable

from lapis_sim.data.cache import Cache
from lapis_sim.data.eviction import Eviction
from lapis_sim.data.settings import StorageSettings
from lapis_sim.data.sites import Sites
from lapis_sim.data.statistics import TrafficSeries
from lapis_sim.grid.reservable import Resource
from lapis_sim.grid.settings import GridSettings
from lapis_sim.grid.site import Node, Site
from lapis_sim.model.description import describe_job
from lapis_sim.model.job import Job
from lapis_sim.pools.drone import Drone
from lapis_sim.running.context import Context
from lapis_sim.support.errors import InputError
from lapis_sim.support.memo import Bounded

_RESTRICTIONS = frozenset({"candidatehosts", "operatingsystem", "cpuarchitecture"})


class GridState:
    """What a grid is without its services."""

    def __init__(self, context: Context, settings: GridSettings, data: Sites) -> None:
        self.context, self.settings = context, settings
        self.network, self.topology = data.network, data.topology
        self.bandwidths = {c: Resource("bandwidth", c.name, c.bandwidth) for c in data.channels}
        self.series = TrafficSeries(context, data)
        self.sites = _sites(context, data)
        self.computing = [site for site in self.sites.values() if site.nodes]
        self.origins = [
            site for site in self.sites.values() if site.store.settings.kind == "origin"
        ]
        self.deadlines = context.recorder.job_columns["deadline"] = array("d")
        #: Keeps jobs off drones. Its answers are remembered by a job's hashable `conditions`.
        self.allows: Callable[[Job, Drone], bool] | None = None
        #: Narrows the nodes of a site, for a user's `_match_job`
        self.narrow: Callable[[Job, list[Node]], list[Node]] | None = None
        self._suitable: Bounded[Hashable, dict[Site, list[Node]]] = Bounded()
        self._last: tuple[Job | None, dict[Site, list[Node]], list[str]] = None, {}, []
        self._read_rows(slice(None))

    def _read_rows(self, rows: slice) -> None:
        """Take in what these rows of the trace say of deadlines and restrictions."""
        trace, laxity = self.context.trace, self.settings.laxity
        random = self.context.random.stream("grid/laxity")
        columns = (trace.column(name)[rows] for name in ("submit", "deadline", "limit"))
        self.deadlines[rows] = array(
            "d",
            [
                submit + (stated if stated >= 0 else limit * random.uniform(laxity[0], laxity[-1]))
                for submit, stated, limit in zip(*columns, strict=True)
            ],
        )
        self._restricted = not _RESTRICTIONS.isdisjoint(trace.attribute_names)

    def _about(self, job: Job) -> tuple[Job | None, dict[Site, list[Node]], list[str]]:
        if self._last[0] is not job:
            wishes = describe_job(job).restrictions if self._restricted else None
            allows = self.allows
            conditions = None if allows is None else getattr(job, "conditions", None)
            key = (job.cores, job.memory, job.disk, job.named, wishes, conditions)
            nodes = self._suitable.get(key)
            if nodes is None:
                found = {
                    site: [
                        n
                        for n in site.nodes
                        if n.idle.has_room(job)
                        and (wishes is None or wishes.allow(n.drone))
                        and (allows is None or allows(job, n.drone))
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
        """The site's nodes that could run the job if they were idle."""
        return self._about(job)[1].get(site, [])

    def file_names(self, job: Job) -> list[str]:
        """The job's inputs, each once."""
        return self._about(job)[2]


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
