"""Which copies stay, and which are made ahead of need."""

from collections import Counter

from lapis_sim.engine.clock import PROCESS
from lapis_sim.grid.services import SynchronousService
from lapis_sim.grid.site import Site
from lapis_sim.grid.transfers import GridWithTransfers

BUILT_IN = {
    "none": f"{__name__}:Replication",
    "pull": f"{__name__}:Pull",
    "distributed-push": f"{__name__}:DistributedPush",
    "central-push": f"{__name__}:CentralPush",
}


class Replication(SynchronousService):
    """None: a file that was staged for jobs goes when the last of them is done."""

    grid: GridWithTransfers
    keeps_staged_files = False

    def requested(self, name: str, site: Site) -> None:
        """A job that needs the file was admitted at the site."""

    def served(self, name: str, source: Site, target: Site) -> None:
        """The file was staged from one site to another."""


class Pull(Replication):
    """A site keeps what it has staged, until it needs the room."""

    keeps_staged_files = True


class DistributedPush(Replication):
    """A site that has sent a file `push_threshold` times gives it to the sites that asked."""

    def __init__(self, grid: GridWithTransfers) -> None:
        super().__init__(grid)
        self._sent: dict[tuple[str, Site], list[Site]] = {}

    def served(self, name: str, source: Site, target: Site) -> None:
        askers = self._sent.setdefault((name, source), [])
        askers.append(target)
        if len(askers) >= self.grid.settings.push_threshold:
            for site in dict.fromkeys(self._sent.pop((name, source))):
                self.grid.transfers.push(name, site)


class CentralPush(Replication):
    """After each `push_interval`, its `push_files` most requested files go to every site."""

    def __init__(self, grid: GridWithTransfers) -> None:
        super().__init__(grid)
        self._requests: Counter[str] = Counter()

    def requested(self, name: str, site: Site) -> None:
        if not self._requests:
            interval = self.grid.settings.push_interval
            self.clock.call_at((self.clock.time // interval + 1) * interval, PROCESS, self._push)
        self._requests[name] += 1

    def _push(self, _: object) -> None:
        settings, requests, self._requests = self.grid.settings, self._requests, Counter()
        for name, count in requests.most_common(settings.push_files):
            for site in self.grid.computing if count >= settings.push_threshold else ():
                self.grid.transfers.push(name, site)
