"""What an algorithm can find out. That depends on who runs it."""

from math import inf

from lapis_sim.grid.data_management import GridWithData
from lapis_sim.grid.site import Proposal, Site
from lapis_sim.model.job import Job


class View:
    """From afar: cores as the sites last published them, and links as if they were idle."""

    def __init__(self, grid: GridWithData, lead: float, sites: list[Site] | None = None) -> None:
        self._grid, self._sites = grid, sites
        #: How long it takes for a decision to reach a site
        self._lead = lead
        self.random = grid.context.random.stream("grid/algorithm")

    @property
    def now(self) -> float:
        return self._grid.context.clock.time

    def deadline(self, job: Job) -> float:
        """The time by which the job must end."""
        return self._grid.deadlines[job.row]

    def sites(self, job: Job) -> list[Site]:
        """The candidates: those that could run the job if they were idle."""
        candidates = self._grid.candidates(job)
        return (
            candidates
            if self._sites is None
            else [site for site in self._sites if site in candidates]
        )

    def local_bytes(self, job: Job, site: Site) -> float:
        """How much of the job's input is at the site, or is on its way there."""
        sizes, files, leases = self._grid.catalogue.sizes, site.store.files, site.leases
        return sum(
            [sizes[name] for name in self._grid.file_names(job) if name in files or name in leases]
        )

    def end_without_data(self, job: Job, site: Site) -> float:
        """When the job would end if it needed cores only. `completion` is never earlier."""
        return self._grid.information.earliest_end(job, site, self.now + self._lead)

    def completion(self, job: Job, site: Site) -> float:
        """When the job is expected to end at the site; infinite if it cannot."""
        grid, ready = self._grid, self.now + self._lead
        for name in grid.file_names(job):
            if name not in site.store.files and name not in site.leases:
                ways = grid.data.sources(name, site)
                ready += ways[0].duration(grid.catalogue.sizes[name]) if ways else inf
        ready += grid.data.reading_time(job, site)
        return grid.information.earliest_end(job, site, ready) if ready < inf else inf


class FullView(View):
    """From the one scheduler that makes all reservations: exact, for links and storage too."""

    def __init__(self, grid: GridWithData, lead: float, sites: list[Site] | None = None) -> None:
        super().__init__(grid, lead, sites)
        self._proposals: dict[tuple[Job, Site], Proposal | str] = {}

    def forget(self) -> None:
        """Reservations or the time have changed."""
        self._proposals.clear()

    def proposal(self, job: Job, site: Site) -> Proposal | str:
        """How the job could run at the site, or why it cannot."""
        if (job, site) not in self._proposals:
            after = self.now + self._lead
            self._proposals[job, site] = self._grid.data.propose(
                job, site, after, self.deadline(job)
            )
        return self._proposals[job, site]

    def completion(self, job: Job, site: Site) -> float:
        proposal = self.proposal(job, site)
        return proposal.end if isinstance(proposal, Proposal) else inf


class SiteView(FullView):
    """From a site, which knows itself exactly and need not go by what it has published."""

    def end_without_data(self, job: Job, site: Site) -> float:
        after, nodes = self.now + self._lead, self._grid.nodes_for(job, site)
        return min((node.earliest(job, after) + node.duration(job) for node in nodes), default=inf)
