"""The file transfer service, and the leases that keep files in place while they are needed."""

from collections.abc import Callable
from math import nan
from typing import Protocol

from lapis_sim.data.storage import StoredFile
from lapis_sim.engine.clock import END, PROCESS
from lapis_sim.grid.data_management import GridWithData
from lapis_sim.grid.reservable import Part, Reservation
from lapis_sim.grid.services import SynchronousService
from lapis_sim.grid.site import Lease, Move, Site, Transfer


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
        self.log: list[Transfer] = []
        self._pushing: set[tuple[str, Site]] = set()

    def lease(
        self, site: Site, name: str, reservation: Reservation | None, part: Part | None
    ) -> Lease:
        """One more user needs the file to be, or to get, there. `part` reserves room for longer."""
        lease = site.leases.get(name)
        if lease is None:
            lease = site.leases[name] = Lease(self.clock.time, self.clock.time)
            if (file := site.store.files.get(name)) is not None:
                site.store.pin(file, 1)
        lease.users += 1
        if reservation is not None and part is not None:
            lease.parts.append((reservation, part))
            lease.end = part.end
        return lease

    def end_lease(self, site: Site, name: str) -> None:
        """One user is done with the file. After the last, its room is given back."""
        lease = site.leases[name]
        lease.users -= 1
        if lease.users == 1 and (move := lease.awaited) is not None:
            # Only the transfer itself is left, and it has not begun.
            lease.awaited = None
            self.call_off(move)
            self.end_lease(move.way.source, name)
            self.end_lease(site, name)
        elif not lease.users:
            del site.leases[name]
            for reservation, part in lease.parts:
                self.grid.reservations.release(reservation.heir or reservation, [part])
            if (file := site.store.files.get(name)) is not None:
                site.store.pin(file, -1)
                if not lease.kept:
                    site.store.remove(file)

    def stage(self, move: Move, site: Site, reservation: Reservation) -> None:
        """Carry out a reserved transfer. Both ends are leased, and it ends the source's lease."""
        lease = self.lease(site, move.file, reservation, None)
        lease.ready, lease.kept = move.end, self.grid.replication.keeps_staged_files
        lease.awaited = move
        self._book(move, "stage", site, reservation)
        move.timer = self.clock.call_at(move.start, PROCESS, self._begin_staging, (move, site))

    def _begin_staging(self, order: tuple[Move, Site]) -> None:
        (move, site), now = order, self.clock.time
        site.leases[move.file].awaited = None
        self._begin(move)
        site.clear(move.size, move.file)
        site.store.add(file := StoredFile(move.file, move.size, now, now))
        site.store.pin(file, 1)
        self.clock.call_at(move.end, END, self._end_staging, order)

    def _end_staging(self, order: tuple[Move, Site]) -> None:
        move, site = order
        self._end(move)
        self.staged += move.size
        self._arrived(move.file, site)
        self.grid.replication.served(move.file, move.way.source, site)
        self.end_lease(move.way.source, move.file)
        self.end_lease(site, move.file)

    def carry(
        self,
        move: Move,
        kind: str,
        reservation: Reservation,
        done: Callable[[], None] | None = None,
    ) -> None:
        """Carry out a reserved "read" or "write", between a site's storage and a drone."""

        def begin(_: object) -> None:
            self._begin(move)
            move.timer = self.clock.call_at(max(move.end, self.clock.time), END, end)

        def end(_: object) -> None:
            self._end(move)
            if done is not None:
                done()

        self._book(move, kind, move.way.source, reservation)
        move.timer = self.clock.call_at(max(move.start, self.clock.time), PROCESS, begin)

    def call_off(self, move: Move) -> None:
        """Stop a reserved transfer that nobody needs any more, unless it is over."""
        if move.timer is None or (record := move.transfer) is None:
            return
        self.clock.cancel(move.timer)
        if record.state == "moving":
            self.grid.network.reserve(move.way.channels, -move.way.speed)
            record.end = self.clock.time
        else:
            record.start = record.end = nan
        record.state, record.reason, move.timer = "cancelled", "its job gave it up", None
        self.grid.reservations.release(_payer(move), move.parts)

    def _book(self, move: Move, kind: str, site: Site, reservation: Reservation) -> None:
        move.reservation, source = reservation, move.way.source.name
        if (record := move.transfer) is None:
            holder, now = reservation.holder, self.clock.time
            record = Transfer(kind, move.file, source, site.name, move.size, holder, now)
            move.transfer = record
            self.log.append(record)
        record.source, record.start, record.end = source, move.start, move.end

    def _begin(self, move: Move) -> None:
        self.grid.reservations.use(_payer(move))
        self.grid.network.reserve(move.way.channels, move.way.speed)
        if move.transfer is not None:
            move.transfer.state = "moving"

    def _end(self, move: Move) -> None:
        self.grid.network.reserve(move.way.channels, -move.way.speed)
        for channel in move.way.channels:
            channel.moved += move.size
        move.timer = None
        if move.transfer is not None:
            move.transfer.state = "completed"
        self.grid.reservations.release(_payer(move), move.parts)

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
        now = self.clock.time
        record = Transfer("push", name, way.source.name, site.name, size, "", now, nan, now)
        record.state = "moving"
        self.log.append(record)

        def end() -> None:
            self._pushing.remove((name, site))
            self.pushed += size
            record.end, record.state = self.clock.time, "completed"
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


def _payer(move: Move) -> Reservation:
    assert move.reservation is not None
    return move.reservation.heir or move.reservation


class GridWithTransfers(GridWithData):
    """The layers up to the transfer service."""

    transfers: TransferService
    replication: StagingPolicy
