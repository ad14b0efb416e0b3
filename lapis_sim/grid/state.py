"""The passive state of a grid: its sites and links, and where and by when jobs may run."""

from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator
from math import inf

from lapis_sim.data.cache import Cache
from lapis_sim.data.eviction import Eviction
from lapis_sim.data.settings import StorageSettings
from lapis_sim.data.sites import Sites
from lapis_sim.data.statistics import TrafficSeries
from lapis_sim.grid.reservable import Resource
from lapis_sim.grid.settings import GridSettings
from lapis_sim.grid.site import Node, Site
from lapis_sim.model.description import RESTRICTING, Restrictions, restrictions_of
from lapis_sim.model.files import whole_bytes
from lapis_sim.model.job import Job
from lapis_sim.parts.assembly import END_OF_LIFE, Parts
from lapis_sim.pools.drone import Drone
from lapis_sim.running.context import Context
from lapis_sim.support.errors import InputError, suggest
from lapis_sim.support.memo import Bounded

#: In hertz, that of a drone of speed 1
_USUAL_CLOCK_RATE = 1e9


class GridState:
    """What a grid is without its services."""

    def __init__(self, context: Context, settings: GridSettings, data: Sites, parts: Parts) -> None:
        self.context, self.settings, self._parts = context, settings, parts
        self.network, self.topology = data.network, data.topology
        self.bandwidths = {c: Resource("bandwidth", c.name, c.bandwidth) for c in data.channels}
        self.series = TrafficSeries(context, data)
        self.sites = _sites(data)
        #: By the name of a drone's first life
        self.nodes: dict[str, Node] = {}
        #: The nodes on which nothing can be planned: not yet up, or gone with no known return
        self.absent: dict[Node, None] = {}
        for drone in context.offer.drones:
            self._add_node(drone)
        self.computing = [site for site in self.sites.values() if site.nodes]
        self.origins = [
            site for site in self.sites.values() if site.store.settings.kind == "origin"
        ]
        self.deadlines = context.recorder.job_columns["deadline"] = array("d")
        self._usual_output = whole_bytes(data.settings.output_size)
        self._clock_rate = settings.clock_rate or _USUAL_CLOCK_RATE
        #: Narrows the nodes of a site, for a user's `_match_job`
        self.narrow: Callable[[Job, list[Node]], list[Node]] | None = None
        self._suitable: Bounded[Hashable, dict[Site, list[Node]]] = Bounded()
        self._last: tuple[Job | None, dict[Site, list[Node]], list[str]] = None, {}, []
        self._read_rows(slice(None))

    def site(self, name: str, asker: str) -> Site:
        if name not in self.sites:
            raise InputError(f"{asker}: no site {name!r}; {suggest(name, self.sites)}")
        return self.sites[name]

    def resources(self) -> Iterator[Resource]:
        """Those that a scenario can reserve."""
        yield from (node.cores for node in self.nodes.values())
        yield from (site.space for site in self.sites.values())
        yield from self.bandwidths.values()

    def _add_node(self, drone: Drone) -> Node:
        """A site with cores and no stated storage has room without limit."""
        name = drone.sitename or ""
        if name not in self.sites:
            self.sites[name] = Site(name, Cache(name, StorageSettings(site=name), Eviction()))
        node = self.nodes[drone.machine] = Node(drone)
        self.sites[name].nodes.append(node)
        self.absent[node] = None
        self._read_closures(node)
        return node

    def _read_closures(self, node: Node) -> None:
        drone, closures, notices = node.drone, [], []
        timetable = self._parts.zone(drone).timetable if self._parts.has_closures else None
        notice, boot = drone.replacement or (0.0, 0.0)
        for closure in timetable.closures if timetable else ():
            if closure.name == END_OF_LIFE:
                every = drone.lifespan + boot if closure.duration < inf else None
                closure = closure._replace(every=every)
            elif not closure.is_reservation:
                closure = closure._replace(duration=closure.duration + boot)
            if notice and not closure.is_reservation:
                notices.append(closure._replace(start=closure.start - notice, duration=notice))
            closures.append(closure)
        node.cores.close(closures, notices)

    def open_node(self, drone: Drone) -> Node:
        """The drone takes jobs. It may be new, or the next life of a known one."""
        node = self.nodes.get(drone.machine)
        if node is None:
            node = self._add_node(drone)
            self.computing = [site for site in self.sites.values() if site.nodes]
        node.drone = drone
        self._read_closures(node)
        self.absent.pop(node, None)
        self._forget_candidates()
        return node

    def close_node(self, node: Node) -> None:
        self.absent[node] = None
        self._forget_candidates()

    def _forget_candidates(self) -> None:
        self._suitable.clear()
        self._last = None, {}, []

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
        self._restricted = not RESTRICTING.isdisjoint(trace.attribute_names)

    def _wishes(self, job: Job) -> Restrictions | None:
        return restrictions_of(job) if self._restricted else None

    def _suited(self, job: Job, nodes: Iterable[Node], wishes: Restrictions | None) -> list[Node]:
        return [
            node
            for node in nodes
            if node.idle.has_room(job)
            and (wishes is None or wishes.allow(node.drone, self._clock_rate))
            and (job.conditions is None or self._parts.zone(node.drone).meets[job.conditions.wish])
        ]

    def absent_for(self, job: Job) -> list[Node]:
        """The nodes that could run the job if they were there."""
        return self._suited(job, self.absent, self._wishes(job)) if self.absent else []

    def may_come(self, node: Node) -> bool:
        life = self.context.recorder.drones.get(node.drone)
        return life is None or life.reason != "shut down"

    def output_of(self, job: Job) -> float:
        """The bytes that the job writes."""
        stated = self.context.trace.number("output", job.row)
        return stated if stated >= 0 else self._usual_output

    def _about(self, job: Job) -> tuple[Job | None, dict[Site, list[Node]], list[str]]:
        if self._last[0] is not job:
            wishes = self._wishes(job)
            key = (job.cores, job.memory, job.disk, job.named, wishes, job.conditions)
            nodes = self._suitable.get(key)
            if nodes is None:
                found = {
                    site: self._suited(job, (n for n in site.nodes if n not in self.absent), wishes)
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
        """The sites that could run the job if their present drones were idle."""
        return list(self._about(job)[1])

    def nodes_for(self, job: Job, site: Site) -> list[Node]:
        """The site's nodes that could run the job if they were idle."""
        return self._about(job)[1].get(site, [])

    def file_names(self, job: Job) -> list[str]:
        """The job's inputs, each once."""
        return self._about(job)[2]


def _sites(data: Sites) -> dict[str, Site]:
    """Those with a storage. A mere junction of links is no site."""
    sites: dict[str, Site] = {}
    for store in [*data.origins, *data.caches.values()]:
        if store.site in sites:
            raise InputError(f"a grid's site has one storage, but {store.site!r} has several")
        sites[store.site] = Site(store.site, store)
    return sites
