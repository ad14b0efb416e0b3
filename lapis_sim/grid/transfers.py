"""The file transfer service, and the leases that keep files in place while they are needed."""

from collections.abc import Callable
from typing import Protocol

from lapis_sim.data.storage import StoredFile
from lapis_sim.engine.clock import END, PROCESS
from lapis_sim.grid.data_management import GridWithData
from lapis_sim.grid.reservable import Part, Reservation
from lapis_sim.grid.services import SynchronousService
from lapis_sim.grid.site import Lease, Move, Site
from lapis_sim.support.errors import PolicyError


class StagingPolicy(Protocol):
    """What transfers need of the replication, which lies above them because it orders pushes."""

    keeps_staged_files: bool

    def served(self, name: str, source: Site, target: Site) -> None: ...


class TransferService(SynchronousService):
    """Moves files between sites, by reservation or with the bandwidth that is left."""

    grid: "GridWithTransfers"

    def __init__(self, grid: "GridWithTransfers") -> None:
        super().__init__(grid)
        #: Bytes that reserved and best-effort transfers have delivered, and the copies made
        self.staged = self.pushed = 0.0
        self.copies = 0
        self._pushing: set[tuple[str, Site]] = set()

    def lease(self, site: Site, name: str, reservation: Reservation, part: Part | None) -> Lease:
        """One more user needs the file to be, or to get, there. `part` reserves room for longer."""
        lease = site.leases.get(name)
        if lease is None:
            lease = site.leases[name] = Lease(self.clock.time, self.clock.time)
            if (file := site.store.files.get(name)) is not None:
                site.store.pin(file, 1)
        lease.users += 1
        if part is not None:
            lease.parts.append((reservation, part))
            lease.end = part.end
        return lease

    def end_lease(self, site: Site, name: str) -> None:
        """One user is done with the file. After the last, its room is given back."""
        lease = site.leases[name]
        lease.users -= 1
        if not lease.users:
            del site.leases[name]
            for reservation, part in lease.parts:
                self.grid.reservations.release(reservation, [part])
            site.store.pin(file := site.store.files[name], -1)
            if not lease.kept:
                site.store.remove(file)

    def stage(self, move: Move, site: Site, reservation: Reservation) -> None:
        """Carry out a reserved transfer. Both ends are leased, and it ends the source's lease."""
        lease = self.lease(site, move.file, reservation, None)
        lease.ready, lease.kept = move.end, self.grid.replication.keeps_staged_files
        grid, way, size = self.grid, move.way, self.grid.catalogue.sizes[move.file]

        def begin(_: object) -> None:
            grid.reservations.use(reservation)
            grid.network.reserve(way.channels, way.speed)
            if not site.store.make_room(size):
                raise PolicyError(
                    f"the storage reserved at {site.name} for {move.file} is not there"
                )
            site.store.add(file := StoredFile(move.file, size, self.clock.time, self.clock.time))
            site.store.pin(file, 1)
            self.clock.call_at(move.end, END, end)

        def end(_: object) -> None:
            grid.network.reserve(way.channels, -way.speed)
            for channel in way.channels:
                channel.moved += size
            self.staged += size
            self._arrived(move.file, site)
            grid.replication.served(move.file, way.source, site)
            grid.reservations.release(reservation, move.parts)
            self.end_lease(way.source, move.file)
            self.end_lease(site, move.file)

        self.clock.call_at(move.start, PROCESS, begin)

    def push(self, name: str, site: Site, done: Callable[[], None] | None = None) -> None:
        """Copy a file from its nearest master, with whatever bandwidth the reservations leave."""
        grid, size = self.grid, self.grid.catalogue.sizes[name]
        if (lease := site.leases.get(name)) is not None:
            lease.kept = True
            return
        ways = [
            way for master in grid.catalogue.masters[name] for way in grid.data.ways[master, site]
        ]
        if not ways or name in site.store.files or (name, site) in self._pushing:
            return
        way = min(ways, key=lambda way: way.distance)
        self._pushing.add((name, site))

        def end() -> None:
            self._pushing.remove((name, site))
            self.pushed += size
            if (lease := site.leases.get(name)) is not None:
                lease.kept = True
            elif name not in site.store.files and site.store.store(name, size, self.clock.time):
                self._arrived(name, site)
            if done is not None:
                done()

        grid.network.start(
            grid.network.route(way.channels), size, end, way.source.store.settings.access_time
        )

    def _arrived(self, name: str, site: Site) -> None:
        self.copies += 1
        self.grid.catalogue.register(name, site)
        self.grid.series.sample_if_due()


class GridWithTransfers(GridWithData):
    """The layers up to the transfer service."""

    transfers: TransferService
    replication: StagingPolicy
