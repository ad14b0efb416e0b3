"""Job scheduling services: the three models of who knows and decides what."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any

from lapis_sim.engine.clock import PROCESS
from lapis_sim.grid.services import AsynchronousService, HybridService
from lapis_sim.grid.site import Proposal, Site
from lapis_sim.grid.views import FullView, View
from lapis_sim.model.job import WAITING, Job
from lapis_sim.support.errors import InputError, suggest

if TYPE_CHECKING:
    from lapis_sim.grid.grid import Grid

BUILT_IN = {
    "central": f"{__name__}:CentralBroker",
    "hierarchical": f"{__name__}:HierarchicalBroker",
    "distributed": f"{__name__}:DistributedBroker",
}
NO_SITE = "no site offers what it needs"


class Broker(HybridService):
    """Every job arrives here. For each, `handle` calls `grid.admit` or `grid.refuse`."""

    def __init__(self, grid: "Grid") -> None:
        super().__init__(grid)
        self.interval, self.delay = grid.settings.batch_interval, grid.settings.message_delay

    def arrive(self, job: Job) -> None:
        self.send(job, self.delay)

    def prepare(self, item: Job) -> bool:
        if not self.grid.candidates(item):
            self.grid.refuse(item, NO_SITE)
        return item.state is WAITING


class CentralBroker(Broker):
    """One scheduler sees everything, and makes all reservations itself."""

    async def handle(self, items: list[Job]) -> None:
        grid, view = self.grid, FullView(self.grid, self.delay)
        for job in grid.algorithm.order(items, view):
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


def _cause(proposal: Proposal | str) -> str:
    return proposal if isinstance(proposal, str) else "a site that could take it was not used"


def _main_cause(causes: Counter[str]) -> str:
    return causes.most_common(1)[0][0]


@dataclass(slots=True)
class Offer:
    """A job on its way from site to site."""

    job: Job
    #: The sites to ask after this one; None while a site is trying its own job
    others: Iterator[Site] | None
    causes: Counter[str] = field(default_factory=Counter)


class SiteScheduler(AsynchronousService):
    """It knows its own site exactly. It takes a job if it can reserve all that the job needs."""

    def __init__(self, grid: "Grid", site: Site, broker: "HierarchicalBroker") -> None:
        super().__init__(grid)
        self.site, self._broker = site, broker

    async def handle(self, items: list[Offer]) -> None:
        grid, offers = self.grid, {offer.job: offer for offer in items}
        for job in grid.algorithm.order(list(offers), View(grid, 0.0, [self.site])):
            proposal: Proposal | str = "the sites that were asked do not offer what it needs"
            if self.site in grid.candidates(job):
                proposal = grid.data.propose(
                    job, self.site, self.clock.time, grid.deadlines[job.row]
                )
            if not (isinstance(proposal, Proposal) and grid.admit(job, proposal)):
                offers[job].causes[_cause(proposal)] += 1
                self._broker.refused(offers[job], self.site)


class HierarchicalBroker(Broker):
    """The grid ranks the sites by what they published, and asks the best few in turn."""

    def __init__(self, grid: "Grid") -> None:
        super().__init__(grid)
        self.schedulers = {site: SiteScheduler(grid, site, self) for site in grid.computing}

    async def handle(self, items: list[Job]) -> None:
        view = View(self.grid, self.delay)
        for job in self.grid.algorithm.order(items, view):
            self.offer(Offer(job, self.choices(job, view)))

    def choices(self, job: Job, view: View) -> Iterator[Site]:
        return iter(list(islice(self.grid.algorithm.rank(job, view), self.grid.settings.offers)))

    def offer(self, offer: Offer) -> None:
        if (site := next(offer.others or iter(()), None)) is not None:
            self.schedulers[site].send(offer, self.delay)
        elif offer.causes:
            self.grid.refuse(offer.job, _main_cause(offer.causes))
        else:
            self.grid.refuse(offer.job, "by what the sites published, none could end it in time")

    def refused(self, offer: Offer, site: Site) -> None:
        """The answer takes its time, too."""
        self.clock.call_at(self.clock.time + self.delay, PROCESS, self.offer, offer)


class DistributedBroker(HierarchicalBroker):
    """A job comes to its home site. If that cannot take it, it asks its nearest peers in turn."""

    def __init__(self, grid: "Grid") -> None:
        super().__init__(grid)
        self._peers = {site: self._nearest(site) for site in grid.computing}
        self._homes = self._read_homes()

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

    def _read_homes(self) -> list[Site]:
        """A job's `Site`, else one by chance."""
        grid, trace = self.grid, self.grid.context.trace
        random = grid.context.random.stream("grid/homes")
        by_name: dict[Any, Site] = {site.name: site for site in grid.computing}
        names = [name and str(name) for name in trace.attribute("site") or [None] * len(trace)]
        if unknown := sorted(map(str, set(names) - by_name.keys() - {None})):
            raise InputError(
                f"a job's Site {unknown[0]!r} has no cores; {suggest(unknown[0], by_name)}"
            )
        return [by_name.get(name) or random.choice(grid.computing) for name in names]

    def arrive(self, job: Job) -> None:
        self.submit(job)

    async def handle(self, items: list[Job]) -> None:
        for job in items:
            self.schedulers[self._homes[job.row]].submit(Offer(job, None))

    def refused(self, offer: Offer, site: Site) -> None:
        if offer.others is not None:
            return super().refused(offer, site)
        offer.others = self.choices(offer.job, View(self.grid, self.delay, self._peers[site]))
        self.offer(offer)
