"""Data management: planning how a job's files reach a site in time, and the job's start."""

from collections.abc import Iterable
from math import inf

from lapis_sim.data.network import Channel
from lapis_sim.grid.information import GridWithInformation
from lapis_sim.grid.reservable import UNLIMITED, Part, earliest_open
from lapis_sim.grid.services import SynchronousService
from lapis_sim.grid.site import Move, Node, Proposal, Site, Way
from lapis_sim.model.job import Job
from lapis_sim.support.memo import Memo

#: Under `earliest` routing: how many of the nearest copies are tried, and how many paths from each
_CHOICES = 3
_STORAGE_TRIES = 3

# Why a site cannot take a job
NO_CORES = "no cores are free in time"
NO_BANDWIDTH = "its files cannot arrive in time"
NO_STORAGE = "there is no room for its files in time"
NO_READING = "its files cannot be read in time"
NO_WRITING = "its output cannot be written in time"
NO_PATH = "no path leads to its files"


class DataManagement(SynchronousService):
    """Finds the copies, ways and times by which a job could run. It reserves nothing."""

    grid: GridWithInformation

    def __init__(self, grid: GridWithInformation) -> None:
        super().__init__(grid)
        self.ways: Memo[tuple[Site, Site], list[Way]] = Memo(self._find_ways, size=1 << 20)
        self._toward: Memo[tuple[Site, Site], set[str]] = Memo(self._sites_between)
        #: From a site's storage to its drones, and back; None where that takes no time
        self._local: Memo[Site, tuple[Way | None, Way | None]] = Memo(self._find_local_ways)

    def _way(
        self,
        source: Site,
        channels: tuple[Channel, ...],
        delay: float,
        distance: tuple[float, float],
    ) -> Way:
        slowest = min((channel.bandwidth for channel in channels), default=UNLIMITED)
        speed = float(max(int(slowest * self.grid.settings.bandwidth_share), 1))
        resources = [self.grid.bandwidths[channel] for channel in channels]
        return Way(source, channels, resources, speed if channels else inf, delay, distance)

    def _find_local_ways(self, site: Site) -> tuple[Way | None, Way | None]:
        store, delay = site.store, site.store.settings.access_time
        return (
            self._way(site, store.reading, delay, (0, 0)) if store.reading or delay else None,
            self._way(site, store.writing, 0.0, (0, 0)) if store.writing else None,
        )

    def reading_time(self, job: Job, site: Site) -> float:
        """How long the job's inputs take from the site's storage to its drone."""
        way = self._local[site][0]
        if way is None:
            return 0.0
        return way.delay * len(self.grid.file_names(job)) + self._bytes_read(job) / way.speed

    def _bytes_read(self, job: Job) -> float:
        sizes = self.grid.catalogue.sizes
        # A file that a job only names is read whole.
        used = {use.name: use.used if use.size else inf for use in job.inputs}
        return sum(min(amount, sizes[name]) for name, amount in used.items())

    def _find_ways(self, ends: tuple[Site, Site]) -> list[Way]:
        (source, target), grid = ends, self.grid
        routing = grid.settings.routing
        by, count = ("delay", _CHOICES) if routing == "earliest" else (routing, 1)
        ways = []
        for path in grid.topology.paths(source.name, target.name, by, count):
            channels = (*source.store.reading, *path, *target.store.writing)
            latency = sum(channel.latency for channel in path)
            distance = (len(path), latency) if routing == "hops" else (latency, len(path))
            delay = latency + source.store.settings.access_time
            ways.append(self._way(source, channels, delay, distance))
        return ways

    def _sites_between(self, ends: tuple[Site, Site]) -> set[str]:
        links = self.grid.topology.settings
        channels = [channel for way in self.ways[ends][:1] for channel in way.channels]
        return {
            name
            for channel in channels
            if channel.name in links
            for name in links[channel.name].sites
        }

    def sources(self, name: str, target: Site) -> list[Way]:
        """The ways from the copies that this site may use, nearest first."""
        catalogue = self.grid.catalogue
        holders: Iterable[Site] = catalogue.holders(name)
        if self.grid.settings.dissemination == "hierarchical":
            # A request goes up toward a master copy, and sees only the sites on its way.
            seen = set().union(
                *(self._toward[master, target] for master in catalogue.masters[name])
            )
            holders = [site for site in holders if site.name in seen]
        ways = [way for site in holders for way in self.ways[site, target]]
        return sorted(ways, key=lambda way: way.distance) if len(ways) > 1 else ways

    def propose(self, job: Job, site: Site, after: float, deadline: float) -> Proposal | str:
        """The earliest way to run the job at the site by the deadline, or why there is none."""
        for tried in range(_STORAGE_TRIES):
            # The parts are entered for a moment, so that the job's own transfers do not collide.
            entered: list[Part] = []
            outcome = self._propose(job, site, after, deadline, entered)
            for part in entered:
                part.enter(-1)
            if not isinstance(outcome, float):
                return NO_STORAGE if tried and isinstance(outcome, str) else outcome
            if not after < outcome < deadline:
                break
            after = outcome
        return NO_STORAGE

    def _propose(
        self, job: Job, site: Site, after: float, deadline: float, entered: list[Part]
    ) -> Proposal | str | float:
        """A time stands for: there is no room for the files until then."""
        node, start, end = self._computing(job, site, after)
        if end > deadline:
            return NO_CORES
        now, sizes, ready = self.clock.time, self.grid.catalogue.sizes, after
        moves: list[Move] = []
        storing: list[tuple[Site, str, Part | None]] = []
        needed_from = {}
        for name in self.grid.file_names(job):
            if (lease := site.leases.get(name)) is not None:
                ready, needed_from[name] = max(ready, lease.ready), lease.end
            elif name in site.store.files:
                needed_from[name] = now
            elif (found := self._move(name, site, after, entered)) is None:
                return NO_PATH
            else:
                moves.append(found[0])
                storing.append((found[0].way.source, name, found[1]))
                ready, needed_from[name] = max(ready, found[0].end), found[0].start
        if ready > start:
            node, start, end = self._computing(job, site, ready)
            if end > deadline:
                return NO_BANDWIDTH
        (inward, outward), reading, writing = self._local[site], None, None
        if inward is not None and (duration := self.reading_time(job, site)):
            begin = inward.earliest(duration, ready)
            reading = inward.move("", self._bytes_read(job), begin, begin + duration)
            node, start, end = self._computing(job, site, reading.end)
            if end > deadline:
                return NO_READING
        output, room = self.grid.output_of(job), None
        if output and outward is not None:
            begin = outward.earliest(duration := outward.duration(output), end)
            writing = outward.move("", output, begin, begin + duration)
            if writing.end > deadline:
                return NO_WRITING
        last, fits = writing.end if writing else end, True
        for name, since in needed_from.items():
            part = Part(site.space, since, end, sizes[name]) if since < end else None
            storing.append((site, name, part))
            fits = fits and (part is None or _enter_if_free(part, entered))
        if output and start < last:
            room = Part(site.space, start, last, output)
            fits = fits and room.is_free()
        if not fits:
            size = output + sum(sizes[name] for name, time in needed_from.items() if time < end)
            return self._room_from(site, entered, size, after, last)
        computing = [Part(each, start, end, amount, job) for each, amount in node.needs(job)]
        return Proposal(site, node, start, end, computing, moves, storing, reading, writing, room)

    def _room_from(
        self, site: Site, entered: list[Part], size: float, after: float, end: float
    ) -> float:
        while entered:
            entered.pop().enter(-1)
        space = site.space
        return float(earliest_open([(space.profile, size)], [(space, size)], end - after, after))

    def _computing(self, job: Job, site: Site, after: float) -> tuple[Node, float, float]:
        """The node that is done first, with the job's start and end there."""
        best: tuple[Node, float, float] = site.nodes[0], inf, inf
        for node in self.grid.nodes_for(job, site):
            start = node.earliest(job, after)
            if (end := start + job.limit / node.drone.speed) < best[2]:
                best = node, start, end
        return best

    def propose_copy(
        self, name: str, site: Site, after: float
    ) -> tuple[Move, Part | None, Part] | str:
        """A transfer for no job, with the room at its two ends; or why there is none."""
        size = self.grid.catalogue.sizes[name]
        while after < inf:
            entered: list[Part] = []
            if (found := self._move(name, site, after, entered)) is None:
                return "no path leads to the file"
            move, keeping = found
            for part in entered:
                part.enter(-1)
            if move.end == inf:
                return "its links are never free for long enough"
            if (room := Part(site.space, move.start, move.end, size)).is_free():
                return move, keeping, room
            later = self._room_from(site, [], size, move.start, move.end)
            after = later if later > after else inf
        return "there is no room for the file"

    def _move(
        self, name: str, site: Site, after: float, entered: list[Part]
    ) -> tuple[Move, Part | None] | None:
        """A transfer, and the storage that keeps its source until it ends."""
        size, tries_all = self.grid.catalogue.sizes[name], self.grid.settings.routing == "earliest"
        found: list[tuple[float, int, float, Way, Part | None]] = []
        for way in self.sources(name, site):
            duration = way.duration(size)
            start = way.earliest(duration, after)
            lease, end = way.source.leases.get(name), start + duration
            since = self.clock.time if lease is None else lease.end
            keeping = Part(way.source.space, since, end, size) if since < end else None
            if start == inf:
                keeping = None
            if keeping is None or keeping.is_free():
                found.append((end, len(found), start, way, keeping))
                if (not tries_all and start < inf) or len(found) == _CHOICES**2:
                    break
        if not found:
            return None
        end, _, start, way, keeping = min(found)
        move = way.move(name, size, start, end)
        for part in [*move.parts, keeping] if keeping else move.parts:
            part.enter()
            entered.append(part)
        return move, keeping


class GridWithData(GridWithInformation):
    """The layers up to data management: all that it takes to plan."""

    data: DataManagement


def _enter_if_free(part: Part, entered: list[Part]) -> bool:
    if free := part.is_free():
        part.enter()
        entered.append(part)
    return free
