"""The information service: what the sites last said of their cores."""

from math import inf

from lapis_sim.engine.events import repeat
from lapis_sim.grid.catalogue import GridWithCatalogue
from lapis_sim.grid.services import GridWithServices, SynchronousService
from lapis_sim.grid.site import Node, Site
from lapis_sim.model.job import Job
from lapis_sim.parts.calendar.profile import Profile


class InformationService(SynchronousService):
    """Sites publish their reservations of cores every `grid.information_interval`."""

    def __init__(self, grid: GridWithServices) -> None:
        super().__init__(grid)
        self._published: dict[Node, Profile] = {}
        # The central scheduler makes every reservation itself, so it has nothing to ask.
        if grid.settings.information_interval and grid.settings.model != "central":
            repeat(self.clock, 0.0, grid.settings.information_interval, self._publish)

    def _publish(self) -> None:
        self._published = {
            node: node.cores.profile.copy() for site in self.grid.computing for node in site.nodes
        }

    def earliest_end(self, job: Job, site: Site, after: float) -> float:
        """As far as is known, and by cores alone."""
        end = inf
        for node in self.grid.nodes_for(job, site):
            cores = self._published.get(node, node.cores.profile)
            end = min(end, node.earliest(job, after, cores) + job.limit / node.drone.speed)
        return end


class GridWithInformation(GridWithCatalogue):
    """The layers up to the information service."""

    information: InformationService
