"""Job scheduling services: the three models of who knows and decides what."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

from lapis_sim.engine.clock import PROCESS
from lapis_sim.grid.admission import NOT_COMMITTED, GridWithAdmission
from lapis_sim.grid.algorithms import GridAlgorithm, load_algorithm
from lapis_sim.grid.services import AsynchronousService, HybridService
from lapis_sim.grid.site import Proposal, Site
from lapis_sim.grid.views import FullView, SiteView, View
from lapis_sim.model.job import Job
from lapis_sim.support.errors import InputError, suggest
from lapis_sim.support.memo import Memo

BUILT_IN = {
    "central": f"{__name__}:CentralBroker",
    "hierarchical": f"{__name__}:HierarchicalBroker",
    "distributed": f"{__name__}:DistributedBroker",
}
#: The messages before a site that is asked can begin
_ASK_ANSWER_COMMIT = 3
NO_SITE = "no site offers what it needs"
DOWN = "the drones that could run it are down"
NO_FILE = "no site has one of its files"


class Broker(HybridService):
    """Every job arrives here. For each, `handle` calls `grid.admit` or `grid.refuse`."""

    grid: GridWithAdmission

    def __init__(self, grid: GridWithAdmission) -> None:
        super().__init__(grid)
        self.interval, self.delay = grid.settings.batch_interval, grid.settings.message_delay

    def add_job(self, row: int) -> None:
        """A row was appended to the trace during the run. Its job has not arrived yet."""

    def arrive(self, job: Job) -> None:
        """A job was queued, and its message sets out."""
        self.send(job, self.delay)

    def prepare(self, item: Job) -> bool:
        """Refuse at once a job that no site could ever run."""
        grid, unknown = self.grid, self.grid.catalogue.unknown
        if unknown and (names := [name for name in grid.file_names(item) if name in unknown]):
            grid.refuse(item, NO_FILE, f": {names[0]}")
        elif not (grid.candidates(item) or any(map(grid.may_come, grid.absent_for(item)))):
            grid.refuse(item, _main_cause(grid, item, Counter()))
        return grid.is_undecided(item)


class CentralBroker(Broker):
    """One scheduler sees everything, and makes all reservations itself."""

    def __init__(self, grid: GridWithAdmission) -> None:
        super().__init__(grid)
        if keys := grid.settings.site_algorithm_keys:
            raise InputError(f"{keys[0]}: under the model `central`, sites decide nothing")
        #: For a job that has come back, the sites at which its commit failed, and why
        self._failures: dict[Job, dict[Site, str]] = {}

    async def handle(self, items: list[Job]) -> None:
        grid, view = self.grid, FullView(self.grid, self.delay)
        for job in _in_order(grid, grid.algorithm, items, view):
            failures = self._failures.pop(job, {})
            causes = list(failures.values())
            for site in grid.algorithm.rank(job, view):
                if site in failures:
                    continue
                proposal = view.proposal(job, site)
                failed = partial(self._try_others, job, failures, site)
                if isinstance(proposal, Proposal) and grid.admit(job, proposal, self.delay, failed):
                    break
                causes.append(proposal if isinstance(proposal, str) else NOT_COMMITTED)
            else:
                # An algorithm leaves out the sites that it knows to be too late.
                causes = causes or [_cause(view.proposal(job, site)) for site in view.sites(job)]
                grid.defer_or_refuse(job, _main_cause(grid, job, Counter(causes)))
            view.forget()

    def _try_others(self, job: Job, failures: dict[Site, str], site: Site, cause: str) -> None:
        self._failures[job] = failures | {site: cause}
        self.send(job, self.delay)


def _in_order(
    grid: GridWithAdmission, algorithm: GridAlgorithm, jobs: list[Job], view: View
) -> Iterable[Job]:
    """The algorithm's order, of the jobs that still need a decision when their turn comes."""
    jobs = list(filter(grid.is_undecided, jobs))
    return filter(grid.is_undecided, algorithm.order(jobs, view)) if jobs else ()


def _cause(proposal: Proposal | str) -> str:
    return proposal if isinstance(proposal, str) else "a site that could take it was not used"


def _main_cause(grid: GridWithAdmission, job: Job, causes: Counter[str]) -> str:
    if not grid.candidates(job):
        return DOWN if grid.absent_for(job) else NO_SITE
    return causes.most_common(1)[0][0]


@dataclass(slots=True)
class Bid:
    """A job on its way from site to site."""

    job: Job
    #: The sites to ask after this one; None while a site is trying its own job
    others: Iterator[Site] | None
    causes: Counter[str] = field(default_factory=Counter)


class SiteScheduler(AsynchronousService):
    """It knows its own site exactly. It takes a job if it can reserve all that the job needs."""

    grid: GridWithAdmission

    def __init__(self, grid: GridWithAdmission, site: Site, broker: "HierarchicalBroker") -> None:
        super().__init__(grid)
        self.site, self._broker = site, broker
        stated = grid.settings.sites.get(site.name)
        name = (stated.algorithm if stated else None) or grid.settings.site_algorithm
        #: Without one of its own, it takes jobs in the order of the grid's
        self._algorithm = load_algorithm(name) if name else None

    async def handle(self, items: list[Bid]) -> None:
        grid, bids = self.grid, {bid.job: bid for bid in items}
        view = SiteView(grid, 0.0, [self.site])
        for job in _in_order(grid, self._algorithm or grid.algorithm, list(bids), view):
            if cause := self._take(bids[job]):
                self._refuse(bids[job], cause)
            view.forget()

    def _take(self, bid: Bid) -> str | None:
        """Hold what the job needs, or tell why not."""
        grid, job, site = self.grid, bid.job, self.site
        if not grid.nodes_for(job, site):
            return "the sites that were asked do not offer what it needs"
        # Its answer goes out and the commit comes back, unless no other site has a say.
        delay = round_trip = 2 * self._broker.delay
        now, deadline = self.clock.time, grid.deadlines[job.row]
        if round_trip and bid.others is None:
            names = grid.file_names(job)
            if all(name in site.leases or name in site.store.files for name in names):
                delay = 0.0
        proposal = grid.data.propose(job, site, now + delay, deadline)
        if isinstance(proposal, str):
            return proposal
        if self._algorithm and site not in self._algorithm.rank(job, SiteView(grid, delay, [site])):
            return "the sites that were asked declined it"
        is_held = grid.admit(job, proposal, delay, partial(self._refuse, bid))
        return None if is_held else NOT_COMMITTED

    def _refuse(self, bid: Bid, cause: str) -> None:
        bid.causes[cause] += 1
        self._broker.refused(bid, self.site)


class HierarchicalBroker(Broker):
    """The grid ranks the sites by what they published, and asks the best few in turn."""

    def __init__(self, grid: GridWithAdmission) -> None:
        super().__init__(grid)
        self.schedulers: Memo[Site, SiteScheduler] = Memo(
            lambda site: SiteScheduler(grid, site, self)
        )
        self.schedulers |= {site: SiteScheduler(grid, site, self) for site in grid.computing}

    async def handle(self, items: list[Job]) -> None:
        view = View(self.grid, _ASK_ANSWER_COMMIT * self.delay)
        for job in _in_order(self.grid, self.grid.algorithm, items, view):
            self.ask_next(Bid(job, self.choices(job, view)))

    def choices(self, job: Job, view: View) -> Iterator[Site]:
        """The sites to ask, best first."""
        return iter(list(islice(self.grid.algorithm.rank(job, view), self.grid.settings.offers)))

    def ask_next(self, bid: Bid) -> None:
        """Send the bid to its next site, or refuse the job if none is left."""
        if not self.grid.is_undecided(bid.job):
            return
        if (site := next(bid.others or iter(()), None)) is not None:
            self.schedulers[site].send(bid, self.delay)
        elif bid.causes or not self.grid.candidates(bid.job):
            self.grid.defer_or_refuse(bid.job, _main_cause(self.grid, bid.job, bid.causes))
        else:
            cause = "by what the sites published, none could end it in time"
            self.grid.defer_or_refuse(bid.job, cause)

    def refused(self, bid: Bid, site: Site) -> None:
        """The answer takes its time, too."""
        self.clock.call_at(self.clock.time + self.delay, PROCESS, self.ask_next, bid)


class DistributedBroker(HierarchicalBroker):
    """A job comes to its home site. If that cannot take it, it asks its nearest peers in turn."""

    def __init__(self, grid: GridWithAdmission) -> None:
        super().__init__(grid)
        #: By a site, and by how many sites the grid had
        self._peers: Memo[tuple[Site, int], list[Site]] = Memo(lambda key: self._nearest(key[0]))
        self._homes = self._read_homes(range(len(grid.context.trace)))

    def _nearest(self, site: Site) -> list[Site]:
        ways = {
            other: self.grid.data.ways[other, site]
            for other in self.grid.computing
            if other is not site
        }
        joined = sorted(
            (other for other in ways if ways[other]), key=lambda other: ways[other][0].distance
        )
        return joined[: self.grid.settings.offers]

    def _read_homes(self, rows: range) -> list[Site]:
        """A job's `Site`, else one by chance."""
        grid, trace = self.grid, self.grid.context.trace
        random = grid.context.random.stream("grid/homes")
        by_name: dict[Any, Site] = {site.name: site for site in grid.computing}
        # The attributes come from the files, so they may end before an appended row.
        stated = trace.attribute("site") or []
        names = [stated[row] and str(stated[row]) if row < len(stated) else None for row in rows]
        if unknown := sorted(map(str, set(names) - by_name.keys() - {None})):
            raise InputError(
                f"a job's Site {unknown[0]!r} has no cores; {suggest(unknown[0], by_name)}"
            )
        return [by_name.get(name) or random.choice(grid.computing) for name in names]

    def add_job(self, row: int) -> None:
        self._homes += self._read_homes(range(len(self._homes), row + 1))

    def arrive(self, job: Job) -> None:
        self.submit(job)

    async def handle(self, items: list[Job]) -> None:
        for job in items:
            self.schedulers[self._homes[job.row]].submit(Bid(job, None))

    def refused(self, bid: Bid, site: Site) -> None:
        if bid.others is not None:
            return super().refused(bid, site)
        peers = self._peers[site, len(self.grid.computing)]
        bid.others = self.choices(bid.job, View(self.grid, _ASK_ANSWER_COMMIT * self.delay, peers))
        self.ask_next(bid)
