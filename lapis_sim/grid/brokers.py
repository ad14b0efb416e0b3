"""Job scheduling services: the three models of who knows and decides what."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from lapis_sim.engine.clock import PROCESS
from lapis_sim.grid.admission import GridWithAdmission
from lapis_sim.grid.services import AsynchronousService, HybridService
from lapis_sim.grid.site import Proposal, Site
from lapis_sim.grid.views import FullView, View
from lapis_sim.model.job import Job
from lapis_sim.support.errors import InputError, suggest

BUILT_IN = {
    "central": f"{__name__}:CentralBroker",
    "hierarchical": f"{__name__}:HierarchicalBroker",
    "distributed": f"{__name__}:DistributedBroker",
}
NO_SITE = "no site offers what it needs"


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
        if not self.grid.candidates(item):
            self.grid.refuse(item, NO_SITE)
        return self.grid.is_undecided(item)


class CentralBroker(Broker):
    """One scheduler sees everything, and makes all reservations itself."""

    async def handle(self, items: list[Job]) -> None:
        grid, view = self.grid, FullView(self.grid, self.delay)
        for job in _in_order(grid, items, view):
            causes = Counter[str]()
            for site in grid.algorithm.rank(job, view):
                proposal = view.proposal(job, site)
                if isinstance(proposal, Proposal) and grid.admit(job, proposal):
                    break
                causes[_cause(proposal)] += 1
            else:
                # An algorithm leaves out the sites that it knows to be too late.
                causes = causes or Counter(
                    _cause(view.proposal(job, site)) for site in view.sites(job)
                )
                grid.refuse(job, _main_cause(causes))
            view.forget()


def _in_order(grid: GridWithAdmission, jobs: list[Job], view: View) -> Iterable[Job]:
    """The algorithm's order, of the jobs that still need a decision when their turn comes."""
    jobs = list(filter(grid.is_undecided, jobs))
    return filter(grid.is_undecided, grid.algorithm.order(jobs, view)) if jobs else ()


def _cause(proposal: Proposal | str) -> str:
    return proposal if isinstance(proposal, str) else "a site that could take it was not used"


def _main_cause(causes: Counter[str]) -> str:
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

    async def handle(self, items: list[Bid]) -> None:
        grid, bids = self.grid, {bid.job: bid for bid in items}
        for job in _in_order(grid, list(bids), View(grid, 0.0, [self.site])):
            proposal: Proposal | str = "the sites that were asked do not offer what it needs"
            if self.site in grid.candidates(job):
                proposal = grid.data.propose(
                    job, self.site, self.clock.time, grid.deadlines[job.row]
                )
            if not (isinstance(proposal, Proposal) and grid.admit(job, proposal)):
                bids[job].causes[_cause(proposal)] += 1
                self._broker.refused(bids[job], self.site)


class HierarchicalBroker(Broker):
    """The grid ranks the sites by what they published, and asks the best few in turn."""

    def __init__(self, grid: GridWithAdmission) -> None:
        super().__init__(grid)
        self.schedulers = {site: SiteScheduler(grid, site, self) for site in grid.computing}

    async def handle(self, items: list[Job]) -> None:
        view = View(self.grid, self.delay)
        for job in _in_order(self.grid, items, view):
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
        elif bid.causes:
            self.grid.refuse(bid.job, _main_cause(bid.causes))
        else:
            self.grid.refuse(bid.job, "by what the sites published, none could end it in time")

    def refused(self, bid: Bid, site: Site) -> None:
        """The answer takes its time, too."""
        self.clock.call_at(self.clock.time + self.delay, PROCESS, self.ask_next, bid)


class DistributedBroker(HierarchicalBroker):
    """A job comes to its home site. If that cannot take it, it asks its nearest peers in turn."""

    def __init__(self, grid: GridWithAdmission) -> None:
        super().__init__(grid)
        self._peers = {site: self._nearest(site) for site in grid.computing}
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
        bid.others = self.choices(bid.job, View(self.grid, self.delay, self._peers[site]))
        self.ask_next(bid)
